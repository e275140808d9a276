//! The event log.

use ptykeep_shared::api::Event;
use ptykeep_shared::ids::{Offset, SessionId};
use serde_json::{Value, json};

use super::Core;
use crate::time::{Now, rfc3339};

/// A session's bells make one event in this time, and so do its notifications.
const ATTENTION_EVERY_MS: u64 = 1000;

impl Core {
    /// Logs an event, with the fields of the object `details`. Gives its `seq`.
    pub fn emit(&mut self, kind: &str, session: Option<SessionId>, details: Value, now: Now) -> u64 {
        self.seq += 1;
        let record = session.and_then(|id| self.sessions.get(&id));
        self.events.push(Event {
            seq: self.seq,
            time: rfc3339(now.wall),
            kind: kind.to_owned(),
            session,
            name: record.map(|record| record.name.clone()),
            incarnation: record.map(|record| record.run.incarnation),
            app: record.map(|record| record.app.clone()),
            details: if let Value::Object(details) = details { details } else { Default::default() },
        });
        self.seq
    }

    /// A program has rung the bell, or sent a notification with this title and body.
    pub fn handle_attention(&mut self, id: SessionId, notification: Option<(String, String)>, now: Now) {
        let last = &mut self.attention.entry(id).or_default()[usize::from(notification.is_some())];
        if last.is_some_and(|last| now.awake < last + ATTENTION_EVERY_MS) {
            return;
        }
        *last = Some(now.awake);
        let details = match notification {
            Some((title, body)) => json!({"kind": "notification", "title": title, "body": body}),
            None => json!({"kind": "bell"}),
        };
        self.emit("attention", Some(id), details, now);
    }

    /// Output was overwritten before it was journaled.
    pub fn handle_gap(&mut self, id: SessionId, from: Offset, to: Offset, now: Now) {
        self.emit("gap", Some(id), json!({"from": from, "to": to}), now);
    }
}
