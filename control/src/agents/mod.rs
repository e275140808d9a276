//! What ptykeep knows of AI coding agents: how to run each kind, how to know its processes, and where its store is.

pub mod find;
mod id_source;
pub mod inherited;
mod jsonc;
mod kind;
mod location;
mod plugins;
pub mod processes;
pub mod setup;
pub mod stores;

pub use kind::{Kind, Kinds};
pub use location::Environment;
pub use plugins::Plugin;
pub use ptykeep_engine::agents::kind::check_conversation;
