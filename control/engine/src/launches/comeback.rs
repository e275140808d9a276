//! What a lost session runs when it comes back.

use ptykeep_api::{Code, Error};
use ptykeep_migration::record::{AgentRecord, SessionRecord};
use ptykeep_shared::bytes::Bytes;

use crate::effect::Presence;
use crate::policy::blank::Program;
use crate::policy::conversations;
use crate::record::binding_of;
use crate::shell::{is_shell, shell_line};
use crate::state::State;

/// How a lost session's agent comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comeback {
    /// In its conversation.
    Resume,
    /// It had no message, so there is nothing to resume. It starts again, with the same id if its kind takes one.
    Afresh,
    /// It starts again with a new id, as its store has taken the old one.
    AfreshWithNewId,
    /// Only the shell that it was typed into comes back.
    WithoutAgent,
}

pub fn unknown_kind(agent: &AgentRecord) -> Error {
    Code::Failed.error(format!("the agent kind {:?} is not in config.toml", agent.kind))
}

pub fn unreported() -> Error {
    Code::Failed.error(
        "its conversation was never reported, and a fresh one is not started in its place: \
         look for it with `ptykeep agent find`, and give it to `open --conversation`",
    )
}

impl Comeback {
    /// Decides by what the agent's store says about its conversation. If that is not known, `presence` is about any
    /// conversation that may be it. In doubt it is resumed, and the agent itself has to say.
    pub fn of(agent: &AgentRecord, presence: Presence) -> Result<Comeback, Error> {
        match (&agent.conversation, agent.unused_since, presence) {
            (_, Some(_), Presence::Absent | Presence::NoStore) => Ok(Comeback::Afresh),
            (_, Some(_), Presence::Empty) => Ok(Comeback::AfreshWithNewId),
            (None, ..) => Err(unreported()),
            (Some(id), None, Presence::Absent | Presence::Empty) => Err(Code::NotFound.error(format!(
                "{} has no conversation {id:?}, and a fresh one is not started in its place",
                agent.kind
            ))),
            (Some(_), ..) => Ok(Comeback::Resume),
        }
    }
}

/// The command that brings an agent back, and its record from then on.
fn relaunch(state: &State, agent: &AgentRecord, comeback: Comeback) -> Result<(Vec<Bytes>, AgentRecord), Error> {
    let kind = state.settings.agents.get(&agent.kind).ok_or_else(|| unknown_kind(agent))?;
    let mut next = AgentRecord { reported: false, by_hand: None, ..agent.clone() };
    let resumes = comeback == Comeback::Resume && kind.can_resume();
    if resumes {
        next.conversation.as_ref().ok_or_else(unreported)?;
    } else {
        let same = if comeback == Comeback::Afresh && kind.takes_an_id() { next.conversation } else { None };
        next.conversation = same.or_else(|| kind.takes_an_id().then(|| state.ids.uuid()));
        next.unused_since = next.unused_since.and(Some(state.now.wall));
    }
    Ok((kind.command(resumes, next.conversation.as_deref().unwrap_or_default(), &next.arguments, None), next))
}

/// What a lost session runs when it comes back.
pub fn program_to_restore(state: &State, record: &SessionRecord, comeback: Comeback) -> Result<Program, Error> {
    let (run, binding) = (&record.run, binding_of(record));
    let mut program = Program {
        command: run.command.clone(),
        login: run.login,
        cwd: run.cwd.clone(),
        env: run.env.clone(),
        ..Program::default()
    };
    if is_shell(run) {
        program.cwd = run.last_cwd.clone().unwrap_or(program.cwd);
    }
    match record.agent.as_deref() {
        Some(agent) if agent.by_hand.is_none() => {
            let (command, next) = relaunch(state, agent, comeback)?;
            (program.command, program.cwd, program.agent) = (command, run.cwd.clone(), Some(next));
        }
        Some(agent) if binding.is_some() && comeback != Comeback::WithoutAgent => {
            let (command, next) = relaunch(state, agent, comeback)?;
            let cwd = binding.and_then(|binding| binding.cwd.clone());
            program.cwd = cwd.clone().unwrap_or(program.cwd);
            program.agent = Some(next);
            if is_shell(run) {
                let line = shell_line(&command)
                    .ok_or_else(|| Code::Failed.error("its agent's command cannot be typed into a shell"))?;
                program.resume_line = Some(line);
                if let Some(agent) = &mut program.agent {
                    agent.by_hand = Some(conversations::expected_binding(state, cwd));
                }
            } else {
                // The session's command was the agent itself, or a script that must not run twice.
                program.command = command;
            }
        }
        _ if run.command.is_empty() => return Err(Code::Failed.error("its command is not known")),
        _ => {}
    }
    Ok(program)
}
