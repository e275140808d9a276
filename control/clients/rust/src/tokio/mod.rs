//! The same client for tokio. It needs a runtime with I/O and time, of either flavour, and spawns no task.

mod client;
mod events;
mod readiness;
mod terminal;

pub use client::Client;
pub use events::Events;
pub use terminal::Terminal;
