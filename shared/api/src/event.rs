//! An entry of the event log.

use ptykeep_shared::ids::{Incarnation, SessionId};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::name::Name;

/// Something that happened. It is stored in this form too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Event {
    /// Rises with each event.
    pub seq: u64,
    /// When, in RFC 3339.
    pub time: String,
    /// What, such as `started` or `exited`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The session that it is about, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<SessionId>,
    /// That session's name at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    /// That session's incarnation at the time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<Incarnation>,
    /// The app that it concerns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// The fields that its type adds.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}
