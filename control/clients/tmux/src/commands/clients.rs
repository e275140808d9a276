//! `attach-session` and its kin. A client shows its session's active pane, and is moved by being detached from that.

use std::fs::File;
use std::io::IsTerminal;

use ptykeep_client::{SessionId, api};

use super::Outcome;
use crate::args::CommandLine;
use crate::failure::{Failure, fail};
use crate::model::{Client, Place, bring_forward, take};
use crate::server::Server;
use crate::target::{self, Kind};

/// This process is among the model's clients, for as long as this is kept.
pub struct Attachment {
    _presence: File,
}

pub fn check_terminal(server: &Server<'_>) -> Outcome {
    if !std::io::stdin().is_terminal() {
        fail!("open terminal failed: not a terminal");
    } else if target::own_pane(server).is_some() {
        fail!("sessions should be nested with care, unset $TMUX to force");
    }
    Ok(())
}

/// Has the chosen clients look again at what they should show. With `leaves`, they end instead.
fn disturb(server: &mut Server<'_>, is_chosen: impl Fn(&Client) -> bool, leaves: bool) -> Outcome {
    server.check_control()?;
    let shown: Vec<SessionId> =
        server.model.clients.iter().filter(|client| is_chosen(client)).filter_map(|client| client.terminal).collect();
    server.model.clients.retain(|client| !(leaves && is_chosen(client)));
    // A detach is for all who show that terminal, and the others come back.
    server
        .model
        .clients
        .iter_mut()
        .for_each(|client| client.terminal = client.terminal.filter(|it| !shown.contains(it)));
    shown.into_iter().try_for_each(|terminal| Ok(server.client.call(&api::Detach::new(terminal)).map(drop)?))
}

/// It attaches once the chain is over.
pub fn begin(server: &mut Server<'_>, session: usize, read_only: bool, detaches_others: bool) -> Outcome {
    check_terminal(server)?;
    let (id, pid): (u32, u32) = (server.model.sessions[session].id, std::process::id());
    server.model.clients.retain(|client| client.pid != pid);
    disturb(server, |client| detaches_others && client.session == id, true)?;
    if server.attachment.is_none() {
        server.attachment = Some(Attachment { _presence: server.store.announce()? });
    }
    let tty: String = rustix::termios::ttyname(std::io::stdin(), []).unwrap_or_default().to_string_lossy().into_owned();
    let term: String = std::env::var("TERM").unwrap_or_default();
    server.model.clients.push(Client { pid, tty, term, session: id, terminal: None, read_only });
    server.model.sessions[session].used = take(&mut server.model.ids.used);
    Ok(())
}

/// A target that names a window or a pane selects it too.
fn select_target(server: &mut Server<'_>, line: &CommandLine) -> Result<usize, Failure> {
    let names_more: bool = line.get('t').is_some_and(|target| target.contains([':', '.', '%']));
    let place: Place = target::find(server, line, if names_more { Kind::Pane } else { Kind::Session })?;
    let (window, pane): (u32, u32) = (server.model.window(place).id, server.model.pane(place).id);
    bring_forward(&mut server.model.sessions[place.session].recent, window);
    bring_forward(&mut server.model.window_mut(place).recent, pane);
    server.current = Some(pane);
    Ok(place.session)
}

pub fn attach(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    if server.model.sessions.is_empty() {
        fail!("no sessions");
    }
    let session: usize = select_target(server, line)?;
    begin(server, session, line.has('r'), line.has('d') || line.has('x'))
}

/// By its terminal, or else the latest in the session that this runs in, or else the latest. Gives its pid.
fn find(server: &Server<'_>, name: Option<&str>) -> Result<u32, Failure> {
    let (clients, own) =
        (&server.model.clients, target::own_pane(server).map(|place| server.model.sessions[place.session].id));
    let found: Option<&Client> = match name.map(|name| name.trim_end_matches(':')) {
        Some(name) => {
            clients.iter().find(|client| client.tty == name || client.tty.strip_prefix("/dev/") == Some(name))
        }
        None => clients.iter().rfind(|client| Some(client.session) == own).or(clients.last()),
    };
    Ok(found
        .ok_or_else(|| name.map_or("no current client".to_owned(), |name| format!("can't find client: {name}")))?
        .pid)
}

pub fn detach(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let pid: u32 = find(server, line.get('t'))?;
    let session = |name: &str| {
        target::resolve(server, Some(name), Kind::Session)
            .ok()
            .map(|(place, _)| server.model.sessions[place.session].id)
    };
    let session: Option<Option<u32>> = line.get('s').map(session);
    disturb(server, |client| session.map_or(client.pid == pid, |session| Some(client.session) == session), true)
}

/// `-S` is for the status line, which there is not.
pub fn refresh(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let pid: u32 = find(server, line.get('t'))?;
    disturb(server, |client| client.pid == pid && !line.has('S'), false)
}

pub fn switch(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let (pid, session): (u32, usize) = (find(server, line.get('c'))?, select_target(server, line)?);
    let id: u32 = server.model.sessions[session].id;
    server.model.clients.iter_mut().filter(|client| client.pid == pid).for_each(|client| client.session = id);
    server.model.sessions[session].used = take(&mut server.model.ids.used);
    Ok(())
}

/// What a key such as `C-b` sends.
fn control_byte(key: &str) -> Option<u8> {
    match key.strip_prefix("C-").or(key.strip_prefix('^'))?.as_bytes() {
        [letter] => Some(letter & 0x1f),
        b"Space" => Some(0),
        _ => None,
    }
}

/// Shows one pane after another, until the session ends or this client is detached. Gives the exit status.
pub fn stay_attached(server: &mut Server<'_>, attachment: Attachment) -> Result<u8, Failure> {
    let (pid, mut name): (u32, String) = (std::process::id(), String::new());
    server.may_start = true;
    let words: String = loop {
        server.open()?;
        let at: Option<usize> = server.model.clients.iter().position(|client| client.pid == pid);
        let session: Option<usize> = at.and_then(|at| server.model.session_with_id(server.model.clients[at].session));
        let (Some(at), Some(session)) = (at, session) else {
            break if server.model.session_named(&name).is_some() {
                format!("[detached (from session {name})]")
            } else {
                "[exited]".to_owned()
            };
        };
        let (pane, Client { terminal: before, read_only, .. }) =
            (server.model.pane(server.model.in_session(session)).clone(), server.model.clients[at].clone());
        name.clone_from(&server.model.sessions[session].name);
        // Nobody here has moved it, so that was the detach key or `ptykeep detach`.
        if before == Some(pane.terminal) {
            break if pane.is_dead { "[pane is dead]".to_owned() } else { format!("[detached (from session {name})]") };
        }
        server.model.clients[at].terminal = Some(pane.terminal);
        let prefix: Option<u8> = control_byte(&server.model.option("prefix", Some(server.model.in_session(session))));
        server.close()?;
        // tmux, too, shows each pane on a blank screen.
        print!("\x1b[H\x1b[2J");
        let _ = std::io::Write::flush(&mut std::io::stdout());
        if let Some(status) = server.surroundings.attach(pane.terminal, read_only || pane.is_dead, prefix)? {
            return Ok(status);
        }
    };
    drop(attachment);
    server.model.clients.retain(|client| server.store.is_present(client.pid));
    server.print(&words);
    server.finish().map(|()| 0)
}
