//! What a session's record says by itself. The records are defined in `ptykeep_migration::record`.

use ptykeep_api::{Agent, Which};
use ptykeep_migration::record::{AgentRecord, Binding, Deadline, Kill, SessionRecord};
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::sys::ProcessId;

/// The app of the command line.
pub const CLI: &str = "cli";
pub const DEFAULT_WORKSPACE: &str = "default";

/// A session, pinned to one of its incarnations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub id: SessionId,
    pub incarnation: Incarnation,
}

impl Found {
    pub fn of(record: &SessionRecord) -> Found {
        Found { id: record.id, incarnation: record.run.incarnation }
    }

    pub fn pinned(self) -> Which {
        Which { session: self.id.into(), incarnation: Some(self.incarnation) }
    }
}

/// Whether it has been decided to end its processes.
pub fn is_killed(record: &SessionRecord) -> bool {
    record.closed.as_ref().is_some_and(|closed| closed.kill != Kill::No)
}

/// This stays true until no process is left, so a kill that fails is tried again.
pub fn is_being_killed(record: &SessionRecord) -> bool {
    record.closed.as_ref().is_some_and(|closed| closed.kill == Kill::Begun)
        || record.run.stop.as_ref().is_some_and(|stop| stop.kill == Kill::Begun)
}

/// Whether it is asleep, or on its way there.
pub fn is_put_to_sleep(record: &SessionRecord) -> bool {
    record.run.stop.as_ref().is_some_and(|stop| stop.is_sleep) && !is_killed(record)
}

/// Its agent, unless that was typed into its shell and has ended.
pub fn bound_agent(record: &SessionRecord) -> Option<&AgentRecord> {
    record.agent.as_deref().filter(|agent| agent.by_hand.as_ref().is_none_or(|binding| !binding.ended))
}

/// Its agent as the API shows it.
pub fn agent_of(record: &SessionRecord) -> Option<Agent> {
    bound_agent(record).map(|agent| Agent { kind: agent.kind.clone(), conversation: agent.conversation.clone() })
}

/// Its agent's kind and conversation.
pub fn conversation_of(record: &SessionRecord) -> Option<(String, String)> {
    let agent: &AgentRecord = bound_agent(record)?;
    Some((agent.kind.clone(), agent.conversation.clone()?))
}

/// Set if an agent was typed into its shell, and has not ended.
pub fn binding_of(record: &SessionRecord) -> Option<&Binding> {
    record.agent.as_ref()?.by_hand.as_ref().filter(|binding| !binding.ended)
}

/// What is recorded of the agent that is this process.
pub fn agent_with_process(record: &SessionRecord, process: ProcessId) -> Option<&AgentRecord> {
    bound_agent(record).filter(|agent| agent.by_hand.as_ref().is_none_or(|it| it.process == Some(process)))
}

/// Its project, if it has an agent. Only an agent is placed by its project.
pub fn agents_project(record: &SessionRecord) -> Option<&String> {
    if record.agent.is_some() { record.project.as_ref() } else { None }
}

/// When it is deleted for having exited. A closed session goes by its undo window instead.
pub fn expiry_of(record: &SessionRecord) -> Option<&Deadline> {
    if record.closed.is_none() { record.run.ended.as_ref()?.expires.as_ref() } else { None }
}

/// The highest rank of the session and its views.
pub fn highest_order(record: &SessionRecord) -> u64 {
    let views = record.views.values().map(Box::as_ref).chain(record.dropped.values().map(|dropped| &dropped.view));
    views.map(|view| view.order.max(view.focused)).fold(record.order, u64::max)
}

/// What a session's deadline is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// Its undo window and grace end.
    Reap,
    /// It has been listed as exited for long enough.
    Expiry,
    /// Its exit was not part of a shutdown.
    Outlived,
    /// Its agent has ended, or has not appeared.
    Binding,
    /// Its start has been abandoned.
    Claim,
    /// The history of an earlier incarnation has been kept for long enough.
    Earlier,
}

/// Each deadline of a session, in milliseconds awake.
pub fn deadlines_of(record: &SessionRecord) -> impl Iterator<Item = (Due, u64)> {
    let (ended, binding) = (record.run.ended.as_ref(), record.agent.as_ref().and_then(|agent| agent.by_hand.as_ref()));
    let all: [(Due, Option<&Deadline>); 6] = [
        (Due::Reap, record.closed.as_ref().and_then(|closed| closed.deadline.as_ref())),
        (Due::Expiry, expiry_of(record)),
        (Due::Outlived, ended.and_then(|ended| ended.in_doubt.as_ref())),
        (Due::Binding, if ended.is_none() { binding.and_then(|binding| binding.until.as_ref()) } else { None }),
        (Due::Claim, record.starting.as_ref().and_then(|starting| starting.expires.as_ref())),
        (Due::Earlier, record.earlier.iter().filter_map(|run| run.ended.expires.as_ref()).min_by_key(|it| it.at)),
    ];
    all.into_iter().filter_map(|(due, deadline)| Some((due, deadline?.at)))
}
