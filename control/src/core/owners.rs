//! Hosts as owners of sessions, and the liveness that follows from what they have said.

use ptykeep_api::name::Target;
use ptykeep_api::{Cause, Code, Error, Exit, Liveness};
use ptykeep_migration::record::{Boot, HostRecord, Owner, Run, SessionRecord};
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};
use ptykeep_shared::planted;
use ptykeep_shared::sys::ProcessId;
use serde_json::json;

use super::Core;
use crate::time::Now;

/// What this control knows of a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contact {
    /// It has listed its sessions, and answered the last question.
    Answering,
    /// It has not, for this reason. `listed` says that it has listed them to this control before.
    Silent { why: String, listed: bool },
    /// There is proof of its death.
    Dead(Cause),
}

impl Core {
    pub fn host(&self, id: HostId) -> Option<&HostRecord> {
        self.hosts.get(&id)
    }

    /// The hosts that are not proven dead, oldest first.
    pub fn hosts(&self) -> Vec<&HostRecord> {
        let mut hosts: Vec<&HostRecord> = self.hosts.rows().filter(|host| !self.is_dead(host.id)).collect();
        hosts.sort_by_key(|host| host.order);
        hosts
    }

    /// Every host that has a record: the living, and the dead whose sessions nobody has taken over yet.
    pub fn hosts_to_ask(&self) -> Vec<HostId> {
        self.hosts.keys()
    }

    /// How many sessions take descriptors, or are about to.
    pub fn running(&self) -> usize {
        let unheld = self.all(self.index.starting.iter().copied());
        self.held.len() + unheld.filter(|record| !self.held.contains(&record.run.incarnation)).count()
    }

    /// The host that takes new sessions.
    pub fn serving_host(&self) -> Option<HostId> {
        self.hosts().iter().rev().find(|host| !host.retired).map(|host| host.id)
    }

    pub fn contact(&self, host: HostId) -> Option<&Contact> {
        self.contacts.get(&host)
    }

    pub fn is_answering(&self, host: HostId) -> bool {
        self.contact(host) == Some(&Contact::Answering)
    }

    pub fn has_answering_host(&self, run: &Run) -> bool {
        run.host().is_some_and(|host| self.is_answering(host))
    }

    pub fn is_dead(&self, host: HostId) -> bool {
        matches!(self.contact(host), Some(Contact::Dead(_)))
    }

    fn has_listed(&self, host: HostId) -> bool {
        matches!(self.contact(host), Some(Contact::Answering | Contact::Silent { listed: true, .. }))
    }

    /// Whether pids and times from that boot mean anything now.
    pub fn is_this_boot(&self, boot: &Boot) -> bool {
        boot.id == self.boot.id || boot.id.is_none() || self.boot.id.is_none()
    }

    pub fn liveness(&self, record: &SessionRecord) -> (Liveness, Option<String>) {
        if record.run.ended.is_some() {
            return (Liveness::Exited, None);
        }
        let (owner, held) = match &record.run.owner {
            Owner::Host(host) => (*host, self.held.contains(&record.run.incarnation)),
            Owner::Foreign(foreign) => return self.foreign_liveness(&record.run, foreign),
        };
        let why = match self.contact(owner) {
            Some(Contact::Answering) if record.starting.is_some() => "it is still starting".to_owned(),
            Some(Contact::Answering) if held => return (Liveness::Live, None),
            Some(Contact::Answering) => format!("its host {owner} has not passed its terminal to control"),
            Some(Contact::Silent { why, .. }) => format!("its host {owner} {why}"),
            Some(Contact::Dead(_)) if held => format!("its host {owner} has died, and no other has taken it over yet"),
            Some(Contact::Dead(_)) => format!("its host {owner} has died, and a host that does not answer may hold it"),
            None => format!("its host {owner} has not answered yet"),
        };
        (Liveness::Unverifiable, Some(why))
    }

