//! What each rule is given to look at.

use crate::cli::Session;

/// How long an inspection waits for output and input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// After each fault: waits for no reader, so that the next fault may find them still reconnecting.
    Quick,
    /// Waits until all that has been printed so far has been delivered.
    Thorough,
    /// The workloads hold still, so that every count must be exact.
    Final,
}

/// What ptykeep says at one moment.
pub struct Look {
    pub depth: Depth,
    pub sessions: Vec<Session>,
}

impl Look {
    pub fn find(&self, id: &str) -> Option<&Session> {
        self.sessions.iter().find(|session| session.id == id)
    }
}
