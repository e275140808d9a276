//! The commands about the daemons.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Context as _;
use ptykeep_client::Need;
use ptykeep_client::api::{Code, Done, LogLine, Shutdown, Status, Upgrade};
use ptykeep_shared::dir::Dir;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::args::{ControlCommand, UpgradeArgs};
use super::{Context, display, warn};
use crate::config::Config;
use crate::install::launch::{Launcher, is_running};
use crate::install::{Generation, Probe, unit, upgrade};

pub fn full_status(dir: &Dir) -> Status {
    let mut status = ptykeep_client::status(dir);
    if status.control.is_none() {
        status.warnings.extend(fs::read_to_string(dir.stopped_mark()).ok().filter(|why| !why.is_empty()));
        status.warnings.extend(Generation::current(dir).and_then(|current| current.release().notice));
    }
    status
}

pub fn status(context: &mut Context) -> anyhow::Result<()> {
    let dir = &context.dir;
    context.print(&full_status(dir), |status| display::status(status, dir))
}

/// A caller's limit on the size of files is not meant for the daemons. Where it cannot be lifted, it has to fail a write
/// as a full disk does, and not end the process.
fn lift_file_size_limit() {
    let maximum = getrlimit(Resource::Fsize).maximum;
    let _ = setrlimit(Resource::Fsize, Rlimit { current: maximum, maximum });
    let _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::new(AtomicBool::new(false)));
}

pub(super) fn launcher(dir: &Dir) -> anyhow::Result<Launcher> {
    lift_file_size_limit();
    dir.prepare()?;
    Launcher::new(dir)
}

pub fn control(context: &mut Context, command: ControlCommand) -> anyhow::Result<()> {
    let dir = context.dir.clone();
    match command {
        // A host must not bring back an installation that has been removed.
        ControlCommand::Start { unless_stopped: true } if !dir.path().exists() => {}
        ControlCommand::Start { unless_stopped } => {
            let launcher = launcher(&dir)?;
            if launcher.start(if unless_stopped { Need::Reconnect } else { Need::Command })? {
                drop(launcher);
                start_up_warnings(&dir).iter().for_each(warn);
            }
        }
        ControlCommand::Stop if !dir.path().exists() => {}
        ControlCommand::Stop => launcher(&dir)?.stop(false)?,
        ControlCommand::Restart => {
            Config::read(&dir)
                .map_err(|error| Code::BadInput.error(format!("control was left as it is, because of {error}")))?;
            launcher(&dir)?.restart()?;
            start_up_warnings(&dir).iter().for_each(warn);
        }
        ControlCommand::Run => {
            let launcher = launcher(&dir)?;
            if is_running(&dir) {
                return Err(Code::Conflict.error("control is running already: `ptykeep control stop` stops it").into());
            }
            let current = Generation::current_or_install(&dir)?;
            let _ = fs::remove_file(dir.stopped_mark());
            Config::read_or_last_good(&dir).1.iter().for_each(warn);
            let mut serve = Command::new(current.control());
            let error =
                serve.args(["control", "serve", &current.number.to_string()]).env("PTYKEEP_DIR", dir.path()).exec();
            drop(launcher);
            return Err(error).context("cannot run control");
        }
        ControlCommand::Serve { generation } => {
            lift_file_size_limit();
            let (generation, launcher) = match generation {
                Some(number) => (Generation::numbered(&dir, number), None),
                None => unit::take_turn(&dir).map(|(current, launcher)| (current, Some(launcher)))?,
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

/// What a control that has just started has to say about its configuration and its store.
fn start_up_warnings(dir: &Dir) -> Vec<String> {
    let mut client = ptykeep_client::Client::with_starter(dir.clone(), |_, _| Err(Code::NotFound.error("")));
    let hello = ptykeep_client::api::Hello {
        protocol: ptykeep_shared::version::Range::API,
        version: crate::version().to_owned(),
    };
    client.call(&hello).map(|greeting| greeting.warnings).unwrap_or_default()
}

pub fn upgrade(context: &mut Context, args: UpgradeArgs) -> anyhow::Result<()> {
    let UpgradeArgs { host, downgrade, dry_run, rollback, watch: None } = args else {
        return Err(Code::BadInput.error("--watch needs several --ssh, or --fleet").into());
    };
    let report = upgrade::upgrade(&launcher(&context.dir)?, Upgrade { host, downgrade, rollback, dry_run })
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
        launcher(&dir)?.stop(false)?;
    }
    context.print(&Done {}, |_| String::new())
}

/// The lines of both daemons' logs, by time.
pub fn log_lines(dir: &Dir, last: Option<usize>) -> Vec<LogLine> {
    let mut lines: Vec<LogLine> = Vec::new();
    for daemon in ["control", "host"] {
        let path = dir.log(daemon);
        let text = [ptykeep_shared::log::older(&path), path].map(|path| fs::read(path).unwrap_or_default()).concat();
        let mut time = String::new();
        for line in String::from_utf8_lossy(&text).lines() {
            // A line that does not begin with a time goes on from the one before.
            let timed = line.split_once(' ').filter(|(first, _)| humantime::parse_rfc3339(first).is_ok());
            time = timed.map_or(time, |(first, _)| first.to_owned());
            let message = timed.map_or(line, |(_, rest)| rest).trim().to_owned();
            lines.push(LogLine { time: time.clone(), daemon: daemon.to_owned(), message });
        }
    }
    lines.sort_by(|one, other| one.time.cmp(&other.time));
    lines.drain(..lines.len().saturating_sub(last.unwrap_or(usize::MAX)));
    lines
}

pub fn logs(context: &mut Context, last: Option<usize>) -> anyhow::Result<()> {
    let words = |line: &LogLine| format!("{} {:<7} {}", line.time, line.daemon, display::printable(&line.message));
    log_lines(&context.dir, last).iter().try_for_each(|line| context.print(line, words))
}