    /// "No such session" cannot be said while a silent host may hold sessions that the store has lost.
    pub(super) fn check_nothing_unlisted(&self, target: &Target) -> Result<(), Error> {
        match self.hosts.rows().find(|host| host.unlisted && !self.is_dead(host.id)) {
            Some(host) => Err(Code::Unverifiable.error(format!(
                "the host {} does not answer and may hold {target}, which the store has lost. Nothing was done",
                host.id
            ))),
            None => Ok(()),
        }
    }

    fn add_host(&mut self, id: HostId, boot: Boot, unknown_past: bool) {
        let (order, process, version, unknown) = (self.take_order(), None, None, Default::default());
        let (retired, heir, unlisted) = (false, unknown_past, unknown_past);
        self.hosts.put(HostRecord { id, order, boot, process, version, retired, heir, unlisted, unknown });
    }

    /// Settles which hosts there are to ask. After damage to the store, any of them may hold anything.
    pub fn handle_start(&mut self, damaged: bool, now: Now) {
        self.restart_deadlines(now);
        for id in self.sessions.keys().into_iter().filter(|_| damaged) {
            if self.session(id).is_some_and(|record| record.run.ended.is_none()) {
                self.keep_after_damage(id, now);
            }
        }
        self.end_panes_of_other_boots(now);
        let running = self.sessions.rows().map(|record| &record.run).filter(|run| run.ended.is_none());
        for (owner, boot) in running.filter_map(|run| Some((run.host()?, run.boot.clone()))).collect::<Vec<_>>() {
            if self.host(owner).is_none() {
                self.add_host(owner, boot, true);
            }
        }
        for id in self.hosts.keys() {
            let Some(host) = self.hosts.edit(&id) else { continue };
            (host.heir, host.unlisted) = (host.heir || damaged, host.unlisted || damaged);
            let boot = host.boot.clone();
            if self.is_this_boot(&boot) {
                continue;
            }
            if boot.machine == self.boot.machine {
                self.handle_host_dead(id, Cause::Rebooted, now);
            } else {
                self.hosts
                    .edit(&id)
                    .into_iter()
                    .for_each(|host| (host.retired, host.heir, host.unlisted) = (true, false, false));
                self.handle_silent(id, format!("is on another machine, {}", boot.machine));
            }
        }
    }

    /// A host has files here and no record.
    pub fn handle_host_found(&mut self, id: HostId) {
        if self.host(id).is_none() {
            let others_serve = self.serving_host().is_some();
            self.contacts.remove(&id);
            self.add_host(id, self.boot.clone(), true);
            self.hosts.edit(&id).into_iter().for_each(|host| host.retired = others_serve);
        }
    }

    /// Records a host that is about to be started. Those before it take no more sessions.
    pub fn begin_host(&mut self) -> HostId {
        for id in self.hosts.keys() {
            self.hosts.edit(&id).into_iter().for_each(|host| host.retired = true);
        }
        let id = HostId((self.random)());
        self.add_host(id, self.boot.clone(), false);
        id
    }

    pub fn handle_welcome(&mut self, id: HostId, process: Option<ProcessId>, version: &str, now: Now) {
        let Some(host) = self.hosts.edit(&id) else { return };
        host.process = process;
        if host.version.replace(version.to_owned()).is_none() {
            self.emit("host-started", None, json!({"host": id, "version": version}), now);
        }
    }

    /// Goes before the first request to adopt.
    pub fn make_heir(&mut self, id: HostId) {
        self.hosts.edit(&id).into_iter().for_each(|host| host.heir = true);
    }

    /// A host has passed a session's descriptors. That outweighs a record which says that nobody holds them.
    pub fn handle_held(&mut self, host: HostId, incarnation: Incarnation) {
        self.held.insert(incarnation);
        let is_wrong = |record: &&SessionRecord| match &record.run.ended {
            Some(ended) => ended.exit.cause != Cause::Reported,
            None => record.run.owner != host,
        };
        let wrong = self.session_of(incarnation).filter(is_wrong).map(|record| record.id);
        wrong.and_then(|id| self.change(id, |record| (record.run.owner, record.run.ended) = (Owner::Host(host), None)));
    }

    /// Control has closed a session's descriptors.
    pub fn handle_dropped(&mut self, incarnation: Incarnation) {
        self.count_send(incarnation, None);
        self.held.remove(&incarnation);
        self.clients.remove(&incarnation);
    }

