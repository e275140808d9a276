//! Readers of other tools' saved state. Each yields an [`Inventory`], which lists repeats as it finds them.

mod agent_code;
mod cmux;
mod inventory;
mod json;
mod orca;
mod refusal;
mod resurrect;
mod source;
mod termcanvas;
#[cfg(test)]
mod tests;
mod text;
mod tmux_router;

pub use inventory::{Command, ImportedTerminal, Inventory, MOST_TERMINALS, TmuxTarget, Workspace};
use json::{Document, Object};
use ptykeep_api::ImportFormat as Format;
pub use refusal::Refusal;
pub use source::Source;

/// The largest file that is read.
pub const MOST_BYTES: u64 = ptykeep_api::limits::IMPORT_SIZE.most as u64;

/// A format in JSON: whether a root object is its, and its reader.
type Reader = (Format, fn(&Object<'_>) -> bool, fn(&Object<'_>, &Source<'_>, &mut Inventory) -> Result<(), Refusal>);

const READERS: [Reader; 5] = [
    (Format::Termcanvas, termcanvas::fits, termcanvas::read),
    (Format::AgentCode, agent_code::fits, agent_code::read),
    (Format::Cmux, cmux::fits, cmux::read),
    (Format::Orca, orca::fits, orca::read),
    (Format::TmuxRouter, tmux_router::fits, tmux_router::read),
];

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
