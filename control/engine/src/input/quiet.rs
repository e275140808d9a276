//! Waits until a program has printed nothing for a while.

use std::task::{Poll, ready};

use ptykeep_api::Error;

use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::liveness;
use crate::record::Found;
use crate::state::State;
use crate::state::waits::Topic;

/// How often a host that does not answer is asked again.
const RECHECK_MS: u64 = 100;

/// Gives whether the session became quiet, or ended, in time. The quiet counts from the first poll at the earliest, since what
/// was just sent may not have been answered yet.
pub struct Quiet {
    found: Found,
    quiet_ms: u64,
    timeout_ms: Option<u64>,
    began: Option<u64>,
    /// With the time of the last output before it.
    verify: Option<(Verify, u64)>,
    next_verify: u64,
}

impl Quiet {
    pub fn new(found: Found, quiet_ms: u64, timeout_ms: Option<u64>) -> Quiet {
        Quiet { found, quiet_ms, timeout_ms, began: None, verify: None, next_verify: 0 }
    }

    fn last_output(&self, observer: &dyn Observer) -> u64 {
        observer.ring(self.found.incarnation).and_then(|ring| ring.last_output).unwrap_or(0)
    }
}

impl Job for Quiet {
    type Output = Result<bool, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        let began: u64 = *self.began.get_or_insert(state.now.awake);
        loop {
            if let Some((verify, last)) = &mut self.verify {
                ready!(verify.poll(state, observer));
                // A program whose host stands still is not quiet, only unheard.
                if *last == self.last_output(observer) && liveness::live_host(state, self.found).is_ok() {
                    return Poll::Ready(Ok(true));
                }
                (self.verify, self.next_verify) = (None, state.now.awake + RECHECK_MS);
            }
            if state.find(&self.found.pinned())?.run.ended.is_some() {
                return Poll::Ready(Ok(true));
            }
            let last: u64 = self.last_output(observer);
            if !state.has_passed(last.max(began).saturating_add(self.quiet_ms).max(self.next_verify)) {
                break;
            }
            self.verify = Some((Verify::new(Scope::Owners(vec![self.found.id])), last));
        }
        if self.timeout_ms.is_some_and(|timeout| state.has_passed(began.saturating_add(timeout))) {
            return Poll::Ready(Ok(false));
        }
        state.wait_for(Topic::Session(self.found.id))
    }

    fn ends_with_request(&self) -> bool {
        true
    }
}
