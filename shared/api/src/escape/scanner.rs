//! Splits output into text and sequences, at the same places as the `vte` crate's parser.
//!
//! Unlike that, it takes `ESC k`, which names a window of tmux or screen, for a string that ends as an OSC does.

use super::{BEL, CAN, ESC, ST_8BIT, SUB};

/// The longest sequence that is given out whole, and so the most that a scanner holds.
const MAX_SEQUENCE: usize = crate::limits::ESCAPE_SEQUENCE.most;

/// A piece of the stream. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    /// Characters and controls other than ESC. It may begin or end inside a UTF-8 character.
    Text(&'a [u8]),
    /// One whole sequence of at most 8 KiB, with its terminator and any controls inside it.
    Sequence(&'a [u8]),
    /// A piece of a longer sequence, or of one that was aborted by CAN, SUB or the start of another.
    Fragment(&'a [u8]),
}

impl<'a> Token<'a> {
    /// The token's bytes, whatever its kind.
    pub fn bytes(self) -> &'a [u8] {
        let (Token::Text(bytes) | Token::Sequence(bytes) | Token::Fragment(bytes)) = self;
        bytes
    }
}

/// Finds the same sequences in a stream however it is cut into chunks, in bounded memory.
///
/// The tokens given out so far, followed by [`Scanner::held`], are exactly the bytes put in.
#[derive(Clone, Debug, Default)]
pub struct Scanner {
    state: State,
    held: Vec<u8>,
    /// The current sequence is too long, and its start has been given out.
    in_fragment: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Ground,
    Escape,
    EscapeIntermediate,
    Csi,
    DcsEntry,
    DcsParam,
    DcsIntermediate,
    DcsData,
    /// An OSC, or a window's name.
    Osc,
    /// SOS, PM, APC or a malformed DCS.
    OtherString,
    /// After an ESC in a string: the next byte tells a terminator from a new sequence.
    StringEscape,
}

impl Scanner {
    /// Calls `each` with every token that `bytes` completes, and the index in `bytes` just past its end.
    ///
    /// The index is 0 for a fragment that turns out to have ended in an earlier chunk.
    #[inline]
    pub fn scan(&mut self, bytes: &[u8], mut each: impl FnMut(Token<'_>, usize)) {
        if self.state == State::StringEscape && bytes.first().is_some_and(|&byte| byte != b'\\') {
            self.held.pop();
            self.give_fragments(&[], 0, &mut each);
            self.held.push(ESC);
            (self.state, self.in_fragment) = (State::Escape, false);
        }
        let mut at = 0;
        if self.state != State::Ground {
            at = self.scan_sequence(bytes, 0, 0, &mut each);
        }
        while at < bytes.len() {
            let rest = &bytes[at..];
            if rest[0] != ESC {
                let length = text_length(rest);
                at += length;
                each(Token::Text(&rest[..length]), at);
            } else if let Some(length) = plain_csi_length(rest) {
                at += length;
                each(Token::Sequence(&rest[..length]), at);
            } else {
                self.state = State::Escape;
                at = self.scan_sequence(bytes, at, at + 1, &mut each);
            }
        }
    }

    /// The bytes of an unfinished sequence that have not been given out yet.
    pub fn held(&self) -> &[u8] {
        &self.held
    }

    /// Whether the stream stands inside a sequence of which a part has been given out.
    pub fn in_fragment(&self) -> bool {
        self.in_fragment
    }

    /// Appends what leaves another parser where this one is.
    pub fn write_unfinished(&self, out: &mut Vec<u8>) {
        if self.in_fragment {
            // The start is gone, so a meaningless sequence in the same state swallows the rest. Where the rest could
            // still give it a meaning, it is made too long as well, with bytes that every parser ignores.
            let (start, padding): (&[u8], usize) = match self.state {
                State::Osc => (b"\x1b]99999;", 0),
                State::DcsData => (b"\x1bP99999z", 0),
                State::OtherString | State::StringEscape => (b"\x1b^", 0),
                State::DcsEntry => (b"\x1bP", MAX_SEQUENCE),
                State::DcsParam => (b"\x1bP99999", MAX_SEQUENCE),
                State::DcsIntermediate => (b"\x1bP///", MAX_SEQUENCE),
                State::Csi => (b"\x1b[0?", MAX_SEQUENCE),
                State::EscapeIntermediate => (b"\x1b///", MAX_SEQUENCE),
                State::Escape | State::Ground => (b"\x1b", MAX_SEQUENCE),
            };
            out.extend(start);
            out.resize(out.len() + padding, 0x7f);
        }
        out.extend(&self.held);
    }

    /// Forgets any unfinished sequence, as after a gap.
    pub fn reset(&mut self) {
        *self = Scanner::default();
    }

    /// Deals with a sequence whose part in this chunk begins at `start`, and is unread from `unread`.
    /// Returns where that part ends.
    fn scan_sequence(
        &mut self,
        bytes: &[u8],
        start: usize,
        unread: usize,
        each: &mut impl FnMut(Token<'_>, usize),
    ) -> usize {
        let (end, ending) = self.state.advance(bytes, unread);
        let piece = &bytes[start..end];
        let fits = !self.in_fragment && self.held.len() + piece.len() <= MAX_SEQUENCE;
        match ending {
            Ending::Complete if fits && self.held.is_empty() => each(Token::Sequence(piece), end),
            Ending::Complete if fits => {
                self.held.extend_from_slice(piece);
                each(Token::Sequence(&self.held), end);
                self.held.clear();
            }
            Ending::Complete | Ending::Aborted => self.give_fragments(piece, end, each),
            Ending::Unfinished if fits || piece.is_empty() => self.held.extend_from_slice(piece),
            Ending::Unfinished => {
                // A last ESC stays behind, because it may begin the next sequence.
                let (given, kept) = piece.split_at(piece.len() - usize::from(self.state == State::StringEscape));
                self.give_fragments(given, end - kept.len(), each);
                self.held.extend_from_slice(kept);
                self.in_fragment = true;
            }
        }
        if ending != Ending::Unfinished {
            (self.state, self.in_fragment) = (State::Ground, false);
        }
        end
    }

    pub(super) fn is_between(&self) -> bool {
        self.state == State::Ground
    }

    /// Gives out what is held, then `piece`, which ends at `end`.
    fn give_fragments(&mut self, piece: &[u8], end: usize, each: &mut impl FnMut(Token<'_>, usize)) {
        if !self.held.is_empty() {
            each(Token::Fragment(&self.held), end - piece.len());
            self.held.clear();
        }
        if !piece.is_empty() {
            each(Token::Fragment(piece), end);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Complete,
    Aborted,
    Unfinished,
}

impl State {
    /// Reads from `from` to the end of the current sequence, or of the chunk.
    fn advance(&mut self, bytes: &[u8], from: usize) -> (usize, Ending) {
        use State::*;
        for (at, &byte) in bytes.iter().enumerate().skip(from) {
            *self = match (*self, byte) {
                (StringEscape, b'\\') => return (at + 1, Ending::Complete),
                // `scan` has dealt with an ESC in an earlier chunk, so this one is at `at - 1`.
                (StringEscape, _) => return (at - 1, Ending::Aborted),
                (_, CAN | SUB) => return (at + 1, Ending::Aborted),
                (Escape | EscapeIntermediate | Csi, ESC) => return (at, Ending::Aborted),
                (_, ESC) => StringEscape,
                (Escape, b'[') => Csi,
                (Escape, b']' | b'k') => Osc,
                (Escape, b'P') => DcsEntry,
                (Escape, b'X' | b'^' | b'_') => OtherString,
                (Escape, 0x20..=0x2f) => EscapeIntermediate,
                (Escape | EscapeIntermediate, 0x30..=0x7e) | (Csi, 0x40..=0x7e) | (Osc, BEL) | (DcsData, ST_8BIT) => {
                    return (at + 1, Ending::Complete);
                }
                (DcsEntry, 0x30..=0x3f) => DcsParam,
                (DcsEntry | DcsParam, 0x20..=0x2f) => DcsIntermediate,
                (DcsParam, 0x3c..=0x3f) | (DcsIntermediate, 0x30..=0x3f) => OtherString,
                (DcsEntry | DcsParam | DcsIntermediate, 0x40..=0x7e) => DcsData,
                (state, _) => state,
            };
        }
        (bytes.len(), Ending::Unfinished)
    }
}

/// The distance to the next ESC. Runs between colour changes are short, and for those a loop beats a call.
#[inline]
fn text_length(bytes: &[u8]) -> usize {
    let (near, far) = bytes.split_at(bytes.len().min(8));
    let found = near.iter().position(|&byte| byte == ESC);
    found.unwrap_or_else(|| near.len() + memchr::memchr(ESC, far).unwrap_or(far.len()))
}

/// The length of the CSI that `bytes` begins with, if it is whole and has no controls inside, as nearly all do.
#[inline]
fn plain_csi_length(bytes: &[u8]) -> Option<usize> {
    let body = bytes[..bytes.len().min(MAX_SEQUENCE)].strip_prefix(b"\x1b[")?;
    let last = body.iter().position(|byte| !(0x20..=0x3f).contains(byte))?;
    (0x40..=0x7e).contains(&body[last]).then_some(last + 3)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Each token's kind and bytes, with neighbouring text and fragments joined, and then what is held.
    fn tokens<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<(char, Vec<u8>)> {
        let mut scanner = Scanner::default();
        let mut found: Vec<(char, Vec<u8>)> = Vec::new();
        let (mut taken, mut given) = (0, 0_usize);
        for chunk in chunks {
            scanner.scan(chunk, |token, end| {
                let kind = match token {
                    Token::Text(_) => 'T',
                    Token::Sequence(_) => 'S',
                    Token::Fragment(_) => 'F',
                };
                given += token.bytes().len();
                assert_eq!(end, given.saturating_sub(taken));
                match found.last_mut() {
                    Some((last, bytes)) if *last == kind && kind != 'S' => bytes.extend(token.bytes()),
                    _ => found.push((kind, token.bytes().to_vec())),
                }
            });
            taken += chunk.len();
            assert!(scanner.held().len() <= MAX_SEQUENCE);
        }
        found.extend((!scanner.held().is_empty()).then(|| ('H', scanner.held().to_vec())));
        found
    }

    #[track_caller]
    fn assert_splits(expected: &[(char, &[u8])]) {
        let expected: Vec<_> = expected.iter().map(|&(kind, bytes)| (kind, bytes.to_vec())).collect();
        let stream: Vec<u8> = expected.iter().flat_map(|(_, bytes)| bytes.clone()).collect();
        assert_eq!(tokens([&stream[..]]), expected);
        assert_eq!(tokens(stream.chunks(1)), expected);
    }

    #[test]
    fn each_kind_of_sequence_ends_at_its_terminator() {
        assert_splits(&[('T', b"a\n"), ('S', b"\x1b[1;31m"), ('S', b"\x1b(0"), ('S', b"\x1b7"), ('H', b"\x1b[?1")]);
        assert_splits(&[('S', b"\x1b]0;\xe2\x9c\x93\x07"), ('S', b"\x1b]0;a\x1b\\"), ('T', b"b")]);
        assert_splits(&[('S', b"\x1bkls\x1b\\"), ('S', b"\x1bkls\x07"), ('T', b"b")]);
        assert_splits(&[('S', b"\x1bP$qm\x07\x1b\\"), ('S', b"\x1bPq\x9c"), ('S', b"\x1b_G\x07\x9c\x1b\\")]);
    }

    #[test]
    fn controls_stay_inside_a_csi() {
        assert_splits(&[('S', b"\x1b[1\r\n2H"), ('T', b"x")]);
    }

    #[test]
    fn can_sub_and_esc_abort() {
        assert_splits(&[('F', b"\x1b[1\x18"), ('T', b"m"), ('F', b"\x1b]0;a\x1a"), ('T', b"\x07")]);
        assert_splits(&[('F', b"\x1b]0;a"), ('S', b"\x1b[c"), ('F', b"\x1b[1\x1b"), ('S', b"\x1b[m")]);
    }

    #[test]
    fn a_sequence_over_the_limit_passes_in_fragments() {
        let osc = |length: usize| [b"\x1b]", &vec![b'a'; length - 4][..], b"\x1b\\"].concat();
        assert_splits(&[('S', &osc(MAX_SEQUENCE)), ('F', &osc(MAX_SEQUENCE + 1)), ('T', b"x")]);

        let mut scanner = Scanner::default();
        scanner.scan(&osc(100_000)[..99_999], |_, _| {});
        assert_eq!((scanner.in_fragment(), scanner.held()), (true, &b"\x1b"[..]));
        scanner.scan(b"[", |_, _| {});
        assert_eq!((scanner.in_fragment(), scanner.held()), (false, &b"\x1b["[..]));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn cuts_change_nothing_and_lose_nothing(
            pieces in prop::collection::vec(prop_oneof![
                30 => Just(vec![ESC]),
                90 => prop::sample::select(&b"[[]]P_\\\\1;?$m\x07\x18\n\x9c"[..]).prop_map(|byte| vec![byte]),
                1 => (MAX_SEQUENCE - 8..MAX_SEQUENCE + 2).prop_map(|length| vec![b'1'; length]),
            ], 0..80),
            step in prop_oneof![1..9_usize, 9..9000_usize],
        ) {
            let stream = [&pieces.concat()[..], b"\x18"].concat();
            let cut = tokens(stream.chunks(step).flat_map(|chunk| [chunk, &[]]));
            prop_assert_eq!(&cut, &tokens([&stream[..]]));
            prop_assert_eq!(cut.into_iter().flat_map(|(_, bytes)| bytes).collect::<Vec<_>>(), stream);
        }
    }
}
