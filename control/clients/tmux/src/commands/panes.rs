//! Panes.

use ptykeep_client::{SessionId, api};

use super::{Outcome, WHERE, announce, expanded, windows};
use crate::args::{self, CommandLine};
use crate::failure::fail;
use crate::format;
use crate::layout::{ACROSS, Axis, Cell, DEEPEST, DOWN};
use crate::model::{Pane, Place, Session, Window, bring_forward};
use crate::server::Server;
use crate::spawn::{self, Spawn};
use crate::target::{self, Kind};

/// The new pane's session is a child of the one that is split.
pub fn split(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    server.follow_size(place);
    let (axis, cwd): (Axis, String) =
        (if line.has('h') { ACROSS } else { DOWN }, spawn::directory(expanded(server, line, 'c', Some(place))?));
    let length: Option<String> =
        expanded(server, line, 'l', Some(place))?.or(line.get('p').map(|percent| format!("{percent}%")));
    let (old, mut layout): (&Pane, Cell) = (server.model.pane(place), server.model.window(place).layout.clone());
    let wanted: Option<i32> = length
        .map(|text| args::cells(&text, layout.rectangle(old.id).size[axis]))
        .transpose()
        .map_err(|why| format!("size {why}"))?;
    let (id, parent, session) =
        (server.model.ids.pane, Some(old.terminal), server.model.sessions[place.session].clone());
    if !layout.split(old.id, id, axis, wanted, line.has('b')) || layout.depth() > DEEPEST {
        fail!("no space for new pane");
    }
    let spawn: Spawn<'_> = Spawn {
        pane: id,
        session: &session,
        size: layout.rectangle(id).size,
        cwd,
        command: line.words.clone(),
        parent,
    };
    let pane: Pane = spawn::start(server, spawn, spawn::variables_of(line))?;
    let window: &mut Window = server.model.window_mut(place);
    window.layout = layout;
    window.panes.insert(place.pane + usize::from(!line.has('b')), pane);
    if !line.has('d') {
        bring_forward(&mut window.recent, id);
    }
    server.apply_layout(place);
    announce(server, line, id, WHERE)
}

pub fn kill(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    server.kill_panes(server.model.panes_of(place).filter(|&other| (other == place) != line.has('a')).collect())
}

/// The pane keeps its id and its place, and gets a new session with the old one's parent and children.
pub fn respawn(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    let (old, session): (Pane, Session) =
        (server.model.pane(place).clone(), server.model.sessions[place.session].clone());
    let parent: Option<SessionId> = server.terminal(place)?.parent;
    if server.terminal(place)?.exit.is_none() && !line.has('k') {
        fail!("respawn pane failed: pane {} still active", format::expand(server, place, WHERE)?);
    }
    server.follow_size(place);
    let cwd: String = spawn::directory(expanded(server, line, 'c', Some(place))?.or(Some(old.cwd)));
    let (size, command) = (
        server.model.window(place).layout.rectangle(old.id).size,
        if line.words.is_empty() { old.command } else { line.words.clone() },
    );
    let mut children: Vec<SessionId> = Vec::new();
    for other in server.model.panes_of(place) {
        children.extend(Some(server.terminal(other)?).filter(|it| it.parent == Some(old.terminal)).map(|it| it.id));
    }
    server.surroundings.ignore_hangups();
    server.hang_up(old.terminal)?;
    let pane: Pane = spawn::start(
        server,
        Spawn { pane: old.id, session: &session, size, cwd, command, parent },
        spawn::variables_of(line),
    )?;
    server.close_terminal(old.terminal)?;
    if let Some(name) = spawn::name_of(&server.store, &session.name, old.id) {
        let _ = server.client.call(&api::Rename::new(pane.terminal, name));
    }
    for child in children {
        let _ = server.client.call(&api::Reparent::new(child, Some(pane.terminal.into())));
    }
    *server.model.pane_mut(place) =
        Pane { options: old.options, title: old.title.map(|(title, _)| (title, String::new())), ..pane };
    Ok(())
}

/// Also `last-pane`.
pub fn select(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let is_last_pane: bool = line.command.name == "last-pane";
    let place: Place = target::find(server, line, if is_last_pane { Kind::Window } else { Kind::Pane })?;
    let window: &Window = server.model.window(place);
    let only_other =
        || window.panes.iter().map(|pane| pane.id).find(|&id| id != window.recent[0] && window.panes.len() == 2);
    let id: u32 = if is_last_pane || line.has('l') {
        window.recent.get(1).copied().or_else(only_other).ok_or("no last pane")?
    } else {
        window.panes[place.pane].id
    };
    if let Some(style) = line.get('P') {
        server
            .model
            .pane_mut(place)
            .options
            .extend(["window-style", "window-active-style"].map(|name| (name.to_owned(), style.to_owned())));
    }
    if let Some(title) = expanded(server, line, 'T', Some(place))? {
        server.model.pane_mut(place).title = Some((title, server.terminal(place)?.title.clone()));
        return Ok(());
    }
    bring_forward(&mut server.model.window_mut(place).recent, id);
    server.current = Some(id);
    Ok(())
}

pub fn resize(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    server.check_control()?;
    server.follow_size(place);
    let (adjustment, pane, mut layout) =
        (windows::adjustment(line)?, server.model.pane(place).id, server.model.window(place).layout.clone());
    for (axis, flag, word) in [(ACROSS, 'x', "width"), (DOWN, 'y', "height")] {
        if let Some(length) = line.get(flag) {
            let wanted: i32 = args::cells(length, layout.size[axis]).map_err(|why| format!("{word} {why}"))?;
            layout.move_border(pane, axis, &|length, is_before| {
                if is_before { length - wanted } else { wanted - length }
            });
        }
    }
    if let Some((axis, by)) = adjustment {
        layout.move_border(pane, axis, &|_, _| by);
    }
    server.model.window_mut(place).layout = layout;
    server.apply_layout(place);
    Ok(())
}
