//! Passes over coloured text without taking it apart.

use super::{BEL, ESC, Scanner, Token};

/// Each has its own stretch, so that a sequence of another kind costs only its neighbours their speed.
const PIECE: usize = 4096;
/// How far before the end of a line the last reset is looked for.
const RESET_WITHIN: usize = 256;

// The states of a machine that reads one byte at a time with no branch. Each is the shift that finds its successor.
const GROUND: u32 = 0;
const ESCAPE: u32 = 8;
const CSI: u32 = 16;
const OTHER: u32 = 24;

static SUCCESSORS: [u32; 256] = {
    let mut table = [0; 256];
    let mut byte: usize = 0;
    while byte < 256 {
        let after_ground = match byte as u8 {
            ESC => ESCAPE,
            BEL | 0x0e | 0x0f => OTHER,
            _ => GROUND,
        };
        let after_escape = if byte as u8 == b'[' { CSI } else { OTHER };
        let after_csi = match byte as u8 {
            b'0'..=b';' => CSI,
            b'm' | b'K' => GROUND,
            _ => OTHER,
        };
        table[byte] = after_ground << GROUND | after_escape << ESCAPE | after_csi << CSI | OTHER << OTHER;
        byte += 1;
    }
    table
};

/// What [`Scanner::skim`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Skimmed<'a> {
    /// As [`Scanner::scan`] gives it.
    Token(Token<'a>),
    /// Text with no bell and no shift of charset, among whole sequences that only set the style or erase in the line. It
    /// ends with a reset of the style, and a line feed follows in the same call.
    Styled(&'a [u8]),
}

/// The length of the [`Skimmed::Styled`] that `bytes` begin with, if that reaches their last line.
fn styled_length(bytes: &[u8]) -> Option<usize> {
    let last_line = memchr::memrchr(b'\n', bytes)?;
    let is_reset = |&end: &usize| matches!(bytes[..end], [.., ESC, b'[', b'0', b'm'] | [.., ESC, b'[', b'm']);
    let length = (last_line.saturating_sub(RESET_WITHIN)..=last_line).rfind(is_reset)?;
    let mut state = GROUND;
    for part in bytes[..length].chunks(256) {
        state = part.iter().fold(state, |state, &byte| SUCCESSORS[usize::from(byte)].wrapping_shr(state)) & 31;
        if state == OTHER {
            return None;
        }
    }
    Some(length)
}

impl Scanner {
    /// Like [`Scanner::scan`], but gives stretches of coloured lines whole.
    #[inline]
    pub fn skim(&mut self, bytes: &[u8], mut each: impl FnMut(Skimmed<'_>, usize)) {
        let mut at: usize = 0;
        while at < bytes.len() {
            // A stretch begins at a sequence, by when one that was cut has probably ended.
            let mut until = memchr::memchr(ESC, &bytes[at..]).map_or(bytes.len(), |distance| at + distance);
            if until == at {
                until = bytes.len().min(at + PIECE);
                if let Some(length) = self.is_between().then(|| styled_length(&bytes[at..until])).flatten() {
                    each(Skimmed::Styled(&bytes[at..at + length]), at + length);
                    at += length;
                }
            }
            self.scan(&bytes[at..until], |token, end| each(Skimmed::Token(token), at + end));
            at = until;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each sequence and each bell, with its end. Those in a styled stretch are `true`.
    fn notable(stream: &[u8], chunk: usize, skims: bool) -> Vec<(usize, Vec<u8>, bool)> {
        let (mut scanner, mut found, mut given) = (Scanner::default(), Vec::new(), 0);
        let mut note = |token: Token<'_>, styled: bool| {
            given += token.bytes().len();
            match token {
                Token::Sequence(bytes) => found.push((given, bytes.to_vec(), styled)),
                other => assert!(!(styled && (other.bytes().contains(&BEL) || matches!(other, Token::Fragment(_))))),
            }
        };
        for part in stream.chunks(chunk) {
            match skims {
                false => scanner.scan(part, |token, _| note(token, false)),
                true => scanner.skim(part, |skimmed, end| match skimmed {
                    Skimmed::Token(token) => note(token, false),
                    Skimmed::Styled(bytes) => {
                        assert!(part[..end].ends_with(bytes) && part[end..].contains(&b'\n'));
                        Scanner::default().scan(bytes, |token, _| note(token, true));
                    }
                }),
            }
        }
        found
    }

    #[test]
    fn coloured_lines_are_passed_over() {
        let found = notable("\x1b[1;38;5;200mword\x1b[m\x1b[K.\r\n".repeat(1000).as_bytes(), 5000, true);
        assert!(found.iter().filter(|(_, _, styled)| *styled).count() > 2900);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn skimming_hides_nothing_but_styles_and_erasures(
            parts in prop::collection::vec(prop_oneof![
                30 => select(&["\x1b[0m", "\x1b[m", "\x1b[4:3;31m", "\x1b[K", "é m", "\r\n"][..]),
                1 => select(&["\x1b[6n", "\x1b[?4m", "\x1b[>4;2m", "\x1b]0;", "\x07", "\x1b", "\x1b[", "\x1b\\", "\x1bP"][..]),
            ], 0..200),
            chunk in 1..300usize,
        ) {
            let stream = parts.concat().into_bytes();
            let (skimmed, scanned) = (notable(&stream, chunk, true), notable(&stream, chunk, false));
            prop_assert_eq!(skimmed.len(), scanned.len());
            for ((end, bytes, styled), expected) in skimmed.into_iter().zip(scanned) {
                let is_harmless = matches!(&bytes[..], [_, b'[', body @ .., b'm' | b'K'] if body.iter().all(|byte| (b'0'..=b';').contains(byte)));
                prop_assert!(!styled || is_harmless);
                prop_assert_eq!((end, bytes, false), expected);
            }
        }
    }
}
