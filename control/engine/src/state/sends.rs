//! The records that make control's input exactly-once.
//!
//! A ring's slot 0 counts the input that is on its way. Before other input takes the slot over, or the ring goes, that
//! count is copied to the input's record. Thus one of the two is always right.

use std::collections::{HashMap, VecDeque};

use ptykeep_api::limits::{INPUT_IDS_KEPT, KEYS_KEPT};
use ptykeep_migration::record::{PendingRecord, SendRecord};
use ptykeep_shared::ids::{ClientId, Incarnation, Offset, SessionId, stable_hash};

use crate::effect::Changes;
use crate::observer::InputCount;
use crate::record::Found;
use crate::state::table::Table;
use crate::state::terminals::HeldTerminals;

const BY_REQUEST: &str = "request/";

/// The modes that input was encoded for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding {
    pub bracketed_paste: bool,
    pub application_cursor: bool,
    pub kitty_flags: u8,
}

/// One of a message's two writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Paste,
    Enter,
}

/// The name of a piece of input in slot 0.
pub fn writer_of(key: &str) -> ClientId {
    ClientId(stable_hash(key.as_bytes()).max(1))
}

/// The key of input with the caller's own id.
pub fn key_of_id(session: SessionId, id: &str) -> String {
    format!("{session}/{id}")
}

/// The key of input without an id.
pub fn key_of_request(idempotency_key: &str) -> String {
    format!("{BY_REQUEST}{idempotency_key}")
}

/// The key of one write of a message's current attempt.
pub fn key_of_part(input: &PendingRecord, part: Part) -> String {
    let attempt = input.message.as_ref().map_or(0, |message| message.attempt);
    format!("{BY_REQUEST}message/{}/{}/{attempt}/{part:?}", input.incarnation, input.order)
}

/// The record of input of which nothing has been taken.
pub fn new_send(key: &str, order: u64, to: Found, offset: Offset, encoding: Encoding, length: u64) -> SendRecord {
    SendRecord {
        key: key.to_owned(),
        order,
        session: to.id,
        incarnation: to.incarnation,
        offset,
        bracketed_paste: encoding.bracketed_paste,
        application_cursor: encoding.application_cursor,
        kitty_flags: encoding.kitty_flags,
        length,
        taken: 0,
        doubtful: 0,
        submission: None,
        typed: None,
        unknown: Default::default(),
    }
}

/// The input that a ring counts. While it does, other input under that key would lose its beginning.
struct Counted {
    key: String,
    /// Its time to be forgotten has come.
    is_overdue: bool,
}

/// A record is kept for as long as a ring that control holds counts its input.
pub struct Sends {
    table: Table<SendRecord>,
    /// The keys of input that is not all taken, by its writer.
    unfinished: HashMap<ClientId, String>,
    /// The keys of input with an id, oldest first.
    by_id: VecDeque<String>,
    /// The keys of all other input, oldest first.
    by_request: VecDeque<String>,
    counted: HashMap<Incarnation, Counted>,
}

impl Sends {
    pub fn new(table: Table<SendRecord>) -> Sends {
        let (unfinished, by_id, by_request, counted) = Default::default();
        let mut sends: Sends = Sends { table, unfinished, by_id, by_request, counted };
        sends.index();
        sends
    }

    fn index(&mut self) {
        let mut rows: Vec<&SendRecord> = self.table.rows().collect();
        rows.sort_by_key(|row| row.order);
        (self.by_id, self.by_request, self.counted) = Default::default();
        for row in rows {
            let keys: &mut VecDeque<String> =
                if row.key.starts_with(BY_REQUEST) { &mut self.by_request } else { &mut self.by_id };
            keys.push_back(row.key.clone());
            if row.taken < row.length {
                self.unfinished.insert(writer_of(&row.key), row.key.clone());
            }
            if row.length > 0 {
                self.counted.insert(row.incarnation, Counted { key: row.key.clone(), is_overdue: false });
            }
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &SendRecord> {
        self.table.rows()
    }

    pub fn get(&self, key: &String) -> Option<&SendRecord> {
        self.table.get(key)
    }

    /// How far one write of a message has come, if it has begun.
    pub fn part(&self, input: &PendingRecord, part: Part) -> Option<&SendRecord> {
        self.get(&key_of_part(input, part))
    }

    /// Records input before any of it is written.
    pub(crate) fn begin(&mut self, send: SendRecord, terminals: &HeldTerminals) {
        let (key, incarnation, is_counted) = (send.key.clone(), send.incarnation, send.length > 0);
        self.table.put(send);
        if is_counted {
            self.unfinished.insert(writer_of(&key), key.clone());
            self.stop_counting(incarnation);
            self.counted.insert(incarnation, Counted { key: key.clone(), is_overdue: false });
        }
        self.remember(key, terminals);
    }

    /// The ring has gone, or counts other input from now on.
    pub(crate) fn stop_counting(&mut self, incarnation: Incarnation) {
        if let Some(Counted { key, is_overdue: true }) = self.counted.remove(&incarnation) {
            self.table.remove(&key);
        }
    }

    /// Notes a key as the newest, and forgets the oldest beyond the limit.
    fn remember(&mut self, key: String, terminals: &HeldTerminals) {
        let (keys, most): (&mut VecDeque<String>, usize) = if key.starts_with(BY_REQUEST) {
            (&mut self.by_request, KEYS_KEPT.most)
        } else {
            (&mut self.by_id, INPUT_IDS_KEPT.most)
        };
        keys.push_back(key);
        for oldest in keys.drain(..keys.len().saturating_sub(most)).collect::<Vec<String>>() {
            let held = self.table.get(&oldest).filter(|send| terminals.is_held(send.incarnation));
            let counted = held.and_then(|send| self.counted.get_mut(&send.incarnation));
            match (held, counted.filter(|counted| counted.key == oldest)) {
                // It may be on its way this very moment.
                (Some(send), _) if send.taken < send.length => keys.push_back(oldest),
                (_, Some(counted)) => counted.is_overdue = true,
                _ => {
                    self.unfinished.remove(&writer_of(&oldest));
                    self.table.remove(&oldest);
                }
            }
        }
    }

    /// Copies a ring's count to the record of the input that it belongs to.
    pub(crate) fn handle_count(&mut self, count: InputCount) {
        let Some(key) = self.unfinished.get(&count.writer) else { return };
        let is_news: bool =
            self.table.get(key).is_some_and(|send| count.taken > send.taken || count.doubtful > send.doubtful);
        if is_news && let Some(send) = self.table.edit(key) {
            (send.taken, send.doubtful) = (send.taken.max(count.taken), send.doubtful.max(count.doubtful));
            if send.taken >= send.length {
                self.unfinished.remove(&count.writer);
            }
        }
    }

    /// For a session that is deleted.
    pub(crate) fn forget_session(&mut self, id: SessionId) {
        for key in self.table.under(key_of_id(id, "")).map(|send| send.key.clone()).collect::<Vec<String>>() {
            self.unfinished.remove(&writer_of(&key));
            self.table.remove(&key);
        }
    }

    /// Takes in another installation's records.
    pub(crate) fn admit(&mut self, rows: Vec<SendRecord>) {
        for row in rows {
            self.table.put(row);
        }
        self.index();
    }

    pub(crate) fn take_changes(&mut self, changes: &mut Changes) {
        self.table.take_changes(changes);
    }
}
