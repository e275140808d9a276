//! The records of views, workspaces, apps, agents and queued input.

use std::collections::BTreeMap;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::ProcessId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::activity::MessageRecord;
use crate::unknown::Unknown;

/// A time in milliseconds awake since boot, which neither sleep nor the wall clock moves.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deadline {
    /// When.
    pub at: u64,
    /// The boot that it counts in.
    pub boot: Option<String>,
}

/// One app's reference to a session. It is stored in that session's record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ViewRecord {
    /// The app's own name for it.
    pub key: String,
    /// Its workspace.
    pub workspace: String,
    /// 0 is `main`, 1 `stash`, 2 `stash-2`.
    pub window: u32,
    /// Its rank within the window.
    pub order: u64,
    /// Its rank by when it was last focused, or else made.
    pub focused: u64,
    /// The event that made it.
    pub made: u64,
    /// Nobody chose its workspace, so agent sync may move it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unplaced: bool,
    /// Nobody chose its key, so the app's own view of the session takes its place.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stand_in: bool,
    /// The project that its app gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The agent's name that its app gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent_name: Option<String>,
    /// The app's own.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// A view that has been dropped, kept for an undo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    /// The event that dropped it.
    pub seq: u64,
    /// As it was.
    pub view: ViewRecord,
    /// It went as a duplicate, and not by anybody's wish.
    #[serde(default)]
    pub duplicate: bool,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// The view that a caller asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WantedView {
    /// The caller's app.
    pub app: String,
    /// By default the session's name.
    pub key: Option<String>,
    /// If somebody chose one.
    pub workspace: Option<String>,
    /// The project of that workspace, should this view be its first.
    pub project: Option<String>,
    /// Brings it into `main`.
    pub focus: bool,
}

/// A workspace. Its views are in their sessions' records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceRecord {
    /// Its name.
    pub name: String,
    /// The size of its windows, if one has been set.
    pub size: Option<Size>,
    /// What each app has said about it.
    pub apps: BTreeMap<String, WorkspaceOfApp>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// A workspace as one app sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkspaceOfApp {
    /// Its rank among the app's workspaces.
    pub order: u64,
    /// Its project tag.
    pub project: Option<String>,
    /// Its root folder.
    pub root: Option<String>,
    /// An inventory has listed it, so it stays when it has no views.
    pub listed: bool,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// What holds for all of an app's sessions. An app for which nothing does has no record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppRecord {
    /// Its name.
    pub name: String,
    /// Its last inventory was partial or unreadable, so none of its sessions is reaped.
    pub withheld: bool,
    /// It is restoring its views, until then at the latest.
    pub barrier: Option<Deadline>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// The agent in a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentRecord {
    /// Its kind.
    pub kind: String,
    /// Its conversation, once that is known.
    pub conversation: Option<String>,
    /// Arguments that are repeated at each resume.
    pub arguments: Vec<Bytes>,
    /// Its hook gave the conversation, so its command line may be out of date.
    pub reported: bool,
    /// When its conversation began, in milliseconds since the epoch, for as long as no message of it has been seen in
    /// the agent's store. Only such an agent may be started afresh by a restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unused_since: Option<u64>,
    /// Set if it was typed into the session's shell.
    pub by_hand: Option<Binding>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// Ties a conversation to a process inside a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Binding {
    /// The agent. There is none from a restore until it has been seen.
    pub process: Option<ProcessId>,
    /// Its directory.
    pub cwd: Option<Bytes>,
    /// It has ended. The binding still counts if a reboot comes before `until`.
    pub ended: bool,
    /// When the binding goes, if the agent has ended or has not been seen.
    pub until: Option<Deadline>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// Input that waits for quiet. Once it is on its way, the send record with the same key counts it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRecord {
    /// `SESSION/ID`.
    pub key: String,
    /// Its id.
    pub id: String,
    /// Its rank in the queue.
    pub order: u64,
    /// The session that it is for.
    pub session: SessionId,
    /// The only incarnation that may get it.
    pub incarnation: Incarnation,
    /// Its text.
    pub text: Bytes,
    /// Whether that is a paste.
    pub paste: bool,
    /// The named keys that follow it.
    pub keys: Vec<String>,
    /// The quiet that it waits for, in milliseconds. For an agent it is years, so that a release which knows nothing of
    /// dialogs never sends it.
    pub idle_ms: u64,
    /// It is a command of the agent's own.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub command: bool,
    /// Set if it is for an agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<MessageRecord>,
    /// When it was queued.
    pub queued_at: u64,
    /// Why it could not be sent.
    #[serde(default)]
    pub failure: Option<String>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}
