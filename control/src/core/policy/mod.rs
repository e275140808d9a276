//! The rules: where views go, how long sessions are kept, what counts as the same, and what is restored.

mod agents;
mod deadlines;
mod dedup;
mod exits;
mod import;
mod inventory;
mod lineage;
mod messages;
mod queue;
mod restore;
mod retention;
mod routing;
mod sync;
mod views;

pub use deadlines::{Due, deadlines};
pub use import::{Arrival, Whereabouts};
pub use messages::Part;
pub use restore::{Comeback, Planned, is_shell, is_shell_name, shell_line};
pub use retention::{Pin, Reap};
