//! Finds out about a session's agent: which process it is, which conversation it is in, and when it ends.

use std::sync::Arc;
use std::time::Duration;

use ptykeep_engine::effect::{HoldingProcess, Presence};
use ptykeep_engine::engine::Input;
use ptykeep_engine::policy::conversations::{AgentNews, AgentReport};
use ptykeep_engine::record::{agent_of, agent_with_process, binding_of, conversation_of};
use ptykeep_engine::state::Phase;
use ptykeep_migration::record::{AgentRecord, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, awake_ms, open_process};
use tokio::sync::oneshot;

use crate::agents::processes::RunningAgent;
use crate::agents::{Kinds, processes};
use crate::daemon::mailbox;
use crate::daemon::parts::{Daemon, Handle, Timer};
use crate::probe::Lane;
use crate::{probe, sys};

/// An agent is looked at this long after its output, and so no more often.
const LOOK_AFTER_MS: u64 = 1000;
/// A session's files are not asked again meanwhile, so one that hangs takes few threads.
const FILES_TIMEOUT: Duration = Duration::from_secs(3600);

/// The agent that a session was opened with; or else the one in its foreground, or the one that it is bound to.
fn running_agent(record: &SessionRecord, kinds: &Kinds) -> Option<RunningAgent> {
    let leader: ProcessInfo =
        ProcessInfo::of(record.run.leader?.pid).filter(|info| Some(info.id) == record.run.leader)?;
    let own: Option<&str> = record.agent.as_ref().map(|agent| agent.kind.as_str());
    if record.agent.as_ref().is_some_and(|agent| agent.by_hand.is_none()) {
        return RunningAgent::at_or_below(leader.id.pid, kinds.get_key_value(own?)?);
    }
    let bound = || binding_of(record)?.process.filter(|process| process.is_running());
    let at = |pid: u32| RunningAgent::at(pid, kinds, own);
    leader.foreground.and_then(at).or_else(|| at(bound()?.pid))
}

/// The process of the agent that a restore has typed into a shell, if one in that shell runs the conversation. It may block.
fn expected_process(record: &SessionRecord, kinds: &Kinds) -> Option<ProcessId> {
    let (kind, conversation) = conversation_of(record)?;
    let holders: Vec<HoldingProcess> = processes::holders(kinds.get(&kind)?, &conversation).ok()?;
    let inside = holders.into_iter().filter(|it| record.run.leader.is_some_and(|ours| ours.pid == it.leader));
    inside.map(|it| it.process).min_by_key(|process| (process.started, process.pid))
}

pub fn watch_soon(daemon: &mut Daemon, id: SessionId) {
    daemon.timers.no_later_than(Timer::Agent(id), awake_ms() + LOOK_AFTER_MS);
}

/// Looks at a session's agent now. If files have to be read for that, gives a channel that closes when they have been.
pub fn watch(daemon: &mut Daemon, id: SessionId) -> Option<oneshot::Receiver<()>> {
    let record: &SessionRecord =
        daemon.state().sessions.get(id).filter(|record| record.run.ended.is_none() && record.run.host().is_some())?;
    let is_settled: bool = daemon.state().phase == Phase::Serving && record.starting.is_none();
    let agent: Option<RunningAgent> = if is_settled { running_agent(record, &daemon.config.agents) } else { None };
    let mut is_expected: bool = binding_of(record).is_some_and(|binding| binding.process.is_none());
    if is_expected
        && let Some(agent) = agent.as_ref().filter(|agent| agent_of(record).is_some_and(|own| own.kind == agent.kind))
    {
        is_expected = false;
        daemon.tell(Input::Agent(id, AgentNews::Appeared(agent.process())));
    }
    await_end(daemon, id);
    if agent.is_none() && !is_expected {
        return None;
    }
    if !daemon.agent_looks.reading.insert(id) {
        watch_soon(daemon, id);
        return None;
    }
    let (record, config, handle) =
        (daemon.state().sessions.get(id)?.clone(), Arc::clone(&daemon.config), daemon.handle.clone());
    let kind: Option<String> = agent.as_ref().map(|agent| agent.kind.clone()).or(agent_of(&record).map(|own| own.kind));
    let lane: Lane = Lane::Conversations(kind.unwrap_or_default());
    let (under_way, done) = oneshot::channel();
    let read = move || {
        let expected: Option<ProcessId> = if is_expected { expected_process(&record, &config.agents) } else { None };
        let shown: Option<String> =
            agent.as_ref().and_then(|agent| agent.conversation(config.agents.get(&agent.kind)?));
        Look { before: record, expected, agent, shown }
    };
    mailbox::spawn(async move {
        let look: Option<Look> = probe::search(lane, FILES_TIMEOUT, read).await;
        handle.call(move |daemon| take_look(daemon, id, look)).await;
        drop(under_way);
    });
    Some(done)
}

