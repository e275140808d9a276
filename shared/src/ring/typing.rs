//! When a client last typed. Keys go straight to the host, so this is all that control learns of them.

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
