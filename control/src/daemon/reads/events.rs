//! Reads the event log, and picks what a caller wants of it.

use std::collections::{BTreeMap, BTreeSet};

use ptykeep_api::event_data::EventType;
use ptykeep_api::name::Target;
use ptykeep_api::{Code, Error, Event, Events, ListEvents};
use ptykeep_engine::state::waits::Topic;
use ptykeep_shared::ids::SessionId;
use serde_json::json;

use crate::daemon::call::Call;
use crate::daemon::parts::Daemon;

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
                        || (EventType::of(event) == Some(EventType::Renamed)
                            && event.details.get("from") == Some(&quoted))
                };
                let logged = daemon.store.events_with(&needles).filter(had_it).filter_map(|event| event.session);
                daemon.state().sessions.named(name).map(|record| record.id).chain(logged).collect()
            }
        };
        let mut runs: BTreeMap<SessionId, Vec<(u64, bool)>> = ids.iter().map(|&id| (id, Vec::new())).collect();
        let turns = [EventType::Started, EventType::Restored, EventType::Recovered, EventType::Exited];
        let turns = turns.map(|kind| format!("\"type\":\"{}\"", kind.name()));
        for event in daemon.store.events_with(&turns) {
            if let Some(turns) = event.session.and_then(|id| runs.get_mut(&id)) {
                turns
                    .push((event.seq, matches!(EventType::of(&event), Some(EventType::Started | EventType::Restored))));
            }
        }
        let is_running = |id: &SessionId| {
            daemon
                .state()
                .sessions
                .get(*id)
                .is_some_and(|record| record.run.ended.is_none() && record.run.host().is_some())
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
            None => EventType::of(event).is_some_and(EventType::is_about_daemons) && self.any_ran_at(event.seq),
        }
    }
}

fn check_types(types: &[String]) -> Result<(), Error> {
    let Some(unknown) = types.iter().find(|kind| EventType::named(kind).is_none()) else { return Ok(()) };
    let shown: String = unknown.chars().take(80).collect();
    let known: Vec<&str> = EventType::ALL.iter().map(|kind| kind.name()).collect();
    let message = format!("there is no event type {shown:?}: control {} has {}", crate::version(), known.join(", "));
    Err(Error { field: Some("types".to_owned()), ..Code::BadInput.error(message) })
}

pub async fn list(call: &Call, params: ListEvents) -> Result<Events, Error> {
    check_types(&params.types)?;
    let take_news = move |daemon: &mut Daemon| {
        (!params.wait || daemon.store.contents().manifest.seq != params.since).then(|| piece(daemon, &params))
    };
    Ok(call.watch(Topic::Events, None, take_news).await.expect("there is no deadline"))
}

fn piece(daemon: &Daemon, params: &ListEvents) -> Events {
    let last = daemon.store.contents().manifest.seq;
    let mut events: Vec<Event> = daemon.store.events_after(params.since).take(EVENTS_A_PIECE).collect();
    let next = events.last().map_or(last, |event| event.seq);
    let gap = events.first().map_or(last != params.since, |event| event.seq > params.since + 1);
    // An app also hears of the sessions that it views.
    let is_viewed = |event: &Event, app: &String| {
        !EventType::of(event).is_some_and(EventType::is_about_view)
            && event
                .session
                .and_then(|id| daemon.state().sessions.get(id))
                .is_some_and(|it| it.views.contains_key(app) || it.dropped.contains_key(app))
    };
    events
        .retain(|event| params.app.as_ref().is_none_or(|app| event.app.as_ref() == Some(app) || is_viewed(event, app)));
    events.retain(|event| params.types.is_empty() || params.types.contains(&event.kind));
    if let Some(target) = &params.session
        && !events.is_empty()
    {
        let subjects = Subjects::find(daemon, target);
        events.retain(|event| subjects.are_concerned_by(event));
    }
    Events { events, next, more: next < last, gap }
}
