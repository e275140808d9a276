//! Upgrades, rollbacks and bad builds. What runs is told from its executable, not from what it calls itself.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};

use super::daemons;
use super::injector::{Injector, StepError, StepResult};
use super::releases::{Releases, Running};
use crate::builds::{HOST, write_script};
use crate::cli::{Cli, Daemon, Failure};
use crate::promise::Check;
use crate::rig::command::capture;

/// So many crashes soon after an upgrade make ptykeep go back by itself.
const CRASHES_TO_FALL_BACK: usize = 5;
/// ptykeep gives a new control 15 s. One that stands for longer was stopped too late, when it was already serving.
const LONGEST_HANG: Duration = Duration::from_secs(25);

fn broken<T>(why: String) -> Result<T, StepError> {
    Err(StepError::Broken(Check::Update, why))
}

fn running_now(injector: &mut Injector) -> Running {
    let (status, releases) = (&injector.testbed.checker.status, &mut injector.releases);
    let control: Option<u32> = status.control.as_ref().and_then(|control| releases.fingerprint(control));
    (control, status.hosts.last().and_then(|host| releases.fingerprint(host)))
}

/// From now on, the builds that run at this moment are the expected ones.
pub fn accept_builds(injector: &mut Injector) {
    injector.releases.expected = running_now(injector);
}

/// Only an upgrade, a rollback or repeated crashes may change what runs.
pub fn same_builds(injector: &mut Injector) -> Result<(), StepError> {
    if running_now(injector) == injector.releases.expected {
        return Ok(());
    }
    if injector.releases.crashes < CRASHES_TO_FALL_BACK {
        return broken("a daemon runs another build than before, and nobody asked for that".to_owned());
    }
    (injector.releases.upgraded, injector.releases.can_roll_back) = (false, false);
    injector.testbed.checker.log.count(|figures| figures.fallbacks += 1);
    accept_builds(injector);
    Ok(())
}

fn changed_builds(injector: &mut Injector, upgraded: bool) {
    let (now, releases): (Running, &mut Releases) = (running_now(injector), &mut injector.releases);
    if now != releases.expected {
        (releases.previous, releases.crashes) = (Vec::new(), 0);
    }
    releases.previous.push(releases.expected);
    (releases.upgraded, releases.can_roll_back, releases.expected) = (upgraded, true, now);
    injector.testbed.checker.log.record(Check::Update, None, Ok(()));
}

fn run_updater(injector: &Injector, updater: &str) -> Result<(), StepError> {
    let installation = injector.testbed.installation();
    let (installed, download): (PathBuf, PathBuf) =
        (installation.root().join("installed"), installation.root().join("download"));
    injector.releases.new.install(&download)?;
    let mut path: OsString = download.clone().into();
    path.extend([":".into(), std::env::var_os("PATH").unwrap_or_default()]);
    let mut command: Command = Command::new("/bin/sh");
    command.args(["-c", updater]).env("PATH", path).env("TERM", "xterm-256color");
    command.env("PTYKEEP_DIR", &installation.dir).env("HOME", &installation.home);
    // Each of these would lead it to the user's own installation.
    for name in ["PTYKEEP_BIN", "PTYKEEP_SESSION", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"] {
        command.env_remove(name);
    }
    command.env("PTYKEEP_DRILL_NEW", download).env("PTYKEEP_DRILL_INSTALLED", installed);
    match capture(&mut command, injector.testbed.checker.timeout()) {
        Ok(said) if said.status.success() => Ok(()),
        Ok(said) => {
            let (stdout, stderr): (String, String) = (said.stdout_text(), said.stderr_text());
            let last: &str = stderr.lines().last().or(stdout.lines().last()).unwrap_or("it said nothing");
            broken(format!("the updater ended with {}: {last}", said.status))
        }
        Err(error) => broken(format!("the updater failed: {error}")),
    }
}

/// Whether NEW runs, and if not, what does.
fn runs_new(injector: &mut Injector, control_before: Option<u32>) -> Result<(), String> {
    let (status, releases) = (&injector.testbed.checker.status, &mut injector.releases);
    let version = |daemon: &Daemon| daemon.version.clone().unwrap_or_default();
    if let Some(control) = &status.control {
        let found: Option<u32> = releases.fingerprint(control);
        if !releases.new.control.is(found, control.version.as_deref()) {
            let wanted: &Path = &releases.new.control.path;
            return Err(format!("control ({}) does not run {}", version(control), wanted.display()));
        }
        if control.pid == control_before && !releases.upgraded {
            return Err("control is the same process as before: nothing was updated".to_owned());
        }
    }
    // A plain `ptykeep upgrade`, as an updater may run it, leaves a host that has the new one's version.
    let may_stay: bool = releases.updater.is_some();
    for host in &status.hosts {
        let (found, wanted) = (releases.fingerprint(host), &releases.new.host);
        if !(wanted.is(found, host.version.as_deref()) || (may_stay && version(host) == wanted.version)) {
            return Err(format!("the host ({}) does not run {}", version(host), wanted.path.display()));
        }
    }
    Ok(())
}

