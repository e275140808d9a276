//! One timer for each purpose, so that a new deadline replaces the old.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

/// Times are milliseconds awake. Timers for the same time fire in the order in which they were set.
pub struct Timers<T> {
    queue: BTreeMap<(u64, u64), T>,
    places: HashMap<T, (u64, u64)>,
    serial: u64,
}

impl<T: Copy + Eq + Hash> Timers<T> {
    pub fn new() -> Timers<T> {
        Timers { queue: BTreeMap::new(), places: HashMap::new(), serial: 0 }
    }

    pub fn set(&mut self, timer: T, at: u64) {
        self.serial += 1;
        if let Some(old) = self.places.insert(timer, (at, self.serial)) {
            self.queue.remove(&old);
        }
        self.queue.insert((at, self.serial), timer);
    }

    pub fn no_later_than(&mut self, timer: T, at: u64) {
        if self.places.get(&timer).is_none_or(|(old, _)| at < *old) {
            self.set(timer, at);
        }
    }

    pub fn next(&self) -> Option<u64> {
        self.queue.keys().next().map(|(at, _)| *at)
    }

    /// Those that are due, which stay set.
    pub fn due(&self, now: u64) -> impl Iterator<Item = T> {
        self.queue.range(..=(now, u64::MAX)).map(|(_, timer)| *timer)
    }

    pub fn take_due(&mut self, now: u64) -> Option<T> {
        let timer: T = self.queue.first_entry().filter(|first| first.key().0 <= now)?.remove();
        self.places.remove(&timer);
        Some(timer)
    }
}
