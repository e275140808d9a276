//! The rows that have left the top of the primary screen.

use std::collections::VecDeque;

use super::line::Line;

/// The most that lines may take on average. Only a colour or a link on nearly every cell comes close.
const BYTES_A_LINE: usize = 1024;
const MIN_BYTES: usize = 1 << 20;

/// The latest lines that fit a count and a size, oldest first.
#[derive(Debug, PartialEq)]
pub(super) struct Scrollback {
    lines: VecDeque<Line>,
    limit: usize,
    bytes: usize,
}

impl Scrollback {
    pub fn new(limit: usize) -> Scrollback {
        Scrollback { lines: VecDeque::new(), limit, bytes: 0 }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn lines(&self) -> &VecDeque<Line> {
        &self.lines
    }

    pub fn push(&mut self, line: Line) {
        self.bytes += line.paint().len();
        self.lines.push_back(line);
        let max_bytes = self.limit.saturating_mul(BYTES_A_LINE).max(MIN_BYTES);
        while self.lines.len() > self.limit || self.bytes > max_bytes {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.paint().len());
        }
    }

    /// Parts the last line from the screen's first row.
    pub fn end_last_line(&mut self) {
        if let Some(line) = self.lines.back_mut() {
            self.bytes -= line.paint().len();
            line.end_here();
            self.bytes += line.paint().len();
        }
    }

    pub fn take(&mut self) -> VecDeque<Line> {
        self.bytes = 0;
        std::mem::take(&mut self.lines)
    }
}
