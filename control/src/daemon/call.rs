//! One request's way to the engine, and the waits of long reads.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use ptykeep_engine::Submit;
use ptykeep_engine::engine::Input;
use ptykeep_engine::state::pins::RequestId;
use ptykeep_engine::state::waits::Topic;
use ptykeep_shared::ids::ClientId;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use crate::daemon::budget::Budget;
use crate::daemon::mailbox;
use crate::daemon::parts::{Daemon, Handle};

/// Tells the engine when its request has ended.
struct OpenRequest {
    handle: Handle,
    id: RequestId,
    has_submitted: Cell<bool>,
    unanswered: Cell<usize>,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let (id, is_abandoned): (RequestId, bool) = (self.id, self.unanswered.get() > 0);
        if self.has_submitted.get() {
            self.handle.post(move |daemon| {
                daemon.tell(Input::RequestEnded(id));
                if is_abandoned {
                    daemon.replies.retain(|_, reply| !reply.is_closed());
                }
            });
        }
    }
}

/// A request that is being served. The sessions that its jobs find keep their records until it is dropped.
#[derive(Clone)]
pub struct Call {
    request: Rc<OpenRequest>,
    /// The process at the other end, if it can be seen from here.
    pub peer: Option<u32>,
    /// Its idempotency key.
    pub key: Option<String>,
    /// The memory that all callers share.
    pub budget: Budget,
}

pub fn after(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

impl Call {
    pub fn new(handle: &Handle) -> Call {
        let (handle, id) = (handle.clone(), RequestId(ClientId::random().0));
        Call {
            request: Rc::new(OpenRequest { handle, id, has_submitted: Cell::new(false), unanswered: Cell::new(0) }),
            peer: None,
            key: None,
            budget: Budget::default(),
        }
    }

    /// Has the loop run `act`, and gives the result after that turn's commit.
    pub async fn with<T: 'static>(&self, act: impl FnOnce(&mut Daemon) -> T + 'static) -> T {
        self.request.handle.call(act).await
    }

    /// Has the engine run a job.
    pub async fn run<J: Submit>(&self, job: J) -> J::Output {
        let (request, (sender, output)) = (&self.request, oneshot::channel());
        let id: RequestId = request.id;
        request.has_submitted.set(true);
        request.unanswered.update(|count| count + 1);
        request.handle.post(move |daemon| drop(daemon.replies.insert(daemon.engine.submit(id, job), sender)));
        let output = mailbox::received(output).await;
        request.unanswered.update(|count| count - 1);
        *output.downcast().expect("a job's reply is its output")
    }

    /// Waits until `look` finds something, and gives `None` at the deadline. Only a change in `topic` makes it look again.
    pub async fn watch<T: 'static>(
        &self,
        topic: Topic,
        deadline: Option<Instant>,
        mut look: impl FnMut(&mut Daemon) -> Option<T> + 'static,
    ) -> Option<T> {
        loop {
            let is_late: bool = deadline.is_some_and(|deadline| deadline <= Instant::now());
            let look_or_wait = move |daemon: &mut Daemon| {
                let found: Result<T, watch::Receiver<()>> =
                    look(daemon).ok_or_else(|| daemon.waiters.entry(topic).or_default().subscribe());
                (look, found)
            };
            let (same_look, found) = self.with(look_or_wait).await;
            look = same_look;
            match (found, deadline) {
                (Ok(found), _) => return Some(found),
                (Err(_), _) if is_late => return None,
                (Err(mut change), Some(deadline)) => drop(tokio::time::timeout_at(deadline, change.changed()).await),
                (Err(mut change), None) => drop(change.changed().await),
            }
        }
    }
}