pub fn upgrade(injector: &mut Injector) -> StepResult {
    let control: Option<u32> = injector.testbed.checker.status.control.as_ref().and_then(|control| control.pid);
    if let Some(updater) = &injector.releases.updater {
        run_updater(injector, updater)?;
        // An updater may leave control stopped, for the app's next command to start.
        let installed: Cli = injector.testbed.installed();
        let next: &Cli = if installed.executable.exists() { &installed } else { &injector.testbed.checker.cli };
        next.tell(&["control", "start"])?;
    } else {
        injector.releases.new.install(&injector.testbed.installation().root().join("installed"))?;
        injector
            .testbed
            .installed()
            .tell(&["upgrade", "--host", "--downgrade"])
            .or_else(|failure| broken(failure.message))?;
    }
    injector.recover()?;
    runs_new(injector, control).or_else(broken)?;
    changed_builds(injector, true);
    Ok(None)
}

pub fn roll_back(injector: &mut Injector) -> StepResult {
    match injector.testbed.checker.cli.tell(&["upgrade", "--rollback"]) {
        Err(failure) if failure.code == "not-found" && !injector.releases.can_roll_back => {
            return Ok(Some("there was nothing to go back to".to_owned()));
        }
        Err(failure) if !failure.is_unsupported() => return broken(failure.message),
        result => result?,
    }
    injector.recover()?;
    let now: Running = running_now(injector);
    if injector.releases.can_roll_back && !injector.releases.previous.contains(&now) {
        return broken("after the rollback, the daemons do not run what they ran before the last update".to_owned());
    }
    changed_builds(injector, false);
    Ok(None)
}

fn check_refusal(injector: &mut Injector, failure: Failure) -> StepResult {
    if failure.is_unsupported() {
        return Err(failure.into());
    }
    if failure.code.is_empty() {
        return broken(format!("an upgrade to a bad build did not say why it failed: {failure}"));
    }
    injector.testbed.checker.log.record(Check::Update, None, Ok(()));
    Ok(Some(failure.message))
}

/// Offers a host that passes the check before an upgrade, and fails when it has the terminals.
pub fn offer_bad_host(injector: &mut Injector, hangs: bool) -> StepResult {
    daemons::expect_host_death(injector)?;
    let folder: PathBuf = injector.testbed.installation().root().join("installed");
    injector.releases.new.install(&folder)?;
    let fail: &str = if hangs { "exec sleep 600" } else { "kill -KILL $$" };
    let script: String = format!("[ \"$1\" = serve ] && {fail}\nexec \"$real\" \"$@\"");
    write_script(&folder.join(HOST), &injector.releases.new.host.path, &script)?;
    let result: Result<(), Failure> = injector.testbed.installed().tell(&["upgrade", "--host", "--downgrade"]);
    injector.releases.running().install(&folder)?;
    match result {
        Ok(()) => broken("an upgrade to a host that cannot serve was said to have succeeded".to_owned()),
        Err(failure) => check_refusal(injector, failure),
    }
}

/// `upgrade` installs the very executable that runs it, so no script can stand in for a bad control. The real one
/// is killed or stopped instead, as soon as it has taken its lock.
pub fn offer_bad_control(injector: &mut Injector, hangs: bool) -> StepResult {
    let installation = injector.testbed.installation().clone();
    injector.releases.new.install(&installation.root().join("installed"))?;
    let lock: PathBuf = Dir::at(&installation.dir).map_err(std::io::Error::other)?.control_lock();
    let old: Option<u32> = injector.testbed.checker.status.control.as_ref().and_then(|control| control.pid);
    let installed: Cli = injector.testbed.installed();
    let result: Result<(), Failure> = std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| installed.tell(&["upgrade", "--downgrade"]));
        let mut struck: Option<(u32, Instant)> = None;
        while !upgrade.is_finished() && struck.is_none_or(|(_, at)| at.elapsed() < LONGEST_HANG) {
            if let (None, Holder::Alive(Some(pid))) = (struck, lock::holder(&lock))
                && Some(pid) != old
                && installation.signal(pid, if hangs { libc::SIGSTOP } else { libc::SIGKILL }).is_some()
            {
                struck = Some((pid, Instant::now()));
            }
            std::thread::sleep(Duration::from_micros(if struck.is_some() { 10_000 } else { 300 }));
        }
        struck.inspect(|(pid, _)| _ = installation.signal(*pid, libc::SIGCONT));
        upgrade.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    injector.releases.crashes += 1;
    injector.releases.running().install(&installation.root().join("installed"))?;
    let Err(failure) = result else {
        injector.recover()?;
        changed_builds(injector, false);
        injector.releases.crashes += 1;
        return Ok(Some("it was ready before the drill could strike".to_owned()));
    };
    check_refusal(injector, failure)
}
