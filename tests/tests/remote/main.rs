//! `--ssh`, with OpenSSH's client and server on loopback.

mod attach;
#[allow(dead_code)]
#[path = "../lifetime/build.rs"]
mod build;
mod commands;
mod fleet;
mod install;
mod library;
mod network;
#[allow(dead_code, unused_imports)]
#[path = "../sessions/rig/mod.rs"]
mod rig;
#[path = "../support/mod.rs"]
mod support;
