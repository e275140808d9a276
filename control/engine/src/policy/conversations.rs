//! Dedup of resumes: who holds a conversation, and the binding of one to an agent that was typed into a shell.

use std::time::Duration;

use ptykeep_api::event_data::EventData;
use ptykeep_api::name::Name;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Code, Error, Liveness};
use ptykeep_migration::record::{AgentRecord, Binding, Deadline, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::sys::ProcessId;

use crate::policy::exits::DOUBT;
use crate::policy::{liveness, queue, sync};
use crate::record::{agent_of, binding_of, bound_agent, is_killed};
use crate::state::State;

/// How long an agent that a restore has typed into a shell has to appear.
const APPEARANCE: Duration = Duration::from_secs(60);

/// The sessions that run a conversation, or ran it last.
pub fn with_conversation(state: &State, conversation: (String, String)) -> impl Iterator<Item = &SessionRecord> {
    state
        .sessions
        .with_ids(state.sessions.index().conversations.get(conversation))
        .filter(|record| bound_agent(record).is_some())
}

/// An agent inside a session is in this conversation now, or in none.
pub(crate) fn handle_report(state: &mut State, id: SessionId, report: AgentReport) {
    let AgentReport { kind, conversation, process, cwd } = report;
    // What an agent says while it is being ended must not change what is resumed.
    let Some(record) = state.sessions.get(id).filter(|record| record.run.stop.is_none()) else { return };
    let mut agent = match record.agent.as_deref() {
        Some(launched) if launched.by_hand.is_none() && launched.kind == kind => launched.clone(),
        Some(launched) if launched.by_hand.is_none() => return,
        old => {
            let binding = old.and_then(|old| old.by_hand.as_ref()).filter(|binding| binding.process == Some(process));
            // A conversation is resumed where it began, wherever the agent has gone since.
            let cwd = binding.map_or(cwd, |binding| binding.cwd.clone());
            let same = old.filter(|old| old.kind == kind && binding.is_some());
            AgentRecord {
                kind,
                by_hand: Some(Binding { process: Some(process), cwd, ..Binding::default() }),
                ..same.cloned().unwrap_or_default()
            }
        }
    };
    if agent.conversation != conversation {
        let has_store = state.settings.agents.get(&agent.kind).is_some_and(|kind| kind.has_store);
        agent.unused_since = has_store.then_some(state.now.wall);
    }
    (agent.conversation, agent.reported) = (conversation, true);
    if record.agent.as_deref() == Some(&agent) {
        return;
    }
    let (before, app) = (agent_of(record), record.app.clone());
    state.sessions.change(id, |record| record.agent = Some(Box::new(agent)));
    let after = state.sessions.get(id).and_then(agent_of);
    if before != after {
        state.emit(Some(id), EventData::AgentReported { agent: after });
        sync::sync_agents(state, &app, false);
    }
}

/// The agent's store has a message of this conversation.
pub(crate) fn handle_conversation_used(state: &mut State, id: SessionId, conversation: &str) {
    let is_news =
        |agent: &AgentRecord| agent.unused_since.is_some() && agent.conversation.as_deref() == Some(conversation);
    if state.sessions.get(id).and_then(|record| record.agent.as_deref()).is_some_and(is_news) {
        state.sessions.change(id, |record| record.agent.as_mut()?.unused_since.take());
    }
}

/// The agent that a restore typed into a shell has been found among its processes.
pub(crate) fn handle_agent_seen(state: &mut State, id: SessionId, process: ProcessId) {
    state.sessions.change(id, |record| {
        record.agent.as_mut()?.by_hand.as_mut().map(|it| (it.process, it.until) = (Some(process), None))
    });
}

/// A bound agent has ended while its shell lives on, so its user has quit it; unless a reboot follows at once.
pub(crate) fn handle_agent_ended(state: &mut State, id: SessionId, process: ProcessId) {
    let is_bound = |record: &SessionRecord| {
        record.run.ended.is_none()
            && record.run.stop.is_none()
            && binding_of(record).is_some_and(|it| it.process == Some(process))
    };
    if state.sessions.get(id).is_some_and(is_bound) {
        let until = Some(state.after(DOUBT));
        state.sessions.change(id, |record| {
            record.agent.as_mut()?.by_hand.as_mut().map(|it| (it.ended, it.until) = (true, until))
        });
        state.emit(Some(id), EventData::AgentEnded { reason: Reason::AgentProcessEnded });
        queue::hold_queue(state, id);
    }
}

pub(crate) fn unbind(state: &mut State, id: SessionId, reason: Reason) {
    if state.sessions.get(id).and_then(binding_of).is_some() {
        state.emit(Some(id), EventData::AgentEnded { reason });
    }
    state.sessions.change(id, |record| record.agent = None);
}

/// The binding of a restored shell, which holds the conversation until its agent appears or the time is up.
pub fn expected_binding(state: &State, cwd: Option<Bytes>) -> Binding {
    Binding { cwd, until: Some(state.after(APPEARANCE)), ..Binding::default() }
}

/// The last look for an agent that has not appeared has failed, so the shell goes on holding its conversation.
pub(crate) fn expect_for_longer(state: &mut State, id: SessionId) {
    if state.sessions.get(id).and_then(binding_of).is_some_and(|binding| binding.process.is_none()) {
        let until: Option<Deadline> = Some(state.after(APPEARANCE));
        state.sessions.change(id, |record| record.agent.as_mut()?.by_hand.as_mut().map(|it| it.until = until));
    }
}

/// A session of ours that has a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Runs(SessionId),
    /// Its start is stored, and has neither succeeded nor failed yet.
    Claims(SessionId),
}

