//! The promises, and the rules that look at them.
//!
//! A new promise is a line in [`checks!`], and a function in [`RULES`] that passes its verdicts to the log.

pub mod growth;
mod input;
mod leaks;
mod output;
mod screens;
mod sessions;

pub use input::{Message, Series};
pub use output::joined;
use ptykeep_api::Liveness;

use crate::judge::Judge;
use crate::keeper::Session;
use crate::wait;
use crate::workload::{Field, Order};

macro_rules! checks {
    ($($check:ident: $promise:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Check { $($check,)* }

        impl Check {
            pub const ALL: &[Check] = &[$(Check::$check,)*];

            pub fn name(self) -> String {
                format!("{self:?}").to_lowercase()
            }

            pub fn promise(self) -> &'static str {
                match self { $(Check::$check => $promise,)* }
            }
        }
    };
}

checks! {
    Processes: "each session keeps its process, and no replacement starts",
    Output: "the history has each byte of output once, in order",
    Attached: "attached clients get each byte of output once, in order",
    Input: "input arrives once; at a host's crash at most once, and its sender is told",
    Screens: "each screen is the one that its output leaves",
    Statuses: "exit statuses are true",
    Liveness: "no session is `exited` without evidence, or `live` without an answer",
    Records: "no record is lost, doubled or changed",
    Recovery: "the daemons serve again after each fault, and only a fault ends one",
    Update: "an update ends on the new build, and a failed one on the old",
    Leaks: "no process or descriptor is leaked",
    Growth: "under a steady load, memory, descriptors and disk use stay flat",
    Retention: "a closed session can be undone until its deadline, and is then reaped; one with a view never is",
    Resumes: "concurrent resumes of a conversation launch one process",
    Queue: "queued input arrives once, in order",
    Activity: "an agent's state and turns are true, and each message reaches it once and never its dialog",
    Views: "an app's inventory stays as it was declared",
    Restore: "after both daemons die, each shell and agent comes back once",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// After each fault: waits for no reader, so that the next fault may find them still reconnecting.
    Quick,
    /// Waits until all that has been printed so far has been delivered.
    Thorough,
    /// The workloads hold still, so that every count must be exact.
    Final,
}

/// What ptykeep says at one moment.
pub struct Look {
    pub depth: Depth,
    pub sessions: Vec<Session>,
}

impl Look {
    pub fn find(&self, id: &str) -> Option<&Session> {
        self.sessions.iter().find(|session| session.id == id)
    }
}

/// Those that wait come last, and are left out once a promise is broken: they would wait in vain.
const RULES: &[fn(&mut Judge, &Look)] = &[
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
const NEVER_WAIT: usize = 4;

/// Lists the sessions. A host may be slow to answer or to see an exit, so it gets time for both.
fn look(judge: &Judge, depth: Depth) -> Result<Look, String> {
    for subject in judge.subjects.iter().filter(|subject| subject.ending.is_some()) {
        wait::holds(judge.patience(), || !subject.leader.is_running());
    }
    let listed = wait::until(judge.patience(), || {
        let sessions: Vec<Session> = judge.keeper.ask(&["ls", "--all"]).map_err(|failure| Err(failure.message))?;
        let look: Look = Look { depth, sessions };
        let is_pending: bool = judge.subjects.iter().filter(|subject| !judge.is_frozen(subject)).any(|subject| {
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

fn hold_still(judge: &Judge) {
    judge.readers.iter().for_each(|readers| readers.stop_typing());
    let running = || judge.workloads().filter(|(subject, _)| subject.ending.is_none());
    running().for_each(|(_, workload)| workload.ledger.give(Order::Hold));
    for (subject, workload) in running() {
        let stands = || workload.ledger.get(Field::Holding) == 1 || !subject.leader.is_running();
        if !judge.log.has_violations() && !wait::holds(judge.patience(), stands) {
            let stuck: String = "its program is stuck in a write: nothing takes its output".to_owned();
            judge.log.judge(Check::Output, subject.name(), Err(stuck));
        }
    }
}

/// Applies every rule, and gives whether all promises have been kept so far.
pub fn inspect(judge: &mut Judge, depth: Depth) -> bool {
    if depth == Depth::Final && judge.subjects.iter().all(|subject| subject.leader.is_running()) {
        hold_still(judge);
    }
    judge.inspections += 1;
    let look: Look = match look(judge, depth) {
        Ok(look) => look,
        Err(why) => {
            // What became of the processes is known without ptykeep.
            sessions::processes(judge, &Look { depth, sessions: Vec::new() });
            return judge.log.judge(Check::Recovery, None, Err(format!("the sessions cannot be listed: {why}")));
        }
    };
    for (index, rule) in RULES.iter().enumerate() {
        if index < NEVER_WAIT || !judge.log.has_violations() {
            rule(judge, &look);
        }
    }
    !judge.log.has_violations()
}
