//! The cells of one screen, primary or alternate.

use std::ops::Range;

use alacritty_terminal::grid::{Dimensions, Grid, GridCell};
use alacritty_terminal::index;
use ptykeep_shared::size::Size;

use super::cell::{Cell, Ending};
use super::cursor::Cursor;
use super::style::Style;

/// No edit leaves half of a wide character, or a wrap in the bottom row: a snapshot could paint neither.
#[derive(Debug)]
pub(super) struct Page {
    /// Has no history, for which it would allocate a thousand rows at a time.
    grid: Grid<Cell>,
    pub saved_cursor: Cursor,
}

impl Page {
    pub fn new(size: Size) -> Page {
        Page { grid: Grid::new(size.rows().into(), size.cols().into(), 0), saved_cursor: Cursor::default() }
    }

    pub fn row(&self, y: usize) -> &[Cell] {
        &self.grid[line(y)][..]
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &[Cell]> + ExactSizeIterator {
        (0..self.grid.screen_lines()).map(|y| self.row(y))
    }

    /// The number of rows down to the last that is not blank.
    pub fn used_rows(&self) -> usize {
        self.rows().rposition(|row| !row.iter().all(Cell::is_empty)).map_or(0, |last| last + 1)
    }

    /// Replaces `columns` of a row with what `fill` writes to them. A row that wraps still does.
    #[inline]
    pub fn write(&mut self, y: usize, columns: Range<usize>, fill: impl FnOnce(&mut [Cell])) {
        let wraps = columns.end == self.grid.columns() && Ending::of(self.row(y)) != Ending::Hard;
        self.split_wide(y, columns.start);
        self.split_wide(y, columns.end);
        fill(self.cells_mut(y, columns));
        if wraps {
            self.set_ending(y, Ending::Wrapped);
        }
    }

    /// Adds a combining character to the one that covers column `x`.
    pub fn add_mark(&mut self, y: usize, x: usize, mark: char) {
        let x = x - usize::from(self.row(y)[x].is_spacer());
        self.cells_mut(y, x..x + 1)[0].add_mark(mark);
    }

    /// Erasing the last column also ends the row's text.
    pub fn erase(&mut self, y: usize, columns: Range<usize>, pen: Style) {
        self.split_wide(y, columns.start);
        self.split_wide(y, columns.end);
        self.cells_mut(y, columns).fill(Cell::blank(pen.erased()));
    }

    pub fn erase_rows(&mut self, rows: Range<usize>, pen: Style) {
        let blank = Cell::blank(pen.erased());
        rows.for_each(|y| self.grid[line(y)].reset(&blank));
    }

    pub fn insert_blanks(&mut self, y: usize, x: usize, count: usize, pen: Style) {
        let cols = self.grid.columns();
        let count = count.min(cols - x);
        self.split_wide(y, cols - count);
        self.write(y, x..cols, |cells| {
            cells.rotate_right(count);
            cells[..count].fill(Cell::blank(pen.erased()));
        });
    }

    pub fn delete_cells(&mut self, y: usize, x: usize, count: usize, pen: Style) {
        let cols = self.grid.columns();
        let count = count.min(cols - x);
        self.split_wide(y, x + count);
        self.write(y, x..cols, |cells| {
            cells[cells.len() - 1].flags.remove(Ending::FLAGS);
            cells[..count].fill(Cell::blank(pen.erased()));
            cells.rotate_left(count);
        });
    }

    /// `count` is at most the number of `rows`.
    pub fn scroll_up(&mut self, rows: Range<usize>, count: usize, pen: Style) {
        self.grid.cursor.template.style = pen.erased();
        self.grid.scroll_up(&(line(rows.start)..line(rows.end)), count);
    }

    /// `count` is at most the number of `rows`.
    pub fn scroll_down(&mut self, rows: Range<usize>, count: usize, pen: Style) {
        self.grid.cursor.template.style = pen.erased();
        self.grid.scroll_down(&(line(rows.start)..line(rows.end)), count);
        self.set_ending(rows.end - 1, Ending::Hard);
    }

    pub fn set_ending(&mut self, y: usize, ending: Ending) {
        if Ending::of(self.row(y)) != ending {
            let last = self.grid.columns() - 1;
            if ending == Ending::Padded {
                self.erase(y, last..last + 1, Style::default());
            }
            let cell = &mut self.cells_mut(y, last..last + 1)[0];
            cell.flags = cell.flags.difference(Ending::FLAGS) | ending.flags();
        }
    }

    /// Blanks a wide character whose right half is at `x`, ahead of an edit that would part the halves.
    #[inline]
    fn split_wide(&mut self, y: usize, x: usize) {
        if self.row(y).get(x).is_some_and(Cell::is_spacer) {
            let halves = self.cells_mut(y, x - 1..x + 1);
            let blank = Cell::blank(halves[0].style.erased());
            halves[1] = Cell { flags: halves[1].flags & Ending::FLAGS, ..blank.clone() };
            halves[0] = blank;
        }
    }

    /// The grid notes how far a row has been written, and later clears only that much.
    #[inline]
    fn cells_mut(&mut self, y: usize, columns: Range<usize>) -> &mut [Cell] {
        &mut self.grid[line(y)][index::Column(columns.start)..index::Column(columns.end)]
    }
}

impl PartialEq for Page {
    fn eq(&self, other: &Page) -> bool {
        self.saved_cursor == other.saved_cursor && self.rows().eq(other.rows())
    }
}

fn line(y: usize) -> index::Line {
    index::Line(y as i32)
}
