//! The rules: where views go, how long sessions are kept, what counts as the same, and what follows from an exit.
//!
//! A rule is a function on the [`State`](crate::state::State). It checks and acts in one step, and never waits.

pub mod blank;
pub mod checks;
pub mod conversations;
pub mod deadlines;
pub mod dedup;
pub mod earlier;
pub mod edits;
pub mod exits;
pub mod export;
pub mod foreground;
pub mod import;
pub mod inventory;
pub mod lineage;
pub mod liveness;
pub mod queue;
pub mod retention;
pub mod room;
pub mod routing;
pub mod signs;
pub mod starts;
pub mod stops;
pub mod sync;
pub mod tracking;
pub mod views;
pub mod workspaces;
