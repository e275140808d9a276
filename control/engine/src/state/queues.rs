//! Each session's queued input.

use std::collections::{BTreeSet, HashMap};

use ptykeep_migration::record::{MessageRecord, PendingRecord};
use ptykeep_shared::ids::SessionId;

use crate::activity::Hold;
use crate::effect::Changes;
use crate::state::sends::key_of_id;
use crate::state::table::Table;

/// What a release that knows nothing of dialogs is told to wait for: ten years of quiet.
const NEVER_QUIET_MS: u64 = 10 * 365 * 24 * 3600 * 1000;

/// At most one job delivers a session's queue.
pub struct Queues {
    table: Table<PendingRecord>,
    /// Why a session's next input is held, with that input's rank.
    holds: HashMap<SessionId, (u64, Hold)>,
    delivering: BTreeSet<SessionId>,
}

impl Queues {
    pub fn new(table: Table<PendingRecord>) -> Queues {
        Queues { table, holds: HashMap::new(), delivering: BTreeSet::new() }
    }

    pub fn all(&self) -> impl Iterator<Item = &PendingRecord> {
        self.table.rows()
    }

    pub fn get(&self, key: &String) -> Option<&PendingRecord> {
        self.table.get(key)
    }

    /// A session's queue, in order.
    pub fn of(&self, id: SessionId) -> Vec<&PendingRecord> {
        let mut queue: Vec<&PendingRecord> = self.under(key_of_id(id, "")).collect();
        queue.sort_by_key(|input| input.order);
        queue
    }

    /// The input whose keys begin with `prefix`.
    pub fn under(&self, prefix: String) -> impl Iterator<Item = &PendingRecord> {
        self.table.under(prefix)
    }

    /// Why some input of a session was last held, with that input's rank.
    pub fn hold(&self, id: SessionId) -> Option<(u64, Hold)> {
        self.holds.get(&id).copied()
    }

    pub(crate) fn put(&mut self, input: PendingRecord) {
        self.table.put(input);
    }

    pub(crate) fn remove(&mut self, key: &String) -> Option<PendingRecord> {
        self.table.remove(key)
    }

    /// Makes queued input an agent's, which then gets it only when it is ready.
    pub(crate) fn make_message(&mut self, key: &String, message: MessageRecord) {
        if let Some(input) = self.table.edit(key).filter(|input| input.message.is_none()) {
            input.message = Some(MessageRecord { quiet_ms: input.idle_ms, ..message });
            input.idle_ms = NEVER_QUIET_MS;
        }
    }

    pub(crate) fn edit_message(&mut self, key: &String, edit: impl FnOnce(&mut MessageRecord)) {
        if let Some(message) = self.table.edit(key).and_then(|input| input.message.as_mut()) {
            edit(message);
        }
    }

    /// Notes why a session's next input is held, or that it is not. Gives whether that is news.
    pub(crate) fn set_hold(&mut self, input: &PendingRecord, hold: Option<Hold>) -> bool {
        let before: Option<(u64, Hold)> = match hold {
            Some(hold) => self.holds.insert(input.session, (input.order, hold)),
            None => self.holds.remove(&input.session),
        };
        before != hold.map(|hold| (input.order, hold))
    }

    /// Gives `false` if a job is delivering that queue already.
    pub(crate) fn begin_delivery(&mut self, id: SessionId) -> bool {
        self.delivering.insert(id)
    }

    pub(crate) fn end_delivery(&mut self, id: SessionId) {
        self.delivering.remove(&id);
    }

    /// For a session that is deleted.
    pub(crate) fn forget_session(&mut self, id: SessionId) {
        self.holds.remove(&id);
        for key in self.of(id).into_iter().map(|input| input.key.clone()).collect::<Vec<String>>() {
            self.table.remove(&key);
        }
    }

    pub(crate) fn take_changes(&mut self, changes: &mut Changes) {
        self.table.take_changes(changes);
    }
}
