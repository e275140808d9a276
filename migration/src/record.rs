//! The records of the store. Times are milliseconds since 1970 unless they say otherwise.

use std::collections::BTreeMap;
use std::fmt::Display;

use ptykeep_api::name::Name;
use ptykeep_api::{Colors, Exit};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, Incarnation, Offset, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::ProcessId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use crate::activity::*;
pub use crate::owner::*;
pub use crate::policy::*;
pub use crate::unknown::Unknown;

/// A row of one table. It is stored under `TABLE/key`.
pub trait Record: Serialize + DeserializeOwned {
    /// The table's name.
    const TABLE: &'static str;
    /// What tells its rows apart.
    type Key: Clone + Ord + Display;

    /// This row's key.
    fn key(&self) -> Self::Key;
}

macro_rules! table {
    ($record:ty, $table:literal, $field:ident: $key:ty) => {
        impl Record for $record {
            const TABLE: &'static str = $table;
            type Key = $key;

            fn key(&self) -> $key {
                self.$field.clone()
            }
        }
    };
}

table!(SessionRecord, "session", id: SessionId);
table!(HostRecord, "host", id: HostId);
table!(Receipt, "receipt", key: String);
table!(SendRecord, "send", key: String);
table!(PendingRecord, "pending", key: String);
table!(WorkspaceRecord, "workspace", name: String);
table!(AppRecord, "app", name: String);

/// One boot of one machine. Pids and time awake mean nothing outside it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boot {
    /// The machine.
    pub machine: String,
    /// The boot, if the system tells.
    pub id: Option<String>,
}

/// A session. A copy is the note in its ring.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionRecord {
    /// Its id.
    pub id: SessionId,
    /// Its name.
    pub name: Name,
    /// Its rank among sessions by age, which the clock cannot upset.
    pub order: u64,
    /// When it was made.
    pub created_at: u64,
    /// The app that made it.
    pub app: String,
    /// Its workspace.
    pub workspace: String,
    /// Its project tag.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Its labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The colours that an app or a driver has supplied.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub colors: Colors,
    /// Its view in each app that has one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub views: BTreeMap<String, Box<ViewRecord>>,
    /// The view that each app has dropped, if it has none now.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub dropped: BTreeMap<String, Box<Dropped>>,
    /// It began while its app's barrier was up, and gets its view from the sync that follows.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_view: bool,
    /// Its creator cannot find it again, so it is deleted at once if it ends while it is closed and has no client.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub discard: bool,
    /// The session that it was opened from, which may have been deleted since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<SessionId>,
    /// The agent that it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Box<AgentRecord>>,
    /// What its program is doing, once it has given any sign.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub activity: Option<Box<ActivityRecord>>,
    /// Set if an import made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imported: Option<Box<Origin>>,
    /// Its current incarnation.
    pub run: Run,
    /// The incarnations before that whose histories are still kept, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<EarlierRun>,
    /// Set from the intent to start `run` until it is known to have started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub starting: Option<Box<Starting>>,
    /// Set once it is closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed: Option<Closed>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl SessionRecord {
    /// Those whose histories it needs: its own, the earlier ones, and while it is starting, the one before.
    pub fn incarnations(&self) -> impl Iterator<Item = Incarnation> {
        let before = self.starting.as_ref().and_then(|starting| starting.before.as_ref());
        let earlier = self.earlier.iter().map(|run| run.incarnation);
        std::iter::once(self).chain(before).map(|record| record.run.incarnation).chain(earlier)
    }
}

/// An incarnation that has been followed by another. Its history goes when `ended.expires` has passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlierRun {
    /// Its id.
    pub incarnation: Incarnation,
    /// Its last size.
    pub size: Size,
    /// How it ended.
    pub ended: Ended,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// One incarnation of a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Its id.
    pub incarnation: Incarnation,
    /// Who holds it.
    pub owner: Owner,
    /// Where it ran.
    pub boot: Boot,
    /// The program and its arguments.
    pub command: Vec<Bytes>,
    /// Whether that is the login shell, started because no command was given.
    #[serde(default)]
    pub login: bool,
    /// Where it was started.
    pub cwd: Bytes,
    /// Where its leader was last seen, if elsewhere.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_cwd: Option<Bytes>,
    /// The variables that were given explicitly. The rest of the environment is never stored.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, Bytes>,
    /// Its last known size.
    pub size: Size,
    /// Its leader.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader: Option<ProcessId>,
    /// For an agent that a restore has started: an error before this time is a failure of the restore.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_trial: Option<Deadline>,
    /// Set once it is to end so that it can be started again. Its end then counts as a loss.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    /// It follows a sleep.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub woken: bool,
    /// The name of the program that its shell was last seen to run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_job: Option<String>,
    /// Its latest driver's `DISPLAY` and the like.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver_env: Option<BTreeMap<String, String>>,
    /// Set once there is evidence of its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Ended>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl Run {
    /// Its owner, if that is a host of this installation.
    pub fn host(&self) -> Option<HostId> {
        if let Owner::Host(host) = self.owner { Some(host) } else { None }
    }

    /// Its owner, if that is not.
    pub fn foreign(&self) -> Option<&Foreign> {
        if let Owner::Foreign(foreign) = &self.owner { Some(foreign) } else { None }
    }

    /// Its pane, if tmux owns it.
    pub fn pane(&self) -> Option<&Pane> {
        self.foreign()?.pane.as_ref()
    }

    /// Whether its output went where no ptykeep saw it.
    pub fn lacks_history(&self) -> bool {
        self.foreign().is_some_and(|foreign| !foreign.is_installation())
    }
}

