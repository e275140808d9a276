//! Saving an installation to a file, and loading one.

use ptykeep_shared::bytes::Bytes;
use serde::{Deserialize, Serialize};

/// Writes all records and history to a file that only its user can read. The file appears whole or not at all.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct SaveBackup {
    /// An absolute path on control's machine.
    pub path: Bytes,
    /// Replaces a file that is there, which is otherwise a conflict.
    #[serde(default)]
    pub force: bool,
}

/// Loads a backup, in one step, into an installation that has no sessions. It starts nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct LoadBackup {
    /// An absolute path on control's machine.
    pub path: Bytes,
}

/// A backup that has been saved or loaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Backup {
    /// Its file.
    pub path: Bytes,
    /// The length of that.
    pub bytes: u64,
    /// When it was taken, in RFC 3339.
    pub created_at: String,
    /// How many sessions it has, closed ones included.
    pub sessions: usize,
    /// What was left out.
    pub warnings: Vec<String>,
}
