//! How a command fails.

use ptykeep_client::api::{Code, Error};

/// tmux prints the message alone, and ends with 1.
pub struct Failure {
    pub message: String,
    pub status: u8,
    pub is_unsupported: bool,
}

/// Returns with a failure in tmux's own words.
macro_rules! fail {
    ($($words:tt)+) => { return Err($crate::failure::Failure::from(format!($($words)+))) };
}
pub(crate) use fail;

pub fn unsupported(what: impl std::fmt::Display) -> Failure {
    Failure { is_unsupported: true, ..format!("{what} is not supported by ptykeep").into() }
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure { message, status: 1, is_unsupported: false }
    }
}

impl From<&str> for Failure {
    fn from(message: &str) -> Failure {
        message.to_owned().into()
    }
}

/// Callers take 1 for "there is no such thing", so what is not known has another status.
impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let is_unknown: bool = matches!(error.code, Code::Unverifiable | Code::OutcomeUnknown | Code::Timeout);
        Failure { status: if is_unknown { 5 } else { 1 }, ..format!("ptykeep: {error}").into() }
    }
}
