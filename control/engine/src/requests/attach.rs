//! What an attach changes. The snapshot is the shell's work, and the stream comes from the host.

use std::collections::BTreeMap;
use std::task::{Poll, ready};

use ptykeep_api::{Caller, Error, Liveness};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::size::Size;
use ptykeep_shared::wire::control::Request;

use crate::hosts::find::Find;
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::{edits, liveness, retention, tracking, views};
use crate::record::Found;
use crate::state::State;
use crate::state::receipts::Remembered;

/// Before the snapshot, which has to be of the size that it is painted at. Ends when its host has resized the terminal.
pub struct BeginAttach {
    found: Found,
    /// That of a client which is to drive.
    size: Option<Size>,
    find: Find,
}

impl BeginAttach {
    pub fn new(found: Found, size: Option<Size>) -> BeginAttach {
        BeginAttach { found, size, find: Find::verified(found.pinned()) }
    }
}

impl Job for BeginAttach {
    type Output = Result<(), Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        if let Some(size) = self.size.take()
            && let Ok(host) = liveness::live_host(state, self.found)
        {
            state.ask(host, Request::Resize((self.found.incarnation, size)));
        }
        ready!(self.find.poll(state, observer))?;
        Poll::Ready(liveness::check_not_foreign(state, state.find(&self.found.pinned())?))
    }
}

/// After the snapshot. A full disk keeps nobody from attaching, so this does not wait for its commit to succeed.
pub struct FinishAttach {
    pub id: SessionId,
    pub drives: bool,
    /// Under which a repeat finds the session.
    pub key: Option<String>,
    pub driver_env: Option<BTreeMap<String, String>>,
}

impl Job for FinishAttach {
    type Output = Result<(), Error>;

    fn poll(&mut self, state: &mut State, _: &mut dyn Observer) -> Poll<Self::Output> {
        let record: &SessionRecord = state.find_id(self.id)?;
        if liveness::of(state, record).0 == Liveness::Unverifiable {
            liveness::check_live(state, record)?;
        }
        let may_be_undone: bool = record.closed.is_some() && record.run.ended.is_none();
        // Who only watches leaves a session closed, and so does an undo that is refused. It is kept while they are attached.
        retention::extend_window(state, self.id);
        state.receipts.remember(self.key.as_ref(), Remembered::Session(self.id), &mut state.ids);
        if let Some(env) = self.driver_env.take() {
            edits::set_driver_env(state, self.id, env);
        }
        if self.drives {
            tracking::handle_attention_seen(state, self.id);
            if may_be_undone {
                let _ = views::undo(state, self.id, &Caller::default());
            }
        }
        Poll::Ready(Ok(()))
    }
}
