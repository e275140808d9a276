//! Windows.

use super::{Outcome, WHERE, announce, expanded};
use crate::args::{self, CommandLine};
use crate::failure::{fail, unsupported};
use crate::format;
use crate::layout::{ACROSS, Axis, Cell, DOWN};
use crate::model::{Pane, Place, Session, Window, bring_forward};
use crate::server::Server;
use crate::spawn::{self, Spawn};
use crate::target::{self, Kind};

const LARGEST: i64 = 10_000;
const LAYOUTS: [&str; 7] = [
    "even-horizontal",
    "even-vertical",
    "main-horizontal",
    "main-horizontal-mirrored",
    "main-vertical",
    "main-vertical-mirrored",
    "tiled",
];

/// Frees an index, by moving up the windows from there to the next gap.
fn make_room(session: &mut Session, index: i64) {
    for (window, expected) in session.windows.iter_mut().filter(|window| window.index >= index).zip(index..) {
        if window.index != expected {
            break;
        }
        window.index += 1;
    }
}

pub fn new(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let (place, mut index): (Place, Option<i64>) = target::resolve(server, line.get('t'), Kind::Index)?;
    let (name, cwd) =
        (expanded(server, line, 'n', Some(place))?, spawn::directory(expanded(server, line, 'c', Some(place))?));
    let (base, default_size) =
        (server.model.number("base-index", Some(place)), server.model.option("default-size", Some(place)));
    let mut session: Session = server.model.sessions[place.session].clone();
    if line.has('S') && index.is_none() {
        match session.windows.iter().filter(|window| Some(&window.name) == name.as_ref()).collect::<Vec<&Window>>()[..]
        {
            [] => {}
            [_] if line.has('d') => return Ok(()),
            [window] => {
                bring_forward(&mut server.model.sessions[place.session].recent, window.id);
                return Ok(());
            }
            _ => fail!("multiple windows named {}", name.unwrap_or_default()),
        }
    }
    if (line.has('a') || line.has('b')) && index.is_none_or(|index| index == session.windows[place.window].index) {
        let freed: i64 = *index.insert(session.windows[place.window].index + i64::from(!line.has('b')));
        make_room(&mut session, freed);
    }
    let with_index = |index: i64| session.windows.iter().position(|window| window.index == index);
    let index: i64 = index.or_else(|| (base..).find(|&index| with_index(index).is_none())).unwrap_or(base);
    let replaced: Option<usize> = with_index(index);
    if replaced.is_some() && !line.has('k') {
        fail!("create window failed: index {index} in use");
    }
    let (width, height) = default_size.split_once('x').unwrap_or_default();
    let (id, size): (u32, [i32; 2]) =
        (server.model.ids.pane, [width.parse().unwrap_or(80), height.parse().unwrap_or(24)]);
    let spawn: Spawn<'_> = Spawn { pane: id, session: &session, size, cwd, command: line.words.clone(), parent: None };
    let pane: Pane = spawn::start(server, spawn, spawn::variables_of(line))?;
    let window: Window = spawn::window_for(&mut server.model, pane, index, size, name);
    let old: Option<Window> = replaced.map(|at| session.windows.remove(at));
    if !line.has('d') || old.as_ref().is_some_and(|old| old.id == session.recent[0]) {
        bring_forward(&mut session.recent, window.id);
    }
    session.recent.retain(|&id| old.as_ref().is_none_or(|old| old.id != id));
    session.windows.insert(session.windows.partition_point(|other| other.index < index), window);
    server.model.sessions[place.session] = session;
    old.iter().flat_map(|old| &old.panes).try_for_each(|pane| server.hang_up(pane.terminal))?;
    announce(server, line, id, WHERE)
}

pub fn kill(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Window)?;
    let is_meant = |other: &Place| other.session == place.session && (other.window == place.window) != line.has('a');
    server.kill_panes(server.model.all_panes().filter(is_meant).collect())
}

