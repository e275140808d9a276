//! Reads the event log, and picks what a caller wants of it.

use std::collections::{BTreeMap, BTreeSet};

use ptykeep_api::name::Target;
use ptykeep_api::{Code, Error, Event, Events, ListEvents};
use ptykeep_shared::ids::SessionId;
use serde_json::json;

use super::Key;
use crate::core::{EVENT_TYPES, is_about_daemons};
use crate::daemon::waiters::Topic;
use crate::daemon::{Daemon, Handle};

const EVENTS_A_PIECE: usize = 1000;

/// The sessions that a caller means. The log is searched too, since it knows those that were renamed or deleted.
struct Subjects {
    /// For each, the `seq` of its starts and ends, and which of the two each was.
    runs: BTreeMap<SessionId, Vec<(u64, bool)>>,
    running: BTreeSet<SessionId>,
}

impl Subjects {
    fn find(daemon: &Daemon, target: &Target) -> Subjects {
        let ids: BTreeSet<SessionId> = match target {
            Target::Id(id) => [*id].into(),
            Target::Name(name) => {
                let quoted = json!(name);
                let needles = [format!("\"name\":{quoted}"), format!("\"from\":{quoted}")];
                let had_it = |event: &Event| {
                    event.name.as_ref() == Some(name)
                        || (event.kind == "renamed" && event.details.get("from") == Some(&quoted))
                };
                let logged = daemon.store.events_with(&needles).filter(had_it).filter_map(|event| event.session);
                daemon.core.named(name).map(|record| record.id).chain(logged).collect()
            }
        };
        let mut runs: BTreeMap<SessionId, Vec<(u64, bool)>> = ids.iter().map(|&id| (id, Vec::new())).collect();
        let turns = ["started", "restored", "recovered", "exited"].map(|kind| format!("\"type\":\"{kind}\""));
        for event in daemon.store.events_with(&turns) {
            if let Some(turns) = event.session.and_then(|id| runs.get_mut(&id)) {
                turns.push((event.seq, matches!(event.kind.as_str(), "started" | "restored")));
            }
        }
        let is_running = |id: &SessionId| {
            daemon.core.session(*id).is_some_and(|record| record.run.ended.is_none() && record.run.host().is_some())
        };
        Subjects { runs, running: ids.into_iter().filter(is_running).collect() }
    }

    /// A session's first start may have left the log, so what came next tells.
    fn any_ran_at(&self, seq: u64) -> bool {
        self.runs.iter().any(|(id, turns)| {
            turns.iter().find(|(at, _)| *at > seq).map_or(self.running.contains(id), |(_, is_start)| !is_start)
        })
    }

    fn are_concerned_by(&self, event: &Event) -> bool {
        match event.session {
            Some(id) => self.runs.contains_key(&id),
            None => is_about_daemons(&event.kind) && self.any_ran_at(event.seq),
        }
    }
}

fn check_types(types: &[String]) -> Result<(), Error> {
    let Some(unknown) = types.iter().find(|kind| !EVENT_TYPES.contains(&kind.as_str())) else { return Ok(()) };
    let shown: String = unknown.chars().take(80).collect();
    let message =
        format!("there is no event type {shown:?}: control {} has {}", crate::version(), EVENT_TYPES.join(", "));
    Err(Error { field: Some("types".to_owned()), ..Code::BadInput.error(message) })
}

pub async fn list(handle: &Handle, params: ListEvents, _: Key<'_>) -> Result<Events, Error> {
    check_types(&params.types)?;
    handle
        .watch(Topic::Events, None, |daemon| {
            (!params.wait || daemon.store.contents().manifest.seq != params.since).then_some(())
        })
        .await;
    let daemon = handle.get();
    let last = daemon.store.contents().manifest.seq;
    let mut events: Vec<Event> = daemon.store.events_after(params.since).take(EVENTS_A_PIECE).collect();
    let next = events.last().map_or(last, |event| event.seq);
    let gap = events.first().map_or(last != params.since, |event| event.seq > params.since + 1);
    // An app also hears of the sessions that it views.
    let is_viewed = |event: &Event, app: &String| {
        !event.kind.starts_with("view-")
            && event
                .session
                .and_then(|id| daemon.core.session(id))
                .is_some_and(|it| it.views.contains_key(app) || it.dropped.contains_key(app))
    };
    events
        .retain(|event| params.app.as_ref().is_none_or(|app| event.app.as_ref() == Some(app) || is_viewed(event, app)));
    events.retain(|event| params.types.is_empty() || params.types.contains(&event.kind));
    if let Some(target) = params.session.as_ref().filter(|_| !events.is_empty()) {
        let subjects = Subjects::find(&daemon, target);
        events.retain(|event| subjects.are_concerned_by(event));
    }
    Ok(Events { events, next, more: next < last, gap })
}
