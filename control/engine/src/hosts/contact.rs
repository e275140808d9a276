//! What follows from what a host says, and from its saying nothing.

use std::collections::BTreeSet;

use ptykeep_api::event_data::EventData;
use ptykeep_api::{Cause, Code, Exit};
use ptykeep_migration::record::{Owner, SessionRecord};
use ptykeep_shared::ids::{HostId, Incarnation, Offset, SessionId};
use ptykeep_shared::planted;
use ptykeep_shared::sys::ProcessId;
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::control::{Notice, Request};
use ptykeep_shared::wire::handshake::Welcome;

use crate::effect::Effect;
use crate::hosts::deaths::SignsOfLife;
use crate::hosts::{deaths, gate, notes};
use crate::observer::Observer;
use crate::policy::{exits, retention, starts, tracking};
use crate::state::State;
use crate::state::connection::{Connection, Route, Synced};
use crate::state::hosts::{Contact, Silence};
use crate::state::waits::Topic;

/// A host that has a socket or a lock in the installation's directory.
#[derive(Clone, Copy, Debug)]
pub struct HostFiles {
    pub host: HostId,
    pub has_socket: bool,
}

/// What has happened on the connection to a host.
#[derive(Debug)]
pub enum HostNews {
    /// The processes are the holders of its two locks, as control sees them. The host's own pid may be from another namespace.
    Welcome { welcome: Welcome, process: Option<ProcessId>, standby: Option<ProcessId>, context: Option<String> },
    /// It has passed a terminal's descriptors, and control has them.
    Held {
        incarnation: Incarnation,
        clients: usize,
        /// Set if the output before this offset has not been looked at for signs, and cannot be any more.
        missed_signs: Option<Offset>,
    },
    /// Any other notice. `Held` here means that the descriptors have not arrived.
    Notice(Notice),
    /// The connection has ended, or could not be made.
    Disconnected(Silence),
    /// Nothing listens at its socket.
    Refused(SignsOfLife),
}

/// Connects to each host that has a record or files.
pub(crate) fn handle_files(state: &mut State, hosts: &[HostFiles]) {
    for &HostFiles { host, has_socket } in hosts {
        if state.hosts.get(host).is_none() && (has_socket || !state.hosts.is_dead(host)) {
            let others_serve: bool = state.hosts.newest_serving().is_some();
            state.hosts.add(host, state.boot.clone(), state.ids.take_order(), true);
            state.hosts.change(host, |record| record.retired = others_serve);
        }
    }
    let recorded = state.hosts.living().into_iter().filter(|host| state.is_this_boot(&host.boot));
    for host in recorded.map(|host| host.id).collect::<Vec<HostId>>() {
        if state.hosts.begin_connecting(host) {
            state.outbox.push(Effect::Connect(host));
        }
    }
}

pub(crate) fn handle_news(state: &mut State, observer: &mut dyn Observer, host: HostId, news: HostNews) {
    let Some(connection) = state.hosts.connection_mut(host) else { return };
    let route: Route = Route { host, epoch: connection.epoch() };
    state.waits.wake(Topic::Owners);
    match news {
        HostNews::Welcome { welcome, process, standby, context } => {
            state.hosts.change(host, |record| record.context = record.context.take().or(context));
            deaths::handle_processes(state, host, process, standby, &welcome.version);
            handle_welcome(state, host, welcome);
        }
        HostNews::Held { incarnation, clients, missed_signs } => {
            state.terminals.handle_listed(incarnation, route);
            if let Some(end) = missed_signs {
                tracking::handle_missed_signs(state, incarnation, end);
            }
            handle_held(state, observer, host, incarnation, clients);
        }
        HostNews::Notice(Notice::Held(incarnation)) => state.terminals.handle_listed(incarnation, route),
        HostNews::Notice(Notice::Launched(incarnation)) => {
            state.terminals.handle_launch_over(incarnation);
            gate::settle(state, observer, incarnation);
        }
        HostNews::Notice(Notice::Refused((incarnation, why))) => handle_refusal(state, incarnation, &why),
        HostNews::Notice(Notice::Synced(token)) => {
            let synced: Synced = connection.handle_synced(token);
            handle_synced(state, observer, route, synced);
        }
        HostNews::Notice(Notice::Changed(incarnation)) => state.read_ring_soon(incarnation),
        HostNews::Notice(Notice::Written(incarnation)) => state.terminals.handle_written(incarnation),
        HostNews::Notice(Notice::NotUpgraded(why)) => connection.handle_not_upgraded(why),
        HostNews::Disconnected(why) => {
            connection.handle_end();
            state.hosts.set_silent(host, why);
        }
        HostNews::Refused(signs) => deaths::handle_refusal(state, observer, host, signs),
    }
}

fn handle_welcome(state: &mut State, host: HostId, welcome: Welcome) {
    let Some(connection) = state.hosts.connection_mut(host) else { return };
    if welcome.range.agree(Range::HOST).is_some() {
        let token: u64 = connection.handle_welcome(welcome);
        state.ask(host, Request::Sync(token));
    } else {
        connection.handle_silence();
    }
}

