//! The lines that have left the top of the primary screen.
//!
//! The limits count lines as the program wrote them, however many rows they wrap into, so a resize evicts nothing.

use std::collections::VecDeque;

use super::cell::Ending;
use super::line::Line;

/// The most that lines may take on average. Only a colour or a link on nearly every cell comes close.
const BYTES_A_LINE: usize = 1024;
const MIN_BYTES: usize = 1 << 20;
/// Charged for each further piece of a long line, so that many tiny pieces cannot take much more than the limit.
const BYTES_A_PIECE: usize = 16;
/// If more lines than this scroll between two clearings, they are output and not a tall frame.
const MAX_SCROLLED_BY_FRAME: usize = 100;
/// When output has filled the scrollback, frames may still have this fraction of its limit on top.
const FRAME_SHARE: usize = 10;

/// How a line came into the scrollback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Output,
    /// It was shown between two clearings of the screen, as by a program that repaints. Frames never evict output.
    Frame,
}

/// The latest lines that fit a count and a size. A long line is in several pieces, of which only the last ends hard.
#[derive(Debug, Default)]
pub(super) struct Scrollback {
    limit: usize,
    output: VecDeque<Line>,
    /// Each with the number of pieces of output that came before it, evicted ones included.
    frames: VecDeque<(u64, Line)>,
    evicted_output: u64,
    /// The pieces that end hard.
    output_lines: usize,
    frame_lines: usize,
    bytes: usize,
    /// The lines that have scrolled since the screen was cleared, while they are few enough to be part of a frame.
    pub since_clearing: Option<usize>,
}

impl Scrollback {
    pub fn new(limit: usize) -> Scrollback {
        Scrollback { limit, ..Scrollback::default() }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The pieces, oldest first.
    pub fn pieces(&self) -> impl Iterator<Item = (Kind, &Line)> {
        let frames = self.frames.iter().map(|(place, line)| (*place, line));
        merge(self.evicted_output, self.output.iter(), frames)
    }

    /// Empties it, and gives the pieces.
    pub fn take(&mut self) -> impl Iterator<Item = (Kind, Line)> + use<> {
        let old: Scrollback = std::mem::replace(self, Scrollback::new(self.limit));
        merge(old.evicted_output, old.output.into_iter(), old.frames.into_iter())
    }

    /// Adds a row that has scrolled off.
    pub fn push(&mut self, row: Line) {
        if let Some(count) = self.since_clearing {
            self.since_clearing = Some(count + lines_ended(&row)).filter(|&count| count <= MAX_SCROLLED_BY_FRAME);
        }
        self.push_as(Kind::Output, row);
    }

    /// Adds the rows of a screen that is being cleared. If it was also cleared a short way back, all since is a frame.
    pub fn push_cleared(&mut self, rows: impl Iterator<Item = Line>, cols: usize) {
        let mut rows = rows.peekable();
        if rows.peek().is_none() {
            self.end_last_line(cols);
        }
        let kind: Kind = match self.since_clearing.replace(0) {
            Some(scrolled) => {
                self.turn_into_frame(scrolled);
                Kind::Frame
            }
            None => Kind::Output,
        };
        while let Some(row) = rows.next() {
            self.push_as(kind, if rows.peek().is_some() { row } else { row.ended() });
        }
        self.evict();
    }

    pub fn push_as(&mut self, kind: Kind, line: Line) {
        let (last, lines) = match kind {
            Kind::Output => (self.output.back_mut(), &mut self.output_lines),
            Kind::Frame => (self.frames.back_mut().map(|(_, line)| line), &mut self.frame_lines),
        };
        *lines += lines_ended(&line);
        if let Some(last) = last.filter(|last| last.can_append(&line)) {
            self.bytes -= cost(last);
            last.append(&line);
            self.bytes += cost(last);
        } else {
            self.bytes += cost(&line);
            match kind {
                Kind::Output => self.output.push_back(line),
                Kind::Frame => self.frames.push_back((self.evicted_output + self.output.len() as u64, line)),
            }
        }
        self.evict();
    }

    /// Parts the last line from the screen's first row.
    pub fn end_last_line(&mut self, cols: usize) {
        if let Some(line) = self.output.pop_back_if(|line| line.ending() != Ending::Hard) {
            self.bytes -= cost(&line);
            let mut rows: Vec<Line> = line.into_rows(cols);
            let last: Option<Line> = rows.pop().map(Line::ended);
            rows.into_iter().chain(last).for_each(|row| self.push(row));
        }
    }

    /// Makes output of a frame's last line if a resize has brought its end back onto the screen.
    pub fn reopen_last_line(&mut self) {
        let open: usize = self.frames.iter().rev().take_while(|(_, line)| line.ending() != Ending::Hard).count();
        self.output.extend(self.frames.drain(self.frames.len() - open..).map(|(_, line)| line));
    }

    /// Moves the last `count` lines of output to the frames, with any unfinished one after them.
    fn turn_into_frame(&mut self, count: usize) {
        let mut ends = self.output.iter().enumerate().rev().filter(|(_, line)| line.ending() == Ending::Hard);
        let kept: usize = ends.nth(count).map_or(0, |(index, _)| index + 1);
        for line in self.output.drain(kept..) {
            self.output_lines -= lines_ended(&line);
            self.frame_lines += lines_ended(&line);
            self.frames.push_back((self.evicted_output + kept as u64, line));
        }
    }

    fn evict(&mut self) {
        let max_bytes: usize = self.limit.saturating_mul(BYTES_A_LINE).max(MIN_BYTES);
        loop {
            let is_too_large: bool = self.bytes > max_bytes || self.limit == 0;
            let frames_allowed: usize = self.limit.saturating_sub(self.output_lines).max(self.limit / FRAME_SHARE);
            let must_go = |(place, _): &mut (u64, Line)| {
                is_too_large || self.frame_lines > frames_allowed || *place < self.evicted_output
            };
            if let Some((_, line)) = self.frames.pop_front_if(must_go) {
                self.frame_lines -= lines_ended(&line);
                self.bytes -= cost(&line);
            } else if let Some(line) = self.output.pop_front_if(|_| is_too_large || self.output_lines > self.limit) {
                self.output_lines -= lines_ended(&line);
                self.bytes -= cost(&line);
                self.evicted_output += 1;
            } else {
                return;
            }
        }
    }
}

fn lines_ended(piece: &Line) -> usize {
    usize::from(piece.ending() == Ending::Hard)
}

fn cost(piece: &Line) -> usize {
    piece.paint().len() + if piece.ending() == Ending::Hard { 0 } else { BYTES_A_PIECE }
}

/// Puts each frame after the number of pieces of output that it names. `passed` of those are gone.
fn merge<T>(
    mut passed: u64,
    mut output: impl Iterator<Item = T>,
    frames: impl Iterator<Item = (u64, T)>,
) -> impl Iterator<Item = (Kind, T)> {
    let mut frames = frames.peekable();
    std::iter::from_fn(move || {
        if let Some((_, line)) = frames.next_if(|(place, _)| *place <= passed) {
            return Some((Kind::Frame, line));
        }
        passed += 1;
        output.next().map(|line| (Kind::Output, line))
    })
}
