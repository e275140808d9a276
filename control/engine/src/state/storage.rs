//! How the commits have gone.

use std::collections::BTreeSet;

use ptykeep_migration::migrations::Format;
use ptykeep_shared::ids::SessionId;

use crate::effect::Changes;

/// A commit that a job waits for.
#[derive(Clone, Copy, Debug)]
pub struct Commit(u64);

/// A commit carries all that earlier ones have failed to store. So while there is no failure, all that has been taken is stored.
#[derive(Default)]
pub struct Storage {
    attempts: u64,
    is_demanded: bool,
    failure: Option<String>,
    record_bytes: usize,
    /// The sessions that `open` has reopened since the last commit that succeeded.
    unstored_undos: BTreeSet<SessionId>,
    /// What goes into the next commit besides the tables' changes.
    extra: Changes,
}

impl Storage {
    /// Why the last commit failed.
    pub fn failure(&self) -> Option<&String> {
        self.failure.as_ref()
    }

    /// What the store holds of the records that callers can add to, as of the last commit.
    pub fn record_bytes(&self) -> usize {
        self.record_bytes
    }

    pub fn has_tried(&self, commit: Commit) -> bool {
        self.attempts >= commit.0
    }

    pub fn is_undo_unstored(&self, id: SessionId) -> bool {
        self.unstored_undos.contains(&id)
    }

    /// Has a commit follow this step, even if the step changes nothing.
    pub(crate) fn demand_commit(&mut self) -> Commit {
        self.is_demanded = true;
        Commit(self.attempts + 1)
    }

    pub(crate) fn note_undo(&mut self, id: SessionId) {
        self.unstored_undos.insert(id);
    }

    /// Adds a backup's rows of tables that this build does not know.
    pub(crate) fn admit(&mut self, rows: Vec<(String, Option<Vec<u8>>)>, format: Format) {
        self.extra.records.extend(rows);
        self.extra.requires = Some(format);
    }

    /// Gives the start of the next commit, and whether that has been demanded.
    pub(crate) fn begin_commit(&mut self) -> (Changes, bool) {
        (std::mem::take(&mut self.extra), std::mem::take(&mut self.is_demanded))
    }

    pub(crate) fn handle_commit(&mut self, result: Result<(), String>, record_bytes: usize) {
        (self.attempts, self.failure, self.record_bytes) = (self.attempts + 1, result.err(), record_bytes);
        if self.failure.is_none() {
            self.unstored_undos.clear();
        }
    }
}
