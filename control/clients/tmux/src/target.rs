//! What `-t` means.

use crate::args::{self, CommandLine};
use crate::failure::{Failure, fail, unsupported};
use crate::layout::{ACROSS, DOWN};
use crate::model::{Model, Place};
use crate::server::Server;

/// What a target is taken for if it does not say.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Session,
    Window,
    Pane,
    /// A window's index, which may be free.
    Index,
}

pub fn matches_glob(pattern: &str, text: &str, ignores_case: bool) -> bool {
    let mut pattern: String = pattern.replace("[^", "[!");
    while pattern.contains("**") {
        pattern = pattern.replace("**", "*");
    }
    let options = glob::MatchOptions { case_sensitive: !ignores_case, ..glob::MatchOptions::new() };
    glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches_with(text, options))
}

/// By its name, else by the start of that, else by a pattern. Two that fit equally are none.
fn by_name(names: &[&str], wanted: &str, is_exact: bool) -> Option<usize> {
    let tests: [&dyn Fn(&str) -> bool; 3] =
        [&|name| name == wanted, &|name| name.starts_with(wanted), &|name| matches_glob(wanted, name, false)];
    let fitting = |test: &&dyn Fn(&str) -> bool| {
        Some(Vec::from_iter((0..names.len()).filter(|&at| test(names[at])))).filter(|it| !it.is_empty())
    };
    tests[..if is_exact { 1 } else { 3 }].iter().find_map(fitting).filter(|it| it.len() == 1).map(|it| it[0])
}

/// `+`, `-`, `+2` and so on.
fn offset(text: &str) -> Option<i64> {
    let (sign, count) =
        text.strip_prefix('+').map(|count| (1, count)).or(text.strip_prefix('-').map(|count| (-1, count)))?;
    Some(sign * if count.is_empty() { 1 } else { args::number(count, 1, i32::MAX.into()).unwrap_or(0) })
}

fn session(model: &Model, text: &str, is_exact: bool) -> Option<usize> {
    if let Some(id) = text.strip_prefix('$') {
        return model.session_with_id(id.parse().ok()?);
    }
    let of_client = || model.session_with_id(model.clients.iter().find(|client| client.tty == text)?.session);
    let by_any_name = || by_name(&Vec::from_iter(model.sessions.iter().map(|it| it.name.as_str())), text, is_exact);
    model.session_named(text).or_else(of_client).or_else(by_any_name)
}

fn short_form(text: &str) -> &str {
    let forms = [("{start}", "^"), ("{end}", "$"), ("{last}", "!"), ("{next}", "+"), ("{previous}", "-")];
    forms.into_iter().find(|(long, _)| *long == text).map_or(text, |(_, short)| short)
}

/// A window of a session, and for [`Kind::Index`] the index that is meant.
fn window(model: &Model, session: usize, text: &str, kind: Kind, is_exact: bool) -> Option<(Place, i64)> {
    let (own, text) = (&model.sessions[session], short_form(text));
    let with_id = |id: u32| own.windows.iter().position(|window| window.id == id);
    let index: Option<i64> = args::number(text, 0, i32::MAX.into()).ok().filter(|_| offset(text).is_none());
    let found: usize = match (text, offset(text).filter(|_| !is_exact)) {
        _ if let Some(id) = text.strip_prefix('@') => with_id(id.parse().ok()?)?,
        (_, Some(by)) if kind == Kind::Index => {
            return Some((model.in_session(session), own.windows[own.current()].index + by)).filter(|it| it.1 >= 0);
        }
        (_, Some(by)) => (own.current() as i64 + by).rem_euclid(own.windows.len() as i64) as usize,
        ("!", _) if !is_exact => with_id(*own.recent.get(1)?)?,
        ("^", _) if !is_exact => 0,
        ("$", _) if !is_exact => own.windows.len() - 1,
        _ if let Some(found) = own.windows.iter().position(|window| Some(window.index) == index) => found,
        _ if let (Kind::Index, Some(index)) = (kind, index) => return Some((model.in_session(session), index)),
        // These are the names as they were last shown, so that a target costs no question to control.
        _ => by_name(&Vec::from_iter(own.windows.iter().map(|it| it.name.as_str())), text, is_exact)?,
    };
    Some((model.in_window(session, found), own.windows[found].index))
}

fn pane(model: &Model, within: Place, text: &str) -> Option<Place> {
    let (window, text) = (model.window(within), short_form(text));
    let with_id = |id: u32| window.panes.iter().position(|pane| pane.id == id);
    let [width, height] = window.layout.size;
    let side: &str = text.trim_start_matches('{').trim_end_matches('}');
    let at = |point: [i32; 2]| {
        let covers = |id: u32, axis: usize| {
            (0..=window.layout.rectangle(id).size[axis]).contains(&(point[axis] - window.layout.rectangle(id).at[axis]))
        };
        window.panes.iter().position(|pane| covers(pane.id, ACROSS) && covers(pane.id, DOWN))
    };
    let pane: usize = match side {
        _ if let Some(id) = text.strip_prefix('%') => with_id(id.parse().ok()?)?,
        _ if let Some(by) = offset(text) => {
            (window.active() as i64 + by).rem_euclid(window.panes.len() as i64) as usize
        }
        "!" => with_id(*window.recent.get(1)?)?,
        "top" | "bottom" | "left" | "right" | "top-left" | "top-right" | "bottom-left" | "bottom-right" => {
            let between = |low: &str, high: &str, length: i32| {
                if side.contains(low) {
                    0
                } else if side.contains(high) {
                    length - 1
                } else {
                    length / 2
                }
            };
            at([between("left", "right", width), between("top", "bottom", height)])?
        }
        _ => usize::try_from(text.parse::<i64>().ok()? - model.number("pane-base-index", Some(within)))
            .ok()
            .filter(|&at| at < window.panes.len())?,
    };
    Some(Place { pane, ..within })
}

