//! Options and environments.

use super::Outcome;
use crate::args::CommandLine;
use crate::failure::{Failure, fail, unsupported};
use crate::format;
use crate::model::{Environment, Model, Options, Place, Variable};
use crate::options::{self, Definition, Kind, Scope};
use crate::server::Server;
use crate::target;

/// As a configuration file would need it.
pub fn quoted(text: &str) -> String {
    let has_any = |characters: &str| text.contains(|character| characters.contains(character));
    let shown: String = format!("{}{}", if text.starts_with('~') { "\\" } else { "" }, format::escaped(text));
    let starts_variable = |rest: &str| rest.starts_with(|next: char| next.is_ascii_alphabetic() || "_{".contains(next));
    match text {
        "" => "''".to_owned(),
        _ if text.len() == 1 && has_any("#';${}%\"") => format!("\\{text}"),
        _ if has_any(" #';${}%") => {
            let escape = |(at, character): (usize, char)| match character {
                '"' => "\\\"".to_owned(),
                '$' if starts_variable(&shown[at + 1..]) => "\\$".to_owned(),
                other => other.into(),
            };
            format!("\"{}\"", shown.char_indices().map(escape).collect::<String>())
        }
        _ if has_any("\"") => format!("'{}'", format::escaped(text)),
        _ => shown,
    }
}

/// One table of options: a scope's global one if it has no place.
#[derive(Clone, Copy)]
struct Table {
    scope: Scope,
    place: Option<Place>,
}

impl Table {
    /// An option that tmux knows has its own scope, and for any other the flags say which is meant.
    fn of(server: &Server<'_>, line: &CommandLine, definition: Option<&Definition>) -> Result<Table, Failure> {
        let scope: Scope = match definition.map(|it| it.scope) {
            Some(Scope::Pane) if !line.has('p') => Scope::Window,
            Some(scope) => scope,
            None if line.has('s') => Scope::Server,
            None if line.has('p') => Scope::Pane,
            None if line.has('w') || line.command.name.contains("window") => Scope::Window,
            None => Scope::Session,
        };
        let (need, what): (target::Kind, &str) = match scope {
            Scope::Pane => (target::Kind::Pane, "pane"),
            _ if scope == Scope::Server || line.has('g') => return Ok(Table { scope, place: None }),
            Scope::Window => (target::Kind::Window, "window"),
            _ => (target::Kind::Session, "session"),
        };
        Ok(Table { scope, place: Some(target::required(place_with(server, line, need), line, what)?) })
    }

    fn options(self, model: &mut Model) -> &mut Options {
        match (self.scope, self.place) {
            (Scope::Server, _) => &mut model.server_options,
            (Scope::Session, None) => &mut model.session_options,
            (_, None) => &mut model.window_options,
            (Scope::Session, Some(place)) => &mut model.sessions[place.session].options,
            (Scope::Window, Some(place)) => &mut model.window_mut(place).options,
            (Scope::Pane, Some(place)) => &mut model.pane_mut(place).options,
        }
    }

    /// A global table has every option, if only by default.
    fn own(self, model: &Model, name: &str) -> Option<String> {
        let default = || options::definition(name).filter(|_| self.place.is_none()).map(Definition::default_value);
        model.tables(self.scope, self.place)[0].get(name).cloned().or_else(default)
    }

    fn inherited(self, model: &Model, name: &str) -> Option<String> {
        model
            .set_value(name, self.scope, self.place)
            .or_else(|| options::definition(name).map(Definition::default_value))
    }
}

/// The target may be missing where it is not needed.
fn place_of(server: &Server<'_>, line: &CommandLine) -> Option<Place> {
    place_with(server, line, target::Kind::Session)
}

fn place_with(server: &Server<'_>, line: &CommandLine, need: target::Kind) -> Option<Place> {
    let kind = match line.command.name {
        name if name.contains("environment") => target::Kind::Session,
        name if name.contains("window") => target::Kind::Window,
        _ => target::Kind::Pane,
    };
    target::find_partly(server, line, kind, need)
}

