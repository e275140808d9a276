//! The core on a fake clock, with a model of the hosts in place of the shell.

mod agents;
mod foreign;
mod inventory;
mod retention;
mod simulation;
mod world;
