//! Single rules, in the cases that need exact times or days of them.

mod agents;
mod foreign;
mod inventory;
mod retention;
mod scenario;
