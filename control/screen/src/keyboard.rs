//! The flags of the kitty keyboard protocol.

use std::fmt::{self, Write};

const ALL_FLAGS: u16 = 0b1_1111;
/// A push beyond this evicts the oldest entry, as the protocol asks.
const MAX_DEPTH: usize = 16;

/// One screen's flags, and those that pops will bring back.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Keyboard {
    flags: u8,
    stack: Vec<u8>,
}

impl Keyboard {
    pub fn flags(&self) -> u8 {
        self.flags
    }

    pub fn push(&mut self, flags: u16) {
        if self.stack.len() == MAX_DEPTH {
            self.stack.remove(0);
        }
        self.stack.push(self.flags);
        self.set(flags, 1);
    }

    pub fn pop(&mut self, count: usize) {
        let depth = self.stack.len().checked_sub(count);
        self.flags = depth.map_or(0, |depth| self.stack[depth]);
        self.stack.truncate(depth.unwrap_or(0));
    }

    pub fn set(&mut self, flags: u16, how: u16) {
        let flags = (flags & ALL_FLAGS) as u8;
        match how {
            0 | 1 => self.flags = flags,
            2 => self.flags |= flags,
            3 => self.flags &= !flags,
            _ => {}
        }
    }

    /// Appends what builds this stack on an empty one.
    pub fn write(&self, out: &mut String) -> fmt::Result {
        let mut levels = self.stack.iter().chain([&self.flags]);
        if let Some(base @ 1..) = levels.next() {
            write!(out, "\x1b[={base};1u")?;
        }
        levels.try_for_each(|flags| write!(out, "\x1b[>{flags}u"))
    }
}
