//! Kills, freezes and stops.

use std::time::{Duration, Instant};

use ptykeep_shared::sys::{ProcessId, is_stopped};

use super::injector::{Injector, StepError, StepResult};
use crate::checks::{self, Depth};
use crate::cli::Daemon;
use crate::promise::Check;
use crate::rig::wait;
use crate::schedule::Program;

/// A freeze of this length is long enough to ask about the sessions meanwhile.
const WORTH_A_LOOK: Duration = Duration::from_secs(2);

/// Signals a daemon that `status` has named, and waits until that has taken effect.
pub fn signal(injector: &Injector, daemon: Option<&Daemon>, signal: i32) -> Result<ProcessId, StepError> {
    let pid: u32 = daemon.and_then(|daemon| daemon.pid).unwrap_or(0);
    let gone = || StepError::Broken(Check::Recovery, format!("the daemon that `status` gave as {pid} is not there"));
    let process: ProcessId = injector.testbed.installation().signal(pid, signal).ok_or_else(gone)?;
    wait::holds(injector.testbed.checker.timeout(), || match signal {
        libc::SIGSTOP => is_stopped(pid),
        libc::SIGKILL => !process.is_running(),
        _ => true,
    });
    Ok(process)
}

/// From now on input may be in doubt, and so may the statuses, unless a standby takes the programs in.
pub fn expect_host_death(injector: &mut Injector) -> Result<(), StepError> {
    let checker = &mut injector.testbed.checker;
    if checker.status.protected.is_none() {
        return Err(StepError::Skipped("this build does not say that it would survive its host".to_owned()));
    }
    checker.host_killed = true;
    if checker.status.hosts.iter().any(|host| host.standby.is_none()) {
        checker.expect_orphans();
    }
    injector.releases.crashes += 1;
    Ok(())
}

pub fn kill_host(injector: &mut Injector) -> StepResult {
    expect_host_death(injector)?;
    let host: Option<Daemon> = injector.random.pick(&injector.testbed.checker.status.hosts).cloned();
    signal(injector, host.as_ref(), libc::SIGKILL).map(|_| None)
}

pub fn kill_control(injector: &mut Injector) -> StepResult {
    injector.releases.crashes += 1;
    signal(injector, injector.testbed.checker.status.control.as_ref(), libc::SIGKILL)?;
    if injector.testbed.checker.frozen.is_some() {
        // A stopped host cannot bring it back.
        injector.testbed.checker.cli.tell(&["control", "start"])?;
    }
    Ok(None)
}

pub fn freeze_control(injector: &mut Injector, time: Duration) -> StepResult {
    let control: Option<&Daemon> = injector.testbed.checker.status.control.as_ref();
    signal(injector, control, libc::SIGSTOP)?;
    std::thread::sleep(time);
    signal(injector, control, libc::SIGCONT).map(|_| None)
}

pub fn stop_control(injector: &mut Injector, time: Duration) -> StepResult {
    injector.testbed.checker.cli.tell(&["control", "stop"])?;
    injector.testbed.checker.workloads().for_each(|(_, workload)| workload.run_ahead());
    std::thread::sleep(time);
    Ok(injector.testbed.checker.cli.tell(&["control", "start"]).map(|()| None)?)
}

pub fn freeze_host(injector: &mut Injector, time: Option<Duration>) -> StepResult {
    let host: Option<&Daemon> = injector.testbed.checker.status.hosts.last();
    let incarnation: String = host.and_then(|host| host.incarnation.clone()).unwrap_or_default();
    let (pid, began): (u32, Instant) = (signal(injector, host, libc::SIGSTOP)?.pid, Instant::now());
    injector.testbed.checker.frozen = Some((incarnation, pid));
    let Some(time) = time else { return Ok(None) };
    let mut result: StepResult = Ok(None);
    if time >= WORTH_A_LOOK && checks::inspect(&mut injector.testbed.checker, Depth::Quick) {
        result = open_frozen(injector);
    }
    std::thread::sleep(time.saturating_sub(began.elapsed()));
    thaw_host(injector).and(result)
}

pub fn thaw_host(injector: &mut Injector) -> StepResult {
    let Some((_, pid)) = injector.testbed.checker.frozen.take() else { return Ok(None) };
    let gone = || StepError::Broken(Check::Recovery, format!("the host {pid} was ended while it did not answer"));
    injector.testbed.installation().signal(pid, libc::SIGCONT).map(|_| None).ok_or_else(gone)
}

/// Asks for a session whose host is stopped, as an app that comes back would. It must not get a new one.
pub fn open_frozen(injector: &mut Injector) -> StepResult {
    let checker = &injector.testbed.checker;
    let frozen: Vec<_> = checker.subjects.iter().filter(|subject| checker.is_frozen(subject)).collect();
    let Some(subject) = injector.random.pick(&frozen) else { return Ok(None) };
    let launches: String = subject.launches.clone().unwrap_or_default().to_string_lossy().into_owned();
    let launch: Vec<String> = injector.testbed.launch_args(Program::Shell, &launches);
    let name: &str = &subject.session.name;
    let args: Vec<&str> = ["open", name].into_iter().chain(launch.iter().map(String::as_str)).collect();
    match checker.cli.tell(&args) {
        Err(failure) if failure.code == "unverifiable" || failure.is_unsupported() => Ok(None),
        Err(failure) => {
            Err(StepError::Broken(Check::Liveness, format!("`open {name}` under a stopped host: {failure}")))
        }
        Ok(()) => Err(StepError::Broken(Check::Liveness, format!("`open {name}` succeeded under a stopped host"))),
    }
}
