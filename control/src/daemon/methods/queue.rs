//! Queued input: its methods, and the task that delivers a session's queue.

use ptykeep_migration::record::PendingRecord;
use ptykeep_shared::api::{Code, Error, ListPending, Pending, Queue, Queued, Send, Sent};
use ptykeep_shared::ids::{ClientId, SessionId};

use super::send::{check_input, send_input};
use super::{Found, Key};
use crate::daemon::start::spawn;
use crate::daemon::{Daemon, Handle};
use crate::time::Now;

pub async fn queue(handle: &Handle, params: Queue, key: Key<'_>) -> Result<Queued, Error> {
    check_input(&params.input)?;
    let id = params.input.id.clone().or(key.cloned()).unwrap_or_else(|| ClientId::random().to_string());
    let enqueue = |daemon: &mut Daemon, found: Found| {
        daemon.core.queue(found.id, (id.clone(), &params.input), params.idle_ms, Now::read())
    };
    let session = handle.once(&params.input.which, key, enqueue).await?;
    let session = handle.get().show(session, false)?;
    Ok(Queued { id, sent: Sent { offset: session.offset, incarnation: session.incarnation } })
}

pub async fn pending(handle: &Handle, params: ListPending, key: Key<'_>) -> Result<Vec<Pending>, Error> {
    let change = |daemon: &mut Daemon, found: Found| {
        params.cancel.iter().try_for_each(|id| daemon.core.cancel_input(found.id, id, Now::read()))?;
        params.requeue.iter().try_for_each(|id| daemon.core.requeue_input(found.id, id, Now::read()))
    };
    let id = match params.cancel.is_some() || params.requeue.is_some() {
        true => handle.once(&params.which, key, change).await?,
        false => handle.find(&params.which).await?.id,
    };
    Ok(handle.get().core.pending(id))
}

impl Daemon {
    pub(in crate::daemon) fn begin_delivery(&mut self, id: SessionId) {
        if self.delivering.insert(id) {
            spawn(self.handle().deliver_queue(id));
        }
    }
}

impl Handle {
    async fn deliver_queue(self, id: SessionId) {
        loop {
            let next = {
                let mut daemon = self.get();
                daemon.core.settle_delivered(id, Now::read());
                daemon.commit_quietly();
                daemon.core.next_input(id).cloned()
            };
            let Some(input) = next else {
                self.get().delivering.remove(&id);
                return;
            };
            self.deliver_when_idle(input).await;
            tokio::task::yield_now().await;
        }
    }

    async fn deliver_when_idle(&self, input: PendingRecord) {
        let found = Found { id: input.session, incarnation: input.incarnation };
        let is_next = |daemon: &Daemon| daemon.core.next_input(found.id).is_some_and(|next| next.order == input.order);
        // What a control before this one has begun to send goes on at once.
        if self.get().core.send(&input.key).is_none() {
            tokio::select! {
                _ = self.wait_for_quiet(found, input.idle_ms, None) => {}
                _ = self.until(None, |daemon| (!is_next(daemon)).then_some(())) => return,
            }
        }
        let (text, keys, id) = (input.text.clone(), input.keys.clone(), Some(input.id.clone()));
        let request = Send { which: found.pinned(), text, paste: input.paste, keys, id };
        match send_input(self, &request, None, is_next).await {
            // It stays queued, or is held because its program has gone.
            Err(Error { code: Code::Unverifiable, .. } | Error { code: Code::Ended, count: Some(0), .. }) => {}
            Err(Error { count: None, .. }) if !is_next(&self.get()) => {}
            result => self.get().core.handle_delivery(&input.key, result.err().map(|error| error.message), Now::read()),
        }
    }
}
