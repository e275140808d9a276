//! Crashes, upgrades and damage, with real daemons: a restart at any point gives the same result as no restart.

#[path = "../support/mod.rs"]
mod support;

mod build;
mod daemons;
mod user_manager;
mod witness;

mod backup;
mod bad_backup;
mod contexts;
mod control_crash;
mod disk;
mod failed_upgrade;
mod fairness;
mod files;
mod frozen;
mod history;
mod host_crash;
mod isolation;
mod last_release;
mod migrations;
mod newer;
mod owners;
mod scopes;
mod secrets;
mod service;
mod standby;
mod steps;
mod store;
mod units;
mod upgrade;
mod versions;
