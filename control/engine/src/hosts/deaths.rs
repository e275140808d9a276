//! Proof of a host's death, and what becomes of its sessions.

use ptykeep_api::event_data::EventData;
use ptykeep_api::{Cause, Exit};
use ptykeep_migration::record::{HostRecord, Run};
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::sys::ProcessId;

use crate::effect::Effect;
use crate::observer::Observer;
use crate::policy::{exits, starts};
use crate::state::hosts::{CRASH_WINDOW_MS, Contact, MOST_CRASHES, Silence};
use crate::state::{Phase, State};

/// What the shell has found after a connection to a host was refused.
#[derive(Clone, Copy, Debug)]
pub struct SignsOfLife {
    /// This control has started it, and that process has not ended.
    pub child_runs: bool,
    /// Its lock is held, or is there and cannot be asked about.
    pub may_be_locked: bool,
    /// Its standby's lock is held.
    pub has_standby: bool,
    /// The process that holds that. It may be the one that was the host.
    pub standby: Option<ProcessId>,
}

/// A standby that starts a host has it listening within these many attempts, which take about a second.
const REFUSALS_OF_A_RESTART: u32 = 10;

/// Takes note of who answers for a host. Another process under the same standby means that the last one has died. If it is the
/// standby that has died, the host's process has become the next one.
pub(crate) fn handle_processes(
    state: &mut State,
    host: HostId,
    process: Option<ProcessId>,
    standby: Option<ProcessId>,
    version: &str,
) {
    let Some(record) = state.hosts.get(host) else { return };
    let has_died: bool = process.is_some() && record.process.is_some() && ![process, standby].contains(&record.process);
    let is_new: bool = has_died || record.version.is_none();
    state.hosts.change(host, |record| {
        (record.process, record.standby) = (process.or(record.process), standby.or(record.standby));
        record.version = Some(version.to_owned());
    });
    if has_died {
        state.emit(None, EventData::HostDied { host, sessions: state.sessions.owned_by(host).count() });
        if let Some(connection) = state.hosts.connection_mut(host) {
            connection.count_restart();
        }
        count_crash(state);
    }
    if is_new {
        state.emit(None, EventData::HostStarted { host, version: version.to_owned() });
    }
}

/// A host is proven dead if its socket refuses, and nothing says that it or its standby may live. A timeout never comes here.
pub(crate) fn handle_refusal(state: &mut State, observer: &dyn Observer, host: HostId, signs: SignsOfLife) {
    let runs = |process: Option<ProcessId>| process.is_some_and(|process| observer.is_running(process));
    let (process, standby) = state.hosts.get(host).map(|record| (record.process, record.standby)).unwrap_or_default();
    let (may_live, has_standby): (bool, bool) =
        (signs.may_be_locked || (runs(process) && process != signs.standby), signs.has_standby || runs(standby));
    if !may_live && !has_standby && !signs.child_runs {
        return bury(state, observer, host);
    }
    let is_down: bool = !may_live && has_standby;
    let refusals: u32 = state.hosts.connection_mut(host).filter(|_| is_down).map_or(0, |it| it.count_refusal());
    if refusals >= REFUSALS_OF_A_RESTART {
        state.hosts.set_silent(host, Silence::OnlyStandby);
        replace(state, host);
        // It is still there, so it may have a terminal that control lacks. Only a host of its own can pass that on.
        if refusals == REFUSALS_OF_A_RESTART + 2 {
            state.outbox.push(Effect::NudgeStandby(host));
        }
    } else {
        state.hosts.set_silent(host, Silence::NoSocket);
    }
}

/// Has a host and its standby killed, so that one of the current executable adopts its terminals, if control holds them all.
pub(crate) fn replace(state: &mut State, host: HostId) {
    let holds_all: bool = state.hosts.has_listed(host)
        && state.sessions.owned_by(host).all(|record| state.terminals.is_held(record.run.incarnation));
    if holds_all && state.phase == Phase::Serving {
        state.outbox.push(Effect::KillWithStandby(host));
    }
}

fn count_crash(state: &mut State) {
    state.hosts.count_crash(state.now.awake);
    if state.hosts.crashes_since(state.now.awake.saturating_sub(CRASH_WINDOW_MS)) >= MOST_CRASHES {
        state.outbox.push(Effect::FallBackToPreviousHost);
    }
}

/// A host is proven dead. Control's duplicates keep its terminals open until another has adopted them.
fn bury(state: &mut State, observer: &dyn Observer, host: HostId) {
    let has_crashed: bool = state.phase == Phase::Serving && state.hosts.is_serving(host);
    state.outbox.push(Effect::ForgetHost { host, has_crashed });
    state.terminals.handle_host_death(host);
    record_death(state, host, Cause::HostLost);
    settle_dead_hosts(state, observer);
    if has_crashed {
        count_crash(state);
    }
}

/// For a host of an earlier boot. Nobody can hold its terminals.
pub(crate) fn handle_reboot(state: &mut State, host: HostId) {
    record_death(state, host, Cause::Rebooted);
    lose_sessions(state, host, Cause::Rebooted, |_| true);
}

fn record_death(state: &mut State, host: HostId, cause: Cause) {
    if !state.hosts.has_listed(host) {
        exits::reconsider_exits(state, host);
    }
    state.hosts.set_dead(host, cause);
    let sessions: usize = state.sessions.owned_by(host).count();
    if sessions > 0 {
        state.emit(None, EventData::HostDied { host, sessions });
    }
}

/// The sessions of a dead host are lost if no one can hold their terminals: neither control, nor a host that has not listed
/// its own.
pub(crate) fn settle_dead_hosts(state: &mut State, observer: &dyn Observer) {
    let mut unheard: Vec<&HostRecord> = state.hosts.living();
    unheard.retain(|host| !state.hosts.has_listed(host.id) && state.is_this_boot(&host.boot));
    let (is_any_unheard, is_heir_unheard): (bool, bool) = (!unheard.is_empty(), unheard.iter().any(|host| host.heir));
    // On a full disk a host adopts although its record does not say so. Then only the end of a program shows that it has not.
    let may_be_adopted =
        |run: &Run| is_heir_unheard || (is_any_unheard && run.leader.is_none_or(|leader| observer.is_running(leader)));
    for host in state.hosts.ids() {
        if let Some(&Contact::Dead(cause)) = state.hosts.contact(host) {
            lose_sessions(state, host, cause, |run| !may_be_adopted(run));
        }
    }
}

/// Ends those sessions of a dead host that control does not hold and that `is_lost`. The host's record goes with its last session.
fn lose_sessions(state: &mut State, host: HostId, cause: Cause, is_lost: impl Fn(&Run) -> bool) {
    let unheld = state.sessions.owned_by(host).filter(|record| !state.terminals.is_held(record.run.incarnation));
    let lost: Vec<(Incarnation, bool)> = unheld
        .filter(|record| is_lost(&record.run))
        .map(|record| (record.run.incarnation, record.starting.is_some()))
        .collect();
    for (incarnation, is_starting) in lost {
        if is_starting {
            starts::handle_not_launched(state, incarnation);
        } else {
            exits::handle_exit(state, incarnation, Exit { cause, code: None, signal: None }, None);
        }
    }
    if state.sessions.owned_by(host).next().is_none() {
        state.hosts.remove(host);
    }
}
