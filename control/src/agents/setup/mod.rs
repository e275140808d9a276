//! `agent setup`: the change to an agent's own settings that lets ptykeep know the conversation of a typed one.

mod toml_switch;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use super::Environment;
use super::jsonc::Document;
use super::location::Location;
use super::plugins::OPENCODE_SCRIPT;

/// It needs no `ptykeep` on the PATH, and does nothing outside a session.
const HOOK: &str = r#"[ -z "$PTYKEEP_BIN" ] || "$PTYKEEP_BIN" agent report"#;
/// How every release's plugin for opencode begins.
const PLUGIN_START: &str = "// ptykeep's plugin for opencode.";
const BOM: &str = "\u{feff}";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    file: Location,
    change: Change,
    /// What the user has to know once the change is made.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    /// In a JSON file, a command hook for this event.
    Hook(String),
    /// In a TOML file, this dotted key set to false.
    TurnOff(String),
    /// The whole file is our plugin for opencode.
    OpencodePlugin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Add,
    Remove,
}

/// What is to become of a file.
#[derive(Debug, PartialEq, Eq)]
pub enum Edit {
    Keep,
    Write(String),
    Delete,
}

fn edit_hooks(text: &str, event: &str, direction: Direction) -> Result<Option<String>, String> {
    let (document, path) = (Document::parse(text)?, ["hooks", event]);
    let entry: Value = json!({"hooks": [{"type": "command", "command": HOOK}]});
    let has_changed = match direction {
        Direction::Add => document.add(&path, &entry)?,
        Direction::Remove => document.remove(&path, |other| *other == entry),
    };
    Ok(has_changed.then(|| document.to_string()))
}

fn edit_plugin(text: Option<&str>, direction: Direction) -> Result<Edit, String> {
    match (text, direction) {
        (None, Direction::Remove) | (Some(OPENCODE_SCRIPT), Direction::Add) => Ok(Edit::Keep),
        (Some(text), _) if !text.trim_start_matches(BOM).starts_with(PLUGIN_START) && !text.is_empty() => {
            Err("it is not the plugin that ptykeep installs: move it away first".to_owned())
        }
        (_, Direction::Add) => Ok(Edit::Write(OPENCODE_SCRIPT.to_owned())),
        (Some(_), Direction::Remove) => Ok(Edit::Delete),
    }
}

/// Has `edit` see a text without its byte-order mark and with plain newlines, and puts those back.
fn edit_text(text: &str, edit: impl FnOnce(&str) -> Result<Option<String>, String>) -> Result<Edit, String> {
    let (mark, body) = text.strip_prefix(BOM).map_or(("", text), |body| (BOM, body));
    let is_crlf = body.contains("\r\n") && body.matches("\r\n").count() == body.matches('\n').count();
    let edited = match is_crlf {
        true => edit(&body.replace("\r\n", "\n"))?.map(|edited| edited.replace('\n', "\r\n")),
        false => edit(body)?,
    };
    Ok(edited.map_or(Edit::Keep, |edited| Edit::Write(format!("{mark}{edited}"))))
}

impl Setup {
    pub fn path(&self, env: &Environment) -> Option<PathBuf> {
        self.file.resolve(env)
    }

    /// Reads the file and changes nothing. The error says why the file has to stay as it is.
    pub fn plan(&self, path: &Path, direction: Direction) -> Result<Edit, String> {
        let text: Option<String> = match path.metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Ok(found) if !found.is_file() => return Err("it is not a file".to_owned()),
            _ => {
                let bytes = fs::read(path).map_err(|error| format!("it cannot be read: {error}"))?;
                Some(String::from_utf8(bytes).map_err(|_| "it is not UTF-8")?)
            }
        };
        let old: &str = text.as_deref().unwrap_or_default();
        match &self.change {
            Change::Hook(event) => edit_text(old, |text| edit_hooks(text, event, direction)),
            Change::TurnOff(key) => edit_text(old, |text| toml_switch::edit(text, key, direction)),
            Change::OpencodePlugin => edit_plugin(text.as_deref(), direction),
        }
    }
}

/// The file at the end of a chain of symbolic links, which need not exist.
fn target_of(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(40).last().unwrap_or_default()
}

/// Replaces a file in one step, with its owner and mode as they were.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let (folder, old) = (path.parent().unwrap_or(path), path.metadata().ok());
    fs::create_dir_all(folder)?;
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    new.write_all(text.as_bytes())?;
    if let Some(old) = old {
        std::os::unix::fs::fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        new.as_file().set_permissions(Permissions::from_mode(old.mode()))?;
    }
    new.as_file().sync_data()?;
    new.persist(path)?;
    Ok(())
}

impl Edit {
    pub fn apply(&self, path: &Path) -> io::Result<()> {
        match self {
            Edit::Keep => Ok(()),
            Edit::Write(text) => replace(&target_of(path), text),
            Edit::Delete => fs::remove_file(path),
        }
    }
}
