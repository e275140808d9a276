//! A screen for somebody who cannot wait until the real one has caught up with output that is costly to emulate.
//!
//! It is a copy of the real one that takes only the modes and titles from most of that output, and all of the last part.
//! A program that repaints looks the same on it. The real screen goes on, and misses nothing.

use std::time::{Duration, Instant};

use ptykeep_api::escape::{Scanner, Token};
use ptykeep_screen::Screen;
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::Ring;

use super::emulation::{Emulation, PIECE, TURN, feed_until};
use super::folder::Folder;
use super::pace::cpu_time;

/// The CPU time for the search for modes.
const SEARCH: Duration = Duration::from_millis(250);
/// The CPU time for the last part of the output.
const LAST_PART: Duration = Duration::from_millis(40);
/// The last part has at least this many bytes, whatever they cost.
const SHORTEST_END: usize = 256;

pub struct Preview {
    pub screen: Screen,
    /// Of the next byte.
    offset: Offset,
    /// Where the last part begins and ends.
    last_part: (Offset, Offset),
    scanner: Scanner,
    searched_for: Duration,
}

/// Resets, modes, margins, key protocols, the cursor's shape, and what goes to the window.
fn outlasts_repaint(sequence: &[u8]) -> bool {
    matches!(
        sequence,
        [_, b'[', .., b'h' | b'l' | b'r' | b'q' | b'p']
            | [_, b'[', b'<'..=b'>', .., b'u' | b'm']
            | [_, b']', ..]
            | [_, b'=' | b'>' | b'c']
    )
}

impl Preview {
    /// Begins a preview of the `real` screen as it will be at the `end` of the output.
    pub(super) fn new(real: &Emulation, ring: Option<&Ring>, end: Offset, scrollback_lines: usize) -> Preview {
        let mut screen = Screen::from_snapshot(real.screen.size(), &real.screen.checkpoint(), scrollback_lines);
        screen.gap();
        if let Some(size) = ring.map(|ring| ring.state().size).filter(|&size| size != screen.size()) {
            screen.resize(size);
        }
        let from: Offset = end.back(real.pace.bytes_in(LAST_PART).max(SHORTEST_END)).max(real.offset);
        Preview {
            screen,
            offset: real.offset,
            last_part: (from, end),
            scanner: Scanner::default(),
            searched_for: Duration::ZERO,
        }
    }

    /// Works for a turn. Gives the offset of the end once the screen is there.
    pub(super) fn take_turn(&mut self, folder: &mut Folder, ring: Option<&Ring>) -> Option<Offset> {
        let ((from, end), began, mut bytes) = (self.last_part, Instant::now(), Vec::new());
        while self.offset < end && began.elapsed() < TURN {
            let until: Offset = if self.offset < from { from } else { end };
            let start: Offset = folder.read(ring, (self.offset, end), until.since(self.offset).min(PIECE), &mut bytes);
            if start > self.offset || bytes.is_empty() {
                self.offset = if bytes.is_empty() { until } else { start.min(until) };
            } else if self.offset < from {
                self.take_modes(&bytes);
            } else {
                self.offset += feed_until(&mut self.screen, &bytes, began + TURN);
            }
        }
        (self.offset >= end).then_some(end)
    }

    fn take_modes(&mut self, bytes: &[u8]) {
        let (began, time_left): (Duration, Duration) = (cpu_time(), SEARCH.saturating_sub(self.searched_for));
        let mut kept: Vec<u8> = Vec::new();
        self.scanner.scan(bytes, |token, _| match token {
            Token::Sequence(sequence) if outlasts_repaint(sequence) => kept.extend(sequence),
            _ => {}
        });
        for part in kept.chunks(256).take_while(|_| cpu_time() < began + time_left) {
            self.screen.feed(part);
        }
        self.searched_for += cpu_time() - began;
        self.offset += bytes.len();
        if self.searched_for >= SEARCH {
            self.offset = self.last_part.0;
            self.screen.gap();
        } else if self.offset >= self.last_part.0 {
            // The last part may begin inside a sequence.
            self.screen.feed(self.scanner.held());
        }
    }
}
