//! When a client last typed. Keys go straight to the host, so this is all that control learns of them.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::Ring;
use super::header::counter;
use crate::ids::Offset;

const LONGEST_KEY: usize = 24;

/// The last keys, click or paste of any client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Typing {
    /// The output had come this far.
    pub offset: Offset,
    /// In milliseconds awake.
    pub at: u64,
    /// See [`control_key`]. Text is never kept.
    pub control_key: Option<u8>,
}

/// What Ctrl-Z sends.
pub const SUSPEND: u8 = 0x1a;

/// The last byte of some input, if it is a control character. Ctrl-Z counts under kitty's and xterm's key protocols too.
pub fn control_key(input: &[u8]) -> Option<u8> {
    let end: &[u8] = &input[input.len().saturating_sub(LONGEST_KEY)..];
    match end.rsplit(|&byte| byte == 0x1b).next() {
        Some([b'[', b'1', b'2', b'2', b';' | b':', .., b'u'] | b"[27;5;122~") => Some(SUSPEND),
        _ => input.last().copied().filter(u8::is_ascii_control),
    }
}

impl Ring {
    /// For the host: records that a client has typed these bytes.
    pub fn set_typing(&self, bytes: &[u8], now: u64) {
        let key = control_key(bytes).unwrap_or(0);
        self.header().typed_offset.store(self.head().0, Release);
        self.header().typed_at.store(now << 8 | u64::from(key), Release);
    }

    /// The last typing, if there has been any.
    pub fn typing(&self) -> Option<Typing> {
        let (stamp, offset) = (counter(&self.header().typed_at), self.header().typed_offset.load(Acquire));
        let control_key = Some(stamp as u8).filter(|&key| key != 0);
        (stamp != 0).then_some(Typing { offset: Offset(offset), at: stamp >> 8, control_key })
    }
}
