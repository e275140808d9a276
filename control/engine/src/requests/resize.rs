//! `session.resize`. It does no harm twice, so it is asked for until the ring shows it, whichever daemon dies meanwhile.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Resize};
use ptykeep_shared::ids::{HostId, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::wire::control::Request;

use crate::hosts::find::Find;
use crate::job::Job;
use crate::observer::{Observer, RingState};
use crate::policy::liveness;
use crate::record::Found;
use crate::state::State;
use crate::state::receipts::Remembered;

const ATTEMPTS: usize = 5;

pub struct ResizeSession {
    request: Resize,
    key: Option<String>,
    attempts: usize,
    find: Option<Find>,
}

impl ResizeSession {
    pub fn new(request: Resize, key: Option<String>) -> ResizeSession {
        ResizeSession { request, key, attempts: 0, find: None }
    }
}

impl Job for ResizeSession {
    type Output = Result<SessionId, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        let Resize { which, size } = &self.request;
        loop {
            let earlier: Option<SessionId> = state.receipts.session(self.key.as_ref());
            let find: &mut Find =
                self.find.get_or_insert_with(|| Find::verified(earlier.map_or(which.clone(), Into::into)));
            let found: Found = ready!(find.poll(state, observer))?;
            let ring: Option<RingState> = observer.ring(found.incarnation);
            let shown: Size = ring.map_or(state.find_id(found.id)?.run.size, |ring| ring.size);
            if earlier.is_some() || (self.attempts > 0 && shown == *size) {
                state.receipts.remember_at_once(self.key.as_ref(), Remembered::Session(found.id), &mut state.ids);
                return Poll::Ready(Ok(found.id));
            }
            if self.attempts == ATTEMPTS {
                return Poll::Ready(Err(Code::OutcomeUnknown.error("the host has not confirmed the new size")));
            }
            let host: HostId = liveness::live_host(state, found)?;
            if ring.is_some_and(|ring| ring.has_driver) {
                return Poll::Ready(Err(Code::Conflict
                    .error(format!("an attached terminal sets the size of {}: `detach` it first", which.session))));
            }
            state.ask(host, Request::Resize((found.incarnation, *size)));
            (self.find, self.attempts) = (Some(Find::verified(found.pinned())), self.attempts + 1);
        }
    }
}
