//! A stop ends an open session's processes so that it can be started again: at once in a restart, or after a sleep.

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{ActivityState, Code, Error};
use ptykeep_migration::record::{AgentRecord, Kill, SessionRecord, Stop};
use ptykeep_shared::ids::SessionId;

use crate::activity::Tracker;
use crate::launches::plan;
use crate::policy::liveness;
use crate::record::{bound_agent, is_being_killed};
use crate::state::State;
use crate::state::outbox::Task;

/// Whether a stop has begun, and some of the session's processes may be left.
pub fn is_stopping(state: &State, id: SessionId) -> bool {
    let is_unfinished = |record: &SessionRecord| is_being_killed(record) || record.run.ended.is_none();
    state.sessions.get(id).is_some_and(|record| record.run.stop.is_some() && is_unfinished(record))
}

/// Why a session's agent would not come back in the conversation that it is in, if it would not.
pub fn why_not_resumable(state: &State, record: &SessionRecord) -> Option<&'static str> {
    let Some(agent): Option<&AgentRecord> = bound_agent(record) else { return Some("it runs no agent") };
    let is_unused = |tracker: &Tracker| !tracker.was_prompted() && tracker.state() != ActivityState::Done;
    if !state.settings.agents.get(&agent.kind).is_some_and(|kind| kind.can_resume()) {
        Some("its kind of agent cannot resume")
    } else if plan::has_own_flags(state, record) {
        Some("its agent was started without `--agent`, so a resume would lack its flags")
    } else if agent.unused_since.is_some() {
        (!state.with_tracker(record, is_unused)).then_some("its agent has saved no message of its conversation")
    } else {
        agent.conversation.is_none().then_some("its conversation is not known")
    }
}

/// Refuses a sleep unless the session's agent is at rest and can be resumed.
pub fn check_can_sleep(state: &State, record: &SessionRecord) -> Result<(), Error> {
    let refuse = |why: &str| Err(Code::Conflict.error(format!("{} stays awake: {why}", record.name)));
    if record.closed.is_some() || record.run.ended.is_some() {
        return refuse("it is closed, or has ended");
    }
    liveness::check_live(state, record)?;
    match (why_not_resumable(state, record), state.with_tracker(record, Tracker::state)) {
        (Some(why), _) => refuse(why),
        (None, ActivityState::Idle | ActivityState::Done) => Ok(()),
        (None, other) => refuse(&format!("its state is {}, and not idle or done", other.as_str())),
    }
}

/// Decides to end a live session's processes. That begins once it is stored.
pub(crate) fn begin_stop(state: &mut State, id: SessionId, is_sleep: bool, reason: Reason) {
    let stop = |record: &mut SessionRecord| {
        record.run.stop = Some(Stop { is_sleep, kill: Kill::Begun, ..Stop::default() });
        record.run.incarnation
    };
    if let Some(incarnation) = state.sessions.change(id, stop) {
        state.emit(Some(id), if is_sleep { EventData::Sleeping { reason } } else { EventData::Restarting { reason } });
        state.outbox.start_after_commit(Task::Reap(incarnation));
    }
}
