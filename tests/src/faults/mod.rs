//! Runs one step: the fault, with input and an exit racing it, then the wait for recovery, then the checks.

mod churn;
mod daemons;
mod files;
mod injector;
mod pairs;
mod releases;
mod updates;

use std::sync::Arc;
use std::time::Duration;

use injector::StepResult;
pub use injector::{Injector, StepError};
pub use releases::Releases;
pub use updates::accept_builds;

use crate::checks::{self, Depth, Message};
use crate::cli::{Cli, Daemon, Status};
use crate::log::Log;
use crate::promise::Check;
use crate::rig::Random;
use crate::schedule::{Action, Fault, Program};
use crate::workload::Order;

fn inject(injector: &mut Injector, fault: Fault, time: Option<Duration>) -> StepResult {
    let usual: Duration = time.unwrap_or(Duration::from_millis(300));
    match fault {
        Fault::KillHost => daemons::kill_host(injector),
        Fault::KillControl => daemons::kill_control(injector),
        Fault::KillStandby => pairs::kill_standby(injector),
        Fault::KillClient => pairs::kill_client(injector),
        Fault::KillPair => pairs::kill_pair(injector),
        Fault::KillPairAfterStop => pairs::kill_pair_after_stop(injector),
        Fault::KillPairInRestart => pairs::kill_pair_in_restart(injector),
        Fault::KillPairInUpgrade | Fault::KillPairInRollback => {
            pairs::kill_pair_in_update(injector, fault == Fault::KillPairInRollback)
        }
        Fault::FreezeHost => daemons::freeze_host(injector, time),
        Fault::FreezeControl => daemons::freeze_control(injector, usual),
        Fault::StopControl => daemons::stop_control(injector, usual),
        Fault::RestartControl => Ok(injector.testbed.checker.cli.tell(&["control", "restart"]).map(|()| None)?),
        Fault::Upgrade => updates::upgrade(injector),
        Fault::Rollback => updates::roll_back(injector),
        Fault::CrashingHost | Fault::HangingHost => updates::offer_bad_host(injector, fault == Fault::HangingHost),
        Fault::CrashingControl | Fault::HangingControl => {
            updates::offer_bad_control(injector, fault == Fault::HangingControl)
        }
        Fault::DeleteSockets => files::delete_sockets(injector),
        Fault::DeleteExecutables => files::delete_executables(injector),
        Fault::DamageStore => files::damage_store(injector),
    }
}

/// Chooses what races the fault: a message, and a program that is to end.
fn racers(injector: &mut Injector, fault: Fault) -> (Option<Message>, Option<(usize, Order)>) {
    let (checker, random) = (&injector.testbed.checker, &mut injector.random);
    // A damaged store may forget ids and exits. A command would start a control that is meant to stay down, or one
    // that should come back by itself.
    let is_calm: bool = checker.frozen.is_some() || matches!(fault, Fault::DamageStore | Fault::FreezeHost);
    let may_send: bool = match fault {
        Fault::StopControl | Fault::KillPairAfterStop | Fault::DeleteExecutables => false,
        Fault::KillControl | Fault::KillPair => random.below(2) == 0,
        _ => true,
    };
    let steady: Vec<_> = checker.workloads().filter(|(subject, _)| !subject.mortal).collect();
    let message = match random.pick(&steady) {
        Some((_, workload)) if may_send && !is_calm => Some(Message::new(workload)),
        _ => None,
    };
    let order: Order = if random.below(5) == 0 { Order::Terminate } else { Order::Exit(1 + random.below(255) as u8) };
    let ends: bool = !is_calm && (matches!(fault, Fault::Upgrade | Fault::Rollback) || random.below(4) == 0);
    let mortal: Option<usize> = checker.subjects.iter().position(|subject| subject.mortal && ends);
    (message, mortal.map(|index| (index, order)))
}

/// Injects a fault while a message and an exit race it. Gives the message, which is yet to be settled.
fn inject_with_racers(injector: &mut Injector, fault: Fault, time: Option<Duration>) -> (StepResult, Option<Message>) {
    let (message, ending) = racers(injector, fault);
    let spread: u64 = if fault.replaces_control() && fault != Fault::KillControl { 250 } else { 30 };
    let [before_fault, before_send, before_exit] =
        [40, spread, spread].map(|most| Duration::from_millis(injector.random.below(most)));
    let checker = &mut injector.testbed.checker;
    let ending = ending.and_then(|(index, order)| {
        checker.subjects[index].ending = Some(order);
        Some((checker.subjects[index].workload.clone()?, order))
    });
    let (cli, before, absence): (Cli, Status, _) =
        (checker.cli.clone(), checker.status.clone(), checker.begin_absence());
    let result: StepResult = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(before_send);
            if let Some(message) = &message {
                let _ = message.send(&cli);
            }
        });
        scope.spawn(|| {
            std::thread::sleep(before_exit);
            if let Some((workload, order)) = &ending {
                workload.ledger.give(*order);
            }
        });
        std::thread::sleep(before_fault);
        injector.testbed.checker.log.begin_step(fault.name());
        let result: StepResult = inject(injector, fault, time).and_then(|note| injector.recover().map(|()| note));
        end_step(injector, &result);
        result
    });
    if fault.replaces_control() || fault == Fault::FreezeControl {
        injector.testbed.checker.end_absence(absence);
    }
    let result: StepResult = result.and_then(|note| same_daemons(injector, fault, &before).map(|()| note));
    (result, message)
}

