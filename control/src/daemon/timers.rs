//! One timer for each purpose, so that a new deadline replaces the old. With none set, control sleeps.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use ptykeep_shared::ids::{Incarnation, SessionId};
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timer {
    /// Read its ring, or put it to rest.
    Terminal(Incarnation),
    /// Look at its agent.
    Agent(SessionId),
    /// Look for the processes of killed sessions.
    Sweep,
    /// Make commits safe, or try a failed one again.
    Store,
    /// Take what has been deleted out of the store's files.
    Scrub,
    /// Give freed memory back.
    Memory,
    /// Go on making room.
    Disk,
}

/// Times are milliseconds awake. Timers for the same time fire in the order in which they were set.
#[derive(Default)]
pub struct Timers {
    queue: BTreeMap<(u64, u64), Timer>,
    places: HashMap<Timer, (u64, u64)>,
    serial: u64,
    /// Tells the main loop that the first deadline has changed.
    pub moved: Rc<Notify>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, at: u64) {
        if self.next().is_none_or(|next| at < next) {
            self.moved.notify_one();
        }
        self.serial += 1;
        if let Some(old) = self.places.insert(timer, (at, self.serial)) {
            self.queue.remove(&old);
        }
        self.queue.insert((at, self.serial), timer);
    }

    pub fn no_later_than(&mut self, timer: Timer, at: u64) {
        if self.places.get(&timer).is_none_or(|(old, _)| at < *old) {
            self.set(timer, at);
        }
    }

    pub fn next(&self) -> Option<u64> {
        self.queue.keys().next().map(|(at, _)| *at)
    }

    pub fn take_due(&mut self, now: u64) -> Option<Timer> {
        let timer = self.queue.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.places.remove(&timer);
        Some(timer)
    }
}
