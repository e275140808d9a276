//! What has been decided and may not be done yet.

use std::collections::BTreeSet;

use ptykeep_shared::ids::{Incarnation, SessionId};

use crate::effect::Effect;

/// Work that the engine begins for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// End the processes of a session whose undo window has passed.
    Reap(Incarnation),
    /// Deliver a session's queue.
    Deliver(SessionId),
}

/// No effect leaves before a commit of the step that made it has been tried. One that [needs](Effect::needs_commit) the commit
/// stays until a commit succeeds, and so does a task that was added with [`Outbox::start_after_commit`].
#[derive(Default)]
pub struct Outbox {
    decided: Vec<Effect>,
    /// They need a commit, and none has succeeded since they were decided.
    withheld: Vec<Effect>,
    /// The terminals of those that are a `Release`, which is decided again at each look at the ring.
    withheld_releases: BTreeSet<Incarnation>,
    released: Vec<Effect>,
    withheld_tasks: Vec<Task>,
    tasks: Vec<Task>,
}

impl Outbox {
    pub(crate) fn push(&mut self, effect: Effect) {
        self.decided.push(effect);
    }

    pub(crate) fn extend(&mut self, effects: impl IntoIterator<Item = Effect>) {
        self.decided.extend(effects);
    }

    /// For a terminal whose end has turned out not to be recorded after all.
    pub(crate) fn withdraw_release(&mut self, incarnation: Incarnation) {
        self.withheld_releases.remove(&incarnation);
        self.decided.retain(|effect| !matches!(effect, Effect::Release(released) if *released == incarnation));
    }

    pub(crate) fn start(&mut self, task: Task) {
        self.tasks.push(task);
    }

    pub(crate) fn start_after_commit(&mut self, task: Task) {
        self.withheld_tasks.push(task);
    }

    pub fn has_work(&self) -> bool {
        !self.decided.is_empty() || !self.tasks.is_empty()
    }

    /// Follows each commit, and each step that has left nothing to commit. `is_stored` says that the store has every change.
    pub(crate) fn release(&mut self, is_stored: bool) {
        if is_stored {
            self.released.extend(std::mem::take(&mut self.withheld_releases).into_iter().map(Effect::Release));
            self.released.append(&mut self.withheld);
            self.tasks.append(&mut self.withheld_tasks);
        }
        for effect in self.decided.drain(..) {
            if is_stored || !effect.needs_commit() {
                self.released.push(effect);
            } else if let Effect::Release(incarnation) = effect {
                self.withheld_releases.insert(incarnation);
            } else {
                self.withheld.push(effect);
            }
        }
    }

    pub(crate) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.released)
    }

    pub(crate) fn take_tasks(&mut self) -> Vec<Task> {
        std::mem::take(&mut self.tasks)
    }
}
