//! What ptykeep knows of AI coding agents: how to run each kind, how to know its processes, and where its store is.

mod kind;
mod location;
pub mod processes;
pub mod stores;
mod template;

pub use kind::{Kind, Kinds, check_conversation};
pub use location::Environment;
