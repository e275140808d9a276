//! Ending sessions: when a deadline has passed, and until no process is left.

pub mod clock;
pub mod doze;
pub mod stop;
pub mod sweeper;
