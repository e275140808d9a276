//! The cursor's movements, and the margins that stop them.

use std::ops::Range;

use super::cell::Ending;
use super::cursor::Cursor;
use super::settings::{AUTOWRAP, REVERSE_WRAP, REVERSE_WRAP_ANYWHERE};
use super::terminal::Terminal;

impl Terminal {
    /// The rows that the cursor can be sent to. Their first is the program's row 1.
    pub fn addressable_rows(&self) -> Range<usize> {
        if self.cursor.origin { self.region.clone() } else { 0..self.rows() }
    }

    /// The columns that the cursor can be sent to. Their first is the program's column 1.
    pub fn addressable_columns(&self) -> Range<usize> {
        if self.cursor.origin { self.columns.clone() } else { 0..self.cols() }
    }

    pub fn has_side_margins(&self) -> bool {
        self.columns.len() < self.cols()
    }

    /// The first column that text or a move from column `x` does not reach: the right margin, unless `x` is past it.
    pub fn right_edge(&self, x: usize) -> usize {
        if x < self.columns.end { self.columns.end } else { self.cols() }
    }

    /// The column at which a move to the left stops: the left margin, unless the cursor is already past it.
    fn left_edge(&self) -> usize {
        if self.cursor.x >= self.columns.start { self.columns.start } else { 0 }
    }

    /// DECSTBM.
    pub fn set_region(&mut self, rows: Range<usize>) {
        if rows.len() >= 2 {
            self.region = rows;
            self.move_to(0, 0);
        }
    }

    /// DECSLRM.
    pub fn set_side_margins(&mut self, columns: Range<usize>) {
        if columns.len() >= 2 {
            self.columns = columns;
            self.move_to(0, 0);
        }
    }

    /// Moves to the nearest place that the cursor can have.
    pub fn move_to(&mut self, x: usize, y: usize) {
        let (columns, rows) = (self.addressable_columns(), self.addressable_rows());
        self.cursor.x = x.clamp(columns.start, columns.end - 1);
        self.cursor.y = y.clamp(rows.start, rows.end - 1);
        self.cursor.pending_wrap = false;
    }

    pub fn move_to_column(&mut self, x: usize) {
        (self.cursor.x, self.cursor.pending_wrap) = (x, false);
    }

    pub fn carriage_return(&mut self) {
        self.move_to_column(self.left_edge());
    }

    /// Stops at the top margin, unless it starts above it.
    pub fn move_up(&mut self, count: usize) {
        let top: usize = if self.cursor.y >= self.region.start { self.region.start } else { 0 };
        (self.cursor.y, self.cursor.pending_wrap) = (self.cursor.y.saturating_sub(count).max(top), false);
    }

    /// Stops at the bottom margin, unless it starts below it.
    pub fn move_down(&mut self, count: usize) {
        let end: usize = if self.cursor.y < self.region.end { self.region.end } else { self.rows() };
        (self.cursor.y, self.cursor.pending_wrap) = ((self.cursor.y + count).min(end - 1), false);
    }

    pub fn move_right(&mut self, count: usize) {
        self.move_to_column((self.cursor.x + count).min(self.right_edge(self.cursor.x) - 1));
    }

    /// Whether a move to the left can go on in the row above.
    pub fn wraps_in_reverse(&self) -> bool {
        self.settings.is_on(AUTOWRAP)
            && (self.settings.is_on(REVERSE_WRAP) || self.settings.is_on(REVERSE_WRAP_ANYWHERE))
    }

    pub fn move_left(&mut self, mut count: usize) {
        let (left, Cursor { mut x, mut y, pending_wrap, .. }) = (self.left_edge(), self.cursor);
        if self.wraps_in_reverse() {
            // Taking back a pending wrap counts as a step.
            count -= usize::from(pending_wrap);
            while count > x - left
                && let Some(above) = self.row_to_wrap_back_to(y)
            {
                count -= x - left + 1;
                (x, y) = (self.columns.end - 1, above);
            }
        }
        self.move_to(x.saturating_sub(count).max(left), y);
    }

    fn row_to_wrap_back_to(&self, y: usize) -> Option<usize> {
        if self.settings.is_on(REVERSE_WRAP_ANYWHERE) {
            return if y == self.region.start { Some(self.region.end - 1) } else { y.checked_sub(1) };
        }
        y.checked_sub(1).filter(|&above| Ending::of(self.page.row(above)) != Ending::Hard)
    }

    /// Stops at the right margin, even if it starts beyond it. A pending wrap stays.
    pub fn tab_forward(&mut self, count: usize) {
        let stop: Option<usize> = (self.cursor.x + 1..self.columns.end).filter(|&x| self.tab_stops[x]).nth(count - 1);
        self.cursor.x = stop.unwrap_or(self.columns.end - 1);
    }

    pub fn tab_back(&mut self, count: usize) {
        let stop: Option<usize> = (0..self.cursor.x).rev().filter(|&x| self.tab_stops[x]).nth(count - 1);
        self.move_to(stop.unwrap_or(0), self.cursor.y);
    }

    /// DECSC. A pending wrap is saved only in the screen's last column, where a snapshot can bring it about.
    pub fn save_cursor(&mut self) {
        let pending_wrap: bool = self.cursor.pending_wrap && self.cursor.x + 1 == self.cols();
        self.page.saved_cursor = Cursor { pending_wrap, ..self.cursor };
    }

    /// DECRC.
    pub fn restore_cursor(&mut self) {
        self.cursor = self.page.saved_cursor;
        self.move_to(self.cursor.x, self.cursor.y);
        self.cursor.pending_wrap = self.page.saved_cursor.pending_wrap;
    }

    /// Drops a pending wrap unless printing the character under the cursor would cause it, which is how a snapshot
    /// restores one. That can fail once the margins or the cells have changed under the cursor.
    pub fn check_pending_wrap(&mut self) {
        let Cursor { x, y, pending_wrap, .. } = self.cursor;
        if pending_wrap && (self.page.row(y)[x].is_wide() || self.right_edge(self.page.start_of(y, x)) != x + 1) {
            self.cursor.pending_wrap = false;
        }
    }
}
