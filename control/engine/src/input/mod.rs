//! Control's own input: written exactly once, at once or from a queue, and to an agent only when it is ready.

pub mod courier;
pub mod delivery;
pub mod encode;
pub mod message;
pub mod prompt;
mod question;
pub mod quiet;
pub mod send;
pub mod write;
