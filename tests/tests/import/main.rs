//! Importing other tools' files and running tmux servers, with real daemons.

mod bad_input;
mod files;
mod owners;
mod sources;
#[path = "../policy/stand_in.rs"]
#[allow(dead_code, reason = "only the agent is used here")]
mod stand_in;
#[path = "../support/mod.rs"]
mod support;
mod tmux;
