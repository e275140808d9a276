//! The two screens, the scrollback and the cursor: where the cursor can go, and how rows and columns move within the margins.

use std::ops::Range;

use ptykeep_shared::size::Size;

use super::cell::Ending;
use super::cursor::Cursor;
use super::margins::Margins;
use super::page::Page;
use super::scrollback::Scrollback;

#[derive(Debug)]
pub(super) struct Buffer {
    /// The screen in view.
    pub page: Page,
    /// The primary screen, while the alternate one covers it. As in tmux, the alternate one does not outlast its use.
    pub covered: Option<Page>,
    /// The alternate screen's saved cursor, while that screen is not in view.
    pub alternate_saved_cursor: Cursor,
    pub scrollback: Scrollback,
    pub cursor: Cursor,
    pub margins: Margins,
}

impl Buffer {
    pub fn new(size: Size, scrollback_lines: usize) -> Buffer {
        Buffer {
            page: Page::new(size),
            covered: None,
            alternate_saved_cursor: Cursor::default(),
            scrollback: Scrollback::new(scrollback_lines),
            cursor: Cursor::default(),
            margins: Margins::new(size),
        }
    }

    pub fn cols(&self) -> usize {
        self.margins.size.cols().into()
    }

    pub fn rows(&self) -> usize {
        self.margins.size.rows().into()
    }

    /// The rows that the cursor can be sent to. Their first is the program's row 1.
    pub fn addressable_rows(&self) -> Range<usize> {
        if self.cursor.origin { self.margins.rows.clone() } else { 0..self.rows() }
    }

    /// The columns that the cursor can be sent to. Their first is the program's column 1.
    pub fn addressable_columns(&self) -> Range<usize> {
        if self.cursor.origin { self.margins.columns.clone() } else { 0..self.cols() }
    }

    /// DECSTBM.
    pub fn set_region(&mut self, rows: Range<usize>) {
        if rows.len() >= 2 {
            self.margins.rows = rows;
            self.move_to(0, 0);
        }
    }

    /// DECSLRM.
    pub fn set_side_margins(&mut self, columns: Range<usize>) {
        if columns.len() >= 2 {
            self.margins.columns = columns;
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

    pub fn carriage_return(&mut self) {
        self.cursor.move_to_column(self.margins.left_edge(self.cursor.x));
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
        if pending_wrap && (self.page.row(y)[x].is_wide() || self.margins.right_edge(self.page.start_of(y, x)) != x + 1)
        {
            self.cursor.pending_wrap = false;
        }
    }

    /// Where the character before the cursor begins. While a wrap is pending, that is the one under the cursor.
    pub fn column_before_cursor(&self) -> Option<usize> {
        let x: usize = self.cursor.x.checked_sub(usize::from(!self.cursor.pending_wrap))?;
        Some(self.page.start_of(self.cursor.y, x))
    }

    pub fn enter_alternate(&mut self) {
        if self.covered.is_none() {
            self.covered = Some(std::mem::replace(&mut self.page, Page::new(self.margins.size)));
            self.page.saved_cursor = std::mem::take(&mut self.alternate_saved_cursor);
        }
    }

    pub fn leave_alternate(&mut self) {
        if let Some(primary) = self.covered.take() {
            self.alternate_saved_cursor = Cursor { pending_wrap: false, ..self.page.saved_cursor };
            self.page = primary;
        }
    }

    /// IND, and a line feed. Outside the side margins it does not scroll.
    pub fn index(&mut self) {
        if self.cursor.y + 1 == self.margins.rows.end && self.margins.columns.contains(&self.cursor.x) {
            self.scroll_up(1);
            self.cursor.pending_wrap = false;
        } else {
            self.cursor.move_down(1, &self.margins);
        }
    }

    /// RI.
    pub fn reverse_index(&mut self) {
        if self.cursor.y == self.margins.rows.start && self.margins.columns.contains(&self.cursor.x) {
            self.scroll_down(1);
        }
        self.cursor.move_up(1, &self.margins);
    }

    /// SU. Whole rows that leave the top of the primary screen are kept, even if the region ends above the bottom.
    pub fn scroll_up(&mut self, count: usize) {
        let count: usize = count.min(self.margins.rows.len());
        if self.margins.rows.start > 0 || self.covered.is_some() || self.margins.has_sides() {
            return self.pull_rows_up(self.margins.rows.start, count);
        }
        if self.scrollback.limit() > 0 {
            (0..count).for_each(|y| self.scrollback.push(self.page.line(y)));
        }
        self.page.scroll_up(self.margins.rows.clone(), count, self.cursor.pen);
    }

    /// SD.
    pub fn scroll_down(&mut self, count: usize) {
        self.push_rows_down(self.margins.rows.start, count);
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
        if self.margins.columns.contains(&x) {
            self.page.insert_blanks(y, x..self.margins.columns.end, count, pen);
        }
        self.cursor.pending_wrap = false;
    }

    /// DCH.
    pub fn delete_cells(&mut self, count: usize) {
        let Cursor { x, y, pen, .. } = self.cursor;
        if self.margins.columns.contains(&x) {
            self.page.delete_cells(y, x..self.margins.columns.end, count, pen);
            self.cursor.pending_wrap = false;
        }
    }

    /// DECIC, and SR when `x` is the left margin.
    pub fn insert_columns(&mut self, x: usize, count: usize) {
        if self.is_within_margins() {
            self.margins
                .rows
                .clone()
                .for_each(|y| self.page.insert_blanks(y, x..self.margins.columns.end, count, self.cursor.pen));
        }
    }

    /// DECDC, and SL when `x` is the left margin.
    pub fn delete_columns(&mut self, x: usize, count: usize) {
        if self.is_within_margins() {
            self.margins
                .rows
                .clone()
                .for_each(|y| self.page.delete_cells(y, x..self.margins.columns.end, count, self.cursor.pen));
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
        self.margins.rows.contains(&self.cursor.y) && self.margins.columns.contains(&self.cursor.x)
    }

    /// Drops `count` rows at `top`, and adds blank ones at the bottom margin.
    fn pull_rows_up(&mut self, top: usize, count: usize) {
        let (end, pen) = (self.margins.rows.end, self.cursor.pen);
        let count: usize = count.min(end - top);
        if self.margins.has_sides() {
            (top..end - count).for_each(|y| self.page.copy_row(y + count, y, self.margins.columns.clone()));
            (end - count..end).for_each(|y| self.page.clear(y, self.margins.columns.clone(), pen));
        } else {
            self.end_text_above(top);
            self.page.scroll_up(top..end, count, pen);
        }
    }

    /// Adds `count` blank rows at `top`, and drops as many at the bottom margin.
    fn push_rows_down(&mut self, top: usize, count: usize) {
        let (end, pen) = (self.margins.rows.end, self.cursor.pen);
        let count: usize = count.min(end - top);
        if self.margins.has_sides() {
            (top + count..end).rev().for_each(|y| self.page.copy_row(y - count, y, self.margins.columns.clone()));
            (top..top + count).for_each(|y| self.page.clear(y, self.margins.columns.clone(), pen));
        } else {
            self.end_text_above(top);
            self.page.scroll_down(top..end, count, pen);
        }
    }
}
