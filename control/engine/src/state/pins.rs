//! The sessions that requests under way are about.

use std::collections::{BTreeSet, HashMap};

use ptykeep_shared::ids::SessionId;

/// Names a request, from its first job until the shell says that it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub u64);

/// A pinned session's record is not deleted, however short its deadline is. No pin outlasts its request.
#[derive(Default)]
pub struct Pins {
    by_request: HashMap<RequestId, BTreeSet<SessionId>>,
    counts: HashMap<SessionId, usize>,
}

impl Pins {
    pub fn is_pinned(&self, id: SessionId) -> bool {
        self.counts.contains_key(&id)
    }

    pub(crate) fn begin_request(&mut self, request: RequestId) {
        self.by_request.entry(request).or_default();
    }

    /// Does nothing for a request that has ended.
    pub(crate) fn add(&mut self, request: RequestId, id: SessionId) {
        if self.by_request.get_mut(&request).is_some_and(|pinned| pinned.insert(id)) {
            *self.counts.entry(id).or_default() += 1;
        }
    }

    pub(crate) fn end_request(&mut self, request: RequestId) {
        for id in self.by_request.remove(&request).unwrap_or_default() {
            match self.counts.get_mut(&id) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.counts.remove(&id)),
            }
        }
    }
}
