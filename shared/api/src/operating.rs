//! Requests about the daemons themselves, and their results.

use ptykeep_shared::ids::HostId;
use ptykeep_shared::version::Range;
use serde::{Deserialize, Serialize};

use super::{Event, Warning};
use crate::name::Target;

/// Agrees on a version. A connection that does not begin with it speaks the oldest that control does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Hello {
    /// The versions of the API that the client speaks.
    pub protocol: Range,
    /// The client's own version, for messages.
    pub version: String,
}

/// Control's answer to [`Hello`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Greeting {
    /// The version that this connection speaks.
    pub protocol: u16,
    /// Control's own version.
    pub version: String,
    /// The methods that it has.
    pub capabilities: Vec<String>,
    /// What it found wrong when it started.
    pub warnings: Vec<String>,
}

/// A result with nothing to say.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Done {}

/// Asks for a [`Status`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct GetStatus {}

/// The state of an installation's daemons.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Status {
    /// Control, if it runs.
    pub control: Option<ControlStatus>,
    /// Oldest first, without those proven dead.
    pub hosts: Vec<HostStatus>,
    /// Whether any two of the daemons could die now, and no terminal be lost.
    pub protected: bool,
    /// What an operator should know.
    pub warnings: Vec<String>,
    /// The `warnings` in the same order, each with its kind. Control 0.1.0 gives none.
    #[serde(default)]
    pub typed_warnings: Vec<Warning>,
}

impl Status {
    /// Adds a warning to both lists.
    #[doc(hidden)]
    pub fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning.message.clone());
        self.typed_warnings.push(warning);
    }
}

/// The control daemon.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ControlStatus {
    /// Its process.
    pub pid: Option<u32>,
    /// Its build.
    pub version: Option<String>,
    /// Whether it has just answered.
    pub answering: bool,
}

/// A host.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct HostStatus {
    /// Its process.
    pub pid: Option<u32>,
    /// Its build.
    pub version: Option<String>,
    /// Its id.
    pub incarnation: HostId,
    /// How many sessions it holds; for one that does not answer, how many it is recorded to hold.
    pub sessions: Option<u32>,
    /// Whether it has just answered.
    pub answering: bool,
    /// The process that holds its terminals too, and starts it again.
    #[serde(default)]
    pub standby: Option<Standby>,
}

/// A host's standby.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Standby {
    /// Its process.
    pub pid: u32,
}

/// Stops control. Sessions go on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Stop {
    /// For ptykeep's own use: another control is to follow, so the host starts one if the caller does not.
    #[doc(hidden)]
    pub successor: bool,
}

/// Stops both daemons. A conflict while sessions are live, unless they are to be killed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Shutdown {
    /// Kills the live sessions first.
    pub kill: bool,
}

/// For `ptykeep upgrade`'s own use: has every host that answers become the staged host executable, in place.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct UpgradeHost {}

/// For ptykeep's own use: `control start` has started a host with its caller's context. Without `host`, this asks whether one is needed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct AddHost {
    /// The new host.
    pub host: Option<HostId>,
    /// The caller's parent has started it for this, so the host is that process's.
    pub for_parent: bool,
}

/// The hosts have been upgraded.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct HostUpgrade {
    /// The longest that one of them did not serve.
    pub paused_ms: f64,
}

/// Reads the event log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ListEvents {
    /// Only events with a higher `seq`.
    pub since: u64,
    /// Only events that concern this app.
    pub app: Option<String>,
    /// Only the events of the session with this id, or of each that has had this name, and those of the daemons while
    /// one of these ran.
    pub session: Option<Target>,
    /// Only events of these types, unless it is empty. A type that control does not have is refused.
    pub types: Vec<String>,
    /// Answers only once the log has moved on from `since`.
    pub wait: bool,
}

/// A piece of the event log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Events {
    /// At most 1,000, oldest first.
    pub events: Vec<Event>,
    /// The `since` with which to go on; never above the last event.
    pub next: u64,
    /// Whether there are more already.
    pub more: bool,
    /// Events after `since` are no longer kept, or `since` is beyond this log. Take a fresh listing.
    pub gap: bool,
}
