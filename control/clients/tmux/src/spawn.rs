//! Starting a pane's program, and taking in a session that has a pane's labels but no place.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ptykeep_client::api::{self, Launch};
use ptykeep_client::{Bytes, Name, SessionId};

use crate::args::CommandLine;
use crate::failure::Failure;
use crate::layout::Cell;
use crate::model::{self, Environment, Model, Options, Pane, Session, Window, take};
use crate::server::{Server, size_of};
use crate::store::Store;

pub const SERVER_LABEL: &str = "tmux.server";
const PANE_LABEL: &str = "tmux.pane";
const SESSION_LABEL: &str = "tmux.session";
/// Of a tmux session's name, in a ptykeep session's.
const LONGEST_NAME: usize = 160;

fn bytes(text: &str) -> Bytes {
    Bytes(text.into())
}

/// Gives a launch what makes it a pane. The variables are stored, so that a restored pane has them too.
pub fn mark(store: &Store, launch: &mut Launch, pane: u32, session: u32) -> Result<(), Failure> {
    let ours: PathBuf = store.link_folder()?;
    let path: String = launch
        .stored_env
        .get("PATH")
        .or(launch.process.env.get("PATH"))
        .map_or("/usr/local/bin:/usr/bin:/bin".to_owned(), Bytes::lossy);
    let folders: Vec<&str> =
        ours.to_str().into_iter().chain(path.split(':').filter(|folder| Path::new(folder) != ours)).collect();
    // Where tmux has its server's pid, there is none.
    let variables = [
        ("TMUX", format!("{},0,{session}", store.socket)),
        ("TMUX_PANE", format!("%{pane}")),
        ("PATH", folders.join(":")),
    ];
    launch.stored_env.extend(variables.map(|(name, value)| (name.to_owned(), bytes(&value))));
    launch.labels.extend([(SERVER_LABEL.to_owned(), store.key.clone()), (PANE_LABEL.to_owned(), format!("%{pane}"))]);
    Ok(())
}

/// For a name that ptykeep shows.
pub fn short_name(session: &str) -> String {
    session[..session.floor_char_boundary(LONGEST_NAME)].replace(char::is_control, "_")
}

pub fn name_of(store: &Store, session: &str, pane: u32) -> Option<Name> {
    let server: &str = if store.is_default() { "" } else { &store.key };
    format!("tmux{}{server}/{}/{pane}", if server.is_empty() { "" } else { "-" }, short_name(session)).parse().ok()
}

pub fn session_label(session: &str) -> BTreeMap<String, String> {
    [(SESSION_LABEL.to_owned(), short_name(session))].into()
}

pub struct Spawn<'a> {
    pub pane: u32,
    /// It need not be in the model yet.
    pub session: &'a Session,
    pub size: [i32; 2],
    pub cwd: String,
    pub command: Vec<String>,
    pub parent: Option<SessionId>,
}

/// As tmux does, it falls back to the home and then to the root.
pub fn directory(given: Option<String>) -> String {
    let here: Option<PathBuf> = std::env::current_dir().ok();
    let wanted: Option<PathBuf> =
        given.filter(|path| !path.is_empty()).map_or(here, |path| std::path::absolute(path).ok());
    [wanted, std::env::home_dir()]
        .into_iter()
        .flatten()
        .find(|path| path.is_dir())
        .map_or("/".to_owned(), |path| path.display().to_string())
}

pub fn variables_of(line: &CommandLine) -> Environment {
    let pairs = line.all('e').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(name, value)| (name.to_owned(), model::Variable { value: Some(value.to_owned()), is_hidden: false }))
        .collect()
}

/// One word is a command for the shell, and several are a program with its arguments.
pub fn start(server: &mut Server<'_>, spawn: Spawn<'_>, variables: Environment) -> Result<Pane, Failure> {
    server.check_control()?;
    let Spawn { pane, session, size, cwd, mut command, parent } = spawn;
    let option = |name: &str| session.options.get(name).cloned().unwrap_or_else(|| server.model.option(name, None));
    let shell: String = option("default-shell");
    if command.is_empty() {
        command.extend(Some(option("default-command")).filter(|text| !text.is_empty()));
    }
    let words: Vec<Bytes> = match &command[..] {
        [text] => [&shell, "-c", text].map(bytes).into(),
        words => words.iter().map(|word| bytes(word)).collect(),
    };
    let mut launch: Launch = Launch::default();
    (launch.command, launch.process) = (words, server.surroundings.process());
    (launch.cwd, launch.size) = (Some(bytes(&cwd)), Some(size_of(size)));
    (launch.labels, launch.workspace, launch.parent) =
        (session_label(&session.name), Some(short_name(&session.name)), parent.map(Into::into));
    launch
        .process
        .env
        .extend([("SHELL".to_owned(), bytes(&shell)), ("TERM".to_owned(), bytes(&option("default-terminal")))]);
    let copied: Vec<String> = server.model.array("update-environment", None);
    for (name, variable) in server.model.environment.iter().chain(&session.environment).chain(&variables) {
        launch.process.env.remove(name);
        launch.stored_env.remove(name);
        // What only tells where a caller's desktop is would be wrong after a restore.
        let into = if copied.contains(name) { &mut launch.process.env } else { &mut launch.stored_env };
        into.extend(variable.value.iter().filter(|_| !variable.is_hidden).map(|value| (name.clone(), bytes(value))));
    }
    mark(&server.store, &mut launch, pane, session.id)?;
    server.model.ids.pane = server.model.ids.pane.max(pane + 1);
    // If this process dies now, the next command finds the session by its labels.
    let mut request: api::New = api::New::new(launch);
    request.name = name_of(&server.store, &session.name, pane);
    let terminal: api::Session = match server.client.call(&request) {
        Err(error) if error.code == api::Code::Conflict && request.name.take().is_some() => {
            server.client.call(&request)
        }
        started => started,
    }?;
    let id: SessionId = terminal.id;
    server.remember(terminal);
    Ok(Pane {
        id: pane,
        terminal: id,
        command,
        cwd,
        title: None,
        is_dead: false,
        keeps_size: false,
        options: Options::new(),
    })
}

