//! Before control stops: every terminal must have a host, and each host a spare in control's place.

use std::task::Poll;

use ptykeep_shared::wire::control::Request;
use ptykeep_shared::wire::handshake::CAN_STAND_BY;

use crate::hosts::verify::{ANSWER_TIMEOUT_MS, Scope, Verify};
use crate::job::Job;
use crate::observer::Observer;
use crate::state::State;
use crate::state::connection::Route;
use crate::state::waits::Topic;

/// A host that is silent for this long is left as it is.
const ATTEMPT_MS: u64 = ANSWER_TIMEOUT_MS / 4;

/// Each host has been told, and then asked whether it is there.
struct Attempt {
    routes: Vec<Option<Route>>,
    verify: Verify,
    deadline: u64,
}

/// Gives whether no terminal depends on control alone. If so, nothing is spawned any more, and control has to stop.
pub struct PrepareToLeave {
    attempt: Option<Attempt>,
    timeout_ms: u64,
    deadline: Option<u64>,
}

fn routes(state: &State) -> Vec<Option<Route>> {
    state.hosts.connected().into_iter().map(|host| state.hosts.route(host)).collect()
}

fn begin_attempt(state: &mut State) -> Attempt {
    state.hosts.set_leaving(true);
    for host in state.hosts.connected() {
        if state.hosts.connection(host).is_some_and(|it| it.is_ready() && it.can(CAN_STAND_BY)) {
            state.ask(host, Request::Leaving(()));
        }
    }
    Attempt { routes: routes(state), verify: Verify::new(Scope::AllHosts), deadline: state.now.awake + ATTEMPT_MS }
}

impl PrepareToLeave {
    pub fn new(timeout_ms: u64) -> PrepareToLeave {
        PrepareToLeave { attempt: None, timeout_ms, deadline: None }
    }
}

impl Job for PrepareToLeave {
    type Output = bool;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<bool> {
        let deadline: u64 = *self.deadline.get_or_insert(state.now.awake + ATTEMPT_MS + self.timeout_ms);
        loop {
            let has_orphans: bool = state.terminals.orphan_count() > 0;
            if state.has_passed(deadline) {
                state.hosts.set_leaving(!has_orphans);
                state.waits.wake(Topic::Owners);
                return Poll::Ready(!has_orphans);
            }
            if has_orphans {
                if self.attempt.take().is_some() || !state.hosts.is_leaving() {
                    tracing::warn!("not stopping until a host has taken over the terminals of the one that died");
                }
                state.hosts.set_leaving(true);
                return state.wait_for(Topic::Owners);
            }
            let attempt: &mut Attempt = self.attempt.get_or_insert_with(|| begin_attempt(state));
            if attempt.verify.poll(state, observer).is_pending() && !state.has_passed(attempt.deadline) {
                return state.wait_for(Topic::Owners);
            }
            // What was said on a connection that has ended may never have been read.
            if attempt.routes == routes(state) {
                return Poll::Ready(true);
            }
            self.attempt = None;
        }
    }
}
