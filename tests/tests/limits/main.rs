//! Each limit of docs/limits.md, at its value and just past it.

#[path = "../support/mod.rs"]
mod support;

mod disk;
mod host;
mod imports;
mod input;
mod logs;
mod output;
mod records;
mod requests;
mod rig;
mod sessions;
mod table;
