//! Queued input: its methods, and the task that delivers a session's queue.

use std::rc::Rc;

use ptykeep_api::{Code, Error, ListPending, Pending, Queue, Queued, Send, Sent};
use ptykeep_migration::record::PendingRecord;
use ptykeep_shared::ids::{ClientId, SessionId};

use super::message::is_message;
use super::send::{IsWanted, check_input, send_input};
use super::{Found, Key};
use crate::core::Core;
use crate::daemon::start::spawn;
use crate::daemon::waiters::Topic;
use crate::daemon::{Daemon, Handle};
use crate::time::Now;

pub async fn queue(handle: &Handle, params: Queue, key: Key<'_>) -> Result<Queued, Error> {
    check_input(&params.input)?;
    if params.input.now {
        return Err(Code::BadInput.error("input cannot both be queued and be written at once"));
    }
    let id = params.input.id.clone().or(key.cloned()).unwrap_or_else(|| ClientId::random().to_string());
    let enqueue = |daemon: &mut Daemon, found: Found| {
        if is_message(&params.input.text, &params.input.keys) && daemon.recipient(found.incarnation).is_some() {
            Core::check_not_blank(&params.input)?;
        }
        daemon.core.queue(found.id, (id.clone(), &params.input), params.idle_ms, Now::read())?;
        daemon.address_to_agent(found, &Core::key_of_id(found.id, &id));
        Ok(())
    };
    let session = handle.once(&params.input.which, key, enqueue).await?;
    let session = handle.get().show(session, false)?;
    Ok(Queued {
        id,
        sent: Sent { offset: session.offset, incarnation: session.incarnation, queued: true, message_id: None },
    })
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
            if input.message.is_some() {
                self.deliver_to_agent(input).await;
            } else {
                self.deliver_when_idle(input).await;
            }
            tokio::task::yield_now().await;
        }
    }

    async fn deliver_when_idle(&self, input: PendingRecord) {
        let found = Found { id: input.session, incarnation: input.incarnation };
        let order = input.order;
        let is_next = move |daemon: &Daemon| daemon.core.next_input(found.id).is_some_and(|next| next.order == order);
        // What a control before this one has begun to send goes on at once.
        if self.get().core.send(&input.key).is_none() {
            tokio::select! {
                _ = self.wait_for_quiet(found, input.idle_ms, None) => {}
                _ = self.watch(Topic::Session(found.id), None, |daemon| (!is_next(daemon)).then_some(())) => return,
            }
        }
        let request = Send::new(found.pinned()).text(input.text.clone()).paste(input.paste).keys(input.keys.clone());
        let (key, is_for_shell) = (input.key.clone(), Core::is_resume_line(&input));
        let is_wanted: IsWanted = Rc::new(move |daemon| {
            // An agent may have come into the foreground meanwhile.
            let is_wanted = is_next(daemon) && (is_for_shell || !daemon.address_to_agent(found, &key));
            if is_wanted {
                daemon.core.handle_input(found.id, Now::read());
            }
            is_wanted
        });
        let result = send_input(self, &request.id(&input.id), None, is_wanted).await;
        if self.get().core.queued_input(&input.key).is_some_and(|input| input.message.is_some()) {
            return;
        }
        match result {
            // It stays queued, or is held because its program has gone.
            Err(Error { code: Code::Unverifiable, .. } | Error { code: Code::Ended, count: Some(0), .. }) => {}
            Err(Error { count: None, .. }) if !is_next(&self.get()) => {}
            result => self.get().core.handle_delivery(&input.key, result.err().map(|error| error.message), Now::read()),
        }
    }
}
