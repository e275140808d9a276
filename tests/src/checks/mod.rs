//! The rules that check the promises.
//!
//! A new promise is a line in [`crate::promise`], and a function in [`RULES`] that passes its verdicts to the log.

mod input;
mod leaks;
mod look;
mod output;
mod screens;
mod sessions;

pub use input::Message;
pub use look::Depth;
use look::Look;
pub use output::joined;
use ptykeep_api::Liveness;

use crate::checker::Checker;
use crate::cli::Session;
use crate::promise::Check;
use crate::rig::wait;
use crate::workload::{Field, Order};

/// The rules that wait come last, and are left out once a promise is broken: they would wait in vain.
const RULES: &[fn(&mut Checker, &Look)] = &[
    sessions::processes,
    sessions::records,
    sessions::liveness,
    sessions::statuses,
    output::delivered,
    input::arrived,
    input::shells_answer,
    screens::same,
    output::kept,
    leaks::none,
    sessions::retire_ended,
];
/// How many of the first [`RULES`] never wait.
const NEVER_WAIT: usize = 4;

/// Lists the sessions. A host may be slow to answer or to see an exit, so it gets time for both.
fn look(checker: &Checker, depth: Depth) -> Result<Look, String> {
    for subject in checker.subjects.iter().filter(|subject| subject.ending.is_some()) {
        wait::holds(checker.timeout(), || !subject.leader.is_running());
    }
    let listed = wait::until(checker.timeout(), || {
        let sessions: Vec<Session> = checker.cli.ask(&["ls", "--all"]).map_err(|failure| Err(failure.message))?;
        let look: Look = Look { depth, sessions };
        let is_pending: bool = checker.subjects.iter().filter(|subject| !checker.is_frozen(subject)).any(|subject| {
            look.find(&subject.session.id).is_some_and(|session| match session.liveness {
                Liveness::Live => !subject.leader.is_running(),
                Liveness::Unverifiable => true,
                Liveness::Exited => false,
            })
        });
        if is_pending { Err(Ok(look)) } else { Ok(look) }
    });
    listed.or_else(|last| last)
}

fn hold_still(checker: &Checker) {
    if let Some(readers) = &checker.readers {
        readers.stop_typing();
    }
    let running = || checker.workloads().filter(|(subject, _)| subject.ending.is_none());
    running().for_each(|(_, workload)| workload.ledger.give(Order::Hold));
    for (subject, workload) in running() {
        let stands = || workload.ledger.get(Field::Holding) == 1 || !subject.leader.is_running();
        if !checker.log.has_violations() && !wait::holds(checker.timeout(), stands) {
            let stuck: String = "its program is stuck in a write: nothing takes its output".to_owned();
            checker.log.record(Check::Output, subject.name(), Err(stuck));
        }
    }
}

/// Applies every rule, and gives whether all promises have been kept so far.
pub fn inspect(checker: &mut Checker, depth: Depth) -> bool {
    if depth == Depth::Final && checker.subjects.iter().all(|subject| subject.leader.is_running()) {
        hold_still(checker);
    }
    checker.inspections += 1;
    let look: Look = match look(checker, depth) {
        Ok(look) => look,
        Err(why) => {
            // What became of the processes is known without ptykeep.
            sessions::processes(checker, &Look { depth, sessions: Vec::new() });
            return checker.log.record(Check::Recovery, None, Err(format!("the sessions cannot be listed: {why}")));
        }
    };
    for (index, rule) in RULES.iter().enumerate() {
        if index < NEVER_WAIT || !checker.log.has_violations() {
            rule(checker, &look);
        }
    }
    !checker.log.has_violations()
}
