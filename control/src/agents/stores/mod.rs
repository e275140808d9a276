//! Reads the agents' own stores of conversations, and never writes to them.

mod opencode;
mod transcripts;

use std::path::Path;

use ptykeep_api::{Conversation, Conversations};
pub use ptykeep_engine::effect::Presence;
use ptykeep_engine::effect::StoreQuery;
use ptykeep_engine::time::rfc3339_seconds;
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
    pub fn read(&self, env: &Environment) -> Reading {
        match self.path.resolve(env).filter(|root| root.try_exists().unwrap_or(true)) {
            Some(root) if self.format == Format::Opencode => opencode::read(&root),
            Some(root) => transcripts::read(self.format, &root),
            None => Reading::default(),
        }
    }

    /// Looks for a conversation where its id says that it is, which is quick.
    pub fn glance(&self, env: &Environment, id: &str) -> Presence {
        let Some(root) = self.path.resolve(env) else { return Presence::Unknown };
        match root.try_exists() {
            Ok(true) if self.format == Format::Opencode => opencode::presence(&root, id),
            Ok(true) => transcripts::presence(self.format, &root, id),
            Ok(false) => Presence::NoStore,
            Err(_) => Presence::Unknown,
        }
    }

    /// Looks through the whole store if need be, since some kinds also resume by a conversation's name.
    pub fn search(&self, env: &Environment, id: &str) -> Presence {
        let presence = self.glance(env, id);
        if presence != Presence::Absent {
            return presence;
        }
        self.presence_of(env, |it| it.conversation == id || it.title.as_deref() == Some(id))
    }

    pub fn answer(&self, env: &Environment, query: StoreQuery) -> Presence {
        match query {
            StoreQuery::Glance(id) => self.glance(env, &id),
            StoreQuery::Search(id) => self.search(env, &id),
            StoreQuery::Unclaimed { since, cwd, taken } => {
                let (since, cwd): (String, &Path) = (rfc3339_seconds(since), cwd.as_os_str().as_ref());
                let real = cwd.canonicalize().unwrap_or_else(|_| cwd.to_owned());
                self.presence_of(env, |it: &Conversation| {
                    let is_here: bool =
                        it.cwd.as_ref().is_none_or(|own| Path::new(own) == real || Path::new(own) == cwd);
                    let is_recent: bool = it.time.as_ref().is_none_or(|time| *time >= since);
                    is_here && is_recent && it.parent.is_none() && !taken.contains(&it.conversation)
                })
            }
        }
    }

    /// Whether any conversation matches.
    fn presence_of(&self, env: &Environment, matches: impl Fn(&Conversation) -> bool) -> Presence {
        let Reading { found, is_partial } = self.read(env);
        if found.conversations.iter().any(matches) {
            Presence::Present
        } else if self.path.resolve(env).is_none() || is_partial {
            Presence::Unknown
        } else {
            Presence::Absent
        }
    }

    /// Whether a file is the transcript of a sub-agent.
    pub fn is_of_sub_agent(&self, file: &Path) -> bool {
        self.format != Format::Opencode && transcripts::is_of_sub_agent(file)
    }

    /// Whether a conversation whose turn has ended is one that an agent keeps for itself: a sub-agent's, or one that it
    /// never stores, such as that which writes a title.
    pub fn is_side_thread(&self, env: &Environment, id: &str) -> bool {
        let files = self.path.resolve(env).map(|root| transcripts::files_of(self.format, &root, id, &mut Vec::new()));
        self.glance(env, id) == Presence::Absent || files.iter().flatten().any(|file| self.is_of_sub_agent(file))
    }
}

/// What has been read from a store.
#[derive(Default)]
pub struct Reading {
    pub found: Conversations,
    /// Conversations may be missing. A warning says why.
    is_partial: bool,
}

/// A prompt's start, as a title on one line.
fn title_of(text: &str) -> Option<String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    Some(words.take(60).collect::<Vec<&str>>().join(" ").chars().take(160).collect::<String>())
        .filter(|title| !title.is_empty())
}
