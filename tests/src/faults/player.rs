//! Plays one step: the fault with input and an exit racing it, then the wait for recovery, then the checks.

use std::sync::Arc;
use std::time::Duration;

use super::{Action, Fault, Releases};
use crate::checks::{self, Check, Depth, Message};
use crate::keeper::{Failure, Keeper, Status};
use crate::log::Log;
use crate::random::Random;
use crate::stage::{Program, Stage};
use crate::wait;
use crate::workload::Order;

/// Why a step did not go as it should.
pub enum Trouble {
    /// The build cannot do this, which breaks no promise.
    Skipped(String),
    Broken(Check, String),
}

/// What is worth saying of a step that went well.
pub type Played = Result<Option<String>, Trouble>;

impl From<Failure> for Trouble {
    fn from(failure: Failure) -> Trouble {
        if failure.is_unsupported() {
            Trouble::Skipped(failure.message)
        } else {
            Trouble::Broken(Check::Recovery, failure.message)
        }
    }
}

impl From<std::io::Error> for Trouble {
    fn from(error: std::io::Error) -> Trouble {
        Trouble::Broken(Check::Recovery, format!("the drill cannot go on: {error}"))
    }
}

pub struct Player {
    pub stage: Stage,
    pub releases: Releases,
    /// The CLI to use whichever build control runs.
    pub pinned_client: Option<std::path::PathBuf>,
    /// Made anew for each step, so that what one step draws does not depend on how the last one went.
    pub(super) random: Random,
    seeds: Random,
}

impl Player {
    pub fn new(stage: Stage, releases: Releases, seed: u64) -> Player {
        Player { stage, releases, pinned_client: None, random: Random(0), seeds: Random(!seed) }
    }

    /// Waits until the daemons serve, and a host's crash would be survived: a fault before that might be the second
    /// of two at once, which loses terminals by design.
    pub fn recover(&mut self) -> Result<(), Trouble> {
        let judge = &mut self.stage.judge;
        let status = wait::until(judge.patience(), || {
            let status: Status = judge.keeper.ask(&["status"]).map_err(|failure| failure.message)?;
            // The other build's CLI may be the only one that can talk to this control.
            if let Some(build) = status.control.as_ref().and_then(|control| self.releases.build_of(control)) {
                judge.keeper.executable = self.pinned_client.as_ref().unwrap_or(&build.control.path).clone();
            }
            judge.serving(status)
        });
        let after: String = humantime::format_duration(judge.patience()).to_string();
        judge.status = status.map_err(|why| Trouble::Broken(Check::Recovery, format!("after {after}, {why}")))?;
        Ok(())
    }

    fn inject(&mut self, fault: Fault, time: Option<Duration>) -> Played {
        let usual: Duration = time.unwrap_or(Duration::from_millis(300));
        match fault {
            Fault::KillHost => self.kill_host(),
            Fault::KillControl => self.kill_control(),
            Fault::FreezeHost => self.freeze_host(time),
            Fault::FreezeControl => self.freeze_control(usual),
            Fault::StopControl => self.stop_control(usual),
            Fault::RestartControl => Ok(self.stage.judge.keeper.tell(&["control", "restart"]).map(|()| None)?),
            Fault::Upgrade => self.upgrade(),
            Fault::Rollback => self.roll_back(),
            Fault::CrashingHost | Fault::HangingHost => self.offer_bad_host(fault == Fault::HangingHost),
            Fault::CrashingControl | Fault::HangingControl => self.offer_bad_control(fault == Fault::HangingControl),
            Fault::DeleteSockets => self.delete_sockets(),
            Fault::DeleteExecutables => self.delete_executables(),
            Fault::DamageStore => self.damage_store(),
        }
    }

    /// Chooses what races the fault: a message, and a program that is to end.
    fn racers(&mut self, fault: Fault) -> (Option<Message>, Option<(usize, Order)>) {
        let (judge, random) = (&self.stage.judge, &mut self.random);
        // A damaged store may forget ids and exits. A command would start a control that is meant to stay down, or one
        // that should come back by itself.
        let is_calm: bool = judge.frozen.is_some() || matches!(fault, Fault::DamageStore | Fault::FreezeHost);
        let may_send: bool = match fault {
            Fault::StopControl | Fault::DeleteExecutables => false,
            Fault::KillControl => random.below(2) == 0,
            _ => true,
        };
        let steady: Vec<_> = judge.workloads().filter(|(subject, _)| !subject.mortal).collect();
        let message = random.pick(&steady).filter(|_| may_send && !is_calm).map(|(_, workload)| Message::new(workload));
        let order: Order =
            if random.below(5) == 0 { Order::Terminate } else { Order::Exit(1 + random.below(255) as u8) };
        let ends: bool = !is_calm && (matches!(fault, Fault::Upgrade | Fault::Rollback) || random.below(4) == 0);
        let mortal: Option<usize> = judge.subjects.iter().position(|subject| subject.mortal && ends);
        (message, mortal.map(|index| (index, order)))
    }

