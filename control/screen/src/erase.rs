//! Erasing in a row and in the screen. No margin limits it.

use std::ops::Range;

use super::buffer::Buffer;
use super::cursor::Cursor;

/// Which cells an erasure takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Erasure {
    All,
    /// Those that were not written under DECSCA's protection.
    Unprotected,
}

/// ECH.
pub(super) fn erase_cells(buffer: &mut Buffer, count: usize) {
    let Cursor { x, y, .. } = buffer.cursor;
    erase_columns(buffer, y, x..buffer.cols().min(x + count), Erasure::All);
    buffer.cursor.pending_wrap = false;
}

/// EL and DECSEL.
pub(super) fn erase_in_row(buffer: &mut Buffer, part: u16, erasure: Erasure) {
    let Cursor { x, y, pending_wrap, .. } = buffer.cursor;
    match part {
        // Erasing the character just written would cost `grep --color` a letter of every full row.
        0 if pending_wrap => return,
        0 if x == 0 => erase_cursor_row(buffer, erasure),
        0 => erase_columns(buffer, y, x..buffer.cols(), erasure),
        1 => erase_columns(buffer, y, 0..x + 1, erasure),
        2 => erase_cursor_row(buffer, erasure),
        _ => return,
    }
    buffer.cursor.pending_wrap = false;
}

/// ED and DECSED.
pub(super) fn erase_in_page(buffer: &mut Buffer, part: u16, erasure: Erasure) {
    let y: usize = buffer.cursor.y;
    match part {
        0 => {
            erase_in_row(buffer, 0, erasure);
            erase_rows(buffer, y + 1..buffer.rows(), erasure);
        }
        1 => {
            erase_rows(buffer, 0..y, erasure);
            erase_in_row(buffer, 1, erasure);
        }
        2 => {
            // As in tmux, Ctrl-L loses nothing.
            if buffer.covered.is_none() && erasure == Erasure::All && buffer.scrollback.limit() > 0 {
                let (rows, cols) = ((0..buffer.page.used_rows()).map(|y| buffer.page.line(y)), buffer.cols());
                buffer.scrollback.push_cleared(rows, cols);
            }
            erase_rows(buffer, 0..buffer.rows(), erasure);
            buffer.cursor.pending_wrap = false;
        }
        3 => drop(buffer.scrollback.take()),
        _ => {}
    }
}

pub(super) fn erase_rows(buffer: &mut Buffer, rows: Range<usize>, erasure: Erasure) {
    if erasure == Erasure::Unprotected {
        rows.for_each(|y| erase_columns(buffer, y, 0..buffer.cols(), erasure));
    } else if !rows.is_empty() {
        buffer.end_text_above(rows.start);
        buffer.page.erase_rows(rows, buffer.cursor.pen);
    }
}

/// Unlike other rows it keeps its prompt marks, because shells mark a prompt before they erase its row.
///
/// As in tmux, the row above no longer wraps into it. zsh erases each further row of a command like this, and on a
/// wider screen goes up by as many rows as before, which would erase earlier output if they had been joined.
fn erase_cursor_row(buffer: &mut Buffer, erasure: Erasure) {
    if erasure == Erasure::All {
        buffer.end_text_above(buffer.cursor.y);
    }
    erase_columns(buffer, buffer.cursor.y, 0..buffer.cols(), erasure);
}

fn erase_columns(buffer: &mut Buffer, y: usize, columns: Range<usize>, erasure: Erasure) {
    if erasure == Erasure::All {
        return buffer.page.erase(y, columns, buffer.cursor.pen);
    }
    for x in columns {
        if !buffer.page.is_protected(y, x) {
            buffer.page.erase(y, x..x + 1, buffer.cursor.pen);
        }
    }
}
