//! Keeps a session's record in step with its agent: which process it is, which conversation it is in, and when it ends.

use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, open_process};

use super::start::spawn;
use super::timers::Timer;
use super::{Daemon, Handle, Phase};
use crate::agents::processes::{self, RunningAgent};
use crate::agents::stores::Presence;
use crate::agents::{Kind, Kinds};
use crate::core::Core;
use crate::sys;
use crate::time::Now;

/// An agent is looked at this long after its output, and so no more often.
const LOOK_AFTER_MS: u64 = 1000;
/// A session's store is not asked again meanwhile, so one that hangs takes few threads.
const GLANCE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3600);

/// The agent that a session was opened with; or else the one in its foreground, or the one that it is bound to.
fn agent_of(record: &SessionRecord, kinds: &Kinds) -> Option<RunningAgent> {
    let leader = ProcessInfo::of(record.run.leader?.pid).filter(|info| Some(info.id) == record.run.leader)?;
    let own: Option<&str> = record.agent.as_ref().map(|agent| agent.kind.as_str());
    if record.agent.as_ref().is_some_and(|agent| agent.by_hand.is_none()) {
        return RunningAgent::at_or_below(leader.id.pid, kinds.get_key_value(own?)?);
    }
    let bound = || Core::binding(record)?.process.filter(|process| process.is_running());
    let at = |pid: u32| RunningAgent::at(pid, kinds, own);
    leader.foreground.and_then(at).or_else(|| at(bound()?.pid))
}

/// The process of the agent that a restore has typed into a shell, if its command line names the conversation.
fn expected_process(record: &SessionRecord, kinds: &Kinds) -> Option<ProcessId> {
    let (kind, conversation) = Core::conversation(record)?;
    let holders = processes::holders(kinds.get(&kind)?, &conversation).ok()?;
    let inside = holders.into_iter().filter(|(_, leader)| record.run.leader.is_some_and(|ours| ours.pid == *leader));
    inside.map(|(process, _)| process).min_by_key(|process| (process.started, process.pid))
}

/// A conversation that an agent's store is asked about.
enum Question {
    /// The session's own, which has not been seen to have a message.
    IsUsed(String),
    /// The word where the agent's command line has an id, which may as well be `latest` or a search.
    IsReal(String),
}

impl Daemon {
    pub(super) fn watch_agent_soon(&mut self, id: SessionId, now: Now) {
        self.timers.no_later_than(Timer::Agent(id), now.awake + LOOK_AFTER_MS);
    }

    /// Looks at a session's agent now, and sees to it that the end of a bound one is noticed.
    pub(super) fn watch_agent(&mut self, id: SessionId) {
        let is_running = |record: &&SessionRecord| record.run.ended.is_none() && record.run.host().is_some();
        let Some(record) = self.core.session(id).filter(is_running) else { return };
        let kinds = &self.core.config().agents;
        let agent = agent_of(record, kinds).filter(|_| self.phase == Phase::Serving && record.starting.is_none());
        if Core::binding(record).is_some_and(|binding| binding.process.is_none()) {
            let is_its_kind = |agent: &&RunningAgent| Core::agent(record).is_some_and(|own| own.kind == agent.kind);
            let in_front = agent.as_ref().filter(is_its_kind).map(RunningAgent::process);
            if let Some(process) = in_front.or_else(|| expected_process(record, kinds)) {
                self.core.handle_agent_seen(id, process);
            }
        }
        if let Some(agent) = agent {
            self.read_conversation(id, agent);
        }
        let bound = self.core.session(id).and_then(Core::binding).and_then(|binding| binding.process);
        if let Some(process) = bound.filter(|&process| self.watched.insert(process)) {
            spawn(self.handle().await_agent(id, process));
        }
    }

    fn record_conversation(&mut self, id: SessionId, agent: &RunningAgent, conversation: String) {
        let cwd = sys::directory_of(agent.process().pid).map(Into::into);
        self.core.handle_report(id, (agent.kind.clone(), Some(conversation)), (agent.process(), cwd), Now::read());
    }

    fn read_conversation(&mut self, id: SessionId, agent: RunningAgent) {
        let Some(kind) = self.core.config().agents.get(&agent.kind).cloned() else { return };
        if let Some(shown) = agent.conversation(&kind) {
            self.record_conversation(id, &agent, shown);
        }
        let question = match self.core.session(id).and_then(|record| Core::record_of(record, agent.process())) {
            Some(known) if known.unused_since.is_none() && known.conversation.is_some() => None,
            Some(known) if known.conversation.is_some() || known.reported => {
                known.conversation.clone().map(Question::IsUsed)
            }
            _ => kind.conversation_in(&agent.argv).map(Question::IsReal),
        };
        let Some(question) = question else { return };
        if self.asking_stores.insert(id) {
            spawn(self.handle().ask_store(id, agent, kind, question));
        } else {
            self.watch_agent_soon(id, Now::read());
        }
    }
}

impl Handle {
    /// A store may have thousands of files, so another thread reads it.
    async fn ask_store(self, id: SessionId, agent: RunningAgent, kind: Kind, question: Question) {
        let (Question::IsUsed(conversation) | Question::IsReal(conversation)) = &question;
        let (conversation, process) = (conversation.clone(), agent.process());
        let is_there = move || {
            let env = sys::environment_of(process.pid);
            kind.store().is_none_or(|store| store.glance(&env, &conversation) == Presence::Present)
        };
        let is_there = crate::probe::search(GLANCE_TIMEOUT, is_there).await.unwrap_or(false);
        let mut daemon = self.get();
        daemon.asking_stores.remove(&id);
        let Some(record) = daemon.core.session(id).filter(|_| is_there) else { return };
        let is_known = Core::record_of(record, process).is_some_and(|known| known.reported);
        match question {
            Question::IsUsed(conversation) => daemon.core.handle_conversation_used(id, &conversation),
            // A hook that has spoken meanwhile knows better.
            Question::IsReal(_) if is_known || !process.is_running() => {}
            Question::IsReal(conversation) => {
                daemon.record_conversation(id, &agent, conversation.clone());
                daemon.core.handle_conversation_used(id, &conversation);
                daemon.watch_agent(id);
            }
        }
        daemon.commit_quietly();
    }

    async fn await_agent(self, id: SessionId, process: ProcessId) {
        if let Some(watcher) = open_process(process).and_then(|handle| crate::sys::watch(handle).ok()) {
            let _ = watcher.readable().await;
        }
        let mut daemon = self.get();
        daemon.watched.remove(&process);
        // An agent that went with its shell has not been quit.
        let shell = daemon.core.session(id).and_then(|record| record.run.leader);
        if !process.is_running() && shell.is_some_and(ProcessId::is_running) {
            daemon.core.handle_agent_ended(id, process, Now::read());
            daemon.commit_quietly();
        }
    }
}
