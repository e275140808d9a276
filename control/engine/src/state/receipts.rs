//! The latest requests by their idempotency keys, so that a repeat does nothing twice.

use std::collections::VecDeque;

use ptykeep_api::limits::{ANSWERS_KEPT, KEYS_KEPT};
use ptykeep_migration::record::Receipt;
use ptykeep_shared::ids::SessionId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::effect::Changes;
use crate::state::ids::Ids;
use crate::state::table::Table;

/// A request's idempotency key, if it has one.
pub type Key<'a> = Option<&'a String>;

/// What a repeat of a request is answered with.
pub enum Remembered {
    /// This session, as it is then.
    Session(SessionId),
    /// This JSON.
    Reply(String),
}

impl Remembered {
    pub fn reply(reply: &impl Serialize) -> Remembered {
        Remembered::Reply(serde_json::to_string(reply).expect("an answer is plain data"))
    }
}

/// A receipt goes into the same commit as the records that its request has changed. If that has changed none, the receipt
/// waits for the next commit: until then, a repeat would find things as they were.
pub struct Receipts {
    table: Table<Receipt>,
    /// The keys of the receipts that name a session, oldest first.
    sessions: VecDeque<String>,
    /// The keys of those that hold a reply, with its length, oldest first.
    replies: VecDeque<(String, usize)>,
    is_due: bool,
}

impl Receipts {
    pub fn new(table: Table<Receipt>) -> Receipts {
        let mut rows: Vec<&Receipt> = table.rows().collect();
        rows.sort_by_key(|row| row.order);
        let (mut sessions, mut replies) = (VecDeque::new(), VecDeque::new());
        for row in rows {
            match &row.reply {
                Some(reply) => replies.push_back((row.key.clone(), reply.len())),
                None => sessions.push_back(row.key.clone()),
            }
        }
        Receipts { table, sessions, replies, is_due: false }
    }

    pub fn all(&self) -> impl Iterator<Item = &Receipt> {
        self.table.rows()
    }

    /// The session that a request with this key has already dealt with.
    pub fn session(&self, key: Key<'_>) -> Option<SessionId> {
        self.table.get(key?)?.session
    }

    /// The answer that a request with this key has already been given.
    pub fn reply<T: DeserializeOwned>(&self, key: Key<'_>) -> Option<T> {
        serde_json::from_str(self.table.get(key?)?.reply.as_ref()?).ok()
    }

    /// The first outcome under a key is the one that stays.
    pub(crate) fn remember(&mut self, key: Key<'_>, outcome: Remembered, ids: &mut Ids) {
        let Some(key) = key.filter(|key| self.table.get(key).is_none()) else { return };
        let (session, reply) = match outcome {
            Remembered::Session(id) => {
                self.sessions.push_back(key.clone());
                for oldest in self.sessions.drain(..self.sessions.len().saturating_sub(KEYS_KEPT.most)) {
                    self.table.remove(&oldest);
                }
                (Some(id), None)
            }
            Remembered::Reply(reply) => {
                self.make_room_for_reply();
                self.replies.push_back((key.clone(), reply.len()));
                (None, Some(reply))
            }
        };
        self.table.put(Receipt {
            key: key.clone(),
            order: ids.take_order(),
            session,
            reply,
            unknown: Default::default(),
        });
    }

    /// For a request that may act outside the store, whose receipt is therefore worth a commit by itself.
    pub(crate) fn remember_at_once(&mut self, key: Key<'_>, outcome: Remembered, ids: &mut Ids) {
        self.is_due |= key.is_some();
        self.remember(key, outcome, ids);
    }

    /// Has the receipts stored with this step, even if it changes nothing else.
    pub(crate) fn make_due(&mut self) {
        self.is_due = true;
    }

    fn make_room_for_reply(&mut self) {
        let mut bytes: usize = self.replies.iter().map(|(_, length)| length).sum();
        while (self.replies.len() >= KEYS_KEPT.most || bytes > ANSWERS_KEPT.most)
            && let Some((oldest, length)) = self.replies.pop_front()
        {
            bytes -= length;
            self.table.remove(&oldest);
        }
    }

    /// `changes` must have all else already.
    pub(crate) fn take_changes(&mut self, changes: &mut Changes) {
        let is_due: bool = std::mem::take(&mut self.is_due) || self.table.untaken() > KEYS_KEPT.most;
        if is_due || !changes.records.is_empty() || !changes.events.is_empty() {
            self.table.take_changes(changes);
        }
    }
}
