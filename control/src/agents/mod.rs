//! What ptykeep knows of AI coding agents: how to run each kind, how to know its processes, and where its store is.

mod id_source;
pub mod inherited;
mod jsonc;
mod kind;
mod location;
mod plugins;
pub mod processes;
pub mod setup;
pub mod stores;
mod template;

pub use kind::{Kind, Kinds, check_conversation};
pub use location::Environment;
pub use plugins::Plugin;
