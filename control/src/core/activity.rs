//! Keeps each session's [`Tracker`], and turns its updates into records and events.

use ptykeep_api::{AttentionKind, Cause, Exit};
use ptykeep_migration::record::SessionRecord;
use ptykeep_screen::Sign;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use serde_json::json;

use super::Core;
use crate::activity::{Foreground, Tracker, Update};
use crate::time::Now;

/// How much of what a session's output has shown is in the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stored {
    All,
    /// The signs up to this offset.
    UpTo(Offset),
    /// It is on its way to a commit.
    Uncommitted,
}

fn load(record: &SessionRecord, now: Now) -> Tracker {
    let mut tracker = Tracker::new(record.activity.as_deref().cloned().unwrap_or_default(), now);
    tracker.handle_incarnation(record.run.incarnation);
    if record.run.ended.is_some() || record.run.host().is_none() {
        tracker.handle_exit(None, now);
    }
    tracker
}

impl Core {
    /// Whether a session has ever given a sign.
    pub fn is_tracked(&self, id: SessionId) -> bool {
        self.trackers.contains_key(&id) || self.session(id).is_some_and(|record| record.activity.is_some())
    }

    /// Looks at a session's tracker, which may be ahead of its record.
    pub fn with_tracker<T>(&self, record: &SessionRecord, now: Now, look: impl FnOnce(&Tracker) -> T) -> T {
        match self.trackers.get(&record.id) {
            Some(tracker) => look(tracker),
            None => look(&load(record, now)),
        }
    }

    /// Tells a session's tracker something, and publishes what comes of it unless that has to wait.
    pub fn track<T>(&mut self, id: SessionId, now: Now, change: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
        self.track_and_publish(id, false, now, change)
    }

    /// Like [`Core::track`], for a change that cannot be found in the output again, and so is published at once.
    pub fn track_at_once<T>(&mut self, id: SessionId, now: Now, change: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
        self.track_and_publish(id, true, now, change)
    }

    fn track_and_publish<T>(
        &mut self,
        id: SessionId,
        is_urgent: bool,
        now: Now,
        change: impl FnOnce(&mut Tracker) -> T,
    ) -> Option<T> {
        let record = self.sessions.get(&id)?;
        let tracker = self.trackers.entry(id).or_insert_with(|| Box::new(load(record, now)));
        tracker.handle_incarnation(record.run.incarnation);
        let result = change(tracker);
        let Some(Update { record, has_new_state, has_new_attention }) = tracker.poll_update(is_urgent, now) else {
            return Some(result);
        };
        let (activity, turns, attention) = (tracker.activity(), tracker.turns(), tracker.attention());
        self.change(id, |session| session.activity = Some(Box::new(record)));
        if has_new_state {
            self.emit(
                "activity",
                Some(id),
                json!({"activity": activity, "state": activity.state, "turns": turns}),
                now,
            );
        }
        match attention {
            _ if !has_new_attention => {}
            None => drop(self.emit("seen", Some(id), json!({}), now)),
            // These have events of their own.
            Some(it)
                if matches!(it.kind, AttentionKind::Bell | AttentionKind::Notification | AttentionKind::Failed) => {}
            Some(it) => {
                self.emit("attention", Some(id), json!({"kind": it.kind, "title": it.title, "body": it.body}), now);
            }
        }
        Some(result)
    }

    /// A session's output has a sign that ends at `end`. Gives whether it told anything new.
    pub fn handle_sign(
        &mut self,
        id: SessionId,
        sign: Sign,
        end: Offset,
        foreground: Foreground<'_>,
        now: Now,
    ) -> bool {
        let call = match &sign {
            // Most titles are shells', and their sessions need no tracker.
            Sign::Title(_) if foreground.signals.is_none() => return false,
            Sign::Title(_) | Sign::Status(_) => None,
            Sign::Bell => Some(None),
            Sign::Notification(it) => Some(Some((it.title.clone(), it.body.clone()))),
        };
        let is_new = self.track(id, now, |tracker| tracker.handle_sign(sign, end, foreground, now)) == Some(true);
        if is_new && let Some(notification) = call {
            self.handle_attention(id, notification, now);
        }
        is_new
    }

    /// Output before `end` has not been looked at for signs, and cannot be any more.
    pub fn handle_missed_signs(&mut self, incarnation: Incarnation, end: Offset, now: Now) {
        if let Some(id) = self.session_of(incarnation).map(|record| record.id).filter(|&id| self.is_tracked(id)) {
            self.track_at_once(id, now, |tracker| tracker.handle_gap(end, now));
        }
    }

    /// Somebody has looked at a session.
    pub fn handle_attention_seen(&mut self, id: SessionId, now: Now) {
        if self.is_tracked(id) {
            self.track_at_once(id, now, Tracker::handle_seen);
        }
    }

    /// Control has typed into a session for somebody.
    pub fn handle_input(&mut self, id: SessionId, now: Now) {
        if self.is_tracked(id) {
            self.track(id, now, Tracker::handle_input);
        }
    }

    /// A session has a new incarnation.
    pub(super) fn restart_activity(&mut self, id: SessionId, now: Now) {
        if self.is_tracked(id) {
            self.track_at_once(id, now, |_| {});
        }
    }

    /// A session's program has ended. That is a failure only if nobody has closed it.
    pub(super) fn end_activity(&mut self, id: SessionId, exit: &Exit, now: Now) {
        let is_open = self.session(id).is_some_and(|record| record.closed.is_none());
        let failure = match (exit.code, &exit.signal) {
            _ if !is_open || exit.cause != Cause::Reported => None,
            (Some(code @ 1..), _) => Some(format!("exited {code}")),
            (_, signal) => signal.as_ref().map(|signal| format!("exited {signal}")),
        };
        if failure.is_some() || self.is_tracked(id) {
            self.track_at_once(id, now, |tracker| tracker.handle_exit(failure, now));
        }
    }

    /// When a session's tracker has an update that has had to wait, in milliseconds awake.
    pub fn activity_due(&self, id: SessionId) -> Option<u64> {
        self.trackers.get(&id)?.update_due()
    }

    pub fn stored_activity(&self, id: SessionId) -> Stored {
        let stored = self.session(id).and_then(|record| record.activity.as_ref());
        match self.activity_due(id) {
            _ if self.sessions.is_touched(&id) => Stored::Uncommitted,
            Some(_) => Stored::UpTo(stored.map_or(Offset(0), |record| record.offset)),
            None => Stored::All,
        }
    }
}
