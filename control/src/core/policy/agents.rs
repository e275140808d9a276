//! Dedup of resumes: who holds a conversation, and the binding of one to an agent that was typed into a shell.

use std::time::Duration;

use ptykeep_api::{Agent, Code, Error, Liveness};
use ptykeep_migration::record::{AgentRecord, Binding, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::sys::ProcessId;
use serde_json::json;

use super::exits::DOUBT;
use crate::core::{Core, Decision};
use crate::time::Now;

/// How long an agent that a restore has typed into a shell has to appear.
const APPEARANCE: Duration = Duration::from_secs(60);

impl Core {
    pub fn bound_agent(record: &SessionRecord) -> Option<&AgentRecord> {
        record.agent.as_deref().filter(|agent| agent.by_hand.as_ref().is_none_or(|binding| !binding.ended))
    }

    pub fn agent(record: &SessionRecord) -> Option<Agent> {
        Core::bound_agent(record)
            .map(|agent| Agent { kind: agent.kind.clone(), conversation: agent.conversation.clone() })
    }

    /// A session's agent kind and conversation.
    pub fn conversation(record: &SessionRecord) -> Option<(String, String)> {
        let agent = Core::bound_agent(record)?;
        Some((agent.kind.clone(), agent.conversation.clone()?))
    }

    /// The sessions that run a conversation, or ran it last.
    pub fn with_conversation(&self, conversation: (String, String)) -> impl Iterator<Item = &SessionRecord> {
        self.all(self.index.conversations.get(conversation)).filter(|record| Core::bound_agent(record).is_some())
    }

    /// The session of ours that runs a conversation or has claimed it. One that is unverifiable blocks a launch.
    pub fn holder(&self, conversation: (String, String)) -> Result<Option<Decision>, Error> {
        let mut blocked: Option<Error> = None;
        for record in self.with_conversation(conversation) {
            match self.liveness(record) {
                _ if record.starting.is_some() => return Ok(Some(Decision::Starting(record.id))),
                (Liveness::Exited, _) => {}
                (Liveness::Live, _) if !Core::is_killed(record) => return Ok(Some(Decision::Existing(record.id))),
                (Liveness::Live, _) => {
                    blocked = Some(
                        Code::Conflict
                            .error(format!("{} runs that conversation, and is still being killed", record.name)),
                    );
                }
                (Liveness::Unverifiable, why) => {
                    let why = why.unwrap_or_default();
                    blocked =
                        Some(Code::Unverifiable.error(format!(
                            "{} may run that conversation, and {why}. Nothing was started",
                            record.name
                        )));
                }
            }
        }
        blocked.map_or(Ok(None), Err)
    }

    pub(super) fn abandon_claim(&mut self, id: SessionId, now: Now) {
        self.emit(
            "claim-expired",
            Some(id),
            json!({"reason": "its host answers, and has not started it in a minute"}),
            now,
        );
        self.session(id)
            .map(|record| record.run.incarnation)
            .into_iter()
            .for_each(|incarnation| self.handle_not_launched(incarnation));
    }

    /// An agent inside a session is in this conversation now, or in none. `process` is that agent.
    pub fn handle_report(
        &mut self,
        id: SessionId,
        (kind, conversation): (String, Option<String>),
        (process, cwd): (ProcessId, Option<Bytes>),
        now: Now,
    ) {
        let Some(record) = self.session(id) else { return };
        let mut agent = match record.agent.as_deref() {
            Some(launched) if launched.by_hand.is_none() && launched.kind == kind => launched.clone(),
            Some(launched) if launched.by_hand.is_none() => return,
            old => {
                let binding =
                    old.and_then(|old| old.by_hand.as_ref()).filter(|binding| binding.process == Some(process));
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
            let has_store = self.config.agents.get(&agent.kind).is_some_and(|kind| kind.store().is_some());
            agent.unused_since = has_store.then_some(now.wall);
        }
        (agent.conversation, agent.reported) = (conversation, true);
        if record.agent.as_deref() == Some(&agent) {
            return;
        }
        let (before, app) = (Core::agent(record), record.app.clone());
        self.change(id, |record| record.agent = Some(Box::new(agent)));
        let after = self.session(id).and_then(Core::agent);
        if before != after {
            self.emit("agent-reported", Some(id), json!({"agent": after}), now);
            self.sync_agents(&app, false, now);
        }
    }

    /// The agent's store has a message of this conversation.
    pub fn handle_conversation_used(&mut self, id: SessionId, conversation: &str) {
        let is_news =
            |agent: &AgentRecord| agent.unused_since.is_some() && agent.conversation.as_deref() == Some(conversation);
        if self.session(id).and_then(|record| record.agent.as_deref()).is_some_and(is_news) {
            self.change(id, |record| record.agent.as_mut()?.unused_since.take());
        }
    }

    /// What is recorded of the agent that is this process.
    pub fn record_of(record: &SessionRecord, process: ProcessId) -> Option<&AgentRecord> {
        Core::bound_agent(record).filter(|agent| agent.by_hand.as_ref().is_none_or(|it| it.process == Some(process)))
    }

    pub fn binding(record: &SessionRecord) -> Option<&Binding> {
        record.agent.as_ref()?.by_hand.as_ref().filter(|binding| !binding.ended)
    }

    /// The agent that a restore typed into a shell has been found among its processes.
    pub fn handle_agent_seen(&mut self, id: SessionId, process: ProcessId) {
        self.change(id, |record| {
            record.agent.as_mut()?.by_hand.as_mut().map(|it| (it.process, it.until) = (Some(process), None))
        });
    }

    /// A bound agent has ended while its shell lives on, so its user has quit it; unless a reboot follows at once.
    pub fn handle_agent_ended(&mut self, id: SessionId, process: ProcessId, now: Now) {
        let is_bound = |record: &SessionRecord| {
            record.run.ended.is_none() && Core::binding(record).is_some_and(|it| it.process == Some(process))
        };
        if self.session(id).is_some_and(is_bound) {
            let until = Some(self.after(now, DOUBT));
            self.change(id, |record| {
                record.agent.as_mut()?.by_hand.as_mut().map(|it| (it.ended, it.until) = (true, until))
            });
            self.emit("agent-ended", Some(id), json!({"reason": "its process has ended"}), now);
            self.hold_queue(id, now);
        }
    }

    pub(super) fn unbind(&mut self, id: SessionId, reason: &str, now: Now) {
        if self.session(id).and_then(Core::binding).is_some() {
            self.emit("agent-ended", Some(id), json!({"reason": reason}), now);
        }
        self.change(id, |record| record.agent = None);
    }

    /// The binding of a restored shell, which holds the conversation until its agent appears or the time is up.
    pub(super) fn expected_binding(&self, cwd: Option<Bytes>, now: Now) -> Binding {
        Binding { cwd, until: Some(self.after(now, APPEARANCE)), ..Binding::default() }
    }
}
