//! Retention: a session that nothing refers to is closed, and is reaped after the undo window and its grace.

use std::sync::{Arc, Weak};
use std::time::Duration;

use ptykeep_api::{Error, Liveness};
use ptykeep_migration::record::{Closed, Deadline, Kill, SessionRecord};
use ptykeep_shared::ids::{Incarnation, SessionId};
use serde_json::json;

use crate::core::sessions::unverifiable;
use crate::core::{Core, Effect};
use crate::time::Now;

/// Leave to end an incarnation's processes unasked. Only the rule in this file can make one.
#[derive(Debug, PartialEq, Eq)]
pub struct Reap(Incarnation);

impl Reap {
    pub fn incarnation(&self) -> Incarnation {
        self.0
    }
}

/// While this lives, a session's record is not deleted.
pub struct Pin(#[expect(dead_code, reason = "it counts by being there")] Arc<()>);

fn span(milliseconds: u64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(milliseconds.div_ceil(1000)))
}

fn has_nothing_to_reap(record: &SessionRecord) -> bool {
    record.run.ended.is_some() || record.run.foreign().is_some()
}

impl Core {
    fn full_window(&self, now: Now) -> Deadline {
        self.after(now, self.config.undo_window + self.config.reap_grace)
    }

    pub fn pin(&mut self, id: SessionId) -> Pin {
        let pin: Arc<()> = self.pins.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        if self.session(id).is_some() {
            self.pins.insert(id, Arc::downgrade(&pin));
        }
        Pin(pin)
    }

    /// A pin holds up a deletion, and never the end of a session's processes.
    pub(super) fn is_pinned(&self, record: &SessionRecord) -> bool {
        has_nothing_to_reap(record) && self.pins.get(&record.id).is_some_and(|pin| pin.strong_count() > 0)
    }

    /// `None` while that is not known.
    fn clients_of(&self, record: &SessionRecord) -> Option<usize> {
        match self.liveness(record).0 {
            _ if record.run.foreign().is_some() => Some(0),
            Liveness::Live => self.clients.get(&record.run.incarnation).copied(),
            Liveness::Exited => Some(0),
            Liveness::Unverifiable => None,
        }
    }

    pub fn handle_clients(&mut self, incarnation: Incarnation, count: usize, now: Now) {
        self.clients.insert(incarnation, count);
        self.session_of(incarnation).map(|record| record.id).into_iter().for_each(|id| self.review(id, now));
    }

    /// Brings a session's state into line with its references. Follows every change to them.
    pub(in crate::core) fn review(&mut self, id: SessionId, now: Now) {
        let Some(record) = self.session(id).filter(|record| record.starting.is_none()) else { return };
        let (is_viewed, clients) = (!record.views.is_empty() || record.awaits_view, self.clients_of(record));
        match &record.closed {
            None if !is_viewed && clients == Some(0) => self.close(id, None, "it has no view and no client", now),
            Some(closed) if closed.kill == Kill::No && closed.seq != 0 && clients.is_some() => {
                let is_attached = clients.is_some_and(|count| count > 0);
                if is_attached == closed.deadline.is_some() {
                    let deadline = (!is_attached).then(|| self.full_window(now));
                    self.change(id, |record| record.closed.as_mut().map(|closed| closed.deadline = deadline));
                }
            }
            _ => {}
        }
    }

    /// A client is about to attach to a session that stays closed, and must not find it reaped.
    pub fn extend_window(&mut self, id: SessionId, now: Now) {
        let deadline = self.full_window(now);
        if self.session(id).is_some_and(|record| record.closed.is_some() && !Core::is_killed(record)) {
            self.change(id, |record| record.closed.as_mut()?.deadline.as_mut().map(|old| *old = deadline));
        }
    }

    /// Drops all of a session's views and starts a full window. A second close changes nothing.
    pub(super) fn close(&mut self, id: SessionId, by: Option<String>, reason: &str, now: Now) {
        let Some(record) = self.session(id).filter(|record| record.closed.is_none()) else { return };
        let (apps, deadline): (Vec<String>, Deadline) = (record.views.keys().cloned().collect(), self.full_window(now));
        let seq = self.emit("closed", Some(id), json!({"reason": reason, "reap_in_ms": deadline.at - now.awake}), now);
        apps.iter().for_each(|app| self.remove_view(id, app, seq, false));
        let closed = Closed { seq, by, deadline: Some(deadline), ..Closed::default() };
        self.change(id, |record| (record.closed, record.awaits_view) = (Some(closed), false));
        self.review(id, now);
    }

    /// Ends the undo window of a session that is closed and has exited. Any other is left as it is.
    pub fn discard(&mut self, id: SessionId, now: Now) {
        let deadline = self.after(now, Duration::ZERO);
        self.change(id, |record| {
            if let (Some(closed), Some(_)) = (&mut record.closed, &record.run.ended) {
                closed.deadline = Some(deadline);
            }
        });
    }

    /// Closes an exited session that has been replaced, which no bare undo is meant for.
    pub(in crate::core) fn close_displaced(&mut self, id: SessionId, reason: &str, now: Now) {
        self.close(id, None, reason, now);
        self.change(id, |record| record.dropped.values_mut().for_each(|dropped| dropped.duplicate = true));
    }

    /// Clears the deadline. If another session has taken its name meanwhile, it gets that name with a number.
    pub(super) fn reopen(&mut self, id: SessionId, reason: &str, now: Now) {
        if let Some(record) = self.session(id).filter(|record| record.closed.is_some()) {
            let name = self.free_name(record.name.as_str());
            self.change(id, |record| (record.closed, record.name, record.discard) = (None, name, false));
            self.emit("reopened", Some(id), json!({"reason": reason}), now);
        }
    }

