//! The API as embedders use it: `ptykeep api`, its schema, and the Rust crate.

mod caller;
mod compatible;
mod document;
mod events;
mod reference;
mod requests;
mod schema;
mod socket;
#[path = "../support/mod.rs"]
mod support;
mod terminals;
