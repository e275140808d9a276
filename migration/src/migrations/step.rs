//! What a migration is, and those that have been released.

use std::collections::BTreeMap;

use serde_json::Value;

/// Records by their keys. A note has one session's record and nothing else.
pub type Records = BTreeMap<String, Value>;

/// The step from one format to the next.
pub(super) struct Migration {
    /// The oldest format whose builds can use the result. It is below the new one, so that a rollback works.
    pub needs: u32,
    /// Runs again after a rollback, on records that the older build may have changed. An error must quote no record.
    pub apply: fn(&mut Records) -> Result<(), String>,
}

/// The first makes format 2. A released one never changes.
pub(super) const RELEASED: &[Migration] = &[];