    /// The app whose partial or unreadable inventory may have left out a view of this session.
    fn withheld_by<'a>(&self, record: &'a SessionRecord) -> Option<&'a String> {
        std::iter::once(&record.app)
            .chain(record.dropped.keys())
            .find(|app| self.apps.get(app).is_some_and(|app| app.withheld))
    }

    /// Why a session whose time is up stays, if it does.
    pub(super) fn reprieve(&self, record: &SessionRecord) -> Option<String> {
        if self.stopping {
            Some("control is stopping".to_owned())
        } else if let Some(app) = self.withheld_by(record) {
            Some(format!("the last inventory of {app} was partial or unreadable"))
        } else if self.clients_of(record).is_none() {
            Some("it is unverifiable".to_owned())
        } else if Core::is_being_killed(record) || (Core::is_killed(record) && !has_nothing_to_reap(record)) {
            Some("its processes are still being ended".to_owned())
        } else {
            None
        }
    }

    /// The deadline of a closed session has passed, and nothing speaks for keeping it.
    pub(super) fn reap(&mut self, id: SessionId, now: Now) {
        let Some(record) = self.session(id) else { return };
        if record.run.ended.is_some() {
            return self.delete(id, "it is closed, has exited, and its undo window has passed", now);
        }
        if record.run.foreign().is_some() {
            return self.delete(id, "it is closed, its undo window has passed, and its processes are not ours", now);
        }
        self.effects.push(Effect::Reap(Reap(record.run.incarnation)));
        self.mark_killed(id, "it was closed, and its undo window has passed", now);
    }

    fn mark_killed(&mut self, id: SessionId, reason: &str, now: Now) {
        let deadline = self.full_window(now);
        let begin = |record: &mut SessionRecord| {
            let closed = record.closed.as_mut().filter(|closed| closed.kill == Kill::No)?;
            (closed.kill, closed.deadline) = (Kill::Begun, closed.deadline.take().or(Some(deadline)));
            Some(())
        };
        if self.change(id, begin).flatten().is_some() {
            self.emit("killed", Some(id), json!({"reason": reason}), now);
        }
    }

    /// Decides, because somebody asks, to end a session's processes, and closes it.
    pub fn begin_kill(&mut self, id: SessionId, reason: &str, now: Now) -> Result<(), Error> {
        let record = self.find_id(id)?;
        self.check_not_foreign(record)?;
        if let (Liveness::Unverifiable, why) = self.liveness(record) {
            return Err(unverifiable(record, why));
        }
        self.close(id, None, reason, now);
        self.mark_killed(id, reason, now);
        Ok(())
    }

    pub fn is_killed(record: &SessionRecord) -> bool {
        record.closed.as_ref().is_some_and(|closed| closed.kill != Kill::No)
    }

    /// This stays so, with the deadline, until no process is left; so a kill that fails is tried again.
    pub fn is_being_killed(record: &SessionRecord) -> bool {
        record.closed.as_ref().is_some_and(|closed| closed.kill == Kill::Begun)
    }

    /// No process of a killed session is left.
    pub fn handle_swept(&mut self, id: SessionId) {
        self.change(id, |record| record.closed.as_mut().map(|closed| closed.kill = Kill::Done));
    }

    pub(super) fn delete(&mut self, id: SessionId, reason: &str, now: Now) {
        self.emit("deleted", Some(id), json!({"reason": reason}), now);
        let Some(record) = self.take(id) else { return };
        record.views.values().for_each(|view| self.tidy_workspace(&view.workspace));
        self.forget_input(id);
        self.attention.remove(&id);
        self.trackers.remove(&id);
        self.holds.remove(&id);
        self.pins.remove(&id);
        self.effects.extend(record.incarnations().map(Effect::DeleteHistory).chain([Effect::Deleted(id)]));
    }

    /// For a closed session that may yet be undone: the time until it goes.
    pub fn reap_in_ms(&self, record: &SessionRecord, now: Now) -> Option<u64> {
        Some(record.closed.as_ref()?.deadline.as_ref()?.at.saturating_sub(now.awake))
    }

    /// Why a session is being kept, or when it will go.
    pub fn retention(&self, record: &SessionRecord, now: Now) -> String {
        let expires =
            record.run.ended.as_ref().and_then(|ended| ended.expires.as_ref()).filter(|_| record.closed.is_none());
        let left = self.reap_in_ms(record, now).or(expires.map(|expires| expires.at.saturating_sub(now.awake)));
        let fate = if has_nothing_to_reap(record) { "deleted" } else { "reaped" };
        match (left, self.reprieve(record)) {
            (None, _) if record.run.ended.is_some() => {
                "kept until it is restored or closed, because it is lost".to_owned()
            }
            (Some(0), Some(why)) => format!("kept past its deadline, because {why}"),
            (Some(left), Some(why)) => format!("{fate} in {} at the earliest, because {why}", span(left)),
            (Some(left), None) if record.closed.is_some() => format!("closed, and {fate} in {}", span(left)),
            (Some(left), None) => format!("exited, and {fate} in {}", span(left)),
            (None, _) if !record.views.is_empty() => {
                format!(
                    "kept for its view in {}",
                    record.views.keys().map(String::as_str).collect::<Vec<&str>>().join(" and ")
                )
            }
            (None, _) if record.awaits_view => format!("kept until {} has restored its views", record.app),
            (None, _) if self.clients_of(record).is_some() => "kept while a client is attached".to_owned(),
            (None, _) => "kept, because it is unverifiable".to_owned(),
        }
    }
}
