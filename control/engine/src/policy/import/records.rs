//! The record of an imported terminal.

use ptykeep_api::ImportFormat;
use ptykeep_api::{Agent, Cause, Exit};
use ptykeep_migration::import::Command;
use ptykeep_migration::record::{AgentRecord, Ended, Owner, Run, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::size::Size;

use crate::policy::blank;
use crate::policy::blank::Program;
use crate::policy::import::groups::Group;
use crate::record::agent_of;
use crate::shell::is_shell;
use crate::state::State;
use crate::time::Now;

/// A line goes through a shell only if it needs one, so that a listing shows its program.
fn words(command: &Command) -> Vec<Bytes> {
    let is_plain =
        |line: &str| line.chars().all(|c| c.is_alphanumeric() || " -_./:,+@".contains(c)) && !line.trim().is_empty();
    match command {
        Command::Words(words) => words.clone(),
        // A dash is how `ps` shows a login shell.
        Command::Line(line) if is_plain(line) => {
            line.trim_start_matches('-').split_whitespace().map(Bytes::from).collect()
        }
        Command::Line(line) => vec!["/bin/sh".into(), "-c".into(), line.as_str().into()],
    }
}

fn give_agent(state: &State, record: &mut SessionRecord, Agent { kind, conversation }: &Agent) {
    let resume =
        state.settings.agents.get(kind).zip(conversation.as_ref()).map(|(it, id)| it.command(true, id, &[], None));
    (record.run.command, record.run.login) = (resume.unwrap_or_else(|| vec![kind.as_str().into()]), false);
    let agent = AgentRecord { kind: kind.clone(), conversation: conversation.clone(), ..AgentRecord::default() };
    record.agent = Some(Box::new(agent));
}

pub fn imported_run(state: &State, group: &Group<'_>, format: ImportFormat, shell: &Bytes) -> Run {
    let saved = group.survivor();
    let (command, cwd) = (saved.command.as_ref().map(words).unwrap_or_default(), saved.cwd.clone().unwrap_or_default());
    let (incarnation, owner) = (Incarnation(state.ids.random()), Owner::tool(format.name()));
    let mut run =
        blank::blank_run(state, incarnation, owner, &Program { command, cwd, ..Program::default() }, Size::DEFAULT);
    // A restore starts a shell unasked, so that must be the user's own and nothing that a file says.
    if run.command.is_empty() || is_shell(&run) {
        (run.command, run.login) = (vec![shell.clone()], true);
    }
    run
}

/// Gives a record that is still foreign what it lacks: its agent, its pane, or its end.
pub fn complete(state: &State, record: &mut SessionRecord, group: &Group<'_>) {
    let now: Now = state.now;
    // Its user may have gone on to another conversation since the last import.
    let known = agent_of(record);
    let is_news = |agent: &&Agent| known.as_ref().is_none_or(|known| agent.conversation.is_some() && known != *agent);
    if let Some(agent) = group.agent().filter(is_news) {
        give_agent(state, record, agent);
        record.run.cwd = group.survivor().cwd.clone().unwrap_or_default();
    }
    if record.run.pane().is_some() || record.run.ended.is_some() {
        return;
    }
    let run = &mut record.run;
    let (exit, lost) = match (group.pane(), group.exit()) {
        (Some((_, pane, shown)), _) => {
            (run.owner, run.boot, run.size) = (Owner::tmux(pane.clone()), state.boot.clone(), shown.size);
            run.last_cwd = shown.cwd.clone().filter(|cwd| *cwd != run.cwd);
            (shown.exit.clone(), true)
        }
        (None, Some(exit)) => (Some(exit.clone()), false),
        (None, None) => (group.is_gone().then_some(Exit { cause: Cause::Reported, code: None, signal: None }), true),
    };
    let expires = (!lost).then(|| state.after(state.settings.keep_exited));
    let (ticks, offset, in_doubt, unknown) = Default::default();
    run.ended = exit.map(|exit| Ended { exit, at: now.wall, ticks, offset, lost, in_doubt, expires, unknown });
}
