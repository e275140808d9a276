//! A change of size: the primary screen and the scrollback are wrapped anew, and the alternate screen is cropped.

use std::collections::VecDeque;

use ptykeep_shared::size::Size;

use super::buffer::Buffer;
use super::cell::{Cell, Ending};
use super::cursor::Cursor;
use super::line::Line;
use super::link::LinkBudget;
use super::margins::Margins;
use super::page::Page;
use super::scrollback::{Kind, Scrollback};

pub(super) fn resize(buffer: &mut Buffer, size: Size, links: &LinkBudget) {
    if let Some(primary) = &mut buffer.covered {
        // The saved cursor is where the shell will go on, so it is the one to follow its text.
        let mut cursor: Cursor = primary.saved_cursor;
        *primary = reflow(primary, &mut cursor, &mut buffer.scrollback, size, links);
        primary.saved_cursor = Cursor { pending_wrap: false, ..cursor };
        buffer.page = crop(&buffer.page, &mut buffer.cursor, size);
    } else {
        buffer.page = reflow(&buffer.page, &mut buffer.cursor, &mut buffer.scrollback, size, links);
    }
    buffer.margins = Margins::new(size);
    clamp(&mut buffer.alternate_saved_cursor, size);
}

/// An empty page that takes over the saved cursor of `old`.
fn successor(old: &Page, size: Size) -> Page {
    let mut page = Page::new(size);
    page.saved_cursor = old.saved_cursor;
    clamp(&mut page.saved_cursor, size);
    page
}

fn clamp(cursor: &mut Cursor, size: Size) {
    cursor.pending_wrap = false;
    cursor.x = cursor.x.min(usize::from(size.cols()) - 1);
    cursor.y = cursor.y.min(usize::from(size.rows()) - 1);
}

fn crop(old: &Page, cursor: &mut Cursor, size: Size) -> Page {
    let mut page = successor(old, size);
    let dropped = (cursor.y + 1).saturating_sub(size.rows().into());
    for (y, row) in old.rows().skip(dropped).take(size.rows().into()).enumerate() {
        let kept = row.len().min(size.cols().into());
        let kept = kept - usize::from(row[kept - 1].is_wide());
        page.write(y, 0..kept, |cells| {
            cells.clone_from_slice(&row[..kept]);
            for cell in cells.iter_mut() {
                cell.flags.remove(Ending::FLAGS);
            }
        });
    }
    clamp(cursor, size);
    page
}

fn reflow(old: &Page, cursor: &mut Cursor, scrollback: &mut Scrollback, size: Size, links: &LinkBudget) -> Page {
    let (cols, rows) = (usize::from(size.cols()), usize::from(size.rows()));
    let (old_cols, old_rows) = (old.row(0).len(), old.rows().len());
    let used = old.used_rows().max(cursor.y + 1);
    let used = used + usize::from(Ending::of(old.row(used - 1)) != Ending::Hard);

    let out_of_reach = scrollback.pieces().count().saturating_sub(rows);
    let (history, mut flow) = (scrollback.take(), Flow::new(size, scrollback));
    for (index, (kind, piece)) in history.enumerate() {
        flow.kind = kind;
        if cols == old_cols && index < out_of_reach {
            flow.scrollback.push_as(kind, piece);
        } else if cols == old_cols {
            for row in piece.into_rows(cols) {
                flow.push(row);
            }
        } else {
            flow.rewrap(piece, links);
        }
    }
    flow.kind = Kind::Output;
    for (y, line) in old.rows().take(used).map(Line::from_row).enumerate() {
        let x = cursor.x + usize::from(cursor.pending_wrap);
        if y == cursor.y && cols == old_cols {
            flow.cursor = Some(Place { line: flow.count, x });
        } else if y == cursor.y {
            flow.cells_to_cursor = Some(x);
        }
        if cols == old_cols { flow.push(line) } else { flow.rewrap(line, links) }
    }
    let place = flow.cursor.expect("the last line is a hard one, at or below the cursor");

    // As in tmux, a shorter screen first loses its blank rows, and a taller one takes rows back from the scrollback.
    // If more than a screen of text follows the cursor, it all stays, and the cursor is left in the top row.
    let blank_rows = (old_rows - used).saturating_sub(old_rows.saturating_sub(rows));
    let top = (flow.count + blank_rows).saturating_sub(rows).min(place.line).max(flow.count.saturating_sub(rows));
    flow.keep_last(flow.count - top);

    flow.scrollback.reopen_last_line();
    let mut page = successor(old, size);
    for (y, (_, line)) in flow.lines.iter().enumerate() {
        page.write(y, 0..line.width(), |cells| cells.clone_from_slice(&line.cells(links)));
        page.set_ending(y, line.ending());
    }
    (cursor.x, cursor.y) = (place.x.min(cols - 1), place.line.saturating_sub(top));
    cursor.pending_wrap = place.x == cols;
    page
}

