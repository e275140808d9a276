//! Pairs the terminal's replies with the queries that were passed on to it.

use std::collections::VecDeque;
use std::str::FromStr;

use ptykeep_api::escape::{ColorSlot, Query, osc_body};

/// Bounds the memory of a flood of queries that the terminal ignores.
const MAX_AWAITED: usize = 16 * 1024;

/// What a query and its reply have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    PrimaryAttributes,
    SecondaryAttributes,
    TertiaryAttributes,
    Status,
    CursorPosition,
    Mode {
        private: bool,
        number: u16,
    },
    Version,
    KeyboardFlags,
    ModifyOtherKeys,
    TextAreaCells,
    Color(ColorSlot),
    Setting,
    Capability,
    Graphics,
    /// Answered here, since the terminal may not know the protocol.
    ProgramStatus,
    /// Any other OSC, whose reply repeats its command number.
    Osc(u16),
    Other,
}

/// The replies that may still come, each with its sequence number, oldest first.
///
/// The host drops a reply that comes after a later one, so our own take their turns among the terminal's.
#[derive(Debug, Default)]
pub(super) struct Awaited(VecDeque<(Topic, u64)>);

impl Awaited {
    /// The sequence number of our own next reply, if every query before it has had its answer.
    pub(super) fn next_own(&mut self) -> Option<u64> {
        self.0.pop_front_if(|(topic, _)| *topic == Topic::ProgramStatus).map(|(_, sequence)| sequence)
    }

    /// The sequence numbers of our own replies that have to go before the terminal's reply on `topic`.
    pub(super) fn own_before(&self, topic: Topic) -> Vec<u64> {
        let index = self.0.iter().position(|&(awaited, _)| awaited == topic).unwrap_or(0);
        self.0.range(..index).filter(|(awaited, _)| *awaited == Topic::ProgramStatus).map(|own| own.1).collect()
    }

    /// Expects the replies to `query`, whose bytes are `sequence` and end at the stream offset `end`.
    pub(super) fn remember(&mut self, query: &Query, sequence: &[u8], end: u64) {
        let topics = topics(query, sequence);
        let first = (end + 1).saturating_sub(topics.len() as u64);
        self.0.extend(topics.into_iter().zip(first..));
        self.0.drain(..self.0.len().saturating_sub(MAX_AWAITED));
    }

    /// The sequence number of `reply`, if it was awaited. Terminals answer in order, so older queries are given up.
    pub(super) fn answer(&mut self, topic: Topic, reply: &[u8]) -> Option<u64> {
        let index = self.0.iter().position(|&(awaited, _)| awaited == topic)?;
        let (_, mut sequence) = self.0.drain(..=index).next_back()?;
        // xterm answers for several capabilities at once, where kitty sends a reply for each.
        if topic == Topic::Capability {
            for _ in memchr::memchr_iter(b';', reply) {
                sequence += u64::from(self.0.pop_front_if(|next| *next == (topic, sequence + 1)).is_some());
            }
        }
        Some(sequence)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// One topic for each reply that the query may get.
fn topics(query: &Query, sequence: &[u8]) -> Vec<Topic> {
    vec![match *query {
        Query::Colors { ref slots, .. } => return slots.iter().copied().map(Topic::Color).collect(),
        Query::Capability(ref names) => return names.split(|&byte| byte == b';').map(|_| Topic::Capability).collect(),
        Query::PrimaryAttributes => Topic::PrimaryAttributes,
        Query::SecondaryAttributes => Topic::SecondaryAttributes,
        Query::TertiaryAttributes => Topic::TertiaryAttributes,
        Query::Status => Topic::Status,
        Query::CursorPosition { .. } => Topic::CursorPosition,
        Query::Mode { private, number } => Topic::Mode { private, number },
        Query::Version => Topic::Version,
        Query::KeyboardFlags => Topic::KeyboardFlags,
        Query::ModifyOtherKeys => Topic::ModifyOtherKeys,
        Query::TextAreaCells => Topic::TextAreaCells,
        Query::ProgramStatus => Topic::ProgramStatus,
        Query::Setting(_) => Topic::Setting,
        Query::Other if sequence.starts_with(b"\x1b_") => Topic::Graphics,
        Query::Other => {
            let command = osc_body(sequence).and_then(|body| number(body.split(|&byte| byte == b';').next()?));
            command.map_or(Topic::Other, Topic::Osc)
        }
    }]
}

/// A decimal field of a string sequence.
pub(super) fn number<T: FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}
