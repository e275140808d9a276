//! All that is known of each host: its record, what it has said to this control, and the connection to it.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use ptykeep_api::Cause;
use ptykeep_migration::record::{Boot, HostRecord};
use ptykeep_shared::ids::HostId;

use crate::effect::Changes;
use crate::state::connection::{Connection, Route};
use crate::state::table::Table;

/// So many crashes within [`CRASH_WINDOW_MS`] count against a new host executable.
pub const MOST_CRASHES: usize = 5;
pub const CRASH_WINDOW_MS: u64 = 120_000;

/// Why a host cannot be heard. None of these proves anything about its sessions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Silence {
    NoAnswer,
    NoSocket,
    /// It keeps dying, and its standby has stopped starting it.
    OnlyStandby,
    HungUp,
    /// Connecting has failed with this error.
    Unreachable(String),
    BrokeProtocol(String),
    /// This other host answers at its socket.
    WrongHost(HostId),
    /// It has no protocol version in common with control, as this message says.
    Incompatible(String),
    OtherMachine(String),
}

impl fmt::Display for Silence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Silence::NoAnswer => write!(f, "does not answer"),
            Silence::NoSocket => write!(f, "has no socket"),
            Silence::OnlyStandby => write!(f, "dies at each start, and its standby keeps its terminals"),
            Silence::HungUp => write!(f, "has hung up"),
            Silence::Unreachable(error) => write!(f, "cannot be reached ({error})"),
            Silence::BrokeProtocol(error) => write!(f, "broke the protocol ({error})"),
            Silence::WrongHost(other) => write!(f, "has another host, {other}, at its socket"),
            Silence::Incompatible(mismatch) => write!(f, "cannot be talked to: {mismatch}"),
            Silence::OtherMachine(machine) => write!(f, "is on another machine, {machine}"),
        }
    }
}

/// What this control knows of a host. It is never stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contact {
    /// It has listed its sessions, and answered the last question.
    Answering,
    /// It has not. `listed` says that it has listed them to this control before.
    Silent { why: Silence, listed: bool },
    /// There is proof of its death.
    Dead(Cause),
}

/// Silence never outweighs proof of death, and a host that is proven dead has no connection.
pub struct Hosts {
    records: Table<HostRecord>,
    contacts: BTreeMap<HostId, Contact>,
    connections: BTreeMap<HostId, Connection>,
    /// When the last few hosts crashed, in milliseconds awake.
    crashes: VecDeque<u64>,
    /// They have been told that control is about to stop. Their spares would lack any session that started now.
    is_leaving: bool,
}

impl Hosts {
    pub fn new(records: Table<HostRecord>) -> Hosts {
        Hosts {
            records,
            contacts: BTreeMap::new(),
            connections: BTreeMap::new(),
            crashes: VecDeque::new(),
            is_leaving: false,
        }
    }

    pub fn get(&self, id: HostId) -> Option<&HostRecord> {
        self.records.get(&id)
    }

    /// Every host that has a record: the living, and the dead whose sessions nobody has taken over yet.
    pub fn all(&self) -> impl Iterator<Item = &HostRecord> + Clone {
        self.records.rows()
    }

    pub fn ids(&self) -> Vec<HostId> {
        self.records.keys()
    }

    /// The hosts that are not proven dead, oldest first.
    pub fn living(&self) -> Vec<&HostRecord> {
        let mut hosts: Vec<&HostRecord> = self.all().filter(|host| !self.is_dead(host.id)).collect();
        hosts.sort_by_key(|host| host.rank());
        hosts
    }

    fn takes_sessions(&self, host: &HostRecord) -> bool {
        !host.retired && !self.is_dead(host.id)
    }

    pub fn is_serving(&self, host: HostId) -> bool {
        self.get(host).is_some_and(|host| self.takes_sessions(host))
    }

    /// The host that takes the new sessions of a context. One that has never answered may have any.
    pub fn serving(&self, context: &str) -> Option<HostId> {
        let fits =
            |host: &&HostRecord| self.takes_sessions(host) && host.context.as_ref().is_none_or(|own| own == context);
        self.all().filter(fits).max_by_key(|host| host.rank()).map(|host| host.id)
    }

