//! The cells of one screen, primary or alternate.

use std::ops::Range;

use alacritty_terminal::grid::{Dimensions, Grid, GridCell};
use alacritty_terminal::index;
use alacritty_terminal::term::cell::Flags;
use ptykeep_shared::size::Size;

use super::cell::{Cell, Ending};
use super::cursor::Cursor;
use super::line::Line;
use super::prompt::PromptMarks;
use super::style::Style;

/// No edit leaves half of a wide character, or a wrap in the bottom row: a snapshot could paint neither.
#[derive(Debug)]
pub(super) struct Page {
    /// Has no history, for which it would allocate a thousand rows at a time.
    grid: Grid<Cell>,
    /// For each row, a column from which all its cells are empty. Looking for the end of a row's text starts there.
    extents: Vec<usize>,
    pub saved_cursor: Cursor,
}

impl Page {
    pub fn new(size: Size) -> Page {
        let grid = Grid::new(size.rows().into(), size.cols().into(), 0);
        Page { grid, extents: vec![0; size.rows().into()], saved_cursor: Cursor::default() }
    }

    pub fn row(&self, y: usize) -> &[Cell] {
        &self.grid[line(y)][..]
    }

    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &[Cell]> + ExactSizeIterator {
        (0..self.grid.screen_lines()).map(|y| self.row(y))
    }

    /// The number of rows down to the last that is not blank.
    pub fn used_rows(&self) -> usize {
        (0..self.extents.len()).rposition(|y| !self.written(y).iter().all(Cell::is_empty)).map_or(0, |last| last + 1)
    }

    /// A row in compact form.
    pub fn line(&self, y: usize) -> Line {
        if self.extents[y] == self.grid.columns() {
            Line::from_row(self.row(y))
        } else {
            Line::new(self.written(y), Ending::Hard)
        }
    }

    fn written(&self, y: usize) -> &[Cell] {
        &self.row(y)[..self.extents[y]]
    }

    /// The first column of the character that covers column `x`.
    pub fn start_of(&self, y: usize, x: usize) -> usize {
        x - usize::from(self.row(y)[x].is_spacer())
    }

    pub fn is_protected(&self, y: usize, x: usize) -> bool {
        self.row(y)[self.start_of(y, x)].style.is_protected()
    }

    /// Replaces `columns` of a row with what `fill` writes to them. A row that wraps still does.
    #[inline]
    pub fn write(&mut self, y: usize, columns: Range<usize>, fill: impl FnOnce(&mut [Cell])) {
        let ending = if columns.end == self.grid.columns() { Ending::of(self.row(y)) } else { Ending::Hard };
        self.split_wide(y, columns.start);
        self.split_wide(y, columns.end);
        let cells = self.cells_mut(y, columns);
        fill(cells);
        if let (Some(last), true) = (cells.last_mut(), ending != Ending::Hard) {
            last.flags.remove(Ending::FLAGS);
            last.flags |= if last.is_empty() { ending } else { Ending::Wrapped }.flags();
        }
    }

    /// Puts back what [`Page::row`] gave.
    pub fn replace_row(&mut self, y: usize, row: &[Cell]) {
        self.cells_mut(y, 0..row.len()).clone_from_slice(row);
    }

    /// The character that covers column `x`, for adding marks to it. Padding becomes a space of the text.
    pub fn cell_mut(&mut self, y: usize, x: usize) -> &mut Cell {
        let x = self.start_of(y, x);
        let cell = &mut self.cells_mut(y, x..x + 1)[0];
        cell.flags.remove(Flags::LEADING_WIDE_CHAR_SPACER);
        cell
    }

    /// Calls `change` for each character that begins in `columns`.
    pub fn restyle(&mut self, y: usize, columns: Range<usize>, change: impl FnMut(&mut Cell)) {
        let is_text = |cell: &&mut Cell| !cell.is_spacer() && !cell.flags.contains(Ending::FLAGS);
        self.cells_mut(y, columns).iter_mut().filter(is_text).for_each(change);
    }

    /// A copy of some columns that can be written anywhere: it has no ending, and no half of a wide character.
    pub fn excerpt(&self, y: usize, columns: Range<usize>) -> Vec<Cell> {
        let mut cells = self.row(y)[columns.clone()].to_vec();
        if cells[0].is_spacer() {
            cells[0] = Cell::blank(self.row(y)[columns.start - 1].style.erased());
        }
        let last = &mut cells[columns.len() - 1];
        last.flags.remove(Ending::FLAGS);
        if last.is_wide() {
            last.erase(last.style.erased());
        }
        cells
    }

