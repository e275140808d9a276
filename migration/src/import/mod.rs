//! Readers of other tools' saved state. Each yields an [`Inventory`], which lists repeats as it finds them.

mod agent_code;
mod cmux;
mod inventory;
mod json;
mod orca;
mod resurrect;
mod termcanvas;
#[cfg(test)]
mod tests;
mod text;
mod tmux_router;

use std::path::Path;

pub use inventory::{Command, Inventory, MOST_TERMINALS, Terminal, TmuxTarget, Workspace};
use json::{Document, Object};
use ptykeep_api::ImportFormat as Format;

/// The largest file that is read.
pub const MOST_BYTES: u64 = ptykeep_api::limits::IMPORT_SIZE.most as u64;

/// Why nothing of a source is taken. The text goes on from the source's name and a colon.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It has no content.
    #[error("it is empty")]
    Empty,
    /// It ends too early.
    #[error("it is truncated: {0}")]
    Truncated(String),
    /// It begins as JSON, and is not.
    #[error("it is not valid JSON: {0}")]
    Syntax(String),
    /// It is beyond a limit.
    #[error("{0}")]
    TooLarge(String),
    /// A later release of its tool wrote it.
    #[error("it has version {found} of the format {format}, and the newest that this ptykeep reads is {newest}")]
    Newer {
        /// Its format.
        format: Format,
        /// Its version.
        found: String,
        /// The last version that is understood.
        newest: u32,
    },
    /// It fits several formats.
    #[error("it is ambiguous, and could be {0}: say which with `--from`")]
    Ambiguous(String),
    /// It fits none.
    #[error("it is in no format that ptykeep knows: {0}")]
    Unknown(&'static str),
    /// It lacks what its format must have.
    #[error("it is not in the format {0}: {1}")]
    NotThat(Format, &'static str),
    /// No terminal could be read, and this is the first reason.
    #[error("no terminal in it can be read: {0}")]
    Unreadable(String),
}

/// A file's content, and the means to get what belongs with it.
pub struct Source<'a> {
    /// Where it is, without links. Formats whose ids repeat from file to file add this to them.
    pub path: &'a Path,
    /// All of it.
    pub bytes: &'a [u8],
    /// The rows of the table `sessions` in the `agentmux/agentmux.db` beside it, as a JSON array of objects, if there is
    /// such a file; or why they cannot be read. Only TermCanvas asks.
    pub agentmux: &'a dyn Fn() -> Option<Result<Vec<u8>, String>>,
}

/// A format in JSON: whether a root object is its, and its reader.
type Reader = (Format, fn(&Object<'_>) -> bool, fn(&Object<'_>, &Source<'_>, &mut Inventory) -> Result<(), Refusal>);

const READERS: [Reader; 5] = [
    (Format::Termcanvas, termcanvas::fits, termcanvas::read),
    (Format::AgentCode, agent_code::fits, agent_code::read),
    (Format::Cmux, cmux::fits, cmux::read),
    (Format::Orca, orca::fits, orca::read),
    (Format::TmuxRouter, tmux_router::fits, tmux_router::read),
];

fn check_version(root: &Object<'_>, format: Format, newest: u32) -> Result<(), Refusal> {
    let is_known = |version: &String| version.parse::<f64>().is_ok_and(|number| number <= f64::from(newest));
    match root.text("version").filter(|version| !is_known(version)) {
        Some(found) => Err(Refusal::Newer { format, found: text::excerpt(&found), newest }),
        None => Ok(()),
    }
}

fn read_json(text: &str, source: &Source<'_>, from: Option<Format>) -> Result<Inventory, Refusal> {
    let document = Document::parse(text)?;
    let root = document.root("").object().ok_or(Refusal::Unknown("it is JSON, but not an object"))?;
    let is_meant = |(format, fits, _): &&Reader| from.map_or_else(|| fits(&root), |from| from == *format);
    let readers: Vec<&Reader> = READERS.iter().filter(is_meant).collect();
    // What is odd to one format's test is no fault of another format's file.
    document.take_problems()?;
    let [(format, _, read)] = readers[..] else {
        let names: Vec<&str> = readers.iter().map(|(format, ..)| format.name()).collect();
        let unknown = Refusal::Unknown("it is JSON, but has the fields of no tool in `ptykeep import --help`");
        return Err(if names.is_empty() { unknown } else { Refusal::Ambiguous(names.join(" or ")) });
    };
    let mut inventory = Inventory::new(*format);
    let outcome = read(&root, source, &mut inventory);
    inventory.problems.splice(..0, document.take_problems()?);
    outcome.map(|()| inventory)
}

/// Reads a file, in the format `from` or else in the one that its content shows.
pub fn read(source: &Source<'_>, from: Option<Format>) -> Result<Inventory, Refusal> {
    let (text, bad_line) = text::decode(source.bytes);
    if text.trim().is_empty() {
        return Err(Refusal::Empty);
    }
    let mut inventory = match from {
        Some(Format::Tmux) => return Err(Refusal::NotThat(Format::Tmux, "that is a running server's socket")),
        Some(Format::Resurrect) => resurrect::read(&text, source.path)?,
        None if resurrect::fits(&text) => resurrect::read(&text, source.path)?,
        _ if text.trim_start().starts_with(['{', '[']) => read_json(&text, source, from)?,
        Some(format) => return Err(Refusal::NotThat(format, "it does not begin as a JSON object")),
        None => return Err(Refusal::Unknown("it does not begin as JSON, and has no `pane` line of tmux-resurrect")),
    };
    let problem =
        |line: usize| format!("line {line}: it is not UTF-8, so names and directories may be wrong from here");
    inventory.problems.extend(bad_line.map(problem));
    inventory.check().map(|()| inventory)
}
