//! Moves rows and columns within the margins: scrolling, inserting and deleting.

use super::cell::Ending;
use super::cursor::Cursor;
use super::terminal::Terminal;

impl Terminal {
    /// IND, and a line feed. Outside the side margins it does not scroll.
    pub fn index(&mut self) {
        if self.cursor.y + 1 == self.region.end && self.columns.contains(&self.cursor.x) {
            self.scroll_up(1);
            self.cursor.pending_wrap = false;
        } else {
            self.move_down(1);
        }
    }

    /// RI.
    pub fn reverse_index(&mut self) {
        if self.cursor.y == self.region.start && self.columns.contains(&self.cursor.x) {
            self.scroll_down(1);
        }
        self.move_up(1);
    }

    /// DECFI.
    pub fn forward_index(&mut self) {
        if self.cursor.x + 1 == self.columns.end {
            self.delete_columns(self.columns.start, 1);
        } else {
            self.move_right(1);
        }
    }

    /// DECBI.
    pub fn back_index(&mut self) {
        if self.cursor.x == self.columns.start {
            self.insert_columns(self.columns.start, 1);
        } else {
            self.move_left(1);
        }
    }

    /// SU. Whole rows that leave the top of the primary screen are kept, even if the region ends above the bottom.
    pub fn scroll_up(&mut self, count: usize) {
        let count: usize = count.min(self.region.len());
        if self.region.start > 0 || self.covered.is_some() || self.has_side_margins() {
            return self.pull_rows_up(self.region.start, count);
        }
        if self.scrollback.limit() > 0 {
            (0..count).for_each(|y| self.scrollback.push(self.page.line(y)));
        }
        self.page.scroll_up(self.region.clone(), count, self.cursor.pen);
    }

    /// SD.
    pub fn scroll_down(&mut self, count: usize) {
        self.push_rows_down(self.region.start, count);
    }

    /// IL.
    pub fn insert_rows(&mut self, count: usize) {
        if self.is_within_margins() {
            self.push_rows_down(self.cursor.y, count);
            self.carriage_return();
        }
    }

    /// DL.
    pub fn delete_rows(&mut self, count: usize) {
        if self.is_within_margins() {
            self.pull_rows_up(self.cursor.y, count);
            self.carriage_return();
        }
    }

    /// ICH.
    pub fn insert_cells(&mut self, count: usize) {
        let Cursor { x, y, pen, .. } = self.cursor;
        if self.columns.contains(&x) {
            self.page.insert_blanks(y, x..self.columns.end, count, pen);
        }
        self.cursor.pending_wrap = false;
    }

    /// DCH.
    pub fn delete_cells(&mut self, count: usize) {
        let Cursor { x, y, pen, .. } = self.cursor;
        if self.columns.contains(&x) {
            self.page.delete_cells(y, x..self.columns.end, count, pen);
            self.cursor.pending_wrap = false;
        }
    }

    /// DECIC, and SR when `x` is the left margin.
    pub fn insert_columns(&mut self, x: usize, count: usize) {
        if self.is_within_margins() {
            self.region.clone().for_each(|y| self.page.insert_blanks(y, x..self.columns.end, count, self.cursor.pen));
        }
    }

    /// DECDC, and SL when `x` is the left margin.
    pub fn delete_columns(&mut self, x: usize, count: usize) {
        if self.is_within_margins() {
            self.region.clone().for_each(|y| self.page.delete_cells(y, x..self.columns.end, count, self.cursor.pen));
        }
    }

    /// Row `y` is about to be replaced, so the one above no longer wraps into it.
    pub fn end_text_above(&mut self, y: usize) {
        match y.checked_sub(1) {
            Some(above) => self.page.set_ending(above, Ending::Hard),
            None if self.covered.is_none() => self.scrollback.end_last_line(self.cols()),
            None => {}
        }
    }

    fn is_within_margins(&self) -> bool {
        self.region.contains(&self.cursor.y) && self.columns.contains(&self.cursor.x)
    }

    /// Drops `count` rows at `top`, and adds blank ones at the bottom margin.
    fn pull_rows_up(&mut self, top: usize, count: usize) {
        let (end, pen) = (self.region.end, self.cursor.pen);
        let count: usize = count.min(end - top);
        if self.has_side_margins() {
            (top..end - count).for_each(|y| self.page.copy_row(y + count, y, self.columns.clone()));
            (end - count..end).for_each(|y| self.page.clear(y, self.columns.clone(), pen));
        } else {
            self.end_text_above(top);
            self.page.scroll_up(top..end, count, pen);
        }
    }

    /// Adds `count` blank rows at `top`, and drops as many at the bottom margin.
    fn push_rows_down(&mut self, top: usize, count: usize) {
        let (end, pen) = (self.region.end, self.cursor.pen);
        let count: usize = count.min(end - top);
        if self.has_side_margins() {
            (top + count..end).rev().for_each(|y| self.page.copy_row(y - count, y, self.columns.clone()));
            (top..top + count).for_each(|y| self.page.clear(y, self.columns.clone(), pen));
        } else {
            self.end_text_above(top);
            self.page.scroll_down(top..end, count, pen);
        }
    }
}
