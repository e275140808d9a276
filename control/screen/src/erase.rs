//! Erasing in a row and in the screen. No margin limits it.

use std::ops::Range;

use super::cursor::Cursor;
use super::terminal::{Erasure, Terminal};

impl Terminal {
    /// ECH.
    pub fn erase_cells(&mut self, count: usize) {
        let Cursor { x, y, .. } = self.cursor;
        self.erase_columns(y, x..self.cols().min(x + count), Erasure::All);
        self.cursor.pending_wrap = false;
    }

    /// EL and DECSEL.
    pub fn erase_in_row(&mut self, part: u16, erasure: Erasure) {
        let Cursor { x, y, pending_wrap, .. } = self.cursor;
        match part {
            // Erasing the character just written would cost `grep --color` a letter of every full row.
            0 if pending_wrap => return,
            0 if x == 0 => self.erase_cursor_row(erasure),
            0 => self.erase_columns(y, x..self.cols(), erasure),
            1 => self.erase_columns(y, 0..x + 1, erasure),
            2 => self.erase_cursor_row(erasure),
            _ => return,
        }
        self.cursor.pending_wrap = false;
    }

    /// ED and DECSED.
    pub fn erase_in_page(&mut self, part: u16, erasure: Erasure) {
        let y: usize = self.cursor.y;
        match part {
            0 => {
                self.erase_in_row(0, erasure);
                self.erase_rows(y + 1..self.rows(), erasure);
            }
            1 => {
                self.erase_rows(0..y, erasure);
                self.erase_in_row(1, erasure);
            }
            2 => {
                // As in tmux, Ctrl-L loses nothing.
                if self.covered.is_none() && erasure == Erasure::All && self.scrollback.limit() > 0 {
                    let (rows, cols) = ((0..self.page.used_rows()).map(|y| self.page.line(y)), self.cols());
                    self.scrollback.push_cleared(rows, cols);
                }
                self.erase_rows(0..self.rows(), erasure);
                self.cursor.pending_wrap = false;
            }
            3 => drop(self.scrollback.take()),
            _ => {}
        }
    }

    pub fn erase_rows(&mut self, rows: Range<usize>, erasure: Erasure) {
        if erasure == Erasure::Unprotected {
            rows.for_each(|y| self.erase_columns(y, 0..self.cols(), erasure));
        } else if !rows.is_empty() {
            self.end_text_above(rows.start);
            self.page.erase_rows(rows, self.cursor.pen);
        }
    }

    /// Unlike other rows it keeps its prompt marks, because shells mark a prompt before they erase its row.
    ///
    /// As in tmux, the row above no longer wraps into it. zsh erases each further row of a command like this, and on a
    /// wider screen goes up by as many rows as before, which would erase earlier output if they had been joined.
    fn erase_cursor_row(&mut self, erasure: Erasure) {
        if erasure == Erasure::All {
            self.end_text_above(self.cursor.y);
        }
        self.erase_columns(self.cursor.y, 0..self.cols(), erasure);
    }

    fn erase_columns(&mut self, y: usize, columns: Range<usize>, erasure: Erasure) {
        if erasure == Erasure::All {
            return self.page.erase(y, columns, self.cursor.pen);
        }
        for x in columns {
            if !self.page.is_protected(y, x) {
                self.page.erase(y, x..x + 1, self.cursor.pen);
            }
        }
    }
}
