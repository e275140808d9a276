//! The records that make control's input exactly-once.
//!
//! A ring's slot 0 counts the input that is on its way. Before other input takes the slot over, or the ring goes, that
//! count is copied to the input's record. Thus one of the two is always right.

use ptykeep_migration::record::SendRecord;
use ptykeep_shared::ids::{ClientId, Incarnation, Offset, SessionId, stable_hash};

use super::Core;
use super::receipts::BY_REQUEST;

/// The modes that input was encoded for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Encoding {
    pub bracketed_paste: bool,
    pub application_cursor: bool,
    pub kitty_flags: u8,
}

/// The name of a piece of input in slot 0.
pub fn writer_of(key: &str) -> ClientId {
    ClientId(stable_hash(key.as_bytes()).max(1))
}

impl Core {
    /// The key of input with the caller's own id.
    pub fn key_of_id(session: SessionId, id: &str) -> String {
        format!("{session}/{id}")
    }

    /// The key of input without one.
    pub fn key_of_request(idempotency_key: &str) -> String {
        format!("{BY_REQUEST}{idempotency_key}")
    }

    pub fn send(&self, key: &String) -> Option<&SendRecord> {
        self.sends.get(key)
    }

    /// Records input before any of it is written.
    pub fn begin_send(
        &mut self,
        key: &str,
        to: (SessionId, Incarnation),
        offset: Offset,
        encoding: Encoding,
        length: u64,
    ) {
        let Encoding { bracketed_paste, application_cursor, kitty_flags } = encoding;
        let (order, (session, incarnation)) = (self.take_order(), to);
        self.sends.put(SendRecord {
            key: key.to_owned(),
            order,
            session,
            incarnation,
            offset,
            bracketed_paste,
            application_cursor,
            kitty_flags,
            length,
            taken: 0,
            doubtful: 0,
            submission: None,
            unknown: Default::default(),
        });
        self.unfinished.extend((length > 0).then(|| (writer_of(key), key.to_owned())));
        if length > 0 {
            self.count_send(incarnation, Some(key));
        }
        self.remember_send(key);
    }

    /// Copies a slot's count to the record of the input that it belongs to.
    pub fn handle_taken(&mut self, writer: ClientId, taken: u64, doubtful: u64) {
        let Some(send) = self.unfinished.get(&writer).and_then(|key| self.sends.edit(key)) else { return };
        (send.taken, send.doubtful) = (send.taken.max(taken), send.doubtful.max(doubtful));
        if send.taken >= send.length {
            self.unfinished.remove(&writer);
        }
    }
}
