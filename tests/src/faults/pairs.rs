//! Two of ptykeep's processes die, together or up to 200 ms apart.

use std::fs::File;
use std::process::Child;
use std::time::Duration;

use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::sys::{ProcessId, arguments, open_pty};

use super::injector::{Injector, StepError, StepResult};
use super::{daemons, updates};
use crate::cli::Cli;
use crate::rig::{Installation, Random, command, wait};

const FARTHEST_APART_MS: u64 = 200;

/// The daemons at this moment, each with its role. Control cannot be asked, as it may be the one that is missing.
fn daemons_of(installation: &Installation) -> Vec<(&'static str, u32)> {
    let Ok(dir) = Dir::at(&installation.dir) else { return Vec::new() };
    let of_hosts =
        dir.hosts().into_iter().flat_map(|it| [("host", dir.host_lock(it)), ("standby", dir.standby_lock(it))]);
    let holder = |(role, lock): (&'static str, std::path::PathBuf)| match lock::holder(&lock) {
        Holder::Alive(pid) => Some((role, pid?)),
        Holder::Free | Holder::Unknown => None,
    };
    let mut found: Vec<(&'static str, u32)> =
        of_hosts.chain([("control", dir.control_lock())]).filter_map(holder).collect();
    // A spare has no lock, and is the standby's child.
    let standbys = found.iter().filter(|(role, _)| *role == "standby");
    let children =
        standbys.filter_map(|(_, pid)| std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok());
    let children: String = children.collect();
    let is_spare = |&pid: &u32| arguments(pid).get(1).is_some_and(|role| role.0 == b"spare");
    found.extend(
        children.split_whitespace().filter_map(|pid| pid.parse().ok()).filter(is_spare).map(|pid| ("spare", pid)),
    );
    found
}

/// Kills so many of those that are there now at once, and gives their roles.
fn kill_some(installation: &Installation, random: &mut Random, count: usize) -> Vec<(&'static str, ProcessId)> {
    let mut daemons: Vec<(&'static str, u32)> = daemons_of(installation);
    let mut killed: Vec<(&'static str, ProcessId)> = Vec::new();
    while killed.len() < count && !daemons.is_empty() {
        let (role, pid) = daemons.swap_remove(random.index(daemons.len()));
        killed.extend(installation.signal(pid, libc::SIGKILL).map(|process| (role, process)));
    }
    killed
}

/// Gives a note that says who was killed.
fn kill_two(installation: &Installation, random: &mut Random) -> String {
    // Most of what can go wrong does so in the first few milliseconds.
    let most_us: u64 = [0, 10_000, FARTHEST_APART_MS * 1000][random.index(3)];
    let apart: Duration = Duration::from_micros(random.below(most_us + 1));
    let mut killed: Vec<(&str, ProcessId)> = kill_some(installation, random, if apart.is_zero() { 2 } else { 1 });
    if !apart.is_zero() {
        std::thread::sleep(apart);
        killed.extend(kill_some(installation, random, 1));
    }
    wait::holds(Duration::from_secs(10), || killed.iter().all(|(_, process)| !process.is_running()));
    let roles: Vec<&str> = killed.iter().map(|(role, _)| *role).collect();
    format!("{}, {:.1} ms apart", roles.join(" and "), apart.as_secs_f64() * 1000.0)
}

/// `of_both_builds` is for a fault that goes from one to the other.
fn expect_two_deaths(injector: &mut Injector, of_both_builds: bool) -> Result<Installation, StepError> {
    let has_standbys: bool = injector.testbed.checker.status.hosts.iter().all(|host| host.standby.is_some());
    let has_spare: bool = injector.releases.control_has_standbys(&injector.testbed.checker.status);
    if !has_standbys || !has_spare || (of_both_builds && !injector.releases.all_have_standbys()) {
        return Err(StepError::Skipped("a build has no standby".to_owned()));
    }
    daemons::expect_host_death(injector)?;
    injector.testbed.checker.expect_orphans();
    injector.releases.crashes += 1;
    Ok(injector.testbed.installation().clone())
}

pub fn kill_standby(injector: &mut Injector) -> StepResult {
    expect_two_deaths(injector, false)?;
    let host = injector.random.pick(&injector.testbed.checker.status.hosts).cloned();
    daemons::signal(injector, host.as_ref().and_then(|host| host.standby.as_deref()), libc::SIGKILL).map(|_| None)
}

pub fn kill_pair(injector: &mut Injector) -> StepResult {
    Ok(Some(kill_two(&expect_two_deaths(injector, false)?, &mut injector.random)))
}

pub fn kill_pair_after_stop(injector: &mut Injector) -> StepResult {
    let installation: Installation = expect_two_deaths(injector, false)?;
    injector.testbed.checker.cli.tell(&["control", "stop"])?;
    let note: String = kill_two(&installation, &mut injector.random);
    injector.testbed.checker.cli.tell(&["control", "start"])?;
    Ok(Some(note))
}

/// Kills a pair while a command runs. The command may fail for that.
fn kill_pair_inside(injector: &mut Injector, cli: &Cli, args: &[&str]) -> Result<String, StepError> {
    let installation: Installation = injector.testbed.installation().clone();
    let lock = Dir::at(&installation.dir).map_err(std::io::Error::other)?.control_lock();
    let (before, random) = (lock::holder(&lock), &mut injector.random);
    let note: String = std::thread::scope(|scope| {
        let command = scope.spawn(|| cli.tell(args));
        // Half of the kills come around the old control's stop, and the others from then on.
        if random.below(2) == 0 {
            while !command.is_finished() && lock::holder(&lock) == before {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        let most_us: u64 = [3_000, 30_000, 150_000][random.index(3)];
        std::thread::sleep(Duration::from_micros(random.below(most_us)));
        kill_two(&installation, random)
    });
    injector.testbed.checker.cli.tell(&["control", "start"])?;
    Ok(note)
}

pub fn kill_pair_in_restart(injector: &mut Injector) -> StepResult {
    expect_two_deaths(injector, false)?;
    let cli: Cli = injector.testbed.checker.cli.clone();
    kill_pair_inside(injector, &cli, &["control", "restart"]).map(Some)
}

/// Whatever has come of it, a further upgrade has to succeed.
pub fn kill_pair_in_update(injector: &mut Injector, rolls_back: bool) -> StepResult {
    expect_two_deaths(injector, true)?;
    injector.releases.new.install(&injector.testbed.installation().root().join("installed"))?;
    let args: &[&str] = if rolls_back { &["upgrade", "--rollback"] } else { &["upgrade", "--host", "--downgrade"] };
    let note: String = kill_pair_inside(injector, &injector.testbed.installed(), args)?;
    injector.recover()?;
    updates::upgrade(injector)?;
    injector.releases.can_roll_back = false;
    Ok(Some(note))
}

/// Kills a client that watches a workload and has stopped reading, and a daemon with it.
pub fn kill_client(injector: &mut Injector) -> StepResult {
    let installation: Installation = expect_two_deaths(injector, false)?;
    let names: Vec<String> = injector.testbed.checker.workloads().map(|(it, _)| it.session.name.clone()).collect();
    let Some(name) = injector.random.pick(&names) else { return Ok(None) };
    let (_master, slave) = open_pty()?;
    let (mut attach, slave) = (injector.testbed.checker.cli.command(), File::from(slave));
    attach.args(["attach", "--read-only", name]).stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
    let mut client: Child = command::spawn(&mut attach)?;
    std::thread::sleep(Duration::from_millis(injector.random.below(FARTHEST_APART_MS)));
    let killed: Vec<(&str, ProcessId)> = kill_some(&installation, &mut injector.random, 1);
    client.kill().and_then(|()| client.wait())?;
    wait::holds(Duration::from_secs(10), || killed.iter().all(|(_, process)| !process.is_running()));
    Ok(killed.first().map(|(role, _)| format!("and {role}")))
}
