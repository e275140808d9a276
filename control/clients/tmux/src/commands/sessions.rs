//! tmux's sessions.

use ptykeep_client::api;

use super::{Outcome, announce, clients, expanded};
use crate::args::{self, CommandLine};
use crate::failure::{Failure, fail};
use crate::format;
use crate::model::{Pane, Place, Session, Variable, Window};
use crate::server::Server;
use crate::spawn::{self, Spawn};
use crate::target::{self, Kind};

/// Dots and colons would be taken for parts of a target.
fn session_name(text: &str) -> Result<String, Failure> {
    if text.is_empty() { fail!("invalid session: ") } else { Ok(format::escaped(&text.replace(['.', ':'], "_"))) }
}

fn first_size(server: &Server<'_>, line: &CommandLine) -> Result<[i32; 2], Failure> {
    let default: String = server.model.option("default-size", None);
    let (width, height): (&str, &str) = default.split_once('x').unwrap_or(("80", "24"));
    let length = |flag: char, word: &str, default: &str| match args::number(
        line.get(flag).filter(|&it| it != "-").unwrap_or(default),
        1,
        u16::MAX.into(),
    ) {
        Ok(length) => Ok(length as i32),
        Err(why) => Err(format!("{word} {why}")),
    };
    Ok([length('x', "width", width)?, length('y', "height", height)?])
}

pub fn new(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let name: Option<String> = expanded(server, line, 's', None)?.map(|name| session_name(&name)).transpose()?;
    let existing: Option<usize> = match &name {
        Some(name) => server.model.session_named(name),
        None => target::find(server, line, Kind::Session).ok().map(|place| place.session),
    };
    match (existing, &name) {
        (Some(session), _) if line.has('A') => return clients::begin(server, session, false, line.has('D')),
        (Some(_), Some(name)) => fail!("duplicate session: {name}"),
        _ if !line.has('d') => clients::check_terminal(server)?,
        _ => {}
    }
    let (size, cwd): ([i32; 2], String) =
        (first_size(server, line)?, spawn::directory(expanded(server, line, 'c', None)?));
    let window_name: Option<String> = expanded(server, line, 'n', None)?;
    let mut session: Session = spawn::empty_session(&mut server.model, name, cwd.clone());
    if line.has('x') || line.has('y') {
        session.options.insert("default-size".to_owned(), format!("{}x{}", size[0], size[1]));
    }
    for name in server.model.array("update-environment", None).into_iter().filter(|_| !line.has('E')) {
        let value: Option<String> = std::env::var(&name).ok();
        session.environment.insert(name, Variable { value, is_hidden: false });
    }
    session.environment.extend(spawn::variables_of(line));
    let (id, command) = (server.model.ids.pane, line.words.clone());
    let pane: Pane = spawn::start(
        server,
        Spawn { pane: id, session: &session, size, cwd, command, parent: None },
        Default::default(),
    )?;
    let index: i64 = server.model.number("base-index", None);
    let window: Window = spawn::window_for(&mut server.model, pane, index, size, window_name);
    (session.recent, session.windows) = (vec![window.id], vec![window]);
    server.model.add_session(session);
    announce(server, line, id, "#{session_name}:")?;
    match server.model.place_of(id) {
        Some(place) if !line.has('d') => clients::begin(server, place.session, false, false),
        _ => Ok(()),
    }
}

pub fn has(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    target::find(server, line, Kind::Session).map(drop)
}

pub fn kill(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Session)?;
    server.kill_panes(
        server.model.all_panes().filter(|other| (other.session == place.session) != line.has('a')).collect(),
    )
}

pub fn kill_server(server: &mut Server<'_>, _: &CommandLine) -> Outcome {
    server.model.server_options.remove("exit-empty");
    server.kill_panes(server.model.all_panes().collect())
}

pub fn rename(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Session)?;
    let name: String = session_name(&format::expand(server, place, &line.words[0])?)?;
    if server.model.session_named(&name).is_some_and(|other| other != place.session) {
        fail!("duplicate session: {name}");
    }
    server.check_control()?;
    let session: Session = server.model.sessions.remove(place.session);
    // What ptykeep shows follows, where it can. A pane that has been given a name there keeps it.
    for pane in session.windows.iter().flat_map(|window| &window.panes) {
        let labelled = server.client.call(&api::Label::new(pane.terminal, spawn::session_label(&name)));
        let [old, new] = [&session.name, &name].map(|name| spawn::name_of(&server.store, name, pane.id));
        if let Some(new) = new.filter(|_| labelled.is_ok_and(|terminal| Some(terminal.name) == old)) {
            let _ = server.client.call(&api::Rename::new(pane.terminal, new));
        }
    }
    server.model.add_session(Session { name, ..session });
    Ok(())
}
