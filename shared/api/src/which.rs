//! How a request names its session and its caller.

use ptykeep_shared::ids::{Incarnation, SessionId};
use serde::{Deserialize, Serialize};

use crate::name::Target;

/// Names a session, and perhaps insists on one of its incarnations.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Which {
    /// Its id or its exact name.
    pub session: Target,
    /// The request is a conflict if the session has moved on from this incarnation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<Incarnation>,
}

impl From<Target> for Which {
    fn from(session: Target) -> Which {
        Which { session, incarnation: None }
    }
}

impl From<SessionId> for Which {
    fn from(id: SessionId) -> Which {
        Target::from(id).into()
    }
}

/// On whose behalf a request is made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Caller {
    /// By default the app of the session that the caller is `inside`, or else `cli`.
    pub app: Option<String>,
    /// The caller's `PTYKEEP_SESSION`.
    pub inside: Option<SessionId>,
}
