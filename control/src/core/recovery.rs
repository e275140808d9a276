//! After damage to the store: what the hosts hold counts, and nothing that runs may be reaped for what was forgotten.

use ptykeep_migration::record::{Run, SessionRecord, WantedView};
use ptykeep_shared::ids::SessionId;
use serde_json::json;

use super::{CLI, Core, Effect};
use crate::time::Now;

impl Core {
    /// Gives a session a `cli` view, and so takes its deadline.
    pub(super) fn keep_after_damage(&mut self, id: SessionId, now: Now) {
        if self.session(id).is_some_and(|record| record.starting.is_none() && !Core::is_killed(record)) {
            self.add_view(
                id,
                &WantedView { app: CLI.to_owned(), ..WantedView::default() },
                "the store was damaged",
                now,
            );
        }
    }

    /// Makes a terminal's record from its note. Whatever the store has of that session is older, and gives way.
    pub fn adopt_from_note(&mut self, note: Option<SessionRecord>, run: Run, now: Now) -> SessionId {
        let (incarnation, owner, leader, size) = (run.incarnation, run.owner.clone(), run.leader, run.size);
        let mut record = match note.filter(|note| note.run.incarnation == incarnation) {
            Some(note) => note,
            None => self.blank_record(self.free_name("recovered"), run, now),
        };
        (record.run.owner, record.run.leader, record.run.size, record.run.ended) = (owner, leader, size, None);
        (record.starting, record.closed) = (None, record.closed.clone().filter(|_| Core::is_killed(&record)));
        self.next_order = self.next_order.max(super::highest_order(&record) + 1);
        match self.session(record.id).map(|older| &older.run).filter(|older| older.incarnation != incarnation) {
            Some(older) if record.earlier.iter().any(|run| run.incarnation == older.incarnation) => {}
            Some(older) if older.ended.is_some() => self.effects.push(Effect::DeleteHistory(older.incarnation)),
            Some(_) => {
                (record.id, record.views, record.earlier) = (SessionId((self.random)()), Default::default(), Vec::new())
            }
            None => {}
        }
        match self.open_named(&record.name).filter(|other| other.id != record.id && record.closed.is_none()) {
            Some(other) if other.run.ended.is_some() => {
                self.close_displaced(other.id, "a newer session has its name", now)
            }
            Some(_) => record.name = self.free_name(record.name.as_str()),
            None => {}
        }
        let (id, was_known) = (record.id, self.session_of(incarnation).is_some());
        record.views.iter().for_each(|(app, view)| self.enter_workspace(&view.workspace, app, None));
        self.trackers.remove(&id);
        self.put(record);
        if !was_known {
            self.emit("recovered", Some(id), json!({"reason": "its host holds it, and the store had no record"}), now);
        }
        self.keep_after_damage(id, now);
        id
    }
}
