//! Hosts that callers have started, because none had their context.

use std::collections::BTreeMap;
use std::task::{Poll, ready};

use ptykeep_api::{Code, Done, Error, limits};
use ptykeep_shared::ids::HostId;
use ptykeep_shared::wire::control::Request;

use crate::effect::Effect;
use crate::hosts::serving::{self, ServingHost};
use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::observer::Observer;
use crate::state::State;
use crate::state::waits::Topic;

/// For the caller that has started a host to give it a session.
const IDLE_MS: u64 = 10_000;

/// The callers' hosts that have no session, unless no other serves.
fn idle_hosts(state: &State) -> Vec<HostId> {
    let serving: Vec<HostId> = state.hosts.ids().into_iter().filter(|&host| state.hosts.is_serving(host)).collect();
    let kept: Option<HostId> = state.hosts.serving(&state.settings.context).or(state.hosts.newest_serving());
    let is_idle = |&host: &HostId| Some(host) != kept && state.sessions.owned_by(host).next().is_none();
    serving.into_iter().filter(is_idle).collect()
}

/// Retires idle hosts, which would keep their sandboxes' mounts and namespaces alive. It runs for as long as control does.
#[derive(Default)]
pub struct RetireIdleHosts {
    idle_since: BTreeMap<HostId, u64>,
}

impl Job for RetireIdleHosts {
    type Output = ();

    fn poll(&mut self, state: &mut State, _: &mut dyn Observer) -> Poll<()> {
        let idle: Vec<HostId> = idle_hosts(state);
        self.idle_since.retain(|host, _| idle.contains(host));
        for host in idle {
            let since: u64 = *self.idle_since.entry(host).or_insert(state.now.awake);
            if state.has_passed(since + IDLE_MS) {
                state.hosts.change(host, |record| record.retired = true);
                state.ask(host, Request::Retire(()));
            }
        }
        state.wait_for(Topic::Owners)
    }
}

enum Stage {
    Begin,
    Find(ServingHost),
    Verify(HostId, Verify),
}

/// `host.add`. Without a host, it only finds out whether the context has one.
pub struct AddHost {
    context: String,
    host: Option<HostId>,
    stage: Stage,
}

impl AddHost {
    pub fn new(context: String, host: Option<HostId>) -> AddHost {
        AddHost { context, host, stage: Stage::Begin }
    }

    fn record(&self, state: &mut State, host: HostId) -> Result<(), Error> {
        if state.hosts.get(host).is_some() {
            return Ok(());
        }
        if state.hosts.living().len() >= limits::HOSTS.most {
            return Err(Code::Failed.error(format!("too many hosts run, each for another sandbox {}", limits::HOSTS)));
        }
        serving::record_host(state, host, &self.context);
        state.hosts.change(host, |record| record.callers_order = Some(std::mem::take(&mut record.order)));
        state.outbox.push(Effect::Connect(host));
        Ok(())
    }
}

impl Job for AddHost {
    type Output = Result<Done, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            self.stage = match (&mut self.stage, self.host) {
                // One that is silent is dealt with when a session needs it.
                (Stage::Begin, None) if self.context == state.settings.context => return Poll::Ready(Ok(Done {})),
                (Stage::Begin, None) => Stage::Find(ServingHost::new(self.context.clone())),
                (Stage::Begin, Some(host)) => {
                    self.record(state, host)?;
                    Stage::Verify(host, Verify::new(Scope::Hosts(vec![host])))
                }
                (Stage::Find(serving), _) => return serving.poll(state, observer).map_ok(|_| Done {}),
                (&mut Stage::Verify(host, ref mut verify), _) => {
                    ready!(verify.poll(state, observer));
                    if state.hosts.is_answering(host) && state.hosts.serving(&self.context) == Some(host) {
                        return Poll::Ready(Ok(Done {}));
                    }
                    let has_sessions: bool = state.sessions.owned_by(host).next().is_some();
                    let code: Code = if has_sessions { Code::OutcomeUnknown } else { Code::Conflict };
                    return Poll::Ready(Err(code.error("the new host does not answer: see `ptykeep logs`")));
                }
            };
        }
    }
}
