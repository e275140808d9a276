//! Control's start: nothing is served until the hosts have been asked, so "not ready" is never taken for "none".

use std::collections::BTreeSet;
use std::task::{Poll, ready};

use ptykeep_api::Error;
use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_shared::ids::{HostId, SessionId};
use ptykeep_shared::ring::Typing;
use ptykeep_shared::step;

use crate::effect::Effect;
use crate::hosts::serving::ServingHost;
use crate::hosts::verify::{Scope, Verify};
use crate::hosts::{deaths, notes, tmux};
use crate::job::Job;
use crate::kills::sweeper;
use crate::observer::Observer;
use crate::policy::deadlines;
use crate::record::{binding_of, is_being_killed};
use crate::state::connection::Connection;
use crate::state::hosts::Silence;
use crate::state::outbox::Task;
use crate::state::storage::Commit;
use crate::state::waits::Topic;
use crate::state::{Phase, State};

/// A host that is in the middle of a long list has this much longer.
const LISTING_TIMEOUT_MS: u64 = 5000;

/// Settles what the records alone can tell, and which hosts there are to ask. After `damage` to the store, any of them may hold anything.
pub(crate) fn review_records(state: &mut State, damage: Option<String>) {
    deadlines::restart_deadlines(state);
    let running: Vec<SessionId> =
        state.sessions.all().filter(|record| record.run.ended.is_none()).map(|record| record.id).collect();
    if damage.is_some() {
        for &id in running.iter() {
            notes::keep_after_damage(state, id);
        }
    }
    for send in state.sends.all() {
        if let Some((at, control_key)) = send.typed
            && state.sessions.of_incarnation(send.incarnation).is_some_and(|record| record.run.ended.is_none())
            && state.writers.last_input(send.incarnation).is_none_or(|last| (last.at, last.offset) <= (at, send.offset))
        {
            state.writers.set_last_input(send.incarnation, Some(Typing { offset: send.offset, at, control_key }));
        }
    }
    tmux::end_panes_of_other_boots(state);
    for id in running {
        if let Some(run) = state.sessions.get(id).map(|record| &record.run)
            && let Some(host) = run.host()
            && state.hosts.get(host).is_none()
        {
            state.hosts.add(host, run.boot.clone(), state.ids.take_order(), true);
        }
    }
    for host in state.hosts.ids() {
        if damage.is_some() {
            state.hosts.change(host, |record| (record.heir, record.unlisted) = (true, true));
        }
        match state.hosts.get(host).map(|record| record.boot.clone()).filter(|boot| !state.is_this_boot(boot)) {
            Some(boot) if boot.machine == state.boot.machine => deaths::handle_reboot(state, host),
            Some(boot) => {
                state
                    .hosts
                    .change(host, |record| (record.retired, record.heir, record.unlisted) = (true, false, false));
                state.hosts.set_silent(host, Silence::OtherMachine(boot.machine));
            }
            None => {}
        }
    }
    if let Some(damage) = damage {
        state.emit(None, EventData::StoreRecovered { reason: Reason::Failure(damage) });
    }
}

/// Takes up what the last control left unfinished.
pub(crate) fn begin_serving(state: &mut State) {
    state.set_phase(Phase::Serving);
    for id in state
        .sessions
        .all()
        .filter(|record| is_being_killed(record))
        .map(|record| record.id)
        .collect::<Vec<SessionId>>()
    {
        sweeper::begin_sweep(state, id);
    }
    let bound = state.sessions.all().filter(|record| binding_of(record).is_some());
    state.outbox.extend(bound.map(|record| Effect::WatchAgent(record.id)));
    for id in state.queues.all().map(|input| input.session).collect::<BTreeSet<SessionId>>() {
        state.outbox.start_after_commit(Task::Deliver(id));
    }
    state.storage.demand_commit();
}

enum Stage {
    Verify(Verify),
    AwaitLists(u64),
    StartHost(ServingHost),
    Listed,
    Store(Commit),
}

/// Asks every host, or starts one if there is none. It fails only for the candidate of an upgrade, which may not take over then.
pub struct AskHosts {
    /// The version of a candidate.
    upgrades_to: Option<String>,
    stage: Stage,
}

impl AskHosts {
    pub fn new(upgrades_to: Option<String>) -> AskHosts {
        AskHosts { upgrades_to, stage: Stage::Verify(Verify::new(Scope::AllHosts)) }
    }
}

impl Job for AskHosts {
    type Output = Result<(), Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Verify(verify) => {
                    ready!(verify.poll(state, observer));
                    Stage::AwaitLists(state.now.awake + LISTING_TIMEOUT_MS)
                }
                Stage::AwaitLists(deadline) => {
                    let hosts: Vec<HostId> = state.hosts.connected();
                    let is_listing: bool =
                        hosts.iter().any(|&host| state.hosts.connection(host).is_some_and(Connection::is_listing));
                    if is_listing && !state.has_passed(*deadline) {
                        return state.wait_for(Topic::Owners);
                    }
                    if hosts.is_empty() {
                        Stage::StartHost(ServingHost::new(state.settings.context.clone()))
                    } else {
                        Stage::Listed
                    }
                }
                Stage::StartHost(serving) => match ready!(serving.poll(state, observer)) {
                    Err(error) if self.upgrades_to.is_some() => return Poll::Ready(Err(error)),
                    _ => Stage::Listed,
                },
                Stage::Listed => {
                    step!("control-listed");
                    let Some(version) = self.upgrades_to.clone() else { return Poll::Ready(Ok(())) };
                    state.emit(None, EventData::ControlUpgraded { version });
                    Stage::Store(state.storage.demand_commit())
                }
                Stage::Store(commit) => return state.stored(*commit),
            };
        }
    }
}
