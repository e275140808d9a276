//! What ptykeep knows of AI coding agents: how to run each kind, how to know its processes, and where its store is.

mod kind;
pub mod processes;
pub mod stores;

pub use kind::{Kind, check_conversation};
