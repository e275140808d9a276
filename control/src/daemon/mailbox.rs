//! How tasks reach a value that a loop on the same thread owns.

use std::pin::Pin;
use std::rc::Rc;

use tokio::sync::{Semaphore, mpsc, oneshot};

/// A result may be large, and counts against no limit until its task has taken it. So only this many calls are under way.
const MOST_CALLS: usize = 64;

pub type Letter<T> = Box<dyn FnOnce(&mut T)>;
pub type Inbox<T> = mpsc::UnboundedReceiver<Letter<T>>;

/// Each task waits for its answer before it sends more, so the tasks' number bounds the queue.
pub struct Mailbox<T> {
    sender: mpsc::UnboundedSender<Letter<T>>,
    calls: Rc<Semaphore>,
}

impl<T> Clone for Mailbox<T> {
    fn clone(&self) -> Mailbox<T> {
        Mailbox { sender: self.sender.clone(), calls: Rc::clone(&self.calls) }
    }
}

impl<T> Mailbox<T> {
    pub fn open() -> (Mailbox<T>, Inbox<T>) {
        let (sender, inbox) = mpsc::unbounded_channel();
        (Mailbox { sender, calls: Rc::new(Semaphore::new(MOST_CALLS)) }, inbox)
    }

    /// Has the loop run `act` in its next turn.
    pub fn post(&self, act: impl FnOnce(&mut T) + 'static) {
        // The loop ends only with the process.
        let _ = self.sender.send(Box::new(act));
    }

    /// Has the loop run `act`, and gives the result once that turn is over.
    pub async fn call<R: 'static>(&self, act: impl FnOnce(&mut T) -> R + 'static) -> R {
        let _place = self.calls.acquire().await;
        let (sender, result) = oneshot::channel();
        self.post(move |value| {
            if !sender.is_closed() {
                let _ = sender.send(act(value));
            }
        });
        received(result).await
    }
}

/// Waits for ever if the loop has ended, since the process then does.
pub async fn received<R>(result: oneshot::Receiver<R>) -> R {
    match result.await {
        Ok(result) => result,
        Err(_) => std::future::pending().await,
    }
}

/// Runs a task whose panic ends control. Its state would be in doubt, and a new control loses nothing.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    spawn_boxed(Box::pin(task));
}

/// One copy of tokio's task code serves all callers.
fn spawn_boxed(task: Pin<Box<dyn Future<Output = ()>>>) {
    let task = tokio::task::spawn_local(task);
    tokio::task::spawn_local(async {
        if task.await.is_err_and(|error| error.is_panic()) {
            std::process::exit(70);
        }
    });
}