/// After its program, until that is seen to be another.
pub fn window_for(model: &mut Model, pane: Pane, index: i64, size: [i32; 2], name: Option<String>) -> Window {
    let shell: String = model.option("default-shell", None);
    let program: &str =
        pane.command.first().unwrap_or(&shell).trim_start_matches("exec ").split(' ').next().unwrap_or_default();
    let options: Options = name.iter().map(|_| ("automatic-rename".to_owned(), "off".to_owned())).collect();
    let name: String = name.unwrap_or_else(|| program.rsplit('/').next().unwrap_or_default().to_owned());
    Window {
        id: take(&mut model.ids.window),
        index,
        name,
        layout: Cell::of_pane(pane.id, size),
        recent: vec![pane.id],
        panes: vec![pane],
        options,
    }
}

pub fn empty_session(model: &mut Model, name: Option<String>, path: String) -> Session {
    let mut id: u32 = take(&mut model.ids.session);
    while name.is_none() && model.session_named(&id.to_string()).is_some() {
        id = take(&mut model.ids.session);
    }
    let (name, used, (windows, recent, options, environment)) =
        (name.unwrap_or(id.to_string()), take(&mut model.ids.used), Default::default());
    Session { id, name, created: model::now(), used, path, windows, recent, options, environment }
}

pub fn pane_id_of(terminal: &api::Session) -> Option<u32> {
    terminal.labels.get(PANE_LABEL)?.strip_prefix('%')?.parse().ok()
}

/// That is one from `--tmux`, one whose close was undone, or one whose command died before it had stored the model.
pub fn adopt(model: &mut Model, terminal: &api::Session) {
    let Some(id) = pane_id_of(terminal) else { return };
    if model.all_panes().any(|place| model.pane(place).terminal == terminal.id) {
        return;
    }
    model.ids.pane = model.ids.pane.max(id.saturating_add(1));
    let id: u32 = if model.place_of(id).is_some() { model.ids.take_pane() } else { id };
    let name: String = terminal.labels.get(SESSION_LABEL).cloned().unwrap_or_else(|| {
        // One from `--tmux` has nothing to do with a tmux session of the same name.
        let mut name: String = terminal.name.as_str().replace(['.', ':'], "_");
        while model.session_named(&name).is_some() {
            name = format!("{name}-{id}");
        }
        name
    });
    if model.session_named(&name).is_none() {
        let session: Session = empty_session(model, Some(name.clone()), terminal.cwd.clone());
        model.add_session(session);
    }
    let (mut command, cwd) = (terminal.command.clone(), terminal.cwd.clone());
    // A pane's only word is for the shell, and this one is a program's name.
    if let [program] = &mut command[..]
        && !program.chars().all(|character| character.is_ascii_alphanumeric() || "-_./".contains(character))
    {
        *program = format!("'{}'", program.replace('\'', r"'\''"));
    }
    let keeps_size: bool = !terminal.labels.contains_key(SESSION_LABEL);
    let pane: Pane = Pane {
        id,
        terminal: terminal.id,
        command,
        cwd,
        title: None,
        is_dead: false,
        keeps_size,
        options: Options::new(),
    };
    let Some(session) = model.session_named(&name) else { return };
    let index: i64 = model.sessions[session].windows.last().map_or(0, |last| last.index + 1);
    let window: Window = window_for(model, pane, index, [terminal.cols, terminal.rows].map(i32::from), None);
    let session: &mut Session = &mut model.sessions[session];
    session.recent.extend(session.recent.is_empty().then_some(window.id));
    session.windows.push(window);
    model.started = if model.started == 0 { model::now() } else { model.started };
}