    /// The sessions that a host is recorded to hold.
    pub fn owned_by(&self, host: HostId) -> impl Iterator<Item = &SessionRecord> {
        self.sessions.rows().filter(move |record| record.run.owner == host && record.run.ended.is_none())
    }

    /// A host has listed all its sessions. `missing` are those that it is recorded to hold and does not, each with
    /// whether its leader is proven gone.
    pub fn handle_listed(&mut self, host: HostId, missing: &[(SessionId, bool)], now: Now) {
        self.contacts.insert(host, Contact::Answering);
        self.hosts.edit(&host).into_iter().for_each(|host| host.unlisted = false);
        for &(id, gone) in missing {
            match self.session(id).map(|record| (record.run.incarnation, record.starting.is_some())) {
                Some((incarnation, true)) => self.handle_not_launched(incarnation),
                // An owner forgets only what has ended; the store is older than that.
                Some((incarnation, false)) if gone => {
                    self.handle_exit(incarnation, Exit { cause: Cause::Reported, code: None, signal: None }, None, now);
                }
                _ => {}
            }
        }
        self.settle_dead_hosts(now);
        self.review_sessions_of(host, now);
    }

    /// A host has answered a question.
    pub fn handle_answer(&mut self, host: HostId, now: Now) {
        if self.has_listed(host) && self.contacts.insert(host, Contact::Answering) != Some(Contact::Answering) {
            self.review_sessions_of(host, now);
        }
    }

    /// While their owner was silent, nothing said whether they had clients.
    fn review_sessions_of(&mut self, host: HostId, now: Now) {
        let unviewed = self.owned_by(host).filter(|record| record.views.is_empty());
        unviewed.map(|record| record.id).collect::<Vec<SessionId>>().into_iter().for_each(|id| self.review(id, now));
    }

    /// No answer is evidence of nothing, so this changes no record.
    pub fn handle_silent(&mut self, host: HostId, why: String) {
        if planted!("timeout-is-exit") && why.contains("does not answer") {
            for incarnation in self.owned_by(host).map(|record| record.run.incarnation).collect::<Vec<_>>() {
                self.handle_exit(
                    incarnation,
                    Exit { cause: Cause::HostLost, code: None, signal: None },
                    None,
                    Now::read(),
                );
            }
        }
        if !self.is_dead(host) {
            self.contacts.insert(host, Contact::Silent { why, listed: self.has_listed(host) });
        }
    }

    pub fn handle_host_dead(&mut self, host: HostId, cause: Cause, now: Now) {
        if !self.has_listed(host) {
            self.reconsider_exits(host, now);
        }
        self.contacts.insert(host, Contact::Dead(cause));
        let sessions = self.owned_by(host).count();
        if sessions > 0 {
            self.emit("host-died", None, json!({"host": host, "sessions": sessions}), now);
        }
        self.settle_dead_hosts(now);
    }

    /// The sessions of a dead host are lost if no one can hold their terminals: neither control, nor an heir that has
    /// not listed its own. A dead host's record goes with its last session.
    pub fn settle_dead_hosts(&mut self, now: Now) {
        let heir_unheard = self.hosts().iter().any(|host| host.heir && !self.has_listed(host.id));
        for host in self.hosts.keys() {
            let Some(&Contact::Dead(cause)) = self.contact(host) else { continue };
            let unheld = self.owned_by(host).filter(|record| !self.held.contains(&record.run.incarnation));
            let lost: Vec<(Incarnation, bool)> =
                unheld.map(|record| (record.run.incarnation, record.starting.is_some())).collect();
            for (incarnation, starting) in lost.into_iter().filter(|_| cause == Cause::Rebooted || !heir_unheard) {
                if starting {
                    self.handle_not_launched(incarnation);
                } else {
                    self.handle_exit(incarnation, Exit { cause, code: None, signal: None }, None, now);
                }
            }
            if self.owned_by(host).next().is_none() {
                self.hosts.remove(&host);
            }
        }
    }
}
