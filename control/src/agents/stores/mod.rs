//! Reads the agents' own stores of conversations, and never writes to them.

mod opencode;
mod transcripts;

use std::collections::BTreeMap;
use std::path::PathBuf;

use ptykeep_shared::api::{Conversation, Conversations};
use ptykeep_shared::bytes::Bytes;

/// The kinds whose stores can be read.
pub const KINDS: [&str; 4] = ["claude", "codex", "gemini", "opencode"];

type Environment = BTreeMap<String, Bytes>;

/// Where a kind keeps its conversations, for a user with this environment.
fn root(kind: &str, env: &Environment) -> Option<PathBuf> {
    let path =
        |name: &str| env.get(name).map(|value| PathBuf::from(value.as_os_str())).filter(|path| path.is_absolute());
    let moved = |name: &str, default: &str| path(name).or_else(|| Some(path("HOME")?.join(default)));
    Some(match kind {
        "claude" => moved("CLAUDE_CONFIG_DIR", ".claude")?.join("projects"),
        "codex" => moved("CODEX_HOME", ".codex")?.join("sessions"),
        "gemini" => moved("GEMINI_CLI_HOME", "")?.join(".gemini/tmp"),
        "opencode" => moved("XDG_DATA_HOME", ".local/share")?.join("opencode/opencode.db"),
        _ => return None,
    })
}

/// Adds all of a kind's conversations that can be read, and a warning for what cannot.
pub fn read(kind: &str, env: &Environment, found: &mut Conversations) {
    let Some(root) = root(kind, env).filter(|root| root.try_exists().unwrap_or(true)) else { return };
    let before = found.conversations.len();
    if kind == "opencode" {
        opencode::read(&root, found)
    } else {
        transcripts::read(kind, &root, found)
    }
    found.conversations[before..].iter_mut().for_each(|conversation| conversation.kind = kind.to_owned());
}

/// Whether a kind's store is there, can be read, and lacks a conversation. In doubt, the agent itself has to say.
pub fn lacks(kind: &str, env: &Environment, id: &str) -> bool {
    let Some(root) = root(kind, env).filter(|root| root.exists()) else { return false };
    if kind != "opencode" && transcripts::names_a_file(kind, &root, id) {
        return false;
    }
    let mut found = Conversations::default();
    read(kind, env, &mut found);
    // Some kinds also resume by a conversation's name.
    let is_it =
        |conversation: &Conversation| conversation.conversation == id || conversation.title.as_deref() == Some(id);
    !found.conversations.iter().any(is_it) && !found.warnings.iter().any(|warning| warning.starts_with(UNREADABLE))
}

/// Begins a warning after which conversations may be missing.
const UNREADABLE: &str = "cannot read";

/// A prompt's start, as a title on one line.
fn title_of(text: &str) -> Option<String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Some(words.take(60).collect::<Vec<&str>>().join(" ").chars().take(160).collect::<String>())
        .filter(|title| !title.is_empty())
}
