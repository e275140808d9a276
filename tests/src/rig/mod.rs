//! What the end-to-end tests, the drill and the benchmark share: a private installation, and ways to run commands, to
//! look at processes and to wait for facts.

pub mod command;
mod installation;
pub mod process;
mod random;
pub mod sys;
pub mod wait;

pub use installation::Installation;
pub use random::Random;
