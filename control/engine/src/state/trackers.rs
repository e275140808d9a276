//! The activity of each session that has given a sign since this control began.

use std::collections::HashMap;

use ptykeep_api::AttentionKind;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};

use crate::activity::Tracker;
use crate::time::Now;

/// A session's bells make one event in this time, and so do its notifications.
const ATTENTION_EVERY_MS: u64 = 1000;

struct Tracked {
    tracker: Tracker,
    /// When its last bell and its last notification were logged, in milliseconds awake.
    bell_at: Option<u64>,
    notification_at: Option<u64>,
}

/// A tracker may be ahead of its session's record. A new control then finds the rest in the ring, from `unstored` on.
#[derive(Default)]
pub struct Trackers {
    tracked: HashMap<SessionId, Box<Tracked>>,
    unstored: HashMap<Incarnation, Offset>,
}

fn load(record: &SessionRecord, now: Now) -> Tracker {
    let mut tracker: Tracker = Tracker::new(record.activity.as_deref().cloned().unwrap_or_default(), now);
    tracker.handle_incarnation(record.run.incarnation);
    if record.run.ended.is_some() || record.run.host().is_none() {
        tracker.handle_exit(None, now);
    }
    tracker
}

impl Trackers {
    pub fn has_signs(&self, record: &SessionRecord) -> bool {
        record.activity.is_some() || self.tracked.contains_key(&record.id)
    }

    pub fn look<T>(&self, record: &SessionRecord, now: Now, look: impl FnOnce(&Tracker) -> T) -> T {
        match self.tracked.get(&record.id) {
            Some(tracked) => look(&tracked.tracker),
            None => look(&load(record, now)),
        }
    }

    /// When a session's tracker has an update that has had to wait, in milliseconds awake.
    pub fn update_due(&self, id: SessionId) -> Option<u64> {
        self.tracked.get(&id)?.tracker.update_due()
    }

    /// Where a new control has to begin, to find the signs that are not stored yet.
    pub fn unstored_from(&self, incarnation: Incarnation) -> Option<Offset> {
        self.unstored.get(&incarnation).copied()
    }

    pub(crate) fn set_unstored_from(&mut self, incarnation: Incarnation, from: Option<Offset>) {
        match from {
            Some(from) => self.unstored.insert(incarnation, from),
            None => self.unstored.remove(&incarnation),
        };
    }

    /// A session's tracker, which is made if need be.
    pub(crate) fn of(&mut self, record: &SessionRecord, now: Now) -> &mut Tracker {
        let new = || Box::new(Tracked { tracker: load(record, now), bell_at: None, notification_at: None });
        let tracker: &mut Tracker = &mut self.tracked.entry(record.id).or_insert_with(new).tracker;
        tracker.handle_incarnation(record.run.incarnation);
        tracker
    }

    /// Whether a bell or a notification is to be logged now.
    pub(crate) fn admit_call(&mut self, id: SessionId, kind: AttentionKind, now: Now) -> bool {
        let Some(tracked) = self.tracked.get_mut(&id) else { return false };
        let last: &mut Option<u64> =
            if kind == AttentionKind::Bell { &mut tracked.bell_at } else { &mut tracked.notification_at };
        let is_due: bool = last.is_none_or(|last| now.awake >= last + ATTENTION_EVERY_MS);
        if is_due {
            *last = Some(now.awake);
        }
        is_due
    }

    pub(crate) fn remove(&mut self, id: SessionId) {
        self.tracked.remove(&id);
    }
}
