//! Splits what the terminal sends into typing, reports and the detach key.
//!
//! Output's scanner does not fit here: `ESC ]` may be Alt and a bracket, and must not swallow the keys after it.

use std::time::Duration;

use ptykeep_api::escape::{ColorSlot, Query};
use ptykeep_api::keys::{Key, KeyModes};
use ptykeep_shared::ids::Offset;

use super::replies::{Awaited, Topic};
use super::report::{self, Report};

/// A piece of what the terminal sent. The bytes of all pieces, in order, are the input, but for the reply to
/// OSC 7501's query: the relay gives that itself, and drops the terminal's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input<'a> {
    /// Keys, clicks and pastes, which make this client the driver.
    Typed(&'a [u8]),
    /// What the terminal sent without being typed at: focus reports, mouse motion, key releases, stray replies.
    Passive(&'a [u8]),
    /// The answer to a query that this client passed on.
    #[non_exhaustive]
    Reply {
        /// The stream offset just past the query. The n replies to one query count up to that offset.
        sequence: Offset,
        /// The reply as the terminal sent it.
        bytes: &'a [u8],
    },
    /// What the reply just before it says about one of the terminal's colours.
    #[doc(hidden)]
    Color {
        /// The colour that was asked for.
        slot: ColorSlot,
        /// In the terminal's own words, such as `rgb:1e1e/1e1e/2e2e`.
        value: &'a str,
    },
    /// The detach key was pressed.
    #[doc(hidden)]
    Detach,
}

pub(super) fn own_reply<'a>(sequence: u64) -> Input<'a> {
    Input::Reply { sequence: Offset(sequence), bytes: Query::PROGRAM_STATUS_REPLY.as_bytes() }
}

const BEL: u8 = 0x07;
const ESC: u8 = 0x1b;
/// Anything longer is not a report, and passes as typing.
const MAX_CSI: usize = 256;
/// A longer string sequence is not a report, and passes as typing. This leaves room for a clipboard.
const MAX_STRING: usize = 256 * 1024;
/// For what may be a whole key: Escape, or Alt and a bracket.
const KEY_TIMEOUT: Duration = Duration::from_millis(5);
/// For what no key sends by itself, so that only a slow link can have cut it.
const SEQUENCE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct InputSplitter {
    detach_key: Option<Key>,
    detach_byte: Option<u8>,
    /// The start of a sequence whose end has not come.
    prefix: Vec<u8>,
    /// How much of `prefix` a flush has given out.
    flushed: usize,
    in_paste: bool,
}

/// How far a sequence reaches from its ESC.
enum Extent {
    Whole(usize),
    Unfinished,
    NotASequence,
}

impl InputSplitter {
    pub(super) fn new(detach_key: Option<Key>) -> InputSplitter {
        let detach_key = detach_key.filter(Key::can_detach);
        let detach_byte = detach_key.and_then(|key| key.encode(KeyModes::default()).pop());
        InputSplitter { detach_key, detach_byte, prefix: Vec::new(), flushed: 0, in_paste: false }
    }

    pub(super) fn split(&mut self, bytes: &[u8], awaited: &mut Awaited, mut each: impl FnMut(Input<'_>)) {
        let mut joined = std::mem::take(&mut self.prefix);
        let bytes = if joined.is_empty() {
            bytes
        } else {
            joined.extend_from_slice(bytes);
            &joined
        };
        // All before `given` has been given out. All from there to `at` is typing, which goes out in one piece.
        let mut given = std::mem::take(&mut self.flushed);
        let mut at = 0;
        let mut limit = bytes.len();
        while let Some(distance) = memchr::memchr2(ESC, self.detach_byte.unwrap_or(ESC), &bytes[at..]) {
            let start = at + distance;
            // A sequence that began before a flush has partly gone out as typing, so its rest follows as typing.
            let intact = start >= given;
            let Some((length, report)) = self.recognise(&bytes[start..], intact) else {
                limit = start;
                break;
            };
            at = start + length;
            let sequence = &bytes[start..at];
            match report {
                _ if self.in_paste => {}
                // A terminal that knows the protocol answers too, and the program must get one answer.
                Report::Reply(Topic::Osc(7501)) if intact => {
                    if given < start {
                        each(Input::Typed(&bytes[given..start]));
                    }
                    given = at;
                    continue;
                }
                Report::Reply(topic) => awaited.own_before(topic).into_iter().map(own_reply).for_each(&mut each),
                Report::KeyOrCursorPosition => {
                    awaited.own_before(Topic::CursorPosition).into_iter().map(own_reply).for_each(&mut each)
                }
                _ => {}
            }
            let input = self.interpret(report, sequence, awaited);
            let Some(input) = input.filter(|&input| intact || input == Input::Detach) else { continue };
            if given < start {
                each(Input::Typed(&bytes[given..start]));
            }
            given = at;
            each(input);
            if let (Input::Reply { .. }, Some((slot, value))) = (input, report::color(sequence)) {
                each(Input::Color { slot, value });
            }
        }
        if given < limit {
            each(Input::Typed(&bytes[given..limit]));
        }
        self.prefix = bytes[limit..].to_vec();
        self.flushed = given.saturating_sub(limit);
    }

    pub(super) fn holds(&self) -> bool {
        self.flushed < self.prefix.len()
    }

    pub(super) fn patience(&self) -> Duration {
        if self.flushed == 0 && self.prefix.len() > 2 { SEQUENCE_TIMEOUT } else { KEY_TIMEOUT }
    }

    pub(super) fn flush(&mut self, mut each: impl FnMut(Input<'_>)) {
        if self.holds() {
            each(Input::Typed(&self.prefix[self.flushed..]));
            self.flushed = self.prefix.len();
        }
    }

    /// The length and meaning of what begins with ESC or the detach byte, or `None` if that depends on what follows.
    fn recognise(&self, bytes: &[u8], intact: bool) -> Option<(usize, Report)> {
        let extent = match bytes {
            [ESC] => Extent::Unfinished,
            [ESC, b'[', b'M', ..] if !self.in_paste => mouse_extent(bytes),
            [ESC, b'[', ..] => csi_extent(bytes),
            [ESC, ..] if intact && !self.in_paste => string_extent(bytes),
            [ESC, ..] => Extent::NotASequence,
            _ => return Some((1, Report::Detach)),
        };
        match extent {
            Extent::Whole(length) => Some((length, Report::of(&bytes[..length], self.detach_key.as_ref()))),
            Extent::Unfinished => None,
            Extent::NotASequence => Some((1, Report::Typed)),
        }
    }

    /// What to give out for a report, or `None` if it is typing.
    fn interpret<'a>(&mut self, report: Report, bytes: &'a [u8], awaited: &mut Awaited) -> Option<Input<'a>> {
        let mut reply =
            |topic| awaited.answer(topic, bytes).map(crate::Offset).map(|sequence| Input::Reply { sequence, bytes });
        match report {
            Report::PasteStart | Report::PasteEnd => {
                self.in_paste = report == Report::PasteStart;
                None
            }
            _ if self.in_paste => None,
            Report::Typed => None,
            Report::Passive => Some(Input::Passive(bytes)),
            Report::Detach => Some(Input::Detach),
            Report::Reply(topic) => reply(topic).or(Some(Input::Passive(bytes))),
            Report::KeyOrCursorPosition => reply(Topic::CursorPosition),
        }
    }
}

fn csi_extent(bytes: &[u8]) -> Extent {
    let body = &bytes[2..bytes.len().min(MAX_CSI)];
    match body.iter().position(|byte| !(0x20..=0x3f).contains(byte)) {
        Some(last) if (0x40..=0x7e).contains(&body[last]) => Extent::Whole(last + 3),
        None if bytes.len() < MAX_CSI => Extent::Unfinished,
        _ => Extent::NotASequence,
    }
}

/// The oldest mouse encoding: `CSI M` and three bytes, of which a coordinate out of range is NUL.
fn mouse_extent(bytes: &[u8]) -> Extent {
    let values = &bytes[3..bytes.len().min(6)];
    match values.len() {
        _ if values.iter().any(|byte| (1..b' ').contains(byte)) => Extent::NotASequence,
        3 => Extent::Whole(6),
        _ => Extent::Unfinished,
    }
}

/// An OSC, DCS or APC that begins as replies do, and has no control before its terminator.
fn string_extent(bytes: &[u8]) -> Extent {
    let bytes = &bytes[..bytes.len().min(MAX_STRING)];
    match bytes[1..] {
        [b']' | b'P' | b'_'] => return Extent::Unfinished,
        [b']', b'0'..=b'9' | b'l' | b'L', ..] | [b'P', b'0'..=b'9' | b'>' | b'!', ..] | [b'_', b'G', ..] => {}
        _ => return Extent::NotASequence,
    }
    let end = bytes.iter().skip(1).position(|&byte| byte < b' ').map_or(bytes.len(), |index| index + 1);
    match bytes[end..] {
        [BEL, ..] => Extent::Whole(end + 1),
        [ESC, b'\\', ..] => Extent::Whole(end + 2),
        [] | [ESC] if bytes.len() < MAX_STRING => Extent::Unfinished,
        _ => Extent::NotASequence,
    }
}
