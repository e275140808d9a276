//! `session.list`: which sessions, once their owners have been asked.

use std::task::{Poll, ready};

use ptykeep_api::List;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;

use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::launches::claim;
use crate::observer::Observer;
use crate::policy::liveness;
use crate::state::State;

fn listed<'a>(state: &'a State, request: &List) -> Vec<&'a SessionRecord> {
    let mut records: Vec<&SessionRecord> = match &request.workspace {
        Some(workspace) => state.sessions.in_workspace(workspace).collect(),
        None => state.sessions.all().collect(),
    };
    records.retain(|record| {
        // A start that has not been acknowledged is nobody's business, unless it is stuck.
        let is_appearing: bool = record
            .starting
            .as_ref()
            .is_some_and(|starting| starting.before.is_none() && !claim::is_slow(state, starting))
            && liveness::has_answering_host(state, &record.run);
        (request.all || record.closed.is_none())
            && !is_appearing
            && request.app.as_ref().is_none_or(|app| record.app == *app || record.views.contains_key(app))
            && request.labels.iter().all(|(key, value)| record.labels.get(key) == Some(value))
    });
    records
}

/// Gives the sessions, oldest first.
pub struct ListSessions {
    request: List,
    hosts: Verify,
    panes: Option<Verify>,
}

impl ListSessions {
    pub fn new(request: List) -> ListSessions {
        ListSessions { request, hosts: Verify::new(Scope::AllHosts), panes: None }
    }
}

impl Job for ListSessions {
    type Output = Vec<SessionId>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Vec<SessionId>> {
        ready!(self.hosts.poll(state, observer));
        let panes: &mut Verify = self.panes.get_or_insert_with(|| {
            let in_tmux = listed(state, &self.request).into_iter().filter(|record| record.run.pane().is_some());
            Verify::new(Scope::Panes(in_tmux.map(|record| record.id).collect()))
        });
        ready!(panes.poll(state, observer));
        let mut records: Vec<&SessionRecord> = listed(state, &self.request);
        records.sort_by_key(|record| record.order);
        Poll::Ready(records.into_iter().map(|record| record.id).collect())
    }
}
