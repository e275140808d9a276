//! Tasks by what they wait for, so that a change wakes only those that it concerns.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use ptykeep_shared::ids::SessionId;
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// A session's output, its record, its queue and its events.
    Session(SessionId),
    /// The event log.
    Events,
}

/// Has an entry for a topic only while a task waits for it.
#[derive(Clone, Default)]
pub struct Waiters(Rc<RefCell<HashMap<Topic, Weak<Waiter>>>>);

/// Shared by the tasks that wait for one topic.
pub struct Waiter {
    pub woken: Notify,
    topic: Topic,
    all: Waiters,
}

impl Waiters {
    pub fn add(&self, topic: Topic) -> Rc<Waiter> {
        let known: Option<Rc<Waiter>> = self.0.borrow().get(&topic).and_then(Weak::upgrade);
        known.unwrap_or_else(|| {
            let waiter: Rc<Waiter> = Rc::new(Waiter { woken: Notify::new(), topic, all: self.clone() });
            self.0.borrow_mut().insert(topic, Rc::downgrade(&waiter));
            waiter
        })
    }

    pub fn wake(&self, topic: Topic) {
        if let Some(waiter) = self.0.borrow().get(&topic).and_then(Weak::upgrade) {
            waiter.woken.notify_waiters();
        }
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.all.0.borrow_mut().remove(&self.topic);
    }
}
