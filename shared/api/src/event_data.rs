//! The types of events, and the fields that each adds to an [`Event`].

use std::collections::BTreeMap;

use ptykeep_shared::ids::{HostId, Offset, SessionId};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::name::Name;
use crate::reason::Reason;
use crate::{Activity, ActivityState, Agent, AttentionKind, Event, Exit};

macro_rules! events {
    ($($name:literal => $variant:ident { $($(#[$meta:meta])* $field:ident: $kind:ty),* $(,)? })*) => {
        /// The type of an event. docs/sessions.md says what each means.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum EventType {
            $($variant,)*
        }

        impl EventType {
            /// Every type that this build logs.
            pub const ALL: &[EventType] = &[$(EventType::$variant),*];

            /// Its name in the log.
            pub fn name(self) -> &'static str {
                match self {
                    $(EventType::$variant => $name,)*
                }
            }
        }

        /// An event's type with its own fields.
        #[derive(Clone, Debug, Serialize)]
        #[serde(untagged)]
        pub enum EventData {
            $($variant { $($(#[$meta])* $field: $kind),* },)*
        }

        impl EventData {
            /// Its type.
            pub fn event_type(&self) -> EventType {
                match self {
                    $(EventData::$variant { .. } => EventType::$variant,)*
                }
            }
        }
    };
}

events! {
    "activity" => Activity { activity: Activity, state: ActivityState, turns: u64 }
    "agent-ended" => AgentEnded { reason: Reason }
    "agent-reported" => AgentReported { agent: Option<Agent> }
    "assumed-stopped" => AssumedStopped { reason: Reason }
    "attention" => Attention { kind: AttentionKind, #[serde(flatten)] text: Option<AttentionText> }
    "backup-loaded" => BackupLoaded { sessions: usize, directory: String }
    "barrier-began" => BarrierBegan { reason: Reason }
    "barrier-ended" => BarrierEnded { reason: Reason }
    "claim-expired" => ClaimExpired { reason: Reason }
    "closed" => Closed { reason: Reason, reap_in_ms: u64 }
    "control-upgraded" => ControlUpgraded { version: String }
    "deleted" => Deleted { reason: Reason }
    "exited" => Exited { exit: Exit, lost: bool }
    "gap" => Gap { from: Offset, to: Offset, reason: Reason }
    "host-answering" => HostAnswering { host: HostId }
    "host-died" => HostDied { host: HostId, sessions: usize }
    "host-silent" => HostSilent { host: HostId }
    "host-started" => HostStarted { host: HostId, version: String }
    "host-upgraded" => HostUpgraded { host: HostId, version: Option<String> }
    "import-completed" => ImportCompleted { format: &'static str }
    "imported" => Imported { format: &'static str, sessions: usize }
    "input-cancelled" => InputCancelled { id: String }
    "input-delivered" => InputDelivered { id: String, reason: Reason }
    "input-failed" => InputFailed { id: String, reason: Reason }
    "input-queued" => InputQueued { id: String }
    "killed" => Killed { reason: Reason }
    "labelled" => Labelled { labels: BTreeMap<String, String> }
    "lost" => Lost { reason: Reason }
    "not-restored" => NotRestored { reason: Reason }
    "reaping-resumed" => ReapingResumed { reason: Reason }
    "reaping-withheld" => ReapingWithheld { reason: Reason }
    "recovered" => Recovered { reason: Reason }
    "renamed" => Renamed { from: Name }
    "reopened" => Reopened { reason: Reason }
    "reparented" => Reparented { parent: Option<SessionId> }
    "restarting" => Restarting { reason: Reason }
    "restored" => Restored { pid: u32, agent: Option<Agent> }
    "rolled-back" => RolledBack { reason: Reason }
    "seen" => Seen {}
    "signalled" => Signalled { signal: String }
    "sleeping" => Sleeping { reason: Reason }
    "started" => Started { pid: u32, agent: Option<Agent> }
    "store-recovered" => StoreRecovered { reason: Reason }
    "view-added" => ViewAdded { reason: Reason }
    "view-dropped" => ViewDropped { reason: Reason }
    "view-moved" => ViewMoved { #[serde(flatten)] from: MovedFrom, reason: Reason }
    "view-opened" => ViewOpened {}
    "views-listed" => ViewsListed { added: usize }
}

/// What a program says when it asks for attention.
#[derive(Clone, Debug, Serialize)]
pub struct AttentionText {
    /// The title.
    pub title: String,
    /// The text under it.
    pub body: String,
}

/// Where a view was before it moved.
#[derive(Clone, Debug, Serialize)]
pub enum MovedFrom {
    /// Another window of its workspace.
    #[serde(rename = "from")]
    Window(String),
    /// Another workspace.
    #[serde(rename = "from_workspace")]
    Workspace(String),
}

impl EventType {
    /// The type with this name, if this build knows it.
    pub fn named(name: &str) -> Option<EventType> {
        EventType::ALL.iter().copied().find(|known| known.name() == name)
    }

    /// The type of a logged event, if this build knows it.
    pub fn of(event: &Event) -> Option<EventType> {
        EventType::named(&event.kind)
    }

    /// Whether it concerns every session that runs at the time.
    pub fn is_about_daemons(self) -> bool {
        use EventType::*;
        matches!(
            self,
            HostAnswering
                | HostDied
                | HostSilent
                | HostStarted
                | HostUpgraded
                | ControlUpgraded
                | RolledBack
                | StoreRecovered
        )
    }

    /// Whether it concerns one app's view of a session, and so no other app.
    pub fn is_about_view(self) -> bool {
        use EventType::*;
        matches!(self, ViewAdded | ViewDropped | ViewMoved | ViewOpened)
    }
}

impl EventData {
    /// Its fields, as [`Event::details`] has them.
    pub fn details(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }
}
