//! How a control that starts tells its launcher that it serves, or why it does not.

use std::time::Duration;

/// How long a control has to become ready.
pub const READY_TIMEOUT: Duration = Duration::from_secs(15);

/// What a control prints once it serves. Any other line is the reason why it does not.
pub const READY: &str = "ready";

/// Why a control did not become ready.
#[derive(Debug, thiserror::Error)]
pub enum NotReady {
    /// It said why, and would say the same again.
    #[error("{0}")]
    Refused(String),
    #[error("control ended before it was ready ({0})")]
    Died(String),
    #[error("control hangs: it was not ready in {} s", READY_TIMEOUT.as_secs())]
    Hung,
}
