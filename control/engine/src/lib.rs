//! Control's decisions. This crate touches no file, process, socket or clock: [`engine::Engine`] says how it is driven.
//!
//! Each folder may use those above it in this list:
//!
//! - [`activity`] and [`agents`] describe programs.
//! - [`state`] has the parts that remember something. Each keeps its fields private.
//! - [`policy`] has the rules. A rule is a function that takes one step on the state.
//! - [`hosts`], [`kills`], [`input`], [`launches`] and [`requests`] have the [jobs](job::Job), which take many steps.

pub mod activity;
pub mod agents;
pub mod effect;
pub mod engine;
pub mod hosts;
pub mod input;
mod job;
pub mod kills;
pub mod launches;
pub mod observer;
pub mod policy;
pub mod record;
pub mod requests;
pub mod settings;
pub mod shell;
pub mod state;
pub mod time;

pub use job::Submit;
