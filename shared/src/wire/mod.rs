//! The host's protocol: `length | kind | payload` frames on a local socket.
//!
//! A released message never changes. A new need gets a new kind, and a capability that says it is understood.

mod channel;
pub mod control;
mod fields;
mod frame;
pub mod handshake;
pub mod stream;

pub use channel::{Channel, Descriptors, Received};
pub use frame::{Frame, HEADER, Inbox, WireError};

#[cfg(test)]
mod golden;