/// What has been read on another thread.
struct Look {
    /// The session's record when the look began.
    before: SessionRecord,
    expected: Option<ProcessId>,
    agent: Option<RunningAgent>,
    /// The conversation that the agent's files show.
    shown: Option<String>,
}

fn take_look(daemon: &mut Daemon, id: SessionId, look: Option<Look>) {
    daemon.agent_looks.reading.remove(&id);
    let (Some(look), Some(record)) = (look, daemon.state().sessions.get(id)) else { return };
    // A hook that has spoken meanwhile knows better.
    if record.agent != look.before.agent
        || record.run.incarnation != look.before.run.incarnation
        || record.run.ended.is_some()
    {
        return watch_soon(daemon, id);
    }
    if let Some(process) = look.expected {
        daemon.tell(Input::Agent(id, AgentNews::Appeared(process)));
    }
    if let Some(agent) = look.agent {
        if let Some(shown) = look.shown {
            report(daemon, id, &agent, shown);
        }
        ask_store(daemon, id, agent);
    }
    await_end(daemon, id);
}

fn report(daemon: &mut Daemon, id: SessionId, agent: &RunningAgent, conversation: String) {
    let (kind, process) = (agent.kind.clone(), agent.process());
    let cwd: Option<Bytes> = sys::directory_of(process.pid).map(Into::into);
    daemon.tell(Input::Agent(
        id,
        AgentNews::Reported(AgentReport { kind, conversation: Some(conversation), process, cwd }),
    ));
}

/// Asks the agent's store about the session's conversation, if that has not been seen to have a message. Without one, it asks
/// about the word where the agent's command line has an id, which may as well be `latest` or a search.
fn ask_store(daemon: &mut Daemon, id: SessionId, agent: RunningAgent) {
    let (Some(kind), process) = (daemon.config.agents.get(&agent.kind), agent.process()) else { return };
    let (conversation, is_guess): (Option<String>, bool) =
        match daemon.state().sessions.get(id).and_then(|record| agent_with_process(record, process)) {
            Some(known) if known.unused_since.is_none() && known.conversation.is_some() => return,
            Some(known) if known.conversation.is_some() || known.reported => (known.conversation.clone(), false),
            _ => (kind.conversation_in(&agent.argv), true),
        };
    let (Some(conversation), store, handle) = (conversation, kind.store().cloned(), daemon.handle.clone()) else {
        return;
    };
    if !daemon.agent_looks.asking.insert(id) {
        return watch_soon(daemon, id);
    }
    let asked: String = conversation.clone();
    let glance =
        move || store.is_none_or(|store| store.glance(&sys::environment_of(process.pid), &asked) == Presence::Present);
    mailbox::spawn(async move {
        let is_there: bool = probe::search(Lane::Store(agent.kind.clone()), FILES_TIMEOUT, glance).await == Some(true);
        handle.post(move |daemon| {
            daemon.agent_looks.asking.remove(&id);
            let known: Option<&AgentRecord> =
                daemon.state().sessions.get(id).and_then(|record| agent_with_process(record, process));
            // A hook that has spoken meanwhile knows better than a guess.
            if !is_there || (is_guess && (known.is_some_and(|known| known.reported) || !process.is_running())) {
                return;
            }
            if is_guess {
                report(daemon, id, &agent, conversation.clone());
            }
            daemon.tell(Input::Agent(id, AgentNews::ConversationUsed(conversation)));
            await_end(daemon, id);
        });
    });
}

/// Sees to it that the end of a session's bound agent is noticed.
fn await_end(daemon: &mut Daemon, id: SessionId) {
    let bound: Option<ProcessId> =
        daemon.state().sessions.get(id).and_then(binding_of).and_then(|binding| binding.process);
    let Some(process) = bound.filter(|&process| daemon.agent_looks.awaited.insert(process)) else { return };
    let handle: Handle = daemon.handle.clone();
    mailbox::spawn(async move {
        if let Some(watcher) = open_process(process).and_then(|handle| sys::watch(handle).ok()) {
            let _ = watcher.readable().await;
        }
        handle.post(move |daemon| {
            daemon.agent_looks.awaited.remove(&process);
            // An agent that went with its shell has not been quit.
            let shell: Option<ProcessId> = daemon.state().sessions.get(id).and_then(|record| record.run.leader);
            if !process.is_running() && shell.is_some_and(ProcessId::is_running) {
                daemon.tell(Input::Agent(id, AgentNews::Ended(process)));
            }
        });
    });
}
