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

/// Gives a host that has just answered and takes a context's new sessions. If there is none, or it is silent, this starts another;
/// but control can do that only for its own context.
pub struct ServingHost {
    context: String,
    stage: Stage,
    attempts: usize,
    /// The host of the last attempt.
    silent: Option<HostId>,
}

impl ServingHost {
    pub fn new(context: String) -> ServingHost {
        ServingHost { context, stage: Stage::Choose, attempts: 0, silent: None }
    }
}

/// Its context's hosts before it take no more sessions.
pub(crate) fn record_host(state: &mut State, host: HostId, context: &str) {
    while let Some(older) = state.hosts.serving(context) {
        state.hosts.change(older, |record| record.retired = true);
        state.ask(older, Request::Retire(()));
    }
    state.hosts.add(host, state.boot.clone(), state.ids.take_order(), false);
    state.hosts.change(host, |record| record.context = Some(context.to_owned()));
    state.hosts.begin_connecting(host);
}

/// Records a host and has it started in one step, since this job may be dropped after any. Its files show it to the next
/// control even if the record cannot be stored.
fn begin_host(state: &mut State, context: &str) -> Stage {
    let host: HostId = HostId(state.ids.random());
    record_host(state, host, context);
    Stage::Start(host, state.probe(Probe::StartHost(host)))
}

/// The connection to a host that answers and takes new sessions.
pub fn route_for_new_sessions(state: &State, host: HostId) -> Option<Route> {
    if state.hosts.is_answering(host) && state.hosts.is_serving(host) { state.hosts.route(host) } else { None }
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
                Stage::Choose => match state.hosts.serving(&self.context).filter(|&host| Some(host) != self.silent) {
                    Some(host) => Stage::Verify(host, Verify::new(Scope::Hosts(vec![host]))),
                    None if self.context == state.settings.context => begin_host(state, &self.context),
                    None => return Poll::Ready(Err(Error::no_host_for_context())),
                },
                Stage::Start(host, starting) => {
                    ready!(state.answer(*starting)).checked()?;
                    Stage::Verify(*host, Verify::new(Scope::Hosts(vec![*host])))
                }
                Stage::Verify(host, verify) => {
                    ready!(verify.poll(state, observer));
                    if let Some(route) = route_for_new_sessions(state, *host)
                        && state.hosts.serving(&self.context) == Some(*host)
                    {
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
