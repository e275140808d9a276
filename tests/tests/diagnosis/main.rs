//! `doctor`, its bundle, the metrics, and the events of one session.

#[path = "../support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "../lifetime/build.rs"]
mod build;
#[allow(dead_code)]
#[path = "../policy/stand_in.rs"]
mod stand_in;
#[allow(dead_code)]
#[path = "../lifetime/user_manager.rs"]
mod user_manager;

mod machine;
mod report;

mod bundle;
mod daemons;
mod damage;
mod directory;
mod events;
mod health;
mod metrics;
mod resources;
mod sessions;
mod supervision;
