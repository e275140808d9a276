//! The event log.

use ptykeep_api::Event;
use ptykeep_api::limits::DISK_SIZE;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use serde_json::{Value, json};

use super::Core;
use crate::time::{Now, rfc3339};

/// A session's bells make one event in this time, and so do its notifications.
const ATTENTION_EVERY_MS: u64 = 1000;

/// Every type, so that a filter for any other can be refused.
pub const EVENT_TYPES: &[&str] = &[
    "activity",
    "agent-ended",
    "agent-reported",
    "assumed-stopped",
    "attention",
    "backup-loaded",
    "barrier-began",
    "barrier-ended",
    "claim-expired",
    "closed",
    "control-upgraded",
    "deleted",
    "exited",
    "gap",
    "host-answering",
    "host-died",
    "host-silent",
    "host-started",
    "host-upgraded",
    "import-completed",
    "imported",
    "input-cancelled",
    "input-delivered",
    "input-failed",
    "input-queued",
    "killed",
    "labelled",
    "lost",
    "not-restored",
    "reaping-resumed",
    "reaping-withheld",
    "recovered",
    "renamed",
    "reopened",
    "reparented",
    "restored",
    "rolled-back",
    "seen",
    "signalled",
    "started",
    "store-recovered",
    "view-added",
    "view-dropped",
    "view-moved",
    "view-opened",
    "views-listed",
];

/// Whether an event of this type befalls every session that runs.
pub fn is_about_daemons(kind: &str) -> bool {
    kind.starts_with("host-") || matches!(kind, "control-upgraded" | "rolled-back" | "store-recovered")
}

impl Core {
    /// Takes a step whose events get the field `by`, if it is known who asked.
    pub fn on_behalf_of<T>(&mut self, by: Option<Value>, step: impl FnOnce(&mut Core) -> T) -> T {
        let (before, result) = (self.seq, step(self));
        for event in self.events.iter_mut().filter(|event| event.seq > before) {
            event.details.extend(by.clone().map(|by| ("by".to_owned(), by)));
        }
        result
    }

    /// Logs an event, with the fields of the object `details`. Gives its `seq`.
    pub fn emit(&mut self, kind: &str, session: Option<SessionId>, details: Value, now: Now) -> u64 {
        debug_assert!(EVENT_TYPES.contains(&kind), "{kind} is not in EVENT_TYPES");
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
    pub(super) fn handle_attention(&mut self, id: SessionId, notification: Option<(String, String)>, now: Now) {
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
        let reason = "it left the ring before control had read it";
        self.emit("gap", Some(id), json!({"from": from, "to": to, "reason": reason}), now);
        if let Some(incarnation) = self.session(id).map(|record| record.run.incarnation) {
            self.handle_missed_signs(incarnation, to, now);
        }
    }

    /// Output has been dropped from the disk to make room, and perhaps the lines above the screen.
    pub fn handle_shed(&mut self, incarnation: Incarnation, (from, to): (Offset, Offset), scrollback: bool, now: Now) {
        let has_it = |record: &&SessionRecord| record.incarnations().any(|it| it == incarnation);
        let Some(record) = self.session_of(incarnation).or_else(|| self.sessions().find(has_it)) else { return };
        let id = record.id;
        let (what, from, to) = match scrollback {
            // An event's offsets are of the current incarnation.
            _ if record.run.incarnation != incarnation => {
                (format!("history of the earlier incarnation {incarnation} was dropped"), Offset(0), Offset(0))
            }
            true => ("it was dropped with the scrollback".to_owned(), from, to),
            false => ("it was dropped".to_owned(), from, to),
        };
        let reason = format!("{what} to make room {}", DISK_SIZE.at(self.config.disk_size));
        self.emit("gap", Some(id), json!({"from": from, "to": to, "reason": reason}), now);
    }
}
