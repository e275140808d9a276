//! Asks owners whether they are there, so that what control says next is of this moment.

use std::collections::{BTreeSet, HashSet};
use std::task::Poll;

use ptykeep_migration::record::{Run, Server, SessionRecord};
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};
use ptykeep_shared::wire::control::Request;

use crate::effect::{Probe, ProbeId};
use crate::hosts::{contact, tmux};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::liveness;
use crate::state::State;
use crate::state::waits::Topic;

/// How long an owner has to answer.
pub const ANSWER_TIMEOUT_MS: u64 = 2000;
/// How long it has if it let the last deadline pass.
const SILENT_TIMEOUT_MS: u64 = 200;

/// Whom to ask.
#[derive(Clone, Debug)]
pub enum Scope {
    Hosts(Vec<HostId>),
    AllHosts,
    /// All hosts and all tmux servers.
    AllOwners,
    AllPanes,
    /// The tmux servers that own any of these sessions.
    Panes(Vec<SessionId>),
    /// Whoever owns these sessions.
    Owners(Vec<SessionId>),
    /// Whoever owns these sessions, whose rings are then read too.
    Sessions(Vec<SessionId>),
}

struct Question<T> {
    to: T,
    /// The token or number that the answer must have reached.
    number: u64,
    deadline: u64,
}

/// Ends when each owner has answered, is proven dead, or counts as silent. If a host has died, it waits a while for the adoption.
pub struct Verify {
    scope: Option<Scope>,
    hosts: Vec<HostId>,
    host_questions: Vec<Question<HostId>>,
    tmux_questions: Vec<Question<Server>>,
    deadline: u64,
    rings: Vec<Incarnation>,
    reading: Option<ProbeId>,
}

impl Verify {
    pub fn new(scope: Scope) -> Verify {
        let (hosts, host_questions, tmux_questions, rings) = Default::default();
        Verify { scope: Some(scope), hosts, host_questions, tmux_questions, deadline: 0, rings, reading: None }
    }

    fn begin(&mut self, state: &mut State, scope: Scope) {
        let records: Vec<&SessionRecord> = match &scope {
            Scope::Hosts(_) | Scope::AllHosts => Vec::new(),
            Scope::AllOwners | Scope::AllPanes => state.sessions.all().collect(),
            Scope::Panes(ids) | Scope::Owners(ids) | Scope::Sessions(ids) => {
                state.sessions.with_ids(ids.iter().copied()).collect()
            }
        };
        let running = || records.iter().map(|record| &record.run).filter(|run| run.ended.is_none());
        let servers: HashSet<Server> = running().filter_map(|run| liveness::server_of(state, run)).cloned().collect();
        if matches!(scope, Scope::Sessions(_)) {
            self.rings = running().filter(|run| run.host().is_some()).map(|run| run.incarnation).collect();
        }
        self.hosts = match scope {
            Scope::Hosts(hosts) => hosts,
            Scope::AllHosts | Scope::AllOwners => state.hosts.ids(),
            Scope::AllPanes | Scope::Panes(_) => Vec::new(),
            Scope::Owners(_) | Scope::Sessions(_) => {
                Vec::from_iter(running().filter_map(Run::host).collect::<BTreeSet<HostId>>())
            }
        };
        let now: u64 = state.now.awake;
        let deadline = |is_silent: bool| now + if is_silent { SILENT_TIMEOUT_MS } else { ANSWER_TIMEOUT_MS };
        self.deadline = deadline(false);
        for &host in &self.hosts {
            let Some(connection) = state.hosts.connection_mut(host) else { continue };
            let (number, is_to_be_sent) = connection.new_token();
            self.host_questions.push(Question { to: host, number, deadline: deadline(connection.is_silent()) });
            if is_to_be_sent {
                state.ask(host, Request::Sync(number));
            }
        }
        for server in servers {
            let (number, deadline) = (tmux::ask(state, &server), deadline(state.tmux.is_silent(&server)));
            self.tmux_questions.push(Question { to: server, number, deadline });
        }
    }

    /// Gives whether no question is open any more.
    fn settle_questions(&mut self, state: &mut State) -> bool {
        self.host_questions.retain(|question| {
            if state.hosts.connection(question.to).is_none_or(|it| it.has_answered(question.number)) {
                return false;
            }
            let is_late: bool = state.has_passed(question.deadline);
            if is_late {
                contact::handle_timeout(state, question.to);
            }
            !is_late
        });
        self.tmux_questions.retain(|question| {
            if state.tmux.has_answered(&question.to, question.number) {
                return false;
            }
            let is_late: bool = state.has_passed(question.deadline);
            if is_late {
                state.tmux.handle_timeout(&question.to);
            }
            !is_late
        });
        self.host_questions.is_empty() && self.tmux_questions.is_empty()
    }
}

impl Job for Verify {
    type Output = ();

    fn poll(&mut self, state: &mut State, _: &mut dyn Observer) -> Poll<()> {
        if let Some(scope) = self.scope.take() {
            self.begin(state, scope);
        }
        if let Some(reading) = self.reading {
            return state.answer(reading).map(drop);
        }
        if !self.settle_questions(state) {
            return state.wait_for(Topic::Owners);
        }
        let awaits_adoption: bool =
            state.terminals.orphan_count() > 0 && self.hosts.iter().any(|&host| state.hosts.is_dead(host));
        if awaits_adoption && !state.has_passed(self.deadline) {
            return state.wait_for(Topic::Owners);
        }
        if self.rings.is_empty() {
            return Poll::Ready(());
        }
        self.reading = Some(state.probe(Probe::ReadRings(std::mem::take(&mut self.rings))));
        Poll::Pending
    }
}