    fn suffer(&mut self, fault: Fault, time: Option<Duration>) -> (Played, Option<Message>) {
        let (message, ending) = self.racers(fault);
        let spread: u64 = if fault.replaces_control() && fault != Fault::KillControl { 250 } else { 30 };
        let [before_fault, before_send, before_exit] =
            [40, spread, spread].map(|most| Duration::from_millis(self.random.below(most)));
        let judge = &mut self.stage.judge;
        let ending = ending.and_then(|(index, order)| {
            judge.subjects[index].ending = Some(order);
            Some((judge.subjects[index].workload.clone()?, order))
        });
        let (keeper, before, absence): (Keeper, Status, _) =
            (judge.keeper.clone(), judge.status.clone(), judge.begin_absence());
        let played: Played = std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(before_send);
                message.iter().for_each(|message| _ = message.send(&keeper));
            });
            scope.spawn(|| {
                std::thread::sleep(before_exit);
                ending.iter().for_each(|(workload, order)| workload.ledger.give(*order));
            });
            std::thread::sleep(before_fault);
            self.stage.judge.log.begin_step(fault.name());
            let played: Played = self.inject(fault, time).and_then(|note| self.recover().map(|()| note));
            self.end_step(&played);
            played
        });
        if fault.replaces_control() || fault == Fault::FreezeControl {
            self.stage.judge.end_absence(absence);
        }
        let played: Played = played.and_then(|note| self.same_daemons(fault, &before).map(|()| note));
        (played, message)
    }

    /// Recovery would hide a daemon that crashed by itself.
    fn same_daemons(&mut self, fault: Fault, before: &Status) -> Result<(), Trouble> {
        let now: &Status = &self.stage.judge.status;
        let control = |status: &Status| status.control.as_ref().and_then(|control| control.pid);
        let host: Option<u32> = before.hosts.last().filter(|host| host.sessions != Some(0)).and_then(|host| host.pid);
        let gone: &str = if !fault.replaces_control() && control(before) != control(now) {
            "control"
        } else if !fault.kills_host() && host.is_some() && now.hosts.iter().all(|now| now.pid != host) {
            "the host"
        } else {
            return self.same_builds();
        };
        Err(Trouble::Broken(Check::Recovery, format!("{gone} has ended, which {} should not cause", fault.name())))
    }

    fn end_step(&self, played: &Played) {
        let log: &Log = &self.stage.judge.log;
        match played {
            Ok(note) => log.end_step(note.clone(), false),
            Err(Trouble::Skipped(why)) => log.end_step(Some(why.clone()), true),
            Err(Trouble::Broken(..)) => log.end_step(None, false),
        }
    }

    fn start_sessions(&mut self, program: Program, count: usize) -> Played {
        let started: anyhow::Result<()> = (0..count).try_for_each(|_| self.stage.start_session(program));
        started.map(|()| None).map_err(|error| Trouble::Broken(Check::Recovery, format!("{error:#}")))
    }

    fn arrange(&mut self, action: Action) -> Played {
        self.stage.judge.log.begin_step(action.name());
        let played: Played = match action {
            Action::ThawHost => self.thaw_host(),
            Action::StartSessions(program, count) => self.start_sessions(program, count),
            Action::DeleteDirectories(count) => self.delete_directories(count),
            Action::Wait(time) => {
                std::thread::sleep(time);
                Ok(None)
            }
            Action::Churn(time) => self.churn(time),
            Action::Inject(..) => Ok(None),
        };
        let played: Played = played.and_then(|note| self.recover().map(|()| note));
        self.end_step(&played);
        played
    }

    /// Gives whether all promises have been kept so far.
    pub fn play(&mut self, action: Action, depth: Depth) -> bool {
        self.random = Random(self.seeds.next());
        let log: Arc<Log> = Arc::clone(&self.stage.judge.log);
        let (played, message): (Played, Option<Message>) = match action {
            Action::Inject(fault, time) => self.suffer(fault, time),
            _ => (self.arrange(action), None),
        };
        if let Err(Trouble::Broken(check, why)) = played {
            log.judge(check, None, Err(why));
            // Whatever else has gone wrong is worth knowing, but not worth waiting for.
            self.stage.judge.keeper.patience = self.stage.judge.patience().min(Duration::from_secs(5));
        } else {
            log.judge(Check::Recovery, None, Ok(()));
            message.into_iter().for_each(|message| message.settle(&self.stage.judge));
        }
        let ended: usize = self.stage.judge.subjects.iter().filter(|subject| subject.ending.is_some()).count();
        if !checks::inspect(&mut self.stage.judge, depth) {
            return false;
        }
        match self.start_sessions(Program::Exit, ended).and_then(|_| self.open_frozen()) {
            Err(Trouble::Broken(check, why)) => log.judge(check, None, Err(why)),
            _ => true,
        }
    }
}
