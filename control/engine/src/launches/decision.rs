//! What a request to start or open a session comes to.

use ptykeep_api::name::{Name, Target};
use ptykeep_api::{Code, Error, Launch, Liveness, Which};
use ptykeep_migration::record::{AgentRecord, SessionRecord};
use ptykeep_shared::ids::SessionId;

use crate::policy::conversations::Holder;
use crate::policy::liveness::unverifiable;
use crate::policy::{conversations, liveness};
use crate::record::{conversation_of, is_killed};
use crate::shell::is_shell;
use crate::state::State;

/// What a caller wants.
#[derive(Clone, Debug)]
pub enum Intent {
    New(Option<Name>),
    Open(Which),
    /// Like `Open`, but a session that exists gets no view, unless this undoes a close.
    Attach(Which),
    Restore(SessionId),
}

/// What a request comes to, as things stand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// There is nothing to do: this very request has started that session before, or wants it left as it ended.
    Done(SessionId),
    /// This live session is the answer.
    Existing(SessionId),
    /// Nothing can be said until the start of this session has succeeded or failed.
    Starting(SessionId),
    /// A new session, which perhaps takes the name of one that has exited.
    Create { name: Option<Name>, displaces: Option<SessionId> },
    /// A new incarnation of this session, as the request describes it.
    Restart(SessionId),
    /// A new incarnation of this lost session, as its record describes it.
    Restore(SessionId),
}

fn is_lost(record: &SessionRecord) -> bool {
    record.run.ended.as_ref().is_some_and(|ended| ended.lost)
}

fn subject<'a>(state: &'a State, intent: &Intent) -> Option<&'a SessionRecord> {
    match intent {
        Intent::New(name) => state.sessions.open_named(name.as_ref()?),
        Intent::Open(which) | Intent::Attach(which) => state.sessions.lookup(&which.session),
        Intent::Restore(id) => state.sessions.get(*id),
    }
}

/// The sessions whose liveness a decision depends on.
pub fn subjects(state: &State, intent: &Intent, launch: &Launch) -> Vec<SessionId> {
    let subject = subject(state, intent);
    let conversations =
        launch.agent.clone().zip(launch.conversation.clone()).into_iter().chain(subject.and_then(conversation_of));
    subject
        .map(|record| record.id)
        .into_iter()
        .chain(conversations.flat_map(|it| state.sessions.index().conversations.get(it)))
        .collect()
}

/// The kind and the conversation that a start would run, if it resumes one.
pub fn resumed_by(state: &State, decision: &Decision, launch: &Launch) -> Option<(String, String)> {
    match decision {
        Decision::Restore(id) => conversation_of(state.sessions.get(*id)?),
        _ => launch.agent.clone().zip(launch.conversation.clone()),
    }
}

pub fn decide(state: &State, intent: &Intent, launch: &Launch, key: Option<&String>) -> Result<Decision, Error> {
    if let Some(id) = state.receipts.session(key) {
        return Ok(Decision::Done(id));
    }
    let has_key =
        |record: &&SessionRecord| key.is_some() && record.starting.as_ref().is_some_and(|s| s.key.as_ref() == key);
    let same_request = state.sessions.starting().find(has_key);
    if let Some(record) = same_request.or(subject(state, intent)).filter(|record| record.starting.is_some()) {
        return Ok(Decision::Starting(record.id));
    }
    // Whatever the name says, a conversation runs once.
    let held = |conversation: Option<(String, String)>| match conversation
        .map(|it| conversations::holder(state, it))
        .transpose()?
        .flatten()
    {
        Some(Holder::Runs(id)) if matches!(intent, Intent::New(_)) => {
            Err(Code::Conflict.error(format!("{} runs that conversation: use `open`", state.find_id(id)?.name)))
        }
        Some(Holder::Runs(id)) => Ok(Some(Decision::Existing(id))),
        Some(Holder::Claims(id)) => Ok(Some(Decision::Starting(id))),
        None => Ok(None),
    };
    if let Some(holder) = held(launch.agent.clone().zip(launch.conversation.clone()))? {
        return Ok(holder);
    }
    let decision = decide_by_name(state, intent, launch)?;
    if let Decision::Restore(id) = decision
        && let Some(holder) = held(state.sessions.get(id).and_then(conversation_of))?
    {
        // A shell comes back all the same, without the agent that was typed into it.
        let is_shell = state
            .sessions
            .get(id)
            .and_then(|record| record.agent.as_ref())
            .is_some_and(|agent| agent.by_hand.is_some());
        return Ok(if is_shell && matches!(holder, Decision::Existing(_)) { decision } else { holder });
    }
    Ok(decision)
}

fn decide_by_name(state: &State, intent: &Intent, launch: &Launch) -> Result<Decision, Error> {
    let create = |name: &Name| {
        state.check_nothing_unlisted(&Target::Name(name.clone()))?;
        Ok(Decision::Create { name: Some(name.clone()), displaces: None })
    };
    let is_over = |record: &SessionRecord| record.closed.is_some() && (record.run.ended.is_some() || is_killed(record));
    let record = match (intent, subject(state, intent)) {
        (Intent::New(None), _) => return Ok(Decision::Create { name: None, displaces: None }),
        (Intent::New(Some(name)), None) => return create(name),
        (Intent::New(name), Some(record)) if record.run.ended.is_some() && !is_lost(record) => {
            return Ok(Decision::Create { name: name.clone(), displaces: Some(record.id) });
        }
        (Intent::New(_), Some(record)) => {
            let remedy = if is_lost(record) { "it is lost, and `open` restores it" } else { "use `open`" };
            return Err(
                Code::Conflict.error(format!("there is already a session {:?}: {remedy}", record.name.as_str()))
            );
        }
        (Intent::Open(which) | Intent::Attach(which), record) => match which {
            Which { session: Target::Name(name), incarnation: None } if record.is_none_or(is_over) => {
                return create(name);
            }
            _ => state.find(which)?,
        },
        (Intent::Restore(id), _) => state.find_id(*id)?,
    };
    // A lost session comes back as it was, whatever the request says; unless that tells what the record lacks.
    let lacks_it = |agent: &AgentRecord| agent.conversation.is_none() && launch.agent.as_ref() == Some(&agent.kind);
    let wants_other = launch.conversation.is_some() && record.agent.as_deref().is_some_and(lacks_it);
    // Who attaches to a command that has ended, and names no other, wants to see its result.
    let names_program = !launch.command.is_empty() || launch.agent.is_some();
    let is_look = matches!(intent, Intent::Attach(_)) && !names_program && !is_shell(&record.run);
    match liveness::of(state, record) {
        _ if is_over(record) => Err(Code::Conflict.error(format!("{} is closed, and has ended", record.name))),
        (Liveness::Live, _) => Ok(Decision::Existing(record.id)),
        (Liveness::Unverifiable, reason) => Err(unverifiable(record, reason)),
        (Liveness::Exited, _) if is_lost(record) && !wants_other => Ok(Decision::Restore(record.id)),
        (Liveness::Exited, _) if matches!(intent, Intent::Restore(_)) => {
            Err(Code::Conflict.error("it exited by itself"))
        }
        (Liveness::Exited, _) if launch.keep_exited || is_look => Ok(Decision::Done(record.id)),
        (Liveness::Exited, _) => Ok(Decision::Restart(record.id)),
    }
}