    /// Of any context.
    pub fn newest_serving(&self) -> Option<HostId> {
        self.all().filter(|host| self.takes_sessions(host)).max_by_key(|host| host.rank()).map(|host| host.id)
    }

    /// A host that may hold sessions which have no record.
    pub fn unlisted(&self) -> Option<HostId> {
        self.all().find(|host| host.unlisted && !self.is_dead(host.id)).map(|host| host.id)
    }

    pub fn contact(&self, host: HostId) -> Option<&Contact> {
        self.contacts.get(&host)
    }

    pub fn is_answering(&self, host: HostId) -> bool {
        self.contact(host) == Some(&Contact::Answering)
    }

    pub fn is_dead(&self, host: HostId) -> bool {
        matches!(self.contact(host), Some(Contact::Dead(_)))
    }

    pub fn has_listed(&self, host: HostId) -> bool {
        matches!(self.contact(host), Some(Contact::Answering | Contact::Silent { listed: true, .. }))
    }

    pub fn connection(&self, host: HostId) -> Option<&Connection> {
        self.connections.get(&host)
    }

    pub(crate) fn connection_mut(&mut self, host: HostId) -> Option<&mut Connection> {
        self.connections.get_mut(&host)
    }

    /// The hosts that control is connected to, or tries to connect to.
    pub fn connected(&self) -> Vec<HostId> {
        self.connections.keys().copied().collect()
    }

    /// The connection that a request for this host would go on now, if that is ready.
    pub fn route(&self, host: HostId) -> Option<Route> {
        self.connection(host).filter(|it| it.is_ready()).map(|it| Route { host, epoch: it.epoch() })
    }

    pub fn is_leaving(&self) -> bool {
        self.is_leaving
    }

    pub(crate) fn set_leaving(&mut self, is_leaving: bool) {
        self.is_leaving = is_leaving;
    }

    pub fn crashes_since(&self, since: u64) -> usize {
        self.crashes.iter().filter(|&&at| at > since).count()
    }

    /// Records a host. With `unknown_past`, it may hold anything.
    pub(crate) fn add(&mut self, id: HostId, boot: Boot, order: u64, unknown_past: bool) {
        self.contacts.remove(&id);
        let (retired, heir, unlisted) = (false, unknown_past, unknown_past);
        self.records.put(HostRecord {
            id,
            order,
            boot,
            process: None,
            standby: None,
            context: None,
            callers_order: None,
            version: None,
            retired,
            heir,
            unlisted,
            unknown: Default::default(),
        });
    }

    pub(crate) fn change(&mut self, id: HostId, change: impl FnOnce(&mut HostRecord)) {
        if let Some(record) = self.records.edit(&id) {
            change(record);
        }
    }

    /// For a dead host that no session names any more.
    pub(crate) fn remove(&mut self, id: HostId) {
        self.records.remove(&id);
    }

    /// Gives whether control had not been connecting to it.
    pub(crate) fn begin_connecting(&mut self, host: HostId) -> bool {
        !self.connections.contains_key(&host) && self.connections.insert(host, Connection::default()).is_none()
    }

    /// Gives whether that is news.
    pub(crate) fn set_answering(&mut self, host: HostId) -> bool {
        self.contacts.insert(host, Contact::Answering) != Some(Contact::Answering)
    }

    pub(crate) fn set_silent(&mut self, host: HostId, why: Silence) {
        if !self.is_dead(host) {
            self.contacts.insert(host, Contact::Silent { why, listed: self.has_listed(host) });
        }
    }

    pub(crate) fn set_dead(&mut self, host: HostId, cause: Cause) {
        self.contacts.insert(host, Contact::Dead(cause));
        self.connections.remove(&host);
    }

    pub(crate) fn count_crash(&mut self, at: u64) {
        self.crashes.push_back(at);
        self.crashes.drain(..self.crashes.len().saturating_sub(4 * MOST_CRASHES));
    }

    pub(crate) fn take_changes(&mut self, changes: &mut Changes) {
        self.records.take_changes(changes);
    }
}
