//! How each kind of agent is run, and how its command lines are known.

pub mod kind;
pub mod template;
