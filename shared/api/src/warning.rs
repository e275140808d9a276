//! What an operator should know, in a form that programs can tell apart.

use ptykeep_shared::ids::HostId;
use serde::{Deserialize, Serialize};

/// What a warning is about. Programs go by this, and show the message to people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum WarningKind {
    /// config.toml is broken, and the last good one is in use.
    BadConfig,
    /// The store was damaged, and has been recovered.
    StoreRecovered,
    /// An upgrade has been rolled back.
    RolledBack,
    /// The store or a history cannot be written.
    WritesFail,
    /// The installation has reached `disk_size`.
    DiskFull,
    /// A newer release has written something that this one leaves alone.
    TooNew,
    /// A crash of the host would not be survived.
    Unprotected,
    /// A host has no standby that works, so only one death at a time is survived.
    NoStandby,
    /// A host dies at each start, and its standby keeps its terminals.
    HostCannotStart,
    /// A host does not answer.
    HostSilent,
    /// A host is on another machine that shares the directory.
    HostElsewhere,
    /// Control does not answer.
    ControlSilent,
    /// Two processes have no protocol version in common.
    Incompatible,
    /// Anything else, and any kind that this build does not know.
    #[serde(other)]
    Other,
}

/// A warning with its kind.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// The text for people.
    pub message: String,
    /// The host that it is about, if it is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<HostId>,
}

impl Warning {
    /// The same warning, about this host.
    #[doc(hidden)]
    pub fn about(self, host: HostId) -> Warning {
        Warning { host: Some(host), ..self }
    }
}

impl WarningKind {
    /// A warning of this kind.
    #[doc(hidden)]
    pub fn warning(self, message: impl ToString) -> Warning {
        Warning { kind: self, message: message.to_string(), host: None }
    }
}
