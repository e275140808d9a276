//! The commands about the daemons.

use std::io::{self, Write};

use anyhow::Context as _;
use ptykeep_client::Need;
use ptykeep_client::api::{Code, Done, LogLine, Shutdown, Upgrade};

use super::args::{ControlCommand, UpgradeArgs};
use super::context::{Context, warn};
use super::display;
use crate::config::Config;
use crate::installation::{
    self, Generation, Launcher, Probe, full_status, is_running, lift_file_size_limit, log_lines, start_up_warnings,
};
use crate::quoting::printable;

pub fn status(context: &mut Context) -> anyhow::Result<()> {
    let dir = &context.dir;
    context.print(&full_status(dir), |status| display::status(status, dir))
}

pub fn control(context: &mut Context, command: ControlCommand) -> anyhow::Result<()> {
    let dir = context.dir.clone();
    match command {
        // A host must not bring back an installation that has been removed.
        ControlCommand::Start { unless_stopped: true } if !dir.path().exists() => {}
        ControlCommand::Start { unless_stopped } => {
            let launcher = Launcher::new(&dir)?;
            let has_started: bool = launcher.start(if unless_stopped { Need::Reconnect } else { Need::Command })?;
            if !unless_stopped {
                installation::ensure_host(&launcher)?;
            }
            drop(launcher);
            if has_started {
                start_up_warnings(&dir).iter().for_each(warn);
            }
        }
        ControlCommand::Stop if !dir.path().exists() => {}
        ControlCommand::Stop => Launcher::new(&dir)?.stop(false)?,
        ControlCommand::Restart => {
            Config::read(&dir)
                .map_err(|error| Code::BadInput.error(format!("control was left as it is, because of {error}")))?;
            Launcher::new(&dir)?.restart()?;
            start_up_warnings(&dir).iter().for_each(warn);
        }
        ControlCommand::Run => {
            let launcher = Launcher::new(&dir)?;
            if !is_running(&dir)
                && let Some(warning) = Config::read_or_last_good(&dir).1
            {
                warn(warning);
            }
            return launcher.become_control();
        }
        ControlCommand::Serve { generation } => {
            lift_file_size_limit();
            let (generation, launcher) = match generation {
                Some(number) => (Generation::numbered(&dir, number), None),
                None => installation::take_turn(&dir).map(|(current, launcher)| (current, Some(launcher)))?,
            };
            let Err(error) = crate::daemon::serve(dir.clone(), generation, launcher) else {
                return Ok(());
            };
            tracing::error!("cannot start: {error:#}");
            // Whoever started us reads the reason there.
            let _ = writeln!(io::stdout(), "{}", format!("{error:#}").replace('\n', " "));
            std::process::exit(1);
        }
        ControlCommand::Probe => {
            return Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&Probe::of_this_control())?)?);
        }
        ControlCommand::CheckStore { path } => {
            lift_file_size_limit();
            return Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&crate::store::check(&path))?)?);
        }
    }
    context.print(&Done {}, |_| String::new())
}

pub fn upgrade(context: &mut Context, args: UpgradeArgs) -> anyhow::Result<()> {
    let UpgradeArgs { host, downgrade, dry_run, rollback, watch: None } = args else {
        return Err(Code::BadInput.error("--watch needs several --ssh, or --fleet").into());
    };
    let report = installation::upgrade(&Launcher::new(&context.dir)?, Upgrade { host, downgrade, rollback, dry_run })
        .context(if rollback { "cannot roll back" } else { "cannot upgrade" })?;
    if !dry_run && (report.control.replaced || report.host.replaced) {
        start_up_warnings(&context.dir).iter().for_each(warn);
    }
    context.print(&report, display::upgrade)
}

pub fn shutdown(context: &mut Context, kill: bool) -> anyhow::Result<()> {
    let dir = context.dir.clone();
    if is_running(&dir) || !ptykeep_client::status(&dir).hosts.is_empty() {
        context.client.call(&Shutdown { kill })?;
        Launcher::new(&dir)?.stop(false)?;
    }
    context.print(&Done {}, |_| String::new())
}

pub fn logs(context: &mut Context, last: Option<usize>) -> anyhow::Result<()> {
    let words = |line: &LogLine| format!("{} {:<7} {}", line.time, line.daemon, printable(&line.message));
    log_lines(&context.dir, last).iter().try_for_each(|line| context.print(line, words))
}