/// The pane that this process runs in, if that is one of this server's.
pub fn own_pane(server: &Server<'_>) -> Option<Place> {
    let is_ours: bool = std::env::var("TMUX").ok()?.split(',').next() == Some(&server.store.socket);
    server.model.place_of(std::env::var("TMUX_PANE").ok().filter(|_| is_ours)?.strip_prefix('%')?.parse().ok()?)
}

fn current(server: &Server<'_>) -> Option<Place> {
    let model: &Model = &server.model;
    let latest = || {
        (0..model.sessions.len())
            .max_by_key(|&session| model.sessions[session].used)
            .map(|session| model.in_session(session))
    };
    let of_own_session = || own_pane(server).map(|own| model.in_session(own.session));
    server.current.and_then(|pane| model.place_of(pane)).or_else(of_own_session).or_else(latest)
}

pub fn resolve(server: &Server<'_>, target: Option<&str>, kind: Kind) -> Result<(Place, Option<i64>), Failure> {
    let current: Place = current(server).ok_or("no current target")?;
    let target: &str = target.unwrap_or_default();
    match target {
        "=" | "{mouse}" => return Err("no mouse target".into()),
        "~" | "{marked}" => return Err("no marked target".into()),
        _ if target.ends_with("-of}") => return Err(unsupported(format!("the target {target}"))),
        _ => {}
    }
    let (of_session, rest) = target.split_once(':').map_or((None, target), |(session, rest)| (Some(session), rest));
    let (of_session, of_window, of_pane): (&str, &str, &str) = match (of_session, rest.split_once('.')) {
        (session, Some((window, pane))) => (session.unwrap_or_default(), window, pane),
        (Some(session), None) => (session, rest, ""),
        _ if rest.starts_with('$') => (rest, "", ""),
        _ if rest.starts_with('@') => ("", rest, ""),
        _ if rest.starts_with('%') || kind == Kind::Pane => ("", "", rest),
        _ if kind == Kind::Session => (rest, "", ""),
        _ => ("", rest, ""),
    };
    let [(is_exact_session, of_session), (is_exact, of_window)] =
        [of_session, of_window].map(|text| (text.starts_with('='), text.strip_prefix('=').unwrap_or(text)));
    let missing = |what: &str, text: &str| format!("can't find {what}: {}", short_form(text));
    if kind == Kind::Index && !of_pane.is_empty() {
        return Err("can't specify pane here".into());
    }
    let (mut place, mut index): (Place, Option<i64>) = (current, None);
    if !of_session.is_empty() {
        place = server.model.in_session(
            session(&server.model, of_session, is_exact_session).ok_or_else(|| missing("session", of_session))?,
        );
    }
    // Without a colon, what is no window of the current session may be a session.
    let anywhere = |text: &str| match text.strip_prefix('@') {
        Some(id) => server
            .model
            .all_panes()
            .find(|&it| id.parse() == Ok(server.model.window(it).id))
            .map(|it| (server.model.in_window(it.session, it.window), Some(server.model.window(it).index))),
        None => window(&server.model, current.session, text, kind, is_exact)
            .map(|(place, index)| (place, Some(index)))
            .or_else(|| {
                session(&server.model, text, false)
                    .filter(|_| !target.contains(':'))
                    .map(|session| (server.model.in_session(session), None))
            }),
    };
    if !of_window.is_empty() {
        let found = match of_session {
            "" => anywhere(of_window),
            _ => window(&server.model, place.session, of_window, kind, is_exact)
                .map(|(place, index)| (place, Some(index))),
        };
        (place, index) = found.ok_or_else(|| missing("window", of_window))?;
    }
    if !of_pane.is_empty() {
        let found: Option<Place> = match of_pane.strip_prefix('%') {
            Some(id) if of_window.is_empty() => id.parse().ok().and_then(|id| server.model.place_of(id)),
            _ => pane(&server.model, place, of_pane)
                .or_else(|| anywhere(of_pane).filter(|_| of_pane == target).map(|it| it.0)),
        };
        place = found.ok_or_else(|| missing("pane", of_pane))?;
    }
    Ok((place, index))
}

pub fn find(server: &Server<'_>, line: &CommandLine, kind: Kind) -> Result<Place, Failure> {
    resolve(server, line.get('t'), kind).map(|(place, _)| place)
}

/// For the commands that go on with as much of a target as there is, so long as that has what they `need`.
pub fn find_partly(server: &Server<'_>, line: &CommandLine, kind: Kind, need: Kind) -> Option<Place> {
    let target: &str = line.get('t').unwrap_or_default();
    let window = || resolve(server, Some(target.split_once('.').filter(|_| need != Kind::Pane)?.0), Kind::Window).ok();
    let session =
        || resolve(server, Some(target.split_once(':').filter(|_| need == Kind::Session)?.0), Kind::Session).ok();
    resolve(server, Some(target), kind).ok().or_else(window).or_else(session).map(|(place, _)| place)
}

/// For the commands that say in other words that there is none. `what` is a session, a window or a pane.
pub fn required(place: Option<Place>, line: &CommandLine, what: &str) -> Result<Place, Failure> {
    match (place, line.get('t')) {
        (Some(place), _) => Ok(place),
        (None, Some(target)) => fail!("no such {what}: {target}"),
        (None, None) => fail!("no current {what}"),
    }
}
