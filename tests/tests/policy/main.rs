//! Routing, retention, dedup, agents, restore and queued input, with real daemons.

mod agents;
mod clean_start;
mod conversations;
mod find;
mod inventories;
mod queue;
mod restore;
mod retention;
mod routing;
mod setup;
mod sleep;
mod stand_in;
#[path = "../support/mod.rs"]
mod support;
