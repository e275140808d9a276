//! The cursor, all that is saved with it, and the moves that only the margins stop.

use super::charset::Charsets;
use super::margins::Margins;
use super::style::Style;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Cursor {
    /// From the top left of the screen, also in origin mode.
    pub x: usize,
    pub y: usize,
    /// The column at the right margin has just been written, and the next character wraps.
    pub pending_wrap: bool,
    pub pen: Style,
    pub charsets: Charsets,
    /// DECOM. While it is on, the cursor is inside the margins.
    pub origin: bool,
}

impl Cursor {
    pub fn move_to_column(&mut self, x: usize) {
        (self.x, self.pending_wrap) = (x, false);
    }

    pub fn move_up(&mut self, count: usize, margins: &Margins) {
        (self.y, self.pending_wrap) = (self.y.saturating_sub(count).max(margins.top_edge(self.y)), false);
    }

    pub fn move_down(&mut self, count: usize, margins: &Margins) {
        (self.y, self.pending_wrap) = ((self.y + count).min(margins.bottom_edge(self.y) - 1), false);
    }

    pub fn move_right(&mut self, count: usize, margins: &Margins) {
        self.move_to_column((self.x + count).min(margins.right_edge(self.x) - 1));
    }
}