/// Checks that only the fault has ended a daemon. Recovery would hide one that crashed by itself.
fn same_daemons(injector: &mut Injector, fault: Fault, before: &Status) -> Result<(), StepError> {
    let now: &Status = &injector.testbed.checker.status;
    let control = |status: &Status| status.control.as_ref().and_then(|control| control.pid);
    let host: Option<u32> = before.hosts.last().filter(|host| host.sessions != Some(0)).and_then(|host| host.pid);
    // A host that gains a standby becomes that, and serves as its child.
    let had_standby: bool = before.hosts.last().is_some_and(|host| host.standby.is_some());
    let is_standby = |now: &Daemon| !had_standby && now.pid.and_then(ptykeep_shared::sys::parent_of) == host;
    let gone: &str = if !fault.replaces_control() && control(before) != control(now) {
        "control"
    } else if !fault.kills_host() && host.is_some() && now.hosts.iter().all(|now| now.pid != host && !is_standby(now)) {
        "the host"
    } else {
        return updates::same_builds(injector);
    };
    Err(StepError::Broken(Check::Recovery, format!("{gone} has ended, which {} should not cause", fault.name())))
}

fn end_step(injector: &Injector, result: &StepResult) {
    let log: &Log = &injector.testbed.checker.log;
    match result {
        Ok(note) => log.end_step(note.clone(), false),
        Err(StepError::Skipped(why)) => log.end_step(Some(why.clone()), true),
        Err(StepError::Broken(..)) => log.end_step(None, false),
    }
}

fn start_sessions(injector: &mut Injector, program: Program, count: usize) -> StepResult {
    let started: anyhow::Result<()> = (0..count).try_for_each(|_| injector.testbed.start_session(program));
    started.map(|()| None).map_err(|error| StepError::Broken(Check::Recovery, format!("{error:#}")))
}

/// Runs a step that is not a fault.
fn run_other_step(injector: &mut Injector, action: Action) -> StepResult {
    injector.testbed.checker.log.begin_step(action.name());
    let result: StepResult = match action {
        Action::ThawHost => daemons::thaw_host(injector),
        Action::StartSessions(program, count) => start_sessions(injector, program, count),
        Action::DeleteDirectories(count) => files::delete_directories(injector, count),
        Action::Wait(time) => {
            std::thread::sleep(time);
            Ok(None)
        }
        Action::Churn(time) => churn::churn(injector, time),
        Action::Inject(..) => Ok(None),
    };
    let result: StepResult = result.and_then(|note| injector.recover().map(|()| note));
    end_step(injector, &result);
    result
}

/// Runs a step and then the checks. Gives whether all promises have been kept so far.
pub fn run_step(injector: &mut Injector, action: Action, depth: Depth) -> bool {
    injector.random = Random(injector.seeds.next_u64());
    let log: Arc<Log> = Arc::clone(&injector.testbed.checker.log);
    let (result, message): (StepResult, Option<Message>) = match action {
        Action::Inject(fault, time) => inject_with_racers(injector, fault, time),
        _ => (run_other_step(injector, action), None),
    };
    if let Err(StepError::Broken(check, why)) = result {
        log.record(check, None, Err(why));
        // Whatever else has gone wrong is worth knowing, but not worth waiting for.
        injector.testbed.checker.cli.timeout = injector.testbed.checker.timeout().min(Duration::from_secs(5));
    } else {
        log.record(Check::Recovery, None, Ok(()));
        if let Some(message) = message {
            message.settle(&injector.testbed.checker);
        }
    }
    let ended: usize = injector.testbed.checker.subjects.iter().filter(|subject| subject.ending.is_some()).count();
    if !checks::inspect(&mut injector.testbed.checker, depth) {
        return false;
    }
    match start_sessions(injector, Program::Exit, ended).and_then(|_| daemons::open_frozen(injector)) {
        Err(StepError::Broken(check, why)) => log.record(check, None, Err(why)),
        _ => true,
    }
}
