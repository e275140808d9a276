//! Which program has a session's terminal, and whether it takes messages.

use ptykeep_migration::record::{Reporter, SessionRecord};
use ptykeep_shared::ids::Incarnation;

use crate::activity::{Foreground, Signals, Tracker};
use crate::observer::Observer;
use crate::record::{binding_of, bound_agent};
use crate::shell::{is_interactive_shell, is_shell, is_shell_name};
use crate::state::State;

/// The process group that has a terminal.
#[derive(Clone, Debug)]
pub struct Occupant {
    pub reporter: Reporter,
    /// The kind of agent that it runs.
    kind: Option<String>,
}

impl Occupant {
    pub fn signals<'a>(&self, state: &'a State) -> Option<&'a Signals> {
        Some(&state.settings.agents.get(self.kind.as_ref()?)?.signals)
    }

    pub fn with<'a>(&self, signals: Option<&'a Signals>) -> Foreground<'a> {
        Foreground { reporter: self.reporter, signals }
    }
}

/// Whom a session's messages are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipient {
    /// The process group that has the terminal.
    Group(u32),
    /// The agent that a restore is typing into the shell, or that is waking.
    Expected,
}

/// Whether a process is an interactive shell. A subshell has the same command line, but runs commands in its own group.
pub fn is_inner_shell(observer: &dyn Observer, pid: u32) -> bool {
    is_interactive_shell(&observer.command_line(pid)) && observer.job_of(pid).is_none()
}

/// Reads what runs in a terminal's foreground process group.
pub fn occupant(state: &State, observer: &dyn Observer, incarnation: Incarnation) -> Option<Occupant> {
    let (record, group) = (state.sessions.of_incarnation(incarnation)?, observer.foreground_group(incarnation)?);
    let has_shell: bool = is_shell(&record.run) && record.run.leader.is_some_and(|leader| leader.pid == group);
    let is_shell: bool = observer.name_of(group).is_some_and(|name| is_shell_name(&name))
        && (has_shell || is_inner_shell(observer, group));
    let launched = record.agent.as_ref().filter(|agent| agent.by_hand.is_none());
    let bound = binding_of(record).and_then(|binding| binding.process).filter(|it| observer.is_in_group(it.pid, group));
    let kind: Option<String> = match launched.or(bound.and(record.agent.as_ref())) {
        _ if is_shell => None,
        Some(agent) => Some(agent.kind.clone()),
        None => {
            let argv: Vec<String> = observer.command_line(group);
            state.settings.agents.iter().find(|(_, kind)| kind.is_program_of(&argv)).map(|(name, _)| name.clone())
        }
    };
    Some(Occupant { reporter: Reporter { group, is_shell, job: None }, kind })
}

/// The occupant as the source of a report. A script's job is the one of its first report, while that runs.
pub fn reporting_occupant(state: &State, observer: &dyn Observer, incarnation: Incarnation) -> Option<Occupant> {
    let (record, mut occupant) = (state.sessions.of_incarnation(incarnation)?, occupant(state, observer, incarnation)?);
    let Reporter { group, is_shell, .. } = occupant.reporter;
    occupant.reporter.job = match state.with_tracker(record, Tracker::reporter).filter(|known| known.group == group) {
        _ if is_shell => None,
        Some(known) if known.job.is_none_or(|job| observer.is_running(job)) => known.job,
        _ => observer.job_of(group),
    };
    Some(occupant)
}

/// How the program in a terminal's foreground shows what it is doing, if it is an agent.
pub fn signals_of(state: &State, observer: &dyn Observer, incarnation: Incarnation) -> Option<Signals> {
    occupant(state, observer, incarnation)?.signals(state).cloned()
}

/// Whom a session's messages are for while `occupant` has its terminal, if it takes messages.
pub fn recipient_with(state: &State, record: &SessionRecord, occupant: &Occupant) -> Option<Recipient> {
    if record.run.ended.is_some() {
        return None;
    }
    let is_reporting: bool =
        state.is_tracked(record.id) && state.with_tracker(record, |tracker| tracker.is_reporting(occupant.reporter));
    if is_reporting || occupant.signals(state).is_some_and(Signals::tell_readiness) {
        return Some(Recipient::Group(occupant.reporter.group));
    }
    // It has reported before its sleep, and so will again.
    if record.run.woken && bound_agent(record).is_some() && state.with_tracker(record, Tracker::reporter).is_none() {
        return Some(Recipient::Expected);
    }
    let expected = binding_of(record).filter(|binding| binding.process.is_none()).and(record.agent.as_ref())?;
    state.settings.agents.get(&expected.kind)?.signals.tell_readiness().then_some(Recipient::Expected)
}

/// Whom a terminal's messages are for now, if it takes messages.
pub fn recipient(state: &State, observer: &dyn Observer, incarnation: Incarnation) -> Option<Recipient> {
    recipient_with(state, state.sessions.of_incarnation(incarnation)?, &occupant(state, observer, incarnation)?)
}
