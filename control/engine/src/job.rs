//! Work that takes many steps.

use std::task::Poll;

use crate::observer::Observer;
use crate::state::State;

/// A state machine that the engine polls when something that it waits for has happened.
///
/// Each poll is one step: nothing else runs during it, and what it changes goes into one commit. Before it gives
/// `Pending`, a job says what it waits for, with [`State::wait_for`], [`State::has_passed`], [`State::answer`] or
/// [`State::stored`]. It may be polled for any other reason too. A job may hold other jobs, and poll them as its own steps.
pub trait Job: 'static {
    type Output: 'static;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output>;

    /// Whether it is dropped if its request ends now, because the caller has gone.
    fn ends_with_request(&self) -> bool {
        false
    }
}

/// A job that the shell may submit. Only this crate can make one.
pub trait Submit: Job {}

impl<J: Job> Submit for J {}