    pub fn copy_row(&mut self, from: usize, to: usize, columns: Range<usize>) {
        let mut copy = self.excerpt(from, columns.clone());
        self.write(to, columns, |cells| cells.swap_with_slice(&mut copy));
    }

    /// Makes cells as new as those that scroll into view.
    pub fn clear(&mut self, y: usize, columns: Range<usize>, pen: Style) {
        self.write(y, columns, |cells| cells.fill(Cell::blank(pen.erased())));
    }

    /// Prompt marks stay. Erasing the last column also ends the row's text.
    pub fn erase(&mut self, y: usize, columns: Range<usize>, pen: Style) {
        self.split_wide(y, columns.start);
        self.split_wide(y, columns.end);
        let style = pen.erased();
        // Beyond the extent, only a background changes anything.
        let end = if style == Style::default() { columns.end.min(self.extents[y]) } else { columns.end };
        if columns.start < end {
            for cell in self.cells_mut(y, columns.start..end).iter_mut() {
                cell.erase(style);
            }
        }
    }

    pub fn erase_rows(&mut self, rows: Range<usize>, pen: Style) {
        let blank = Cell::blank(pen.erased());
        self.note_erased(rows.clone(), pen);
        rows.for_each(|y| self.grid[line(y)].reset(&blank));
    }

    /// Moves the cells of `columns` to the right, and drops those that leave them.
    pub fn insert_blanks(&mut self, y: usize, columns: Range<usize>, count: usize, pen: Style) {
        let count = count.min(columns.len());
        self.split_wide(y, columns.end - count);
        self.write(y, columns, |cells| {
            cells.rotate_right(count);
            cells[..count].fill(Cell::blank(pen.erased()));
        });
    }

    /// Moves the cells of `columns` to the left, and drops those that leave them.
    pub fn delete_cells(&mut self, y: usize, columns: Range<usize>, count: usize, pen: Style) {
        let count = count.min(columns.len());
        self.split_wide(y, columns.start + count);
        self.write(y, columns, |cells| {
            cells[cells.len() - 1].flags.remove(Ending::FLAGS);
            cells[..count].fill(Cell::blank(pen.erased()));
            cells.rotate_left(count);
        });
    }

    /// `count` is at most the number of `rows`.
    pub fn scroll_up(&mut self, rows: Range<usize>, count: usize, pen: Style) {
        self.grid.cursor.template.style = pen.erased();
        self.grid.scroll_up(&(line(rows.start)..line(rows.end)), count);
        self.extents[rows.clone()].copy_within(count.., 0);
        self.note_erased(rows.end - count..rows.end, pen);
    }

    /// `count` is at most the number of `rows`.
    pub fn scroll_down(&mut self, rows: Range<usize>, count: usize, pen: Style) {
        self.grid.cursor.template.style = pen.erased();
        self.grid.scroll_down(&(line(rows.start)..line(rows.end)), count);
        self.extents[rows.clone()].rotate_right(count);
        self.note_erased(rows.start..rows.start + count, pen);
        self.set_ending(rows.end - 1, Ending::Hard);
    }

    pub fn set_ending(&mut self, y: usize, ending: Ending) {
        if Ending::of(self.row(y)) != ending {
            let last = self.grid.columns() - 1;
            if ending == Ending::Padded {
                self.erase(y, last..last + 1, Style::default());
                self.cell_mut(y, last).prompt_marks = PromptMarks::default();
            }
            let cell = &mut self.cells_mut(y, last..last + 1)[0];
            cell.flags = cell.flags.difference(Ending::FLAGS) | ending.flags();
        }
    }

    fn note_erased(&mut self, rows: Range<usize>, pen: Style) {
        self.extents[rows].fill(if pen.erased() == Style::default() { 0 } else { self.grid.columns() });
    }

    /// Blanks a wide character whose right half is at `x`, ahead of an edit that would part the halves.
    #[inline]
    fn split_wide(&mut self, y: usize, x: usize) {
        if self.row(y).get(x).is_some_and(Cell::is_spacer) {
            self.blank_halves(y, x);
        }
    }

    #[cold]
    fn blank_halves(&mut self, y: usize, x: usize) {
        let halves = self.cells_mut(y, x - 1..x + 1);
        let style = halves[0].style.erased();
        halves[0].erase(style);
        halves[1] = Cell { flags: halves[1].flags & Ending::FLAGS, ..Cell::blank(style) };
    }

    /// The grid too notes how far a row has been written, and later clears only that much.
    #[inline]
    fn cells_mut(&mut self, y: usize, columns: Range<usize>) -> &mut [Cell] {
        self.extents[y] = self.extents[y].max(columns.end);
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
