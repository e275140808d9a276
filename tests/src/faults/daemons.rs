//! Kills, freezes and stops.

use std::time::{Duration, Instant};

use ptykeep_shared::sys::{ProcessId, is_stopped};

use super::player::{Played, Player, Trouble};
use crate::checks::{self, Check, Depth};
use crate::keeper::Daemon;
use crate::stage::Program;
use crate::wait;

/// A freeze of this length is long enough to ask about the sessions meanwhile.
const WORTH_A_LOOK: Duration = Duration::from_secs(2);

impl Player {
    /// Signals a daemon that `status` has named, and waits until that has taken effect.
    fn signal(&self, daemon: Option<&Daemon>, signal: i32) -> Result<ProcessId, Trouble> {
        let pid: u32 = daemon.and_then(|daemon| daemon.pid).unwrap_or(0);
        let gone = || Trouble::Broken(Check::Recovery, format!("the daemon that `status` gave as {pid} is not there"));
        let process: ProcessId = self.stage.root().signal(pid, signal).ok_or_else(gone)?;
        wait::holds(self.stage.judge.patience(), || match signal {
            libc::SIGSTOP => is_stopped(pid),
            libc::SIGKILL => !process.is_running(),
            _ => true,
        });
        Ok(process)
    }

    /// From now on input may be in doubt, and the sessions' programs are not the host's children.
    pub(super) fn expect_host_death(&mut self) -> Result<(), Trouble> {
        let judge = &mut self.stage.judge;
        if judge.status.protected.is_none() {
            return Err(Trouble::Skipped("this build does not say that it would survive its host".to_owned()));
        }
        judge.host_killed = true;
        judge.subjects.iter_mut().for_each(|subject| subject.orphaned = true);
        self.releases.crashes += 1;
        Ok(())
    }

    pub(super) fn kill_host(&mut self) -> Played {
        self.expect_host_death()?;
        let host: Option<Daemon> = self.random.pick(&self.stage.judge.status.hosts).cloned();
        self.signal(host.as_ref(), libc::SIGKILL).map(|_| None)
    }

    pub(super) fn kill_control(&mut self) -> Played {
        self.releases.crashes += 1;
        self.signal(self.stage.judge.status.control.as_ref(), libc::SIGKILL)?;
        if self.stage.judge.frozen.is_some() {
            // A stopped host cannot bring it back.
            self.stage.judge.keeper.tell(&["control", "start"])?;
        }
        Ok(None)
    }

    pub(super) fn freeze_control(&mut self, time: Duration) -> Played {
        let control: Option<&Daemon> = self.stage.judge.status.control.as_ref();
        self.signal(control, libc::SIGSTOP)?;
        std::thread::sleep(time);
        self.signal(control, libc::SIGCONT).map(|_| None)
    }

    pub(super) fn stop_control(&mut self, time: Duration) -> Played {
        self.stage.judge.keeper.tell(&["control", "stop"])?;
        self.stage.judge.workloads().for_each(|(_, workload)| workload.run_ahead());
        std::thread::sleep(time);
        Ok(self.stage.judge.keeper.tell(&["control", "start"]).map(|()| None)?)
    }

    pub(super) fn freeze_host(&mut self, time: Option<Duration>) -> Played {
        let host: Option<&Daemon> = self.stage.judge.status.hosts.last();
        let incarnation: String = host.and_then(|host| host.incarnation.clone()).unwrap_or_default();
        let (pid, began): (u32, Instant) = (self.signal(host, libc::SIGSTOP)?.pid, Instant::now());
        self.stage.judge.frozen = Some((incarnation, pid));
        let Some(time) = time else { return Ok(None) };
        let mut played: Played = Ok(None);
        if time >= WORTH_A_LOOK && checks::inspect(&mut self.stage.judge, Depth::Quick) {
            played = self.open_frozen();
        }
        std::thread::sleep(time.saturating_sub(began.elapsed()));
        self.thaw_host().and(played)
    }

    pub(super) fn thaw_host(&mut self) -> Played {
        let Some((_, pid)) = self.stage.judge.frozen.take() else { return Ok(None) };
        let gone = || Trouble::Broken(Check::Recovery, format!("the host {pid} was ended while it did not answer"));
        self.stage.root().signal(pid, libc::SIGCONT).map(|_| None).ok_or_else(gone)
    }

    /// Asks for a session whose host is stopped, as an app that comes back would. It must not get a new one.
    pub(super) fn open_frozen(&mut self) -> Played {
        let judge = &self.stage.judge;
        let frozen: Vec<_> = judge.subjects.iter().filter(|subject| judge.is_frozen(subject)).collect();
        let Some(subject) = self.random.pick(&frozen) else { return Ok(None) };
        let launches: String = subject.launches.clone().unwrap_or_default().to_string_lossy().into_owned();
        let launch: Vec<String> = self.stage.launch_args(Program::Shell, &launches);
        let name: &str = &subject.session.name;
        let args: Vec<&str> = ["open", name].into_iter().chain(launch.iter().map(String::as_str)).collect();
        match judge.keeper.tell(&args) {
            Err(failure) if failure.code == "unverifiable" || failure.is_unsupported() => Ok(None),
            Err(failure) => {
                Err(Trouble::Broken(Check::Liveness, format!("`open {name}` under a stopped host: {failure}")))
            }
            Ok(()) => Err(Trouble::Broken(Check::Liveness, format!("`open {name}` succeeded under a stopped host"))),
        }
    }
}
