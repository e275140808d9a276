//! The rules of what a program is doing, and of when it may be given a message. There is no I/O here, and the time is
//! an argument.
//!
//! - A [`Tracker`] is given each sign in a session's output, in order, and works out its state, turns and attention.
//! - A [`Delivery`] is asked again and again for the next step of one queued message.
//! - [`Signals`] describe how one kind of agent shows these things.

mod delivery;
mod message;
mod signals;
#[cfg(test)]
mod tests;
mod tracker;
mod waiting;

pub use delivery::{Delivery, Hold, Observation, Step};
pub use message::{is_command, next_piece, paste_for};
pub use signals::{InputLine, Signals};
pub use tracker::{Foreground, Tracker, Update};
pub use waiting::{REDRAW_MS, TurnProgress, has_been_in, is_settled, may_be_drawing, turn_progress};
