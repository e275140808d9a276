//! A session's liveness, by what its owner has said. `exited` needs evidence, and no answer is none.

use ptykeep_api::{Code, Error, Liveness};
use ptykeep_migration::record::{Foreign, Owner, Pane, Run, Server, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, SessionId};
use ptykeep_shared::sys::ProcessId;

use crate::observer::Observer;
use crate::record::{Found, binding_of, is_put_to_sleep};
use crate::shell::shell_line;
use crate::state::State;
use crate::state::hosts::Contact;

/// The command that shows a pane.
pub fn attach_command(pane: &Pane) -> Vec<Bytes> {
    let (socket, target) = (pane.server.socket.clone(), format!("%{}", pane.id));
    vec!["tmux".into(), "-S".into(), socket, "attach-session".into(), "-t".into(), target.as_str().into()]
}

pub fn is_this_machine(state: &State, run: &Run) -> bool {
    run.boot.machine == state.boot.machine
}

/// The server to ask about an incarnation that may still run.
pub fn server_of<'a>(state: &State, run: &'a Run) -> Option<&'a Server> {
    let is_here = is_this_machine(state, run) && state.is_this_boot(&run.boot);
    if is_here && run.ended.is_none() { Some(&run.pane()?.server) } else { None }
}

/// Refuses whatever needs the terminal or the processes of a session that a foreign owner may still run.
pub fn check_not_foreign(state: &State, record: &SessionRecord) -> Result<(), Error> {
    let Some(owner) = record.run.foreign() else { return Ok(()) };
    match (of(state, record), &owner.pane) {
        ((Liveness::Exited, _), _) => Ok(()),
        ((Liveness::Live, _), Some(pane)) => {
            let line = shell_line(&attach_command(pane)).map(|line| line.lossy());
            let line = line.unwrap_or_else(|| "the `owner.attach` of `ptykeep show --json`".to_owned());
            Err(Code::Conflict.error(format!(
                "{} runs in tmux, and ptykeep leaves it alone until it has ended there. Reach it with\n{line}",
                record.name
            )))
        }
        ((_, why), _) => Err(unverifiable(record, why)),
    }
}

pub fn unverifiable(record: &SessionRecord, reason: Option<String>) -> Error {
    Code::Unverifiable.error(format!(
        "{} is unverifiable: {}. Nothing was done",
        record.name,
        reason.unwrap_or_default()
    ))
}

/// Succeeds only for a session that is live in a host of ours.
pub fn check_live(state: &State, record: &SessionRecord) -> Result<(), Error> {
    check_not_foreign(state, record)?;
    match of(state, record) {
        (Liveness::Live | Liveness::Exited, _) if is_put_to_sleep(record) => {
            Err(Code::Ended.error(format!("{} is asleep", record.name)))
        }
        (Liveness::Live, _) => Ok(()),
        (Liveness::Exited, _) => Err(Code::Ended.error(format!("{} has exited", record.name))),
        (Liveness::Unverifiable, reason) => Err(unverifiable(record, reason)),
    }
}

pub fn has_answering_host(state: &State, run: &Run) -> bool {
    run.host().is_some_and(|host| state.hosts.is_answering(host))
}

/// A session's liveness and, if that is unverifiable, why.
pub fn of(state: &State, record: &SessionRecord) -> (Liveness, Option<String>) {
    if record.run.ended.is_some() {
        return (Liveness::Exited, None);
    }
    let (owner, held) = match &record.run.owner {
        Owner::Host(host) => (*host, state.terminals.is_held(record.run.incarnation)),
        Owner::Foreign(foreign) => return of_foreign(state, &record.run, foreign),
    };
    let why: String = match state.hosts.contact(owner) {
        Some(Contact::Answering) if record.starting.is_some() => "it is still starting".to_owned(),
        Some(Contact::Answering) if held => return (Liveness::Live, None),
        Some(Contact::Answering) => format!("its host {owner} has not passed its terminal to control"),
        Some(Contact::Silent { why, .. }) => format!("its host {owner} {why}"),
        Some(Contact::Dead(_)) if held => format!("its host {owner} has died, and no other has taken it over yet"),
        Some(Contact::Dead(_)) => format!("its host {owner} has died, and a host that does not answer may hold it"),
        None => format!("its host {owner} has not answered yet"),
    };
    (Liveness::Unverifiable, Some(why))
}

fn of_foreign(state: &State, run: &Run, owner: &Foreign) -> (Liveness, Option<String>) {
    let (name, remedy) = (&owner.name, "once it has stopped there, `restore --assume-stopped` takes it over");
    let why: String = match server_of(state, run).map(|server| state.tmux.contact(server)) {
        Some(Some(Ok(()))) => return (Liveness::Live, None),
        Some(Some(Err(why))) => format!("its tmux server at {name} {why}"),
        Some(None) => format!("its tmux server at {name} has not answered yet"),
        None if owner.pane.is_some() => format!("its tmux server is on another machine, {}", run.boot.machine),
        None if owner.is_installation() => {
            format!("its owner is another installation, {name} on {}; {remedy}", run.boot.machine)
        }
        None => format!("its owner is {name}, which cannot be asked; {remedy}"),
    };
    (Liveness::Unverifiable, Some(why))
}

/// The host of a session that is live.
pub fn live_host(state: &State, found: Found) -> Result<HostId, Error> {
    let record: &SessionRecord = state.find(&found.pinned())?;
    check_live(state, record)?;
    Ok(record.run.host().expect("only a host's session passes that check"))
}

/// A recorded process that has outlived its session's terminal: its agent, or else its leader.
pub fn survivor_of(state: &State, observer: &dyn Observer, id: SessionId) -> Option<ProcessId> {
    let record =
        state.sessions.get(id).filter(|record| record.run.ended.is_some() && state.is_this_boot(&record.run.boot))?;
    let recorded: [Option<ProcessId>; 3] = [
        binding_of(record).and_then(|binding| binding.process),
        record.run.leader,
        record.run.pane().and_then(|pane| pane.process),
    ];
    recorded.into_iter().flatten().find(|&process| observer.is_running(process))
}
