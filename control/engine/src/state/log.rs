//! The events that have not been committed yet.

use ptykeep_api::Event;
use ptykeep_api::event_data::EventData;
use ptykeep_api::name::Name;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;
use serde::Serialize;

use crate::time::{Now, rfc3339};

/// The program that has asked for a change.
#[derive(Clone, Debug, Serialize)]
pub struct AskedBy {
    pub pid: u32,
    pub program: String,
    /// The session that it runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
}

/// No `seq` is given twice, and each is above the one before.
pub struct Log {
    seq: u64,
    events: Vec<Event>,
}

pub fn window_name(window: u32) -> String {
    match window {
        0 => "main".to_owned(),
        1 => "stash".to_owned(),
        number => format!("stash-{number}"),
    }
}

impl Log {
    pub fn after(seq: u64) -> Log {
        Log { seq, events: Vec::new() }
    }

    /// That of the last event.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    pub(crate) fn add(&mut self, data: &EventData, record: Option<&SessionRecord>, now: Now) -> &mut Event {
        self.seq += 1;
        self.events.push_mut(Event {
            seq: self.seq,
            time: rfc3339(now.wall),
            kind: data.event_type().name().to_owned(),
            session: record.map(|record| record.id),
            name: record.map(|record| record.name.clone()),
            incarnation: record.map(|record| record.run.incarnation),
            app: record.map(|record| record.app.clone()),
            details: data.details(),
        })
    }

    /// Adds where the app's view is. Gives the `seq`.
    pub(crate) fn add_about_view(
        &mut self,
        data: &EventData,
        record: Option<&SessionRecord>,
        app: &str,
        now: Now,
    ) -> u64 {
        let event: &mut Event = self.add(data, record, now);
        event.app = Some(app.to_owned());
        if let Some(view) = record.and_then(|record| record.views.get(app)) {
            let place = [
                ("key", view.key.clone()),
                ("workspace", view.workspace.clone()),
                ("window", window_name(view.window)),
            ];
            event.details.extend(place.map(|(field, value)| (field.to_owned(), value.into())));
        }
        event.seq
    }

    /// Gives the field `by` to the events after `seq`.
    pub(crate) fn attribute(&mut self, seq: u64, by: &AskedBy) {
        for event in self.events.iter_mut().filter(|event| event.seq > seq) {
            event.details.insert("by".to_owned(), serde_json::json!(by));
        }
    }

    /// Takes in another installation's log, which ends at `last`. The first few `seq` stay this installation's own.
    pub(crate) fn admit(&mut self, events: Vec<Event>, last: u64) {
        for event in events {
            if event.seq > self.seq {
                self.seq = event.seq;
                self.events.push(event);
            }
        }
        self.seq = self.seq.max(last);
    }

    pub(crate) fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }
}
