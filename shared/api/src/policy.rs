//! Requests about views, workspaces, retention and queued input, and their results.

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::size::Size;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Caller, Session, View, Which};
use crate::name::Target;

/// Drops a session's views, detaches its clients and starts its undo window. With an app, drops that app's view alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Close {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// If the program has ended and this leaves the session closed, its record and history are deleted at once.
    #[serde(default)]
    pub discard: bool,
    /// Who.
    #[serde(flatten)]
    pub caller: Caller,
}

/// Reopens a closed session, with the same process and in the same place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Undo {
    /// By default the one that the caller's app closed last.
    pub session: Option<Target>,
    /// Who.
    #[serde(flatten)]
    pub caller: Caller,
}

/// A window of a workspace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Window {
    /// `main`, `stash`, `stash-2` and so on.
    pub name: String,
    /// In the order of their places.
    pub views: Vec<View>,
}

/// A group of views.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Workspace {
    /// Its name.
    pub name: String,
    /// Its project tag.
    pub project: Option<String>,
    /// Its root folder.
    pub root: Option<String>,
    /// The width of its windows.
    pub cols: u16,
    /// Their height.
    pub rows: u16,
    /// `main` first.
    pub windows: Vec<Window>,
}

/// Lists the workspaces by name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ListWorkspaces {}

/// Shows one workspace.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct GetWorkspace {
    /// Which.
    pub workspace: String,
}

/// Sets the size of a workspace, which is made if there is none, and lays its windows out again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ResizeWorkspace {
    /// Which.
    pub workspace: String,
    /// The size of its windows.
    pub size: Size,
}

/// Brings an app's view of a session into the window `main`. It starts nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Focus {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Whose view.
    #[serde(flatten)]
    pub caller: Caller,
}

/// Moves views that are in the wrong window, and merges stashes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Resync {
    /// By default all.
    pub workspace: Option<String>,
}

/// The views that have changed their window, where they are now.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Moved {
    /// Empty if all was in order.
    pub moved: Vec<View>,
}

/// An app's declaration of its views.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Inventory {
    /// The app.
    pub app: String,
    /// These are all its views, so any other is dropped.
    #[serde(default)]
    pub complete: bool,
    /// The `seq` of the last event that the app knew of. What has happened since is left as it is.
    #[serde(default)]
    pub as_of: Option<u64>,
    /// Its workspaces.
    pub workspaces: Vec<ListedWorkspace>,
}

/// A workspace in an [`Inventory`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ListedWorkspace {
    /// Its name.
    pub name: String,
    /// Its project tag.
    #[serde(default)]
    pub project: Option<String>,
    /// Its root folder.
    #[serde(default)]
    pub root: Option<String>,
    /// Its views.
    pub views: Vec<ListedView>,
}

/// A view in an [`Inventory`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ListedView {
    /// The app's own name for it.
    pub key: String,
    /// A session's id or name. By default the session that has this view, or else the one named `APP/KEY`.
    #[serde(default)]
    pub session: Option<String>,
    /// The project that it belongs to.
    #[serde(default)]
    pub project: Option<String>,
    /// Its agent's name within that project.
    #[serde(default)]
    pub agent_name: Option<String>,
    /// By default where it is, or else where there is room.
    #[serde(default)]
    pub window: Option<String>,
    /// The app's own, returned untouched.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

/// Takes an inventory in one step. It starts and kills nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Apply {
    /// An [`Inventory`], or a string with its JSON. One that cannot be read withholds the reaping of its app's sessions.
    pub inventory: Value,
    /// Only says what would happen.
    #[serde(default)]
    pub dry_run: bool,
    /// Drops more than five live sessions, and more than half of the app's, if that is what it says.
    #[serde(default)]
    pub force: bool,
}

/// Why a view is not simply kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Verdict {
    /// The view.
    pub key: String,
    /// Its workspace.
    pub workspace: String,
    /// `duplicate`, `conflict`, `dropped` or `unknown`.
    pub outcome: String,
    /// In words.
    pub reason: String,
}

/// What became of an inventory, as lists of view keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Applied {
    /// One for each terminal.
    pub kept: Vec<String>,
    /// The same terminal as a view that is kept.
    pub duplicates: Vec<String>,
    /// Duplicates that stay, because each is the last view of a running session.
    pub conflicts: Vec<String>,
    /// No longer listed, or closed since the inventory was made.
    pub dropped: Vec<String>,
    /// Their sessions do not exist, or have been killed.
    pub unknown: Vec<String>,
    /// One for each key in the last four lists.
    pub reasons: Vec<Verdict>,
    /// For a dry run: the real one would be refused without `force`.
    pub needs_force: bool,
    /// For the app's next inventory.
    pub as_of: u64,
}

/// Asks for an app's inventory as control has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Export {
    /// The app.
    pub app: String,
}

/// Holds agent sync for an app while it restores its views, until [`EndBarrier`] or a deadline.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct BeginBarrier {
    /// The app.
    pub app: String,
    /// By default a minute.
    #[serde(default)]
    pub timeout_ms: Option<u64>,
}

/// A barrier is up.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Barrier {
    /// How long until it ends by itself.
    pub ends_in_ms: u64,
}

/// Ends an app's barrier, if it is up, and then syncs its agents once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct EndBarrier {
    /// The app.
    pub app: String,
}

/// Gives each open agent session a view in its project's workspace, unless a barrier is up.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct SyncAgents {
    /// Whose workspaces.
    #[serde(flatten)]
    pub caller: Caller,
    /// The sessions of other apps too.
    pub all_apps: bool,
}

/// The views that a sync has made or moved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Synced {
    /// Empty if it found nothing to do.
    pub views: Vec<View>,
}

/// Stores input, to be sent once the session's output has been quiet for a while.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Queue {
    /// The input. A repeat of its id queues nothing.
    #[serde(flatten)]
    pub input: super::Send,
    /// For how long.
    pub idle_ms: u64,
}

/// Input has been queued.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Queued {
    /// Its id.
    pub id: String,
    /// The output offset now, and the incarnation that it is for.
    #[serde(flatten)]
    pub sent: super::Sent,
}

/// Lists a session's queued input, after cancelling or redirecting one piece.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ListPending {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// The id of input to drop.
    #[serde(default)]
    pub cancel: Option<String>,
    /// The id of input that is held, to be queued for the current incarnation.
    #[serde(default)]
    pub requeue: Option<String>,
}

/// Queued input.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Pending {
    /// Its key.
    pub id: String,
    /// The incarnation that it is for.
    pub incarnation: Incarnation,
    /// Its text.
    pub text: Bytes,
    /// The keys that follow the text.
    pub keys: Vec<String>,
    /// The quiet that it waits for.
    pub idle_ms: u64,
    /// When it was queued, in RFC 3339.
    pub queued_at: String,
    /// Why it is not sent now, unless it only waits for quiet.
    pub held: Option<String>,
    /// It will not be sent unless it is queued again.
    #[serde(default)]
    pub needs_requeue: bool,
}

/// Changes a session's parent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Reparent {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// `null` makes it a root.
    pub parent: Option<Target>,
}

/// A session with its descendants.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Branch {
    /// The session.
    #[serde(flatten)]
    pub session: Session,
    /// Oldest first.
    pub children: Vec<Branch>,
}
