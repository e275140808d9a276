//! Requests that wait, and their results.

use ptykeep_shared::ids::Offset;
use serde::{Deserialize, Serialize};

use super::{ActivityState, Session, Which};
use crate::name::Target;

/// What to wait for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum Until {
    /// The program's end.
    Exit,
    /// This text, as a person would read it.
    Text(String),
    /// A match of this regular expression, in the text as a person would read it.
    Regex(String),
    /// So many milliseconds without output.
    IdleMs(u64),
    /// One of these states: now, or at any time after `since`.
    State(Vec<ActivityState>),
    /// The end of the turn that the message with this id began, or a block in that turn.
    Turn(String),
    /// The program is blocked, or has ended, or is at rest with no message on its way.
    Settled,
}

/// Waits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Wait {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// For what.
    pub until: Until,
    /// Looks in the output from here on; by default in new output.
    #[serde(default)]
    pub since: Option<Offset>,
    /// Looks on the screen too; by default only if there is no `since`.
    #[serde(default)]
    pub screen: Option<bool>,
    /// Answers after so long even if it has not happened.
    #[serde(default)]
    pub timeout_ms: Option<u64>,
}

/// The end of a wait.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Waited {
    /// False if the time ran out.
    pub happened: bool,
    /// Where the search of the output began, for a later wait to miss nothing.
    pub since: Offset,
    /// The session now.
    pub session: Session,
    /// For a text or a regular expression: what has matched.
    #[serde(default, rename = "match", skip_serializing_if = "Option::is_none")]
    pub found: Option<Match>,
}

/// What a wait has found, and where.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Match {
    /// The text that has matched.
    pub text: String,
    /// Its line, as far as that had been printed.
    pub line: String,
    /// Just past it in the output. If it was found on the screen, the end of the output that this showed.
    pub offset: Offset,
}

/// Waits for all of several sessions, or for the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct WaitMany {
    /// The sessions.
    #[serde(default)]
    pub sessions: Vec<WaitTarget>,
    /// Adds the open children that this session has now.
    #[serde(default)]
    pub children_of: Option<Target>,
    /// For what.
    pub until: Until,
    /// One session is enough.
    #[serde(default)]
    pub any: bool,
    /// As in `session.wait`.
    #[serde(default)]
    pub screen: Option<bool>,
    /// Answers after so long even if it has not happened.
    #[serde(default)]
    pub timeout_ms: Option<u64>,
}

/// One of several sessions to wait for.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct WaitTarget {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// As in `session.wait`.
    #[serde(default)]
    pub since: Option<Offset>,
}

/// The end of a wait for several sessions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct WaitedMany {
    /// False if the time ran out.
    pub happened: bool,
    /// Each session's own result, in the order given. If `any` has happened, only the first to which it did.
    pub sessions: Vec<Waited>,
}

/// A client asks twice. The first look fixes the sessions and their offsets, so that a repeat of the second misses nothing.
#[doc(hidden)]
impl WaitMany {
    /// The wait for what had not happened at the first look.
    pub fn rest(&self, first: &WaitedMany, timeout_ms: Option<u64>) -> WaitMany {
        let left = first.sessions.iter().filter(|waited| !waited.happened);
        let sessions = left.map(|waited| WaitTarget::new(&waited.session).since(waited.since)).collect();
        WaitMany { sessions, children_of: None, timeout_ms, ..self.clone() }
    }

    /// The result of both.
    pub fn join(&self, first: WaitedMany, rest: WaitedMany) -> WaitedMany {
        if self.any && rest.happened {
            return rest;
        }
        let latest =
            |early: Waited| rest.sessions.iter().find(|it| it.session.id == early.session.id).cloned().unwrap_or(early);
        WaitedMany { happened: rest.happened, sessions: first.sessions.into_iter().map(latest).collect() }
    }
}
