//! The contents of string sequences.

use super::{BEL, ESC, ST_8BIT};

/// What stands between `ESC ]` and the terminator, if `sequence` is a whole OSC.
pub fn osc_body(sequence: &[u8]) -> Option<&[u8]> {
    match sequence {
        [ESC, b']', body @ .., BEL] | [ESC, b']', body @ .., ESC, b'\\'] => Some(body),
        _ => None,
    }
}

pub(super) fn dcs_body(sequence: &[u8]) -> Option<&[u8]> {
    match sequence {
        [ESC, b'P', body @ .., ST_8BIT] | [ESC, b'P', body @ .., ESC, b'\\'] => Some(body),
        _ => None,
    }
}

pub(super) fn apc_body(sequence: &[u8]) -> Option<&[u8]> {
    sequence.strip_prefix(b"\x1b_")?.strip_suffix(b"\x1b\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_osc_body_needs_one_of_the_two_terminators() {
        assert_eq!(osc_body(b"\x1b]0;hi\x07"), Some(&b"0;hi"[..]));
        assert_eq!(osc_body(b"\x1b]0;hi\x1b\\"), Some(&b"0;hi"[..]));
        assert_eq!(osc_body(b"\x1b]0;hi"), None);
        assert_eq!(osc_body(b"\x1bP0;hi\x1b\\"), None);
    }
}
