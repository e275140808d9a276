//! Stretches of a flood that need not be emulated.
//!
//! A *run* is output that only writes on the cursor's row, moves down and changes the pen. Once a run has enough
//! line feeds to replace the screen and the scrollback, nothing remains of its earlier part but the pen.

use std::collections::VecDeque;

use ptykeep_shared::size::Size;

use super::dispatch::obey_text;
use super::motion::wraps_in_reverse;
use super::style::Restyle;
use super::terminal::Terminal;

/// How many places in a run are remembered. With more, a shortcut could end a little later.
const LANDINGS: u64 = 8;

/// A stretch of the stream that leaves no trace but its pen, given the output that is known to follow it.
#[derive(Clone, Copy, Debug)]
pub struct Shortcut {
    /// The offset of the first byte to leave out.
    pub from: u64,
    /// The offset at which to go on.
    pub to: u64,
    /// From the start of the run. The screen may have seen a part of that, but applying it twice changes nothing.
    restyle: Restyle,
    lines_after: u64,
}

/// See [`Screen::skip`](crate::Screen::skip).
pub(super) fn skip(terminal: &mut Terminal, shortcut: &Shortcut) -> bool {
    let safe = terminal.buffer.margins.rows.len() == terminal.buffer.rows()
        && !terminal.buffer.margins.has_sides()
        && !wraps_in_reverse(&terminal.settings)
        && terminal.printer.single_shift.is_none()
        && shortcut.lines_after >= lines_to_replace(terminal.buffer.scrollback.limit(), terminal.buffer.margins.size);
    if safe {
        obey_text(terminal, "\r");
        shortcut.restyle.apply(&mut terminal.buffer.cursor.pen);
    }
    safe
}

/// Enough to reach the bottom row from anywhere, and then to scroll every row through the whole scrollback.
fn lines_to_replace(scrollback_lines: usize, size: Size) -> u64 {
    (scrollback_lines as u64).saturating_add(2 * u64::from(size.rows()))
}

/// The run that the stream is in.
#[derive(Debug)]
pub(super) struct Run {
    start: u64,
    lines: u64,
    lines_needed: u64,
    pub restyle: Restyle,
    /// Oldest first. Only the first can have enough lines after it.
    landings: VecDeque<Landing>,
}

/// A place just after a carriage return, where the cursor's column is known.
#[derive(Debug)]
struct Landing {
    offset: u64,
    /// No fewer than the run had before it.
    lines: u64,
    restyle: Restyle,
}

impl Run {
    pub fn new(start: u64, scrollback_lines: usize) -> Run {
        let lines_needed = lines_to_replace(scrollback_lines, Size::MAX);
        Run { start, lines: 0, lines_needed, restyle: Restyle::default(), landings: VecDeque::new() }
    }

    /// Begins another run, and returns the shortcut through the one that has ended.
    pub fn restart(&mut self, start: u64) -> Option<Shortcut> {
        let shortcut = self.shortcut();
        (self.start, self.lines, self.restyle) = (start, 0, Restyle::default());
        self.landings.clear();
        shortcut
    }

    /// Counts the line feeds of `text`, which ends at the offset `end`.
    #[inline]
    pub fn add_lines(&mut self, count: u64, text: &[u8], end: u64) {
        self.lines += count;
        let since_landing = self.lines - self.landings.back().map_or(0, |landing| landing.lines);
        if since_landing >= self.lines_needed / LANDINGS
            && let Some(index) = memchr::memrchr(b'\r', text)
        {
            let offset = end - (text.len() - index - 1) as u64;
            self.landings.push_back(Landing { offset, lines: self.lines, restyle: self.restyle });
        }
        while self.landings.get(1).is_some_and(|landing| self.lines - landing.lines >= self.lines_needed) {
            self.landings.pop_front();
        }
    }

    /// Counts the line feeds of text that ends by resetting the pen. The pen is not known within it, so it has no landing.
    pub fn add_styled(&mut self, count: u64) {
        self.lines += count;
        self.restyle.add(b"\x1b[m");
    }

    pub fn shortcut(&self) -> Option<Shortcut> {
        let Landing { offset, lines, restyle } = *self.landings.front()?;
        let lines_after = self.lines - lines;
        (lines_after >= self.lines_needed).then_some(Shortcut { from: self.start, to: offset, restyle, lines_after })
    }
}
