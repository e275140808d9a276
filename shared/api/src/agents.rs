//! Requests about AI coding agents and about restoring what was lost, and their results.

use std::collections::BTreeMap;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use serde::{Deserialize, Serialize};

use super::{Caller, Process};
use crate::name::{Name, Target};

/// An agent's hook says which conversation the agent is in.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Report {
    /// The hook's `PTYKEEP_SESSION`. It counts only if the hook's process is inside that session.
    pub session: SessionId,
    /// The hook's process.
    pub pid: u32,
    /// The conversation. It is empty if the agent has left its conversation, and is in none.
    pub conversation: String,
    /// The agent's kind; by default that of the program that runs the hook.
    #[serde(default)]
    pub kind: Option<String>,
    /// The kind that the hook's JSON suggests, if nothing else tells.
    #[serde(default)]
    pub likely_kind: Option<String>,
}

/// Searches the agents' own stores, without changing them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct FindConversations {
    /// Only of this kind.
    pub kind: Option<String>,
    /// Only those that began in or below this directory.
    pub cwd: Option<String>,
    /// Only those with this text in their title, id or directory, in any case.
    pub text: Option<String>,
    /// The caller's `HOME` and the variables that move the agents' stores.
    pub env: BTreeMap<String, Bytes>,
}

/// A conversation in an agent's store.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Conversation {
    /// The agent's kind.
    pub kind: String,
    /// Its id.
    pub conversation: String,
    /// Where it began.
    pub cwd: Option<String>,
    /// Its title, or else the start of its first prompt.
    pub title: Option<String>,
    /// When it last changed, in RFC 3339.
    pub time: Option<String>,
    /// The model that it used last.
    pub model: Option<String>,
    /// The conversation that started it.
    pub parent: Option<String>,
    /// The open session that has it.
    pub session: Option<Name>,
    /// The command that brings it back.
    pub command: Vec<String>,
}

/// What could be read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Conversations {
    /// Newest first.
    pub conversations: Vec<Conversation>,
    /// What could not.
    pub warnings: Vec<String>,
}

/// Starts again what was lost. If the caller goes away, no more is started; a repeat goes on from there.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Restore {
    /// Only these. A command that is neither a shell nor an agent runs again only if it is named here.
    pub sessions: Vec<Target>,
    /// Only those in this workspace.
    pub workspace: Option<String>,
    /// Whose sessions.
    #[serde(flatten)]
    pub caller: Caller,
    /// Those of every app.
    pub all_apps: bool,
    /// Only gives the plan.
    pub dry_run: bool,
    /// The caller vouches that the sessions which are unverifiable have ended.
    pub assume_stopped: bool,
    /// What the programs start with. Their stored variables are added.
    #[serde(flatten)]
    pub process: Process,
}

/// What a restore does with a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum Action {
    /// Its shell or command runs again.
    Started,
    /// Its agent goes on with its conversation.
    Resumed,
    /// It, or its conversation, is running.
    Kept,
    /// It could not be started, and its record is as it was.
    Failed,
    /// It is not to be started.
    Skipped,
    /// An action that this build does not know.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// One line of a restore's plan or result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Restored {
    /// The session.
    pub id: SessionId,
    /// Its name.
    pub name: Name,
    /// What was done.
    pub action: Action,
    /// Why.
    pub reason: String,
}