/// An option's whole name, its definition unless it is a user's own, and the table that is meant.
type Found = (String, Option<&'static Definition>, Table);

/// Gives nothing where `-q` hides the failure.
fn look_up(server: &mut Server<'_>, line: &CommandLine) -> Result<Option<Found>, Failure> {
    let place: Option<Place> = place_of(server, line);
    let name: String = format::expand(server, place, &line.words[0])?;
    if name.contains('[') {
        return Err(unsupported("an index of an option"));
    }
    match options::find(&name).and_then(|definition| Ok((definition, Table::of(server, line, definition)?))) {
        Ok((definition, table)) => Ok(Some((definition.map_or(name, |it| it.name.to_owned()), definition, table))),
        Err(_) if line.has('q') && !options::is_unsupported(&name) => Ok(None),
        Err(failure) => Err(failure),
    }
}

fn value_of(server: &mut Server<'_>, line: &CommandLine) -> Result<Option<String>, Failure> {
    let place: Option<Place> = place_of(server, line);
    line.word(1)
        .map(|value| if line.has('F') { format::expand(server, place, value) } else { Ok(value.to_owned()) })
        .transpose()
}

pub fn set_option(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let Some((name, definition, table)) = look_up(server, line)? else { return Ok(()) };
    let (value, own): (Option<String>, Option<String>) = (value_of(server, line)?, table.own(&server.model, &name));
    if line.has('u') {
        table.options(&mut server.model).remove(&name);
        return Ok(());
    } else if line.has('o') && own.is_some() {
        return if line.has('q') { Ok(()) } else { fail!("already set: {}", line.words[0]) };
    }
    let value: String = match definition {
        Some(definition) => definition.check(value.as_deref(), &server.model.option(&name, table.place))?,
        None => value.ok_or("empty value")?,
    };
    let value: String = match (own.filter(|_| line.has('a')), definition.map_or(Kind::Text, |it| it.kind)) {
        (Some(old), Kind::Text) if name.ends_with("-style") && definition.is_some() => format!("{old},{value}"),
        (Some(old), Kind::Text) => old + &value,
        (Some(old), Kind::Array(separator)) => format!("{old}{separator}{value}"),
        _ => value,
    };
    table.options(&mut server.model).insert(name, value);
    Ok(())
}

/// Gives whether it has a value to show.
fn show_option(server: &mut Server<'_>, line: &CommandLine, table: Table, name: &str) -> bool {
    let own: Option<String> = table.own(&server.model, name);
    let star: &str = if own.is_some() { "" } else { "*" };
    let Some(value) = own.or_else(|| table.inherited(&server.model, name).filter(|_| line.has('A'))) else {
        return false;
    };
    let entries: Vec<(String, &str)> = match options::definition(name).map(|it| it.kind) {
        Some(Kind::Array(separator)) => value
            .split(separator)
            .filter(|it| !it.is_empty())
            .enumerate()
            .map(|(at, it)| (format!("{name}[{at}]"), it))
            .collect(),
        _ => vec![(name.to_owned(), &value)],
    };
    for (name, value) in entries {
        server.print(&if line.has('v') { value.to_owned() } else { format!("{name}{star} {}", quoted(value)) });
    }
    true
}

pub fn show_options(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    if !line.words.is_empty() {
        let Some((name, definition, table)) = look_up(server, line)? else { return Ok(()) };
        let is_shown: bool = show_option(server, line, table, &name);
        return if is_shown || definition.is_some() || line.has('q') {
            Ok(())
        } else {
            fail!("invalid option: {name}")
        };
    }
    let table: Table = match Table::of(server, line, None) {
        Err(_) if line.has('q') => return Ok(()),
        table => table?,
    };
    let is_in_scope =
        |it: &&Definition| it.scope == table.scope || (it.scope, table.scope) == (Scope::Pane, Scope::Window);
    let mut names: Vec<String> =
        table.options(&mut server.model).keys().filter(|name| name.starts_with('@')).cloned().collect();
    names.extend(options::all().filter(is_in_scope).map(|it| it.name.to_owned()));
    names.sort();
    for name in names {
        show_option(server, line, table, &name);
    }
    Ok(())
}

fn environment<'a>(server: &'a mut Server<'_>, line: &CommandLine) -> Result<&'a mut Environment, Failure> {
    if line.has('g') {
        return Ok(&mut server.model.environment);
    }
    let place: Place = target::required(place_of(server, line), line, "session")?;
    Ok(&mut server.model.sessions[place.session].environment)
}

pub fn set_environment(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let (name, value): (&str, Option<String>) = (&line.words[0], value_of(server, line)?);
    if name.is_empty() || name.contains('=') {
        fail!("{}", if name.is_empty() { "empty variable name" } else { "variable name contains =" });
    }
    let environment: &mut Environment = environment(server, line)?;
    match (['u', 'r'].into_iter().find(|&flag| line.has(flag)), value) {
        (Some(flag), Some(_)) => fail!("can't specify a value with -{flag}"),
        (None, None) => fail!("no value specified"),
        (Some('u'), None) if !line.has('g') => environment.remove(name),
        // Each caller may bring the variable along, so the global environment has to remember that it is unset.
        (flag, value) => environment
            .insert(name.to_owned(), Variable { value, is_hidden: flag.map_or(line.has('h'), |flag| flag == 'u') }),
    };
    Ok(())
}

pub fn show_environment(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    if line.has('t') {
        target::required(place_of(server, line), line, "session")?;
    }
    let own = std::env::vars_os()
        .filter(|_| line.has('g'))
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok())));
    let mut all: Environment = own.map(|(name, value)| (name, Variable { value, is_hidden: false })).collect();
    all.extend(environment(server, line)?.clone());
    all.retain(|name, variable| {
        line.word(0).is_none_or(|asked| asked == name) && (variable.value.is_some() || !variable.is_hidden)
    });
    if let (Some(name), true) = (line.word(0), all.is_empty()) {
        fail!("unknown variable: {name}");
    }
    for (name, Variable { value, .. }) in all.into_iter().filter(|(_, variable)| variable.is_hidden == line.has('h')) {
        let for_shell = |value: String| {
            value
                .chars()
                .flat_map(|it| "$`\"\\".contains(it).then_some('\\').into_iter().chain([it]))
                .collect::<String>()
        };
        server.print(&match (value, line.has('s')) {
            (Some(value), false) => format!("{name}={value}"),
            (None, false) => format!("-{name}"),
            (Some(value), true) => format!("{name}=\"{}\"; export {name};", for_shell(value)),
            (None, true) => format!("unset {name};"),
        });
    }
    Ok(())
}