/// The ending of an open session's processes, for a sleep or a restart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stop {
    /// It stays ended until somebody needs it.
    pub is_sleep: bool,
    /// How far that has come.
    pub kill: Kill,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// What it takes to finish or undo a start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Starting {
    /// The idempotency key of the request.
    pub key: Option<String>,
    /// The record as it was, if the session existed.
    pub before: Option<SessionRecord>,
    /// The exited session whose name this one takes.
    pub displaces: Option<SessionId>,
    /// The view that it gets when it has started.
    pub view: Option<WantedView>,
    /// Whether this brings back a lost session.
    pub restores: bool,
    /// What is then typed into its shell.
    pub resume_line: Option<Bytes>,
    /// When this claim counts as abandoned.
    pub expires: Option<Deadline>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// An incarnation's end.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    /// The evidence and the status.
    pub exit: Exit,
    /// When it was recorded.
    pub at: u64,
    /// When the host saw it, in the unit of a process's start time.
    #[serde(default)]
    pub ticks: Option<u64>,
    /// The end of its output, if that was seen.
    #[serde(default)]
    pub offset: Option<Offset>,
    /// It ended with its host or its machine, so a restore brings it back.
    #[serde(default)]
    pub lost: bool,
    /// Until control has run this long, the end may turn out to have been part of a shutdown.
    #[serde(default)]
    pub in_doubt: Option<Deadline>,
    /// When it is deleted, unless it is lost or closed.
    #[serde(default)]
    pub expires: Option<Deadline>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// How a session was closed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Closed {
    /// The event that closed it.
    pub seq: u64,
    /// The app that closed it.
    pub by: Option<String>,
    /// When it is reaped, and then deleted. There is none while a client is attached.
    pub deadline: Option<Deadline>,
    /// How far the ending of its processes has come.
    pub kill: Kill,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// The ending of a closed session's processes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kill {
    /// Nobody has asked for it.
    #[default]
    No,
    /// It is decided, and any control that finds this carries it out.
    Begun,
    /// They are gone.
    Done,
}

/// A host that is not proven dead, or that a session still names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostRecord {
    /// Its incarnation.
    pub id: HostId,
    /// Its rank among hosts by age.
    pub order: u64,
    /// Where it runs.
    pub boot: Boot,
    /// Its process, once it has answered.
    #[serde(default)]
    pub process: Option<ProcessId>,
    /// Its standby's, if it had one when it last answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<ProcessId>,
    /// Names what its children inherit. It takes only the sessions of callers with the same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Set for a host that a caller has started, to its rank. Its `order` is then 0, since release 0.1.0 knows no contexts, and
    /// gives all new sessions to the host with the highest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub callers_order: Option<u64>,
    /// Its build, once it has answered.
    #[serde(default)]
    pub version: Option<String>,
    /// It takes no more sessions.
    #[serde(default)]
    pub retired: bool,
    /// It may hold sessions that are recorded under a dead host.
    #[serde(default)]
    pub heir: bool,
    /// It may hold sessions that have no record.
    #[serde(default)]
    pub unlisted: bool,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

impl HostRecord {
    /// Its rank among hosts by age.
    pub fn rank(&self) -> u64 {
        self.callers_order.unwrap_or(self.order)
    }
}

/// A request that has been carried out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// Its idempotency key.
    pub key: String,
    /// Its rank by age.
    pub order: u64,
    /// The session that it was about, if the answer is that session as it is now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// Otherwise its answer, in JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// How far one piece of input has come. The input itself is not stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SendRecord {
    /// `SESSION/ID` for the caller's own id, or `request/KEY` for an idempotency key.
    pub key: String,
    /// Its rank by age.
    pub order: u64,
    /// The session that it is for.
    pub session: SessionId,
    /// The incarnation that it is for.
    pub incarnation: Incarnation,
    /// The output offset before it.
    pub offset: Offset,
    /// Whether it was encoded for bracketed paste. The modes are stored so that a repeat gives the same bytes.
    pub bracketed_paste: bool,
    /// Whether it was encoded for application cursor keys.
    pub application_cursor: bool,
    /// The kitty keyboard flags that it was encoded for.
    pub kitty_flags: u8,
    /// Its length as encoded.
    pub length: u64,
    /// How much the terminal had taken when this was written. While the ring's slot 0 is this input's, that counts.
    pub taken: u64,
    /// How much of that was in flight when a host was killed.
    pub doubtful: u64,
    /// Set for a message. Its paste and its Enter have records of their own, and this one has no length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submission: Option<Submission>,
    /// Set if it counts as typing: when that was, in milliseconds awake, and its last byte if that is a control character.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typed: Option<(u64, Option<u8>)>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_of_a_later_release_are_written_back() {
        let stored = serde_json::json!({
            "id": "s_0000000000000001", "name": "a", "order": 1, "created_at": 2, "app": "cli", "workspace": "default",
            "later": {"x": [1]},
            "run": {
                "incarnation": "i_0000000000000002", "owner": "h_0000000000000003", "boot": {"machine": "m", "id": "b"},
                "command": ["sh", {"base64": "/w=="}], "login": false, "cwd": "/", "size": {"cols": 80, "rows": 24},
                "later": true,
            },
        });
        let record: SessionRecord = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(record.run.command[1].0, [0xff]);
        assert_eq!(serde_json::to_value(record).unwrap(), stored);
    }
}