impl Holder {
    pub fn id(self) -> SessionId {
        let (Holder::Runs(id) | Holder::Claims(id)) = self;
        id
    }
}

/// The session that runs a kind's conversation or has claimed it. It is an error if one may, which blocks a launch.
pub fn holder(state: &State, conversation: (String, String)) -> Result<Option<Holder>, Error> {
    let mut blocked: Option<Error> = None;
    for record in with_conversation(state, conversation) {
        let name: &Name = &record.name;
        match liveness::of(state, record) {
            _ if record.starting.is_some() => return Ok(Some(Holder::Claims(record.id))),
            (Liveness::Exited, _) => {}
            (Liveness::Live, _) if !is_killed(record) => return Ok(Some(Holder::Runs(record.id))),
            (Liveness::Live, _) => {
                blocked =
                    Some(Code::Conflict.error(format!("{name} runs that conversation, and is still being killed")))
            }
            (Liveness::Unverifiable, why) => {
                let why: String = why.unwrap_or_default();
                blocked = Some(
                    Code::Unverifiable
                        .error(format!("{name} may run that conversation, and {why}. Nothing was started")),
                );
            }
        }
    }
    blocked.map_or(Ok(None), Err)
}

/// An agent's process says, by a hook or by its files, which conversation it is in.
#[derive(Clone, Debug)]
pub struct AgentReport {
    pub kind: String,
    pub conversation: Option<String>,
    pub process: ProcessId,
    pub cwd: Option<Bytes>,
}

/// What the shell has found out about a session's agent.
pub enum AgentNews {
    Reported(AgentReport),
    /// The agent's store has a message of this conversation.
    ConversationUsed(String),
    /// This is the agent that a restore has typed into the shell.
    Appeared(ProcessId),
    /// This process has ended while the session's shell lives on.
    Ended(ProcessId),
}

pub(crate) fn handle_news(state: &mut State, id: SessionId, news: AgentNews) {
    match news {
        AgentNews::Reported(report) => handle_report(state, id, report),
        AgentNews::ConversationUsed(conversation) => handle_conversation_used(state, id, &conversation),
        AgentNews::Appeared(process) => handle_agent_seen(state, id, process),
        AgentNews::Ended(process) => handle_agent_ended(state, id, process),
    }
}
