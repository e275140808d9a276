//! Finds or starts the host that takes new sessions.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error};
use ptykeep_shared::ids::HostId;
use ptykeep_shared::wire::control::Request;

use crate::effect::{Effect, Probe, ProbeId};
use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::observer::Observer;
use crate::state::connection::Route;
use crate::state::{Phase, State};

const ATTEMPTS: usize = 4;

enum Stage {
    Choose,
    Start(HostId, ProbeId),
    Verify(HostId, Verify),
}

/// Gives a host that has just answered and takes new sessions. If the last one is silent or dead, this starts another.
pub struct ServingHost {
    stage: Stage,
    attempts: usize,
    /// The host of the last attempt.
    silent: Option<HostId>,
}

impl Default for ServingHost {
    fn default() -> ServingHost {
        ServingHost { stage: Stage::Choose, attempts: 0, silent: None }
    }
}

/// Records a host and has it started in one step, since this job may be dropped after any. Its files show it to the next
/// control even if the record cannot be stored. The hosts before it take no more sessions.
fn begin_host(state: &mut State) -> Stage {
    for older in state.hosts.ids() {
        state.hosts.change(older, |record| record.retired = true);
        state.ask(older, Request::Retire(()));
    }
    let host: HostId = HostId(state.ids.random());
    state.hosts.add(host, state.boot.clone(), state.ids.take_order(), false);
    state.hosts.begin_connecting(host);
    Stage::Start(host, state.probe(Probe::StartHost(host)))
}

/// The connection to a host that answers and takes new sessions.
pub fn route_for_new_sessions(state: &State, host: HostId) -> Option<Route> {
    if state.hosts.is_answering(host) && state.hosts.serving() == Some(host) { state.hosts.route(host) } else { None }
}

impl Job for ServingHost {
    type Output = Result<Route, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Choose if self.attempts == ATTEMPTS => {
                    return Poll::Ready(Err(
                        Code::Unverifiable.error("no host answers, and none could be started: see `ptykeep logs`")
                    ));
                }
                Stage::Choose if matches!(state.phase, Phase::Stopping { .. }) => {
                    return Poll::Ready(Err(Code::Conflict.error("ptykeep is shutting down")));
                }
                Stage::Choose => match state.hosts.serving().filter(|&host| Some(host) != self.silent) {
                    Some(host) => Stage::Verify(host, Verify::new(Scope::Hosts(vec![host]))),
                    None => begin_host(state),
                },
                Stage::Start(host, starting) => {
                    ready!(state.answer(*starting)).checked()?;
                    Stage::Verify(*host, Verify::new(Scope::Hosts(vec![*host])))
                }
                Stage::Verify(host, verify) => {
                    ready!(verify.poll(state, observer));
                    if let Some(route) = route_for_new_sessions(state, *host) {
                        return Poll::Ready(Ok(route));
                    }
                    if state.hosts.get(*host).is_some_and(|record| record.version.is_none()) {
                        state.outbox.push(Effect::KillNewHost(*host));
                    }
                    (self.silent, self.attempts) = (Some(*host), self.attempts + 1);
                    Stage::Choose
                }
            };
        }
    }
}
