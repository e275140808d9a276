//! Reads the agents' own stores of conversations, and never writes to them.

mod opencode;
mod transcripts;

use ptykeep_shared::api::{Conversation, Conversations};
use serde::Deserialize;

use super::location::{Environment, Location};

/// The layouts that can be read, each named for the program that made it up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Format {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

/// Where and how a kind keeps its conversations.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Store {
    format: Format,
    path: Location,
}

impl Store {
    /// All conversations that can be read, without their kind, and a warning for what cannot.
    pub fn read(&self, env: &Environment) -> Conversations {
        let mut found = Conversations::default();
        match self.path.resolve(env).filter(|root| root.try_exists().unwrap_or(true)) {
            Some(root) if self.format == Format::Opencode => opencode::read(&root, &mut found),
            Some(root) => transcripts::read(self.format, &root, &mut found),
            None => {}
        }
        found
    }

    /// Whether the store is there, can be read, and lacks a conversation. In doubt, the agent itself has to say.
    pub fn lacks(&self, env: &Environment, id: &str) -> bool {
        let Some(root) = self.path.resolve(env).filter(|root| root.exists()) else { return false };
        if self.format != Format::Opencode && transcripts::names_a_file(self.format, &root, id) {
            return false;
        }
        let found = self.read(env);
        // Some kinds also resume by a conversation's name.
        let is_it =
            |conversation: &Conversation| conversation.conversation == id || conversation.title.as_deref() == Some(id);
        !found.conversations.iter().any(is_it) && !found.warnings.iter().any(|warning| warning.starts_with(UNREADABLE))
    }
}

/// Begins a warning after which conversations may be missing.
const UNREADABLE: &str = "cannot read";

/// A prompt's start, as a title on one line.
fn title_of(text: &str) -> Option<String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Some(words.take(60).collect::<Vec<&str>>().join(" ").chars().take(160).collect::<String>())
        .filter(|title| !title.is_empty())
}
