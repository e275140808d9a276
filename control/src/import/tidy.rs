//! Makes an inventory's texts fit to be names, tags and directories.

use std::collections::HashMap;
use std::path::Path;

use ptykeep_api::escape::{Scanner, Token};
use ptykeep_api::name::Name;
use ptykeep_migration::import::{Command, ImportedTerminal, Inventory};
use ptykeep_shared::bytes::Bytes;

use crate::agents::check_conversation;
use ptykeep_engine::policy::checks::check_tag;

const MOST_NOTES: usize = 1000;

/// Without what could act on a terminal or pass for a flag, and with room for a number.
fn plain(text: &str) -> Option<String> {
    let mut bytes: Vec<u8> = Vec::new();
    Scanner::default().scan(text.as_bytes(), |token, _| {
        if let Token::Text(text) = token {
            bytes.extend(text);
        }
    });
    let text = String::from_utf8_lossy(&bytes);
    let is_gap = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let text = text.split(is_gap).filter(|part| !part.is_empty()).collect::<Vec<&str>>().join(" ");
    let text = text.trim_start_matches(|c: char| c == '-' || c.is_whitespace());
    Some(text[..text.floor_char_boundary(230)].trim_end().to_owned()).filter(|text| text.parse::<Name>().is_ok())
}

fn last_part(path: &str) -> Option<String> {
    plain(Path::new(path).file_name()?.to_str()?)
}

fn absolute(cwd: &Bytes, home: &Bytes) -> Option<Bytes> {
    let whole = match &cwd.0[..] {
        [b'~'] => home.clone(),
        [b'~', rest @ ..] if rest.starts_with(b"/") => Bytes([&home.0, rest].concat()),
        _ => cwd.clone(),
    };
    (whole.0.starts_with(b"/") && !whole.0.contains(&0)).then_some(whole)
}

/// Gives what of it is unusable.
fn tidy_terminal(terminal: &mut ImportedTerminal, root: Option<&String>, home: &Bytes) -> Vec<String> {
    let mut problems: Vec<String> = Vec::new();
    let given = terminal.cwd.take().map(|cwd| absolute(&cwd, home));
    if given == Some(None) {
        problems.push("its directory is not an absolute path".to_owned());
    }
    let cwd = given.flatten().or_else(|| absolute(&root?.as_str().into(), home)).unwrap_or_else(|| home.clone());
    if let Some(Err(error)) = terminal.agent.as_ref().map(|agent| check_tag("agent kind", &agent.kind)) {
        problems.push(error.message);
        terminal.agent = None;
    }
    if let Some(agent) = &mut terminal.agent
        && let Some(Err(error)) = agent.conversation.as_deref().map(check_conversation)
    {
        problems.push(error.message);
        agent.conversation = None;
    }
    if terminal.command.take_if(|command| matches!(command, Command::Line(line) if line.contains('\0'))).is_some() {
        problems.push("its command has a NUL".to_owned());
    }
    let described = || {
        let what = terminal.agent.as_ref().map_or("shell", |agent| &agent.kind);
        plain(&last_part(&cwd.lossy()).map_or_else(|| what.to_owned(), |folder| format!("{folder}/{what}")))
    };
    terminal.name = terminal.name.as_deref().and_then(plain).or_else(described);
    terminal.project = terminal.project.as_deref().and_then(plain);
    terminal.key.take_if(|key| check_tag("view key", key).is_err());
    terminal.cwd = Some(cwd);
    problems
}

/// Afterwards each workspace has a name of its own, and each terminal an absolute directory.
pub fn tidy(inventory: &mut Inventory, home: &Bytes) {
    let mut counts: HashMap<String, usize> = HashMap::new();
    for workspace in &mut inventory.workspaces {
        workspace.project = workspace.project.as_deref().and_then(plain);
        let name = workspace.name.as_deref().and_then(plain).or_else(|| last_part(workspace.root.as_ref()?));
        let wanted = name.or(workspace.project.clone()).unwrap_or_else(|| inventory.format.name().to_owned());
        let mut name = wanted.clone();
        while counts.contains_key(&name) {
            let count = counts.entry(wanted.clone()).or_default();
            *count += 1;
            name = format!("{wanted}-{count}");
        }
        counts.insert(name.clone(), 1);
        workspace.name = Some(name);
    }
    for terminal in &mut inventory.terminals {
        let problems = tidy_terminal(terminal, inventory.workspaces[terminal.workspace].root.as_ref(), home);
        inventory.problems.extend(problems.iter().map(|problem| format!("{}: {problem}", terminal.place)));
    }
    if inventory.problems.len() >= MOST_NOTES {
        inventory.problems.truncate(MOST_NOTES);
        inventory.problems.push(format!("no more than {MOST_NOTES} faults are listed"));
    }
}
