//! Stopping control, and stopping both daemons.

use std::task::{Poll, ready};

use ptykeep_api::reason::Reason;
use ptykeep_api::{Code, Done, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::wire::control::Request;

use crate::effect::{Effect, Probe, ProbeId};
use crate::hosts::leaving::PrepareToLeave;
use crate::hosts::verify::{ANSWER_TIMEOUT_MS, Scope, Verify};
use crate::job::Job;
use crate::kills::sweeper;
use crate::kills::sweeper::AwaitKilled;
use crate::observer::Observer;
use crate::policy::{liveness, retention};
use crate::requests::change;
use crate::requests::change::Requester;
use crate::state::receipts::{Key, Remembered};
use crate::state::waits::Topic;
use crate::state::{Phase, State};

/// Lets go of every terminal that has ended, and has the hosts exit once they hold none.
fn retire_hosts(state: &mut State) {
    // Even an exit that could not be stored must not hold a host back.
    state.outbox.extend(state.terminals.all().into_iter().map(Effect::Abandon));
    for host in state.hosts.connected() {
        state.ask(host, Request::Retire(()));
    }
}

/// The installation has been removed. The daemons stay only as long as a program runs.
pub(crate) fn leave_if_empty(state: &mut State) {
    if state.sessions.all().all(|record| record.run.ended.is_some()) {
        retire_hosts(state);
        state.set_phase(Phase::Stopping { goodbye: true });
    }
}

fn finish(state: &mut State, key: Key<'_>, goodbye: bool) -> Result<Done, Error> {
    state.receipts.remember_at_once(key, Remembered::reply(&Done {}), &mut state.ids);
    state.set_phase(Phase::Stopping { goodbye });
    Ok(Done {})
}

/// `control.stop`. It is refused while control alone keeps terminals open.
pub struct StopControl {
    has_successor: bool,
    key: Option<String>,
    adoption: PrepareToLeave,
}

impl StopControl {
    pub fn new(has_successor: bool, key: Option<String>) -> StopControl {
        StopControl { has_successor, key, adoption: PrepareToLeave::new(ANSWER_TIMEOUT_MS) }
    }
}

impl Job for StopControl {
    type Output = Result<Done, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        if let Some(done) = state.receipts.reply(self.key.as_ref()) {
            return Poll::Ready(Ok(done));
        }
        if !ready!(self.adoption.poll(state, observer)) {
            return Poll::Ready(Err(Code::Conflict.error(
"control was left running: its host has died, and no other has taken the terminals over yet. See `ptykeep logs`",
)));
        }
        Poll::Ready(finish(state, self.key.as_ref(), !self.has_successor))
    }
}

enum Stage {
    Verify(Verify),
    ReadRings(ProbeId),
    AwaitKilled(Vec<AwaitKilled>),
    /// Until the hosts have exited, or this deadline.
    AwaitHosts(u64),
}

/// `shutdown`: kills what runs if it may, and stops both daemons.
pub struct ShutDown {
    kills: bool,
    by: Option<Requester>,
    key: Option<String>,
    stage: Stage,
}

impl ShutDown {
    pub fn new(kills: bool, by: Option<Requester>, key: Option<String>) -> ShutDown {
        ShutDown { kills, by, key, stage: Stage::Verify(Verify::new(Scope::AllHosts)) }
    }

    /// Refuses, or lets nothing new start and begins to kill what runs.
    fn begin(&self, state: &mut State) -> Result<Vec<AwaitKilled>, Error> {
        let is_running = |record: &&SessionRecord| {
            record.run.host().is_some() && record.run.ended.is_none() && state.is_this_boot(&record.run.boot)
        };
        let running: Vec<SessionId> = state.sessions.all().filter(is_running).map(|record| record.id).collect();
        for record in state.sessions.with_ids(running.iter().copied()) {
            liveness::check_live(state, record)?;
        }
        if !self.kills && !running.is_empty() {
            return Err(
                Code::Conflict.error(format!("{} sessions are live: `shutdown --kill` ends them", running.len()))
            );
        }
        state.set_phase(Phase::ShuttingDown);
        change::on_behalf_of(state, self.by.as_ref(), |state| {
            running.iter().try_for_each(|&id| retention::begin_kill(state, id, Reason::Shutdown))
        })?;
        for &id in running.iter() {
            sweeper::begin_sweep(state, id);
        }
        Ok(running.into_iter().map(|id| AwaitKilled::new(state, id)).collect())
    }
}

impl Job for ShutDown {
    type Output = Result<Done, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        if let Some(done) = state.receipts.reply(self.key.as_ref()) {
            return Poll::Ready(Ok(done));
        }
        loop {
            self.stage = match &mut self.stage {
                Stage::Verify(verify) => {
                    ready!(verify.poll(state, observer));
                    Stage::ReadRings(state.probe(Probe::ReadRings(state.terminals.all())))
                }
                Stage::ReadRings(reading) => {
                    ready!(state.answer(*reading));
                    Stage::AwaitKilled(self.begin(state)?)
                }
                Stage::AwaitKilled(kills) => {
                    while let Some(kill) = kills.last_mut() {
                        ready!(kill.poll(state, observer)).inspect_err(|_| state.set_phase(Phase::Serving))?;
                        kills.pop();
                        // Thousands of sessions take longer than one, so each has its own time.
                        if let Some(next) = kills.last_mut() {
                            next.restart_deadline(state);
                        }
                    }
                    state.outbox.push(Effect::MarkStopped);
                    retire_hosts(state);
                    Stage::AwaitHosts(state.now.awake + ANSWER_TIMEOUT_MS)
                }
                Stage::AwaitHosts(_) if state.hosts.connected().is_empty() => {
                    return Poll::Ready(finish(state, self.key.as_ref(), true));
                }
                Stage::AwaitHosts(deadline) if !state.has_passed(*deadline) => return state.wait_for(Topic::Owners),
                Stage::AwaitHosts(_) => {
                    state.set_phase(Phase::Stopping { goodbye: true });
                    return Poll::Ready(Err(Code::Unverifiable
                        .error("control has stopped, but a host does not answer: see `ptykeep status`")));
                }
            };
        }
    }
}
