//! Starting sessions: what a request comes to, the claim that is stored first, and the queue of a restore.

pub mod claim;
pub mod comeback;
pub mod decision;
pub mod holders;
pub mod launch;
pub mod plan;
pub mod prepare;
pub mod program;
pub mod restore;
