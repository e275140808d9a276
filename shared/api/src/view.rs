//! Views: where apps show sessions.

use ptykeep_shared::ids::SessionId;
use serde::{Deserialize, Serialize};

use crate::name::Name;

/// A pane's place in its window, in cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Rect {
    /// From the left.
    pub x: u16,
    /// From the top.
    pub y: u16,
    /// Its width.
    pub cols: u16,
    /// Its height.
    pub rows: u16,
}

/// One app's reference to a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct View {
    /// The app's own name for it.
    pub key: String,
    /// The app.
    pub app: String,
    /// The session.
    pub session: SessionId,
    /// The session's name.
    pub name: Name,
    /// Its workspace.
    pub workspace: String,
    /// `main`, `stash`, `stash-2` and so on.
    pub window: String,
    /// Where it is in `main`. Only `workspace.get` gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rect: Option<Rect>,
}
