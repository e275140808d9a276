//! Remembers the latest requests, so that a repeat does nothing twice.

use std::collections::{HashMap, VecDeque};

use ptykeep_api::limits::{ANSWERS_KEPT, INPUT_IDS_KEPT, KEYS_KEPT};
use ptykeep_migration::record::Receipt;
use ptykeep_shared::ids::{Incarnation, SessionId};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Core, writer_of};

pub(super) const BY_REQUEST: &str = "request/";

/// Keys, oldest first.
#[derive(Default)]
pub struct Recency {
    receipts: VecDeque<String>,
    /// A receipt stands for something that was done outside the store, and so is worth a commit by itself.
    is_due: bool,
    /// Of the receipts that hold an answer, with its length.
    replies: VecDeque<(String, usize)>,
    /// Of input with an id, and of input with only an idempotency key.
    sends: [VecDeque<String>; 2],
    /// Of the input that each ring counts, with whether its time to be forgotten has come. While the ring counts it, other
    /// input under that key would lose its beginning.
    counted: HashMap<Incarnation, (String, bool)>,
}

impl Core {
    pub(super) fn index_receipts(&mut self) {
        let mut receipts: Vec<&Receipt> = self.receipts.rows().collect();
        receipts.sort_by_key(|row| row.order);
        for row in receipts {
            match &row.reply {
                Some(reply) => self.recency.replies.push_back((row.key.clone(), reply.len())),
                None => self.recency.receipts.push_back(row.key.clone()),
            }
        }
        let mut sends: Vec<(u64, &String, bool)> =
            self.sends.rows().map(|row| (row.order, &row.key, row.taken < row.length)).collect();
        sends.sort();
        for (_, key, unfinished) in sends {
            self.recency.sends[usize::from(key.starts_with(BY_REQUEST))].push_back(key.clone());
            self.unfinished.extend(unfinished.then(|| (writer_of(key), key.clone())));
            let counted = self.sends.get(key).filter(|send| send.length > 0);
            self.recency.counted.extend(counted.map(|send| (send.incarnation, (key.clone(), false))));
        }
    }

    /// The session that a request with this key has already dealt with.
    pub fn receipt(&self, key: Option<&String>) -> Option<SessionId> {
        self.receipts.get(key?)?.session
    }

    /// Goes into the same commit as what the request did.
    pub fn give_receipt(&mut self, key: Option<&String>, session: SessionId) {
        self.recency.is_due |= key.is_some();
        self.note_receipt(key, session);
    }

    /// For a request that can change nothing but records. If it has not, this waits for the next commit, before which a repeat
    /// would find things as they were.
    pub fn note_receipt(&mut self, key: Option<&String>, session: SessionId) {
        let Some(key) = key.filter(|key| self.receipts.get(key).is_none()) else { return };
        let order = self.take_order();
        self.receipts.put(Receipt {
            key: key.clone(),
            order,
            session: Some(session),
            reply: None,
            unknown: Default::default(),
        });
        self.recency.receipts.push_back(key.clone());
        for oldest in self.recency.receipts.drain(..self.recency.receipts.len().saturating_sub(KEYS_KEPT.most)) {
            self.receipts.remove(&oldest);
        }
    }

    /// The answer that a request with this key has already been given.
    pub fn reply<T: DeserializeOwned>(&self, key: Option<&String>) -> Option<T> {
        serde_json::from_str(self.receipts.get(key?)?.reply.as_ref()?).ok()
    }

    /// For a request whose answer is not a session. It goes into the same commit as what the request did.
    pub fn keep_reply(&mut self, key: Option<&String>, reply: &impl Serialize) {
        self.recency.is_due |= key.is_some();
        self.note_reply(key, reply);
    }

    /// Whether the receipts are to be stored, even with nothing else.
    pub(super) fn are_receipts_due(&mut self) -> bool {
        std::mem::take(&mut self.recency.is_due) || self.receipts.untaken() > KEYS_KEPT.most
    }

    /// As [`Core::note_receipt`] is to [`Core::give_receipt`].
    pub fn note_reply(&mut self, key: Option<&String>, reply: &impl Serialize) {
        let Some(key) = key.filter(|key| self.receipts.get(key).is_none()) else { return };
        let (order, reply) = (self.take_order(), serde_json::to_string(reply).expect("an answer is plain data"));
        let replies = &mut self.recency.replies;
        let mut bytes: usize = replies.iter().map(|(_, length)| length).sum();
        while (replies.len() >= KEYS_KEPT.most || bytes > ANSWERS_KEPT.most)
            && let Some((oldest, length)) = replies.pop_front()
        {
            bytes -= length;
            self.receipts.remove(&oldest);
        }
        replies.push_back((key.clone(), reply.len()));
        let unknown = Default::default();
        self.receipts.put(Receipt { key: key.clone(), order, session: None, reply: Some(reply), unknown });
    }

    /// From now on the ring counts the input with this key, or has gone.
    pub(super) fn count_send(&mut self, incarnation: Incarnation, key: Option<&str>) {
        let before = self.recency.counted.remove(&incarnation);
        self.recency.counted.extend(key.map(|key| (incarnation, (key.to_owned(), false))));
        if let Some((overdue, true)) = before {
            self.sends.remove(&overdue);
        }
    }

    pub(super) fn remember_send(&mut self, key: &str) {
        let by_request = key.starts_with(BY_REQUEST);
        let keys = &mut self.recency.sends[usize::from(by_request)];
        keys.push_back(key.to_owned());
        for oldest in keys
            .drain(..keys.len().saturating_sub(if by_request { KEYS_KEPT.most } else { INPUT_IDS_KEPT.most }))
            .collect::<Vec<_>>()
        {
            let held = self.sends.get(&oldest).filter(|send| self.held.contains(&send.incarnation));
            let counted = held.and_then(|send| self.recency.counted.get_mut(&send.incarnation));
            match (held, counted.filter(|(key, _)| *key == oldest)) {
                // It may be on its way this very moment.
                (Some(send), _) if send.taken < send.length => keys.push_back(oldest),
                (_, Some((_, is_overdue))) => *is_overdue = true,
                _ => {
                    self.unfinished.remove(&writer_of(&oldest));
                    self.sends.remove(&oldest);
                }
            }
        }
    }
}
