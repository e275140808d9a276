//! The names in a format. Only those that need it ask control, and an unknown one has no value.

use ptykeep_client::api::{self, Rows};

use super::{bit, escaped};
use crate::failure::Failure;
use crate::layout::{ACROSS, DOWN, Rectangle};
use crate::model::{Buffer, Client, Model, Place};
use crate::options::{self, Kind, Scope};
use crate::server::Server;

/// What a format is about.
#[derive(Clone, Default)]
pub struct Subject {
    pub place: Option<Place>,
    /// Its place in the model's list.
    pub client: Option<usize>,
    pub buffer: Option<usize>,
}

impl From<Place> for Subject {
    fn from(place: Place) -> Subject {
        Some(place).into()
    }
}

impl From<Option<Place>> for Subject {
    fn from(place: Option<Place>) -> Subject {
        Subject { place, ..Subject::default() }
    }
}

fn host() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Under `automatic-rename` it is that of the active pane's program.
pub fn window_name(server: &mut Server<'_>, place: Place) -> String {
    let active: Place = server.model.in_window(place.session, place.window);
    if server.model.option("automatic-rename", Some(place)) == "on"
        && let Some(program) = server.terminal(active).ok().and_then(|terminal| terminal.foreground.clone())
    {
        server.model.window_mut(place).name = program;
    }
    server.model.window(place).name.clone()
}

fn of_option(model: &Model, place: Option<Place>, name: &str) -> Option<String> {
    if name.starts_with('@') {
        return [Scope::Server, Scope::Pane, Scope::Session]
            .into_iter()
            .find_map(|scope| model.set_value(name, scope, place));
    }
    Some(match options::definition(name).filter(|_| !name.contains('_'))?.kind {
        Kind::Flag => bit(model.option(name, place) == "on"),
        Kind::Array(_) => model.array(name, place).join(" "),
        _ => model.option(name, place),
    })
}

fn of_server(server: &Server<'_>, name: &str) -> Option<String> {
    Some(match name {
        "host" => host(),
        "host_short" => host().split('.').next()?.to_owned(),
        "next_session_id" => format!("${}", server.model.ids.session),
        "server_sessions" => server.model.sessions.len().to_string(),
        "socket_path" => server.store.socket.clone(),
        "start_time" => server.model.started.to_string(),
        "uid" => rustix::process::getuid().as_raw().to_string(),
        "version" => crate::VERSION.to_owned(),
        _ => return None,
    })
}

fn of_client(client: &Client, model: &Model, name: &str) -> Option<String> {
    Some(match name {
        "client_name" | "client_tty" => client.tty.clone(),
        "client_pid" => client.pid.to_string(),
        "client_readonly" => bit(client.read_only),
        "client_session" => model.sessions[model.session_with_id(client.session)?].name.clone(),
        "client_termname" => client.term.clone(),
        "client_control_mode" => bit(false),
        _ => return None,
    })
}

fn of_buffer(buffer: &Buffer, name: &str) -> Option<String> {
    const SAMPLE: usize = 200;
    Some(match name {
        "buffer_name" => buffer.name.clone(),
        "buffer_size" => buffer.data.0.len().to_string(),
        "buffer_sample" => escaped(&buffer.data.lossy())
            .chars()
            .take(SAMPLE)
            .chain("...".chars().filter(|_| buffer.data.0.len() > SAMPLE))
            .collect(),
        "buffer_full" => buffer.data.lossy(),
        _ => return None,
    })
}

fn of_model(model: &Model, place: Place, name: &str) -> Option<String> {
    let (session, window, pane) = (&model.sessions[place.session], model.window(place), model.pane(place));
    let rank: Option<usize> = session.recent.iter().position(|&id| id == window.id);
    Some(match name {
        "session_attached" => model.clients.iter().filter(|client| client.session == session.id).count().to_string(),
        "session_created" | "session_activity" => session.created.to_string(),
        "session_id" => format!("${}", session.id),
        "session_name" => session.name.clone(),
        "session_path" => session.path.clone(),
        "session_windows" => session.windows.len().to_string(),
        "active_window_index" => session.windows[session.current()].index.to_string(),
        "last_window_index" => session.windows.last()?.index.to_string(),
        "window_active" => bit(rank == Some(0)),
        "window_last_flag" => bit(rank == Some(1)),
        "window_start_flag" => bit(place.window == 0),
        "window_end_flag" => bit(place.window + 1 == session.windows.len()),
        "window_flags" | "window_raw_flags" => {
            rank.and_then(|rank| ["*", "-"].get(rank).copied()).unwrap_or_default().to_owned()
        }
        "window_id" => format!("@{}", window.id),
        "window_index" => window.index.to_string(),
        "window_panes" => window.panes.len().to_string(),
        "pane_active" => bit(place.pane == window.active()),
        "pane_last" => bit(window.recent.get(1) == Some(&pane.id)),
        "pane_dead" => bit(pane.is_dead),
        "pane_id" => format!("%{}", pane.id),
        "pane_index" => (model.number("pane-base-index", Some(place)) + place.pane as i64).to_string(),
        "pane_start_command" => {
            pane.command.iter().map(|word| crate::commands::settings::quoted(word)).collect::<Vec<String>>().join(" ")
        }
        "pane_start_path" => pane.cwd.clone(),
        "pane_synchronized" => bit(model.option("synchronize-panes", Some(place)) == "on"),
        "history_limit" => model.option("history-limit", Some(place)),
        "session_grouped" | "session_marked" | "window_linked" | "window_marked_flag" | "window_zoomed_flag"
        | "pane_in_mode" | "pane_input_off" | "pane_marked" | "pane_marked_set" | "pane_pipe" => bit(false),
        _ => return None,
    })
}

