//! A save of tmux-resurrect: a line for each pane, in one of three orders of fields. Its other lines add nothing.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ptykeep_api::ImportFormat;

use super::{Command, ImportedTerminal, Inventory, MOST_TERMINALS, Refusal, TmuxTarget, Workspace};

const MOST_LINE: usize = 64 << 10;
const MOST_PROBLEMS: usize = 1000;

struct Pane<'a> {
    session: &'a str,
    position: (u32, u32),
    /// Its window is its session's current one.
    visible: bool,
    cwd: String,
    command: String,
}

/// Whether a pane's fields stand somewhere after the start of a line, as when two saves were written at once.
fn has_stray_pane(line: &str) -> bool {
    let stray = line.match_indices("pane\t").find(|&(at, _)| at > 0 && !line[..at].ends_with('\t'));
    let is_number = |field: Option<&str>| field.is_some_and(|field| field.parse::<u32>().is_ok());
    stray.is_some_and(|(at, _)| {
        let field = |index: usize| line[at..].split('\t').nth(index);
        is_number(field(2)) && field(9).is_some()
    })
}

/// The lines that are about a pane, with their numbers.
fn pane_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.split(if text.contains('\n') { '\n' } else { '\r' }));
    let lines = lines.map(|(number, line)| (number, line.trim_start_matches(['\u{feff}', ' ']).trim_end_matches('\r')));
    lines.filter(|(_, line)| line.starts_with("pane\t") || has_stray_pane(line))
}

pub fn fits(text: &str) -> bool {
    let has_other_lines = ["window\t", "state\t"].iter().any(|word| text.starts_with(word));
    has_other_lines || pane_lines(text).next().is_some()
}

fn pane(line: &str) -> Result<Pane<'_>, &'static str> {
    if has_stray_pane(line) {
        return Err("it has a pane's fields after other text");
    }
    let fields: Vec<&str> = line.split('\t').skip(1).collect();
    let field = |index: usize| fields.get(index).map(|field| field.trim()).ok_or("it is cut short");
    let number = |index: usize| field(index)?.parse::<u32>().map_err(|_| "its window or pane is not a number");
    // The oldest order has the window's name before the rest.
    let active = if field(2)?.starts_with(':') { 3 } else { 2 };
    let position = (number(1)?, number(active + 2)?);
    // The newest has a title before the directory, and that may begin with a colon too, or be missing when empty.
    let is_directory = |index: &usize| fields[*index].starts_with(':') && matches!(field(index + 1), Ok("0" | "1"));
    let directory = (active + 3..fields.len()).find(is_directory).ok_or("it is cut short, or has no directory")?;
    let command =
        (directory + 3..fields.len()).find(|&index| fields[index].starts_with(':')).ok_or("it is cut short")?;
    Ok(Pane {
        session: fields[0],
        position,
        visible: field(active)? == "1",
        cwd: fields[directory][1..].replacen("\\ ", " ", 1),
        command: fields[command..].join("\t")[1..].trim().to_owned(),
    })
}

pub fn read(text: &str, path: &Path) -> Result<Inventory, Refusal> {
    let mut inventory = Inventory::new(ImportFormat::Resurrect);
    let (mut panes, mut seen): (Vec<(usize, Pane<'_>)>, HashSet<&str>) = Default::default();
    // A line that is there twice says nothing new.
    for (number, line) in pane_lines(text).filter(|(_, line)| seen.insert(line)).take(2 * MOST_TERMINALS) {
        match if line.len() > MOST_LINE { Err("it is longer than 64 KiB") } else { pane(line) } {
            Ok(pane) => panes.push((number, pane)),
            Err(why) if inventory.problems.len() < MOST_PROBLEMS => {
                inventory.problems.push(format!("line {number}: {why}"))
            }
            Err(_) => return Err(Refusal::TooLarge(format!("more than {MOST_PROBLEMS} of its lines are unreadable"))),
        }
    }
    if panes.is_empty() && inventory.problems.is_empty() {
        return Err(Refusal::NotThat(ImportFormat::Resurrect, "no line begins with `pane` and a tab"));
    }
    let mut positions: HashMap<&str, HashSet<(u32, u32)>> = HashMap::new();
    for (_, pane) in &panes {
        positions.entry(pane.session).or_default().insert(pane.position);
    }
    // Each save is a new file in one folder, and is about the same server as the one before.
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_in_series = name == "last" || name.starts_with("tmux_resurrect_");
    let series = if is_in_series { path.parent().unwrap_or(path) } else { path };
    let mut workspaces: HashMap<&str, usize> = HashMap::new();
    for (number, Pane { session, position, visible, cwd, command }) in panes {
        let workspace = || Workspace { name: Some(session.to_owned()), ..Workspace::default() };
        let target = format!("{session}:{}.{}", position.0, position.1);
        let terminal = ImportedTerminal {
            place: format!("line {number}"),
            workspace: *workspaces.entry(session).or_insert_with(|| inventory.add_workspace(workspace())),
            name: Some(Inventory::name_pane(session, position, positions[session].len())),
            // Every user has a pane 0:0.0. It is the same one in the same series of saves, or in the same directory.
            identities: vec![
                ("pane", format!("{target} of {}", series.display())),
                ("pane", format!("{target} in {cwd}")),
            ],
            key: Some(target),
            cwd: (!cwd.is_empty()).then(|| cwd.as_str().into()),
            command: (!command.is_empty()).then_some(Command::Line(command)),
            hidden: !visible,
            tmux: Some(TmuxTarget::Position(session.to_owned(), position.0, position.1)),
            ..ImportedTerminal::default()
        };
        inventory.add(terminal);
    }
    Ok(inventory)
}
