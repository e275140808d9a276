//! The owners of sessions: contact with them, proof of a host's death, and who adopts its terminals.

pub mod contact;
pub mod contexts;
pub mod deaths;
pub mod fallback;
pub mod find;
pub mod gate;
pub mod leaving;
pub mod notes;
pub mod recovery;
pub mod rings;
pub mod serving;
pub mod tmux;
pub mod upgrade;
pub mod verify;