/// A host has passed a session's descriptors. That outweighs a record which says that nobody holds them.
fn handle_held(state: &mut State, observer: &mut dyn Observer, host: HostId, incarnation: Incarnation, clients: usize) {
    let was_orphan: bool = state.terminals.handle_held(incarnation, host, clients);
    if let Some(record) = state.sessions.of_incarnation(incarnation) {
        let id: SessionId = record.id;
        let is_wrong: bool = match &record.run.ended {
            Some(ended) => ended.exit.cause != Cause::Reported,
            None => record.run.owner != host,
        };
        if is_wrong {
            state.sessions.change(id, |record| (record.run.owner, record.run.ended) = (Owner::Host(host), None));
            state.outbox.withdraw_release(incarnation);
        }
        // The last control may have been in another pid namespace.
        if let Some(ring) = observer.ring(incarnation).filter(|ring| observer.is_running(ring.leader)) {
            state.sessions.change(id, |record| record.run.leader = record.run.leader.and(Some(ring.leader)));
        }
        retention::review(state, id);
        // After damage to the store, the note is newer than the backup.
        if state.hosts.get(host).is_some_and(|record| record.unlisted) {
            notes::refresh_from_note(state, observer, incarnation);
        }
    }
    if was_orphan && state.terminals.orphan_count() == 0 {
        deaths::settle_dead_hosts(state, observer);
    }
    state.read_ring_soon(incarnation);
}

fn handle_refusal(state: &mut State, incarnation: Incarnation, why: &str) {
    if state.terminals.is_orphan(incarnation) {
        tracing::warn!(%incarnation, "not adopted: {why}");
        state.terminals.set_heir(incarnation, None);
    } else {
        state.terminals.handle_refusal(incarnation, Code::Failed.error(format!("cannot start a session: {why}")));
        starts::handle_not_launched(state, incarnation);
    }
}

fn handle_synced(state: &mut State, observer: &mut dyn Observer, route: Route, synced: Synced) {
    let host: HostId = route.host;
    if synced.was_silent {
        state.emit(None, EventData::HostAnswering { host });
    }
    if let Some(token) = synced.unsent {
        state.ask(host, Request::Sync(token));
    }
    if synced.ends_listing {
        handle_listed(state, observer, route);
    } else if state.hosts.has_listed(host) && state.hosts.set_answering(host) {
        review_sessions_of(state, host);
    }
}

/// A host has listed all its sessions. It acts on nothing that an earlier connection asked, so the list is final.
fn handle_listed(state: &mut State, observer: &mut dyn Observer, route: Route) {
    let (host, listed): (HostId, BTreeSet<Incarnation>) = (route.host, state.terminals.listed_on(route));
    state.hosts.set_answering(host);
    state.hosts.change(host, |record| record.unlisted = false);
    // A host may have died between passing a terminal to control and to its standby.
    state.terminals.orphan_unlisted(route);
    let missing = state
        .sessions
        .owned_by(host)
        .filter(|record| !listed.contains(&record.run.incarnation) && !state.terminals.is_held(record.run.incarnation));
    for record in missing.cloned().collect::<Vec<SessionRecord>>() {
        if record.starting.is_some() {
            starts::handle_not_launched(state, record.run.incarnation);
        } else if record.run.leader.is_none_or(|leader| !observer.is_running(leader)) {
            // An owner forgets only what has ended; the store is older than that.
            exits::handle_exit(
                state,
                record.run.incarnation,
                Exit { cause: Cause::Reported, code: None, signal: None },
                None,
            );
        }
    }
    deaths::settle_dead_hosts(state, observer);
    review_sessions_of(state, host);
    // Whatever it was asked to adopt and has not listed, it never heard of.
    state.terminals.withdraw_offers_to(host);
    for incarnation in listed {
        gate::settle(state, observer, incarnation);
    }
    if state.hosts.get(host).is_some_and(|record| record.retired) {
        state.ask(host, Request::Retire(()));
    }
}

/// While their owner was silent, nothing said whether they had clients.
fn review_sessions_of(state: &mut State, host: HostId) {
    let unviewed = state.sessions.owned_by(host).filter(|record| record.views.is_empty());
    for id in unviewed.map(|record| record.id).collect::<Vec<SessionId>>() {
        retention::review(state, id);
    }
}

/// A host has let a deadline pass. That is evidence of nothing, so it changes no record.
pub(crate) fn handle_timeout(state: &mut State, host: HostId) {
    if state.hosts.connection_mut(host).is_some_and(Connection::handle_silence) {
        state.emit(None, EventData::HostSilent { host });
    }
    if planted!("timeout-is-exit") {
        for incarnation in
            state.sessions.owned_by(host).map(|record| record.run.incarnation).collect::<Vec<Incarnation>>()
        {
            exits::handle_exit(state, incarnation, Exit { cause: Cause::HostLost, code: None, signal: None }, None);
        }
    }
    let has_better_reason: bool = matches!(
        state.hosts.contact(host),
        Some(Contact::Silent { why: Silence::Unreachable(_) | Silence::Incompatible(_), .. })
    );
    if !has_better_reason {
        state.hosts.set_silent(host, Silence::NoAnswer);
    }
}
