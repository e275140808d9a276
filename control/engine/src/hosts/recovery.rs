//! After a host's death: sees to it that a host serves, and that every terminal has one.

use std::task::{Poll, ready};

use ptykeep_shared::ids::HostId;
use ptykeep_shared::wire::control::Request;

use crate::hosts::serving::ServingHost;
use crate::job::Job;
use crate::observer::Observer;
use crate::state::hosts::MOST_CRASHES;
use crate::state::waits::Topic;
use crate::state::{Phase, State};

/// Between attempts, once they fail one after the other.
const PAUSE_MS: u64 = 500;

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Pause(u64),
    /// It has control's own context: a host in a caller's sandbox may end with that.
    FindHeir(Box<ServingHost>),
}

/// It runs for as long as control does.
#[derive(Default)]
pub struct Recovery {
    stage: Stage,
    /// Since things were last in order.
    attempts: usize,
}

impl Recovery {
    fn is_needed(&mut self, state: &State) -> bool {
        if state.terminals.orphan_count() == 0
            && state.hosts.newest_serving().is_some_and(|host| state.hosts.is_answering(host))
        {
            self.attempts = 0;
        }
        // With nothing to adopt, a host that cannot be started is left to the next request.
        let wants_host: bool =
            state.phase == Phase::Serving && state.hosts.newest_serving().is_none() && self.attempts < MOST_CRASHES;
        wants_host
            || (matches!(state.phase, Phase::Serving | Phase::ShuttingDown) && !state.terminals.unoffered().is_empty())
    }

    fn begin_attempt(&mut self, state: &State) -> Stage {
        let recent_crashes: usize = state.hosts.crashes_since(state.now.awake.saturating_sub(1000));
        let is_failing: bool = self.attempts >= MOST_CRASHES || recent_crashes >= 3 * MOST_CRASHES;
        self.attempts += 1;
        Stage::Pause(state.now.awake + if is_failing { PAUSE_MS } else { 0 })
    }
}

/// A terminal is offered to one host at a time, and to another only once that one has refused or died: a host that is
/// merely silent may yet take it.
fn offer_orphans(state: &mut State, heir: HostId) {
    // The offers go out even if this cannot be stored: a full disk is no reason to leave terminals to control alone.
    state.hosts.change(heir, |record| record.heir = true);
    for incarnation in state.terminals.unoffered() {
        state.terminals.set_heir(incarnation, Some(heir));
        state.ask(heir, Request::Adopt(incarnation));
    }
}

impl Job for Recovery {
    type Output = ();

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Idle => {
                    if !self.is_needed(state) {
                        return state.wait_for(Topic::Owners);
                    }
                    self.begin_attempt(state)
                }
                Stage::Pause(until) if state.has_passed(*until) => {
                    Stage::FindHeir(Box::new(ServingHost::new(state.settings.context.clone())))
                }
                Stage::Pause(_) => return Poll::Pending,
                Stage::FindHeir(serving) => match ready!(serving.poll(state, observer)) {
                    Ok(_) if state.terminals.unoffered().is_empty() => Stage::Idle,
                    Ok(route) => {
                        offer_orphans(state, route.host);
                        Stage::Idle
                    }
                    Err(error) => {
                        tracing::warn!("{error}");
                        Stage::Idle
                    }
                },
            };
        }
    }
}
