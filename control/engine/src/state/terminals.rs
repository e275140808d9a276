//! The terminals that hosts have named to this control, and who is to hold each.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ptykeep_api::Error;
use ptykeep_shared::ids::{HostId, Incarnation};

use crate::state::connection::Route;

/// As many as one restore may launch at a time.
const REFUSALS_KEPT: usize = 1000;

struct HeldTerminal {
    /// The host that passed its descriptors last.
    host: HostId,
    clients: usize,
    /// Counts the host's word that control's input has been taken.
    written: u64,
}

/// Every orphan is held, and is offered to at most one host at a time.
#[derive(Default)]
pub struct HeldTerminals {
    /// Those whose descriptors this control has.
    held: BTreeMap<Incarnation, HeldTerminal>,
    /// The connection that last named each, even if its descriptors did not arrive.
    listed: BTreeMap<Incarnation, Route>,
    /// Those whose host has died, each with the host that has been asked to adopt it.
    orphans: BTreeMap<Incarnation, Option<HostId>>,
    /// The connection on which each spawn was asked for, until that has said that the launch is over.
    spawns: BTreeMap<Incarnation, Route>,
    /// Why the latest programs did not start, for the requests that wait.
    refusals: VecDeque<(Incarnation, Error)>,
}

impl HeldTerminals {
    pub fn count(&self) -> usize {
        self.held.len()
    }

    pub fn all(&self) -> Vec<Incarnation> {
        self.held.keys().copied().collect()
    }

    pub fn is_held(&self, incarnation: Incarnation) -> bool {
        self.held.contains_key(&incarnation)
    }

    /// Whether a host has named it, even if its descriptors did not arrive.
    pub fn is_listed(&self, incarnation: Incarnation) -> bool {
        self.listed.contains_key(&incarnation)
    }

    pub fn host_of(&self, incarnation: Incarnation) -> Option<HostId> {
        self.held.get(&incarnation).map(|held| held.host)
    }

    pub fn clients(&self, incarnation: Incarnation) -> Option<usize> {
        self.held.get(&incarnation).map(|held| held.clients)
    }

    pub fn written(&self, incarnation: Incarnation) -> Option<u64> {
        self.held.get(&incarnation).map(|held| held.written)
    }

    pub fn listed_on(&self, route: Route) -> BTreeSet<Incarnation> {
        self.listed.iter().filter(|(_, by)| **by == route).map(|(incarnation, _)| *incarnation).collect()
    }

    /// How many terminals only this control keeps open, as far as it knows.
    pub fn orphan_count(&self) -> usize {
        self.orphans.len()
    }

    pub fn is_orphan(&self, incarnation: Incarnation) -> bool {
        self.orphans.contains_key(&incarnation)
    }

    /// The orphans that no host has been asked to adopt.
    pub fn unoffered(&self) -> Vec<Incarnation> {
        self.orphans.iter().filter(|(_, heir)| heir.is_none()).map(|(incarnation, _)| *incarnation).collect()
    }

    /// Whether this connection will yet say that the terminal's launch is over.
    pub fn will_hear_of_launch(&self, incarnation: Incarnation, route: Route) -> bool {
        self.spawns.get(&incarnation) == Some(&route)
    }

    pub(crate) fn handle_listed(&mut self, incarnation: Incarnation, route: Route) {
        self.listed.insert(incarnation, route);
    }

    /// Gives whether it was an orphan.
    pub(crate) fn handle_held(&mut self, incarnation: Incarnation, host: HostId, clients: usize) -> bool {
        let written: u64 = self.written(incarnation).unwrap_or(0);
        self.held.insert(incarnation, HeldTerminal { host, clients, written });
        self.orphans.remove(&incarnation).is_some()
    }

    pub(crate) fn handle_clients(&mut self, incarnation: Incarnation, count: usize) {
        if let Some(held) = self.held.get_mut(&incarnation) {
            held.clients = count;
        }
    }

    pub(crate) fn handle_written(&mut self, incarnation: Incarnation) {
        if let Some(held) = self.held.get_mut(&incarnation) {
            held.written += 1;
        }
    }

    /// Control has closed its descriptors. Gives the host that passed them.
    pub(crate) fn handle_released(&mut self, incarnation: Incarnation) -> Option<HostId> {
        self.listed.remove(&incarnation);
        self.spawns.remove(&incarnation);
        self.orphans.remove(&incarnation);
        self.held.remove(&incarnation).map(|held| held.host)
    }

    pub(crate) fn handle_host_death(&mut self, host: HostId) {
        for (&incarnation, _) in self.held.iter().filter(|(_, held)| held.host == host) {
            self.orphans.entry(incarnation).or_default();
        }
        self.spawns.retain(|_, route| route.host != host);
        self.withdraw_offers_to(host);
    }

    /// For a host's whole list: it does not have what it has passed before and has not named now.
    pub(crate) fn orphan_unlisted(&mut self, route: Route) {
        for (&incarnation, held) in &self.held {
            if held.host == route.host && self.listed.get(&incarnation) != Some(&route) {
                self.orphans.entry(incarnation).or_default();
            }
        }
    }

    /// Notes which host has been asked to adopt an orphan, or that none has.
    pub(crate) fn set_heir(&mut self, incarnation: Incarnation, heir: Option<HostId>) {
        if let Some(offered_to) = self.orphans.get_mut(&incarnation) {
            *offered_to = heir;
        }
    }

    /// For a host that is certain not to take what it has been offered.
    pub(crate) fn withdraw_offers_to(&mut self, host: HostId) {
        for heir in self.orphans.values_mut() {
            heir.take_if(|heir| *heir == host);
        }
    }

    pub(crate) fn begin_spawn(&mut self, incarnation: Incarnation, route: Route) {
        self.spawns.insert(incarnation, route);
    }

    pub(crate) fn handle_launch_over(&mut self, incarnation: Incarnation) {
        self.spawns.remove(&incarnation);
    }

    pub(crate) fn handle_refusal(&mut self, incarnation: Incarnation, refusal: Error) {
        self.spawns.remove(&incarnation);
        self.refusals.push_back((incarnation, refusal));
        self.refusals.drain(..self.refusals.len().saturating_sub(REFUSALS_KEPT));
    }

    /// Gives why the program did not start, if that is known.
    pub(crate) fn take_refusal(&mut self, incarnation: Incarnation) -> Option<Error> {
        let at: usize = self.refusals.iter().position(|(refused, _)| *refused == incarnation)?;
        self.refusals.remove(at).map(|(_, error)| error)
    }
}