#[derive(Clone, Copy)]
struct Place {
    line: usize,
    /// One past the last column stands for a pending wrap.
    x: usize,
}

/// Rows being laid out at the new width. All but the last screenful go straight into the scrollback.
struct Flow<'a> {
    cols: usize,
    rows: usize,
    scrollback: &'a mut Scrollback,
    lines: VecDeque<(Kind, Line)>,
    /// The rows that have been laid out so far.
    count: usize,
    /// Of the line that is being laid out.
    kind: Kind,
    /// The row being filled.
    row: Vec<Cell>,
    /// Counts down from the start of the cursor's old row.
    cells_to_cursor: Option<usize>,
    cursor: Option<Place>,
}

impl Flow<'_> {
    fn new(size: Size, scrollback: &mut Scrollback) -> Flow<'_> {
        let (cols, rows) = (size.cols().into(), size.rows().into());
        let (lines, row) = Default::default();
        Flow { cols, rows, scrollback, lines, count: 0, kind: Kind::Output, row, cells_to_cursor: None, cursor: None }
    }

    fn rewrap(&mut self, line: Line, links: &LinkBudget) {
        let ends = line.ending() == Ending::Hard;
        let fits = line.is_one_row() && line.width() <= self.cols;
        if ends && fits && self.row.is_empty() && self.cells_to_cursor.is_none() {
            return self.push(line);
        }
        let cells = line.cells(links);
        // A background that was erased to the old edge is not worth a row of its own.
        let filler = if ends { cells.iter().rev().take_while(|cell| cell.is_erased()).count() } else { 0 };
        let text_length = cells.len() - filler;
        for (index, cell) in cells.into_iter().enumerate() {
            if self.row.len() + usize::from(cell.is_wide()) >= self.cols {
                if index >= text_length {
                    break;
                }
                self.end_row(if self.row.len() == self.cols { Ending::Wrapped } else { Ending::Padded });
            }
            if self.cells_to_cursor == Some(0) {
                self.cursor = Some(Place { line: self.count, x: self.row.len() });
            }
            self.cells_to_cursor = self.cells_to_cursor.and_then(|count| count.checked_sub(1));
            self.row.push(cell);
        }
        if ends {
            if let Some(beyond) = self.cells_to_cursor.take() {
                let last = if beyond == 0 { self.cols } else { self.cols - 1 };
                self.cursor = Some(Place { line: self.count, x: last.min(self.row.len() + beyond) });
            }
            self.end_row(Ending::Hard);
        }
    }

    fn end_row(&mut self, ending: Ending) {
        self.push(Line::new(&self.row, ending));
        self.row.clear();
    }

    fn push(&mut self, line: Line) {
        self.lines.push_back((self.kind, line));
        self.count += 1;
        self.keep_last(self.rows);
    }

    /// Moves all but the last `count` rows to the scrollback.
    fn keep_last(&mut self, count: usize) {
        for (kind, line) in self.lines.drain(..self.lines.len().saturating_sub(count)) {
            self.scrollback.push_as(kind, line);
        }
    }
}
