//! Finds the session that a request is about, as it is at this moment.

use std::task::{Poll, ready};

use ptykeep_api::{Error, Which};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;

use crate::effect::{Probe, ProbeId};
use crate::hosts::verify::{ANSWER_TIMEOUT_MS, Scope, Verify};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::liveness;
use crate::record::Found;
use crate::state::State;
use crate::state::waits::Topic;

enum Stage {
    Begin,
    Verify(Verify),
    /// Until a start of the session is over, or this deadline.
    AwaitStart(u64),
    ReadRing(Found, ProbeId),
}

/// Finds a session once any start of it is over, pins it, and has its ring read.
pub struct Find {
    which: Which,
    asks_owner: bool,
    stage: Stage,
}

impl Find {
    pub fn new(which: Which) -> Find {
        Find { which, asks_owner: false, stage: Stage::Begin }
    }

    /// This asks its owner first, so that its liveness is that of this moment.
    pub fn verified(which: Which) -> Find {
        Find { which, asks_owner: true, stage: Stage::Begin }
    }
}

impl Job for Find {
    type Output = Result<Found, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            let record: Option<&SessionRecord> = state.sessions.lookup(&self.which.session);
            self.stage = match &mut self.stage {
                Stage::Begin => match record {
                    Some(record) if self.asks_owner => Stage::Verify(Verify::new(Scope::Owners(vec![record.id]))),
                    _ => Stage::AwaitStart(state.now.awake + ANSWER_TIMEOUT_MS),
                },
                Stage::Verify(verify) => {
                    ready!(verify.poll(state, observer));
                    Stage::AwaitStart(state.now.awake + ANSWER_TIMEOUT_MS)
                }
                Stage::AwaitStart(deadline) => {
                    let starting: Option<SessionId> =
                        record.filter(|record| record.starting.is_some()).map(|record| record.id);
                    if let Some(id) = starting
                        && !state.has_passed(*deadline)
                    {
                        return state.wait_for(Topic::Session(id));
                    }
                    let found: Found = Found::of(state.find(&self.which)?);
                    state.pin(found.id);
                    Stage::ReadRing(found, state.probe(Probe::ReadRings(vec![found.incarnation])))
                }
                Stage::ReadRing(found, reading) => return state.answer(*reading).map(|_| Ok(*found)),
            };
        }
    }
}

/// Finds a session for a request about its output. That of a session which another tool runs is not seen here.
pub struct FindHistory {
    find: Find,
    /// For a session without a history, whose owner is asked what to say about it.
    foreign: Option<(Found, Verify)>,
}

impl FindHistory {
    pub fn new(which: Which) -> FindHistory {
        FindHistory { find: Find::new(which), foreign: None }
    }
}

impl Job for FindHistory {
    type Output = Result<Found, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        let (found, verify) = match &mut self.foreign {
            Some(foreign) => foreign,
            None => {
                let found: Found = ready!(self.find.poll(state, observer))?;
                if !state.sessions.get(found.id).is_some_and(|record| record.run.lacks_history()) {
                    return Poll::Ready(Ok(found));
                }
                self.foreign.insert((found, Verify::new(Scope::Panes(vec![found.id]))))
            }
        };
        ready!(verify.poll(state, observer));
        Poll::Ready(liveness::check_not_foreign(state, state.find(&found.pinned())?).map(|()| *found))
    }
}
