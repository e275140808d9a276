//! Keeps a session's record until the requests that have found it are answered, however short its deadline is.

use std::cell::RefCell;
use std::rc::Rc;

use ptykeep_shared::ids::SessionId;
use tokio::sync::Notify;

use super::{Daemon, Handle};
use crate::core::Pin;

struct Subjects {
    pins: RefCell<Vec<Pin>>,
    changed: Rc<Notify>,
}

/// A deletion may be overdue by now.
impl Drop for Subjects {
    fn drop(&mut self) {
        if !self.pins.take().is_empty() {
            self.changed.notify_waiters();
        }
    }
}

tokio::task_local! {
    static SUBJECTS: Subjects;
}

impl Handle {
    /// Runs one request.
    pub(super) async fn keeping_subjects<T>(&self, request: impl Future<Output = T>) -> T {
        let changed: Rc<Notify> = Rc::clone(&self.get().changed);
        SUBJECTS.scope(Subjects { pins: RefCell::default(), changed }, request).await
    }
}

impl Daemon {
    /// Does nothing outside a request.
    pub(super) fn keep_for_request(&mut self, id: SessionId) {
        let _ = SUBJECTS.try_with(|subjects| subjects.pins.borrow_mut().push(self.core.pin(id)));
    }
}
