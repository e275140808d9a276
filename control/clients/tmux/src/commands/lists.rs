//! The commands that print a format.

use super::Outcome;
use crate::args::CommandLine;
use crate::failure::{fail, unsupported};
use crate::format::{self, Subject};
use crate::model::{self, Model, Place};
use crate::server::Server;
use crate::target::{self, Kind};

const WINDOW: &str =
    "#{window_index}: #{window_name}#{window_raw_flags} (#{window_panes} panes) [#{window_width}x#{window_height}] ";
const PANE: &str = "#{pane_index}: [#{pane_width}x#{pane_height}] [history #{history_size}/#{history_limit}, 0 bytes] #{pane_id}\
    #{?pane_active, (active),}#{?pane_dead, (dead),}";

fn print_each(
    server: &mut Server<'_>,
    line: &CommandLine,
    subjects: Vec<impl Into<Subject>>,
    default: &str,
) -> Outcome {
    for subject in subjects.into_iter().map(Into::<Subject>::into) {
        if format::is_true(&format::expand(server, subject.clone(), line.get('f').unwrap_or("1"))?) {
            let text: String = format::expand(server, subject, line.get('F').unwrap_or(default))?;
            server.print(&text);
        }
    }
    Ok(())
}

pub fn sessions(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let places: Vec<Place> = (0..server.model.sessions.len()).map(|session| server.model.in_session(session)).collect();
    print_each(
        server,
        line,
        places,
        "#{session_name}: #{session_windows} windows (created #{t:session_created})#{?session_attached, (attached),}",
    )
}

pub fn windows(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let (place, model): (Place, &Model) = (target::find(server, line, Kind::Session)?, &server.model);
    let sessions = (0..model.sessions.len()).filter(|&session| line.has('a') || session == place.session);
    let default: String = match line.has('a') {
        true => format!("#{{session_name}}:{WINDOW}"),
        false => format!("{WINDOW}[layout #{{window_layout}}] #{{window_id}}#{{?window_active, (active),}}"),
    };
    print_each(server, line, sessions.flat_map(|session| model.windows_of(session)).collect::<Vec<Place>>(), &default)
}

pub fn panes(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Window)?;
    let is_meant = |other: &Place| {
        line.has('a') || (other.session == place.session && (line.has('s') || other.window == place.window))
    };
    let prefix: &str = [('a', "#{session_name}:#{window_index}."), ('s', "#{window_index}.")]
        .into_iter()
        .find(|it| line.has(it.0))
        .map_or("", |it| it.1);
    print_each(
        server,
        line,
        server.model.all_panes().filter(is_meant).collect::<Vec<Place>>(),
        &format!("{prefix}{PANE}"),
    )
}

pub fn clients(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let (place, model): (Place, &Model) = (target::find(server, line, Kind::Session)?, &server.model);
    let subject = |client: usize| {
        let session: usize =
            model.session_with_id(model.clients[client].session).filter(|&it| !line.has('t') || it == place.session)?;
        Some(Subject { client: Some(client), ..model.in_session(session).into() })
    };
    let subjects: Vec<Subject> = (0..model.clients.len()).filter_map(subject).collect();
    print_each(
        server,
        line,
        subjects,
        "#{client_name}: #{session_name} [#{client_width}x#{client_height} #{client_termname}] (attached,#{?client_readonly,read-only#,,}UTF-8)",
    )
}

pub fn buffers(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let subjects: Vec<Subject> =
        (0..server.model.buffers.len()).map(|buffer| Subject { buffer: Some(buffer), ..Subject::default() }).collect();
    print_each(server, line, subjects, "#{buffer_name}: #{buffer_size} bytes: \"#{buffer_sample}\"")
}

pub fn display(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    if line.has('F') && !line.words.is_empty() {
        fail!("only one of -F or argument must be given");
    } else if !line.has('p') {
        return Err(unsupported("display-message without -p"));
    }
    let default: &str =
        "[#{session_name}] #{window_index}:#{window_name}, current pane #{pane_index} - (%H:%M %d-%b-%y)";
    let (template, place) = (
        line.word(0).or(line.get('F')).unwrap_or(default),
        target::find_partly(server, line, Kind::Pane, Kind::Session),
    );
    let subject: Subject = Subject {
        client: server.model.clients.iter().position(|client| Some(&*client.tty) == line.get('c')),
        ..place.into()
    };
    let text: String = if line.has('l') {
        template.to_owned()
    } else {
        format::expand(server, subject, &format::strftime(template, model::now()))?
    };
    server.print(&text);
    Ok(())
}
