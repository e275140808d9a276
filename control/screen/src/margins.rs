//! The margins, which bound scrolling and the cursor's movements.

use std::ops::Range;

use ptykeep_shared::size::Size;

#[derive(Debug, PartialEq)]
pub(super) struct Margins {
    /// Of the whole screen.
    pub size: Size,
    /// The rows that scroll.
    pub rows: Range<usize>,
    /// The columns between the left and right margins.
    pub columns: Range<usize>,
}

impl Margins {
    /// At the edges of the screen.
    pub fn new(size: Size) -> Margins {
        Margins { size, rows: 0..size.rows().into(), columns: 0..size.cols().into() }
    }

    pub fn reset(&mut self) {
        *self = Margins::new(self.size);
    }

    pub fn has_sides(&self) -> bool {
        self.columns.len() < usize::from(self.size.cols())
    }

    /// The first column that text or a move from column `x` does not reach: the right margin, unless `x` is past it.
    pub fn right_edge(&self, x: usize) -> usize {
        if x < self.columns.end { self.columns.end } else { self.size.cols().into() }
    }

    /// The column at which a move to the left stops: the left margin, unless `x` is already past it.
    pub fn left_edge(&self, x: usize) -> usize {
        if x >= self.columns.start { self.columns.start } else { 0 }
    }

    /// The row at which a move up stops: the top margin, unless `y` is above it.
    pub fn top_edge(&self, y: usize) -> usize {
        if y >= self.rows.start { self.rows.start } else { 0 }
    }

    /// The first row that a move down does not reach: the bottom margin, unless `y` is below it.
    pub fn bottom_edge(&self, y: usize) -> usize {
        if y < self.rows.end { self.rows.end } else { self.size.rows().into() }
    }
}
