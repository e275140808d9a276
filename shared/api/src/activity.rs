//! What a session's program is doing, and whether it needs its user.

use ptykeep_shared::ids::SessionId;
use serde::{Deserialize, Serialize};

use super::Which;

/// What a program is doing, by its own account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum ActivityState {
    /// It waits for a message.
    Idle,
    /// It works.
    Working,
    /// It cannot go on until its user answers.
    Blocked,
    /// It has finished its work, and waits for a message.
    Done,
    /// Its work has failed, and it waits for a message.
    Error,
    /// There is no evidence.
    #[default]
    #[serde(other)]
    Unknown,
}

impl ActivityState {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            ActivityState::Idle => "idle",
            ActivityState::Working => "working",
            ActivityState::Blocked => "blocked",
            ActivityState::Done => "done",
            ActivityState::Error => "error",
            ActivityState::Unknown => "unknown",
        }
    }
}

/// Where a state was learnt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum ActivitySource {
    /// The program's own OSC 7501 reports.
    Program,
    /// The agent's window title.
    Title,
    /// The agent's hook or plugin.
    Hook,
    /// A source that this build does not know.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// What a session's program is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Activity {
    /// Its state.
    pub state: ActivityState,
    /// What a blocked program asks for: `permission`, `question` or `auth`.
    pub kind: Option<String>,
    /// The program's own words, without control characters.
    pub message: Option<String>,
    /// From 0 to 100.
    pub progress: Option<u8>,
    /// When the state began, in RFC 3339.
    pub since: Option<String>,
    /// The evidence for the state.
    pub source: Option<ActivitySource>,
}

/// Why a session wants to be looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum AttentionKind {
    /// It rang the bell.
    Bell,
    /// It sent a desktop notification.
    Notification,
    /// It waits for an answer.
    Blocked,
    /// It has finished a turn.
    Done,
    /// A turn has ended with an error.
    Error,
    /// Its program has exited with a failure.
    Failed,
    /// A kind that this build does not know.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// The latest call for attention that nobody has seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Attention {
    /// What happened.
    pub kind: AttentionKind,
    /// The program's title for it, or empty.
    pub title: String,
    /// The program's text for it, or empty.
    pub body: String,
    /// When, in RFC 3339.
    pub time: String,
}

/// Clears a session's `attention`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Seen {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
}

/// An agent's hook says what the agent is doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ReportState {
    /// The hook's `PTYKEEP_SESSION`. It counts only if the hook's process is inside that session.
    pub session: SessionId,
    /// The hook's process.
    pub pid: u32,
    /// The agent's state.
    pub state: ActivityState,
    /// What it does or asks for, in words.
    #[serde(default)]
    pub message: Option<String>,
}
