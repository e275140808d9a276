//! What sessions need of the event loop.

use std::collections::VecDeque;

use mio::Registry;
use ptykeep_shared::wire::control::Notice;

use crate::source::Key;

/// Other sessions' floods wait for a key's echo, but no longer than this.
pub const ECHO_MS: u64 = 2;

pub struct Context {
    pub registry: Registry,
    /// Milliseconds awake, as of this turn of the loop.
    pub now: u64,
    /// When somebody last typed, into any session.
    pub typed_at: u64,
    /// The session that has not yet echoed that key.
    pub echo_from: Option<Key>,
    /// For control.
    /// It records the statuses of the leaders that are its children.
    pub standby: Option<rustix::process::Pid>,
    pub notices: VecDeque<Notice>,
}

impl Context {
    /// Keys that come faster than a person's are not waited for, so that floods always get their turn.
    pub(super) fn note_typing(&mut self, session: Key) {
        self.echo_from = (self.now > self.typed_at + ECHO_MS).then_some(session);
        self.typed_at = self.now;
    }
}