fn of_layout(model: &Model, place: Place, name: &str) -> Option<String> {
    let layout = &model.window(place).layout;
    let Rectangle { at, size } = layout.rectangle(model.pane(place).id);
    let last = |axis: usize| at[axis] + size[axis] - 1;
    let number: i32 = match name {
        "window_layout" | "window_visible_layout" => return Some(layout.text()),
        "window_width" | "client_width" => layout.size[ACROSS],
        "window_height" | "client_height" => layout.size[DOWN],
        "pane_width" => size[ACROSS],
        "pane_height" => size[DOWN],
        "pane_left" => at[ACROSS],
        "pane_top" => at[DOWN],
        "pane_right" => last(ACROSS),
        "pane_bottom" => last(DOWN),
        "pane_at_left" => (at[ACROSS] == 0).into(),
        "pane_at_top" => (at[DOWN] == 0).into(),
        "pane_at_right" => (last(ACROSS) + 1 == layout.size[ACROSS]).into(),
        "pane_at_bottom" => (last(DOWN) + 1 == layout.size[DOWN]).into(),
        _ => return None,
    };
    Some(number.to_string())
}

fn of_terminal(server: &mut Server<'_>, place: Place, name: &str) -> Result<Option<String>, Failure> {
    let (set_title, is_dead) = (server.model.pane(place).title.clone(), server.model.pane(place).is_dead);
    let text = |number: u32| Some(number.to_string());
    let rows = |server: &mut Server<'_>| -> Result<Rows, Failure> {
        server.check_control()?;
        Ok(server.client.call(&api::GetRows::new(server.model.pane(place).terminal).last(0))?)
    };
    Ok(match name {
        "pane_pid" => server.terminal(place)?.pid.and_then(text),
        "pane_tty" => server
            .terminal(place)?
            .pid
            .and_then(|pid| std::fs::read_link(format!("/proc/{pid}/fd/0")).ok())
            .map(|path| path.display().to_string()),
        "pane_current_path" => Some(server.terminal(place)?.cwd.clone()).filter(|_| !is_dead),
        "pane_current_command" => server.terminal(place)?.foreground.clone(),
        "pane_dead_status" => server.terminal(place)?.exit.as_ref().and_then(|exit| text(exit.code?.into())),
        "pane_title" => {
            let own: &str = &server.terminal(place)?.title;
            Some(
                set_title
                    .filter(|(_, then)| then == own)
                    .map_or_else(|| if own.is_empty() { host() } else { own.to_owned() }, |(set, _)| set),
            )
        }
        "window_name" => Some(window_name(server, place)),
        "alternate_on" => text(rows(server)?.alternate.into()),
        "cursor_x" => text(rows(server)?.cursor_col.into()),
        "cursor_y" => text(rows(server)?.cursor_row.into()),
        "history_size" => text(rows(server)?.scrollback_rows),
        _ if of_layout(&server.model, place, name).is_some() => {
            server.follow_size(place);
            of_layout(&server.model, place, name)
        }
        _ => None,
    })
}

pub fn find(server: &mut Server<'_>, subject: &Subject, name: &str) -> Result<Option<String>, Failure> {
    let model: &Model = &server.model;
    let of_session =
        |place: Place| model.clients.iter().rposition(|client| client.session == model.sessions[place.session].id);
    let client: Option<&Client> = subject.client.or_else(|| of_session(subject.place?)).map(|at| &model.clients[at]);
    if name.starts_with("client_") && client.is_none() {
        return Ok(None);
    }
    let known: Option<String> = (subject.place.and_then(|place| of_model(model, place, name)))
        .or_else(|| of_server(server, name))
        .or_else(|| of_client(client?, model, name))
        .or_else(|| of_buffer(model.buffers.get(subject.buffer.unwrap_or(0))?, name))
        .or_else(|| of_option(model, subject.place, name));
    let tables =
        subject.place.map(|place| &model.sessions[place.session].environment).into_iter().chain([&model.environment]);
    let variable: Option<Option<String>> =
        tables.filter_map(|table| table.get(name)).map(|variable| variable.value.clone()).next();
    let found: Option<String> = match (known, subject.place) {
        (None, Some(place)) => of_terminal(server, place, name)?,
        (known, _) => known,
    };
    Ok(found.or_else(|| variable.unwrap_or_else(|| std::env::var(name).ok())))
}