/// Also `next-window`, `previous-window` and `last-window`.
pub fn select(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let way: Option<&str> = ["next", "previous", "last"]
        .into_iter()
        .find(|way| line.command.name.starts_with(way) || way.starts_with(|first| line.has(first)));
    let place: Place =
        target::find(server, line, if line.command.name == "select-window" { Kind::Window } else { Kind::Session })?;
    let session: &mut Session = &mut server.model.sessions[place.session];
    let (count, current): (usize, usize) = (session.windows.len(), session.current());
    let id: u32 = match way {
        None => session.windows[place.window].id,
        Some("last") => *session.recent.get(1).ok_or("no last window")?,
        Some(way) if count == 1 => fail!("no {way} window"),
        Some(way) => session.windows[(current + if way == "next" { 1 } else { count - 1 }) % count].id,
    };
    bring_forward(&mut session.recent, id);
    server.current = Some(server.model.pane(server.model.in_session(place.session)).id);
    Ok(())
}

pub fn rename(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Window)?;
    let name: String = format::escaped(&format::expand(server, place, &line.words[0])?);
    let window: &mut Window = server.model.window_mut(place);
    window.name = name;
    window.options.insert("automatic-rename".to_owned(), "off".to_owned());
    Ok(())
}

/// What `-L`, `-R`, `-U` or `-D` ask for.
pub fn adjustment(line: &CommandLine) -> Result<Option<(Axis, i32)>, String> {
    let by: i32 = args::number(line.word(0).unwrap_or("1"), 1, i32::MAX.into())
        .map_err(|why| format!("adjustment {why}"))?
        .min(LARGEST) as i32;
    let ways = [('L', (ACROSS, -by)), ('R', (ACROSS, by)), ('U', (DOWN, -by)), ('D', (DOWN, by))];
    Ok(ways.into_iter().find(|(flag, _)| line.has(*flag)).map(|(_, way)| way))
}

pub fn resize(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Window)?;
    server.check_control()?;
    server.follow_size(place);
    let (adjustment, window) = (adjustment(line)?, server.model.window_mut(place));
    let mut size: [i32; 2] = window.layout.size;
    for (axis, flag, word) in [(ACROSS, 'x', "width"), (DOWN, 'y', "height")] {
        if let Some(length) = line.get(flag) {
            size[axis] = args::number(length, 1, LARGEST).map_err(|why| format!("{word} {why}"))? as i32;
        }
    }
    if let Some((axis, by)) = adjustment.filter(|&(axis, by)| size[axis] + by >= 0) {
        size[axis] = (size[axis] + by).min(LARGEST as i32);
    }
    window.layout.resize(size);
    window.options.insert("window-size".to_owned(), "manual".to_owned());
    server.apply_layout(place);
    Ok(())
}

pub fn lay_out(server: &mut Server<'_>, line: &CommandLine) -> Outcome {
    let place: Place = target::find(server, line, Kind::Pane)?;
    server.check_control()?;
    let given: &str = line.word(0).ok_or_else(|| unsupported("select-layout without a layout"))?;
    let fitting: Vec<&str> = LAYOUTS
        .into_iter()
        .filter(|name| *name == given || (name.starts_with(given) && !LAYOUTS.contains(&given)))
        .collect();
    let window: &Window = server.model.window(place);
    let (panes, size): (Vec<u32>, [i32; 2]) = (window.panes.iter().map(|pane| pane.id).collect(), window.layout.size);
    let with_main = |axis: Axis, option: &str| {
        Cell::with_main(
            &panes,
            axis,
            size,
            args::cells(&server.model.option(option, Some(place)), size[axis] - 1).unwrap_or([80, 24][axis]),
        )
    };
    let layout: Cell = match fitting[..] {
        [] if given == window.layout.text() => return Ok(()),
        [] if given.contains(',') => return Err(unsupported("a layout given as text")),
        [name] if name.ends_with("mirrored") => return Err(unsupported(name)),
        [_] if panes.len() == 1 => return Ok(()),
        ["even-horizontal"] => Cell::even(&panes, ACROSS, size),
        ["even-vertical"] => Cell::even(&panes, DOWN, size),
        ["main-horizontal"] => with_main(DOWN, "main-pane-height"),
        ["main-vertical"] => with_main(ACROSS, "main-pane-width"),
        ["tiled"] => Cell::tiled(&panes, size),
        _ => fail!("invalid layout: {given}"),
    };
    server.model.window_mut(place).layout = layout;
    server.apply_layout(place);
    Ok(())
}
