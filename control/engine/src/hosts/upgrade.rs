//! Has a host replace its executable in place.

use std::task::Poll;

use ptykeep_api::event_data::EventData;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::wire::control::Request;
use ptykeep_shared::wire::handshake::{CAN_ADOPT, CAN_STAND_BY, CAN_UPGRADE, Welcome};

use crate::effect::Effect;
use crate::job::Job;
use crate::observer::Observer;
use crate::state::State;
use crate::state::connection::Connection;
use crate::state::waits::Topic;

/// A new host executable that has not listed its sessions by then is taken to hang.
const UPGRADE_TIMEOUT_MS: u64 = 5000;

/// Why a crash of this host, or else of any, would not be survived now. `missing` is the executable that a new host would be
/// started from, if that cannot be run.
pub fn why_unprotected(state: &State, host: Option<HostId>, missing: Option<&str>) -> Option<String> {
    let is_bare = |record: &&SessionRecord| {
        record.run.ended.is_none()
            && record.starting.is_none()
            && record.run.host().is_some_and(|owner| host.is_none_or(|host| owner == host))
            && state.is_this_boot(&record.run.boot)
            && !state.terminals.is_held(record.run.incarnation)
    };
    let (bare, orphans): (usize, usize) =
        (state.sessions.all().filter(is_bare).count(), state.terminals.orphan_count());
    if bare > 0 {
        Some(format!("control does not hold the terminals of {bare} sessions"))
    } else if let Some(executable) = missing {
        Some(format!("{executable} is missing: run `ptykeep upgrade --host`"))
    } else if orphans > 0 {
        Some(format!("no host has taken over {orphans} terminals: see `ptykeep logs`"))
    } else {
        let serving: &Welcome = state.hosts.connection(state.hosts.newest_serving()?)?.welcome()?;
        (serving.capabilities & CAN_ADOPT == 0).then(|| format!("host {} cannot adopt sessions", serving.version))
    }
}

enum Stage {
    Ask,
    /// `epoch` is that of the connection on which it was asked.
    AwaitListing {
        epoch: u64,
        restarts: u64,
        deadline: u64,
    },
    /// It has failed for this reason. The answer waits until its terminals have a host again.
    AwaitAdoption {
        why: String,
        /// Set if it has been killed, to the epoch of its connection then.
        killed_in: Option<u64>,
        deadline: u64,
    },
}

/// Gives why the host was not upgraded, if it was not.
pub struct UpgradeInPlace {
    host: HostId,
    executable: Bytes,
    /// The executable knows of standbys.
    keeps_standby: bool,
    missing: Option<String>,
    stage: Stage,
}

impl UpgradeInPlace {
    /// `missing` is as for [`why_unprotected`].
    pub fn new(host: HostId, executable: Bytes, keeps_standby: bool, missing: Option<String>) -> UpgradeInPlace {
        UpgradeInPlace { host, executable, keeps_standby, missing, stage: Stage::Ask }
    }

    fn ask(&self, state: &mut State, deadline: u64) -> Result<Stage, String> {
        // If the new build fails, control's duplicates may be all that keeps the terminals.
        why_unprotected(state, Some(self.host), self.missing.as_deref()).map_or(Ok(()), Err)?;
        let connection: &mut Connection = state.hosts.connection_mut(self.host).ok_or("the host has died")?;
        if !connection.can(CAN_UPGRADE) {
            return Err("the host cannot upgrade in place".to_owned());
        }
        connection.take_not_upgraded();
        let (epoch, restarts): (u64, u64) = (connection.epoch(), connection.restarts());
        let request = if self.keeps_standby && connection.can(CAN_STAND_BY) {
            Request::UpgradeWithStandby
        } else {
            Request::Upgrade
        };
        state.ask(self.host, request(self.executable.clone()));
        Ok(Stage::AwaitListing { epoch, restarts, deadline })
    }

    fn outcome(&self, state: &mut State, epoch: u64, restarts: u64) -> Option<Result<(), String>> {
        match state.hosts.connection_mut(self.host) {
            Some(connection) if connection.epoch() == epoch || !connection.is_ready() => {
                connection.take_not_upgraded().map(|why| Err(format!("it cannot be run: {why}")))
            }
            Some(connection) if connection.restarts() == restarts => Some(Ok(())),
            _ => Some(Err("it crashed before it was ready".to_owned())),
        }
    }
}

impl Job for UpgradeInPlace {
    type Output = Result<(), String>;

    fn poll(&mut self, state: &mut State, _: &mut dyn Observer) -> Poll<Self::Output> {
        let (host, timeout): (HostId, u64) = (self.host, state.now.awake + UPGRADE_TIMEOUT_MS);
        loop {
            self.stage = match self.stage {
                Stage::Ask => match self.ask(state, timeout) {
                    Ok(next) => next,
                    Err(why) => Stage::AwaitAdoption { why, killed_in: None, deadline: timeout },
                },
                Stage::AwaitListing { epoch, restarts, deadline } => match self.outcome(state, epoch, restarts) {
                    Some(Ok(())) => {
                        let version: Option<String> = state.hosts.get(host).and_then(|record| record.version.clone());
                        if state.hosts.connection(host).is_some_and(|it| it.can(CAN_STAND_BY)) {
                            state.ask(host, Request::UpgradeStandby(()));
                        }
                        state.emit(None, EventData::HostUpgraded { host, version });
                        return Poll::Ready(Ok(()));
                    }
                    Some(Err(why)) => Stage::AwaitAdoption { why, killed_in: None, deadline: timeout },
                    None if state.has_passed(deadline) => {
                        state.outbox.push(Effect::KillHungHost(host));
                        let why: String = format!("it hangs: it was not ready in {} s", UPGRADE_TIMEOUT_MS / 1000);
                        Stage::AwaitAdoption { why, killed_in: Some(epoch), deadline: timeout }
                    }
                    None => return state.wait_for(Topic::Owners),
                },
                Stage::AwaitAdoption { ref why, killed_in, deadline } => {
                    let is_back = |epoch: u64| {
                        state
                            .hosts
                            .connection(host)
                            .is_none_or(|it| it.epoch() > epoch && it.is_ready() && it.restarts() > 0)
                    };
                    let is_settled: bool = killed_in.is_none_or(is_back) && state.terminals.orphan_count() == 0;
                    if !is_settled && !state.has_passed(deadline) {
                        return state.wait_for(Topic::Owners);
                    }
                    return Poll::Ready(Err(why.clone()));
                }
            };
        }
    }
}
