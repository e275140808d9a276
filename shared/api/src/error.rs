//! Why a request failed.

use serde::{Deserialize, Serialize};

/// The kind of a failure. Programs go by this, and show the message to people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum Code {
    /// The request itself is wrong.
    BadInput,
    /// There is no such session.
    NotFound,
    /// The request does not fit the state that things are in.
    Conflict,
    /// The session's owner does not answer. Nothing was done.
    Unverifiable,
    /// The request may or may not have been carried out. Repeat it with its key.
    OutcomeUnknown,
    /// The time given has passed.
    Timeout,
    /// The program ended first.
    Ended,
    /// The other side is too old or too new for this.
    Unsupported,
    /// Anything else, and any code that this build does not know.
    #[serde(other)]
    Failed,
}

impl Code {
    /// The CLI's exit status.
    pub fn exit_status(self) -> u8 {
        match self {
            Code::Failed | Code::Ended | Code::Unsupported => 1,
            Code::BadInput => 2,
            Code::NotFound => 3,
            Code::Conflict => 4,
            Code::Unverifiable | Code::OutcomeUnknown => 5,
            Code::Timeout => 124,
        }
    }

    /// The number of the JSON-RPC error.
    #[doc(hidden)]
    pub fn number(self) -> i64 {
        match self {
            Code::BadInput => -32602,
            Code::Unsupported => -32601,
            other => other.exit_status().into(),
        }
    }

    /// An error of this kind.
    pub fn error(self, message: impl ToString) -> Error {
        Error { code: self, message: message.to_string(), count: None, field: None, similar: None }
    }
}

/// A failed request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[error("{message}")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Error {
    /// Its kind.
    pub code: Code,
    /// What failed, why, and what to do next.
    pub message: String,
    /// For input that was cut short: how many bytes the terminal took.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// For bad parameters: the one that is wrong or missing, if a single one is. For a program that could not be started: `command` or `cwd`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// For a session that does not exist: the name that was probably meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub similar: Option<String>,
}

/// What stands in `field` when no parameter is at fault, but the caller's own process.
const CONTEXT: &str = "context";

#[doc(hidden)]
impl Error {
    /// Nothing was started, since no host has the caller's context.
    pub fn no_host_for_context() -> Error {
        let message: &str = "no host has this process's restrictions, limits and namespaces, so nothing was started: have it run \
                             `ptykeep control start`, and try again";
        Error { field: Some(CONTEXT.to_owned()), ..Code::Conflict.error(message) }
    }

    /// Whether the request can succeed once its caller has run `ptykeep control start`.
    pub fn wants_host(&self) -> bool {
        self.field.as_deref() == Some(CONTEXT) && self.code == Code::Conflict
    }
}
