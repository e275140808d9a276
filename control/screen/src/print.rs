//! Puts characters into cells, and wraps at the right margin.

use alacritty_terminal::term::cell::Flags;

use super::cell::{Cell, Ending, Layout};
use super::cursor::Cursor;
use super::settings::{AUTOWRAP, GRAPHEME_CLUSTERS};
use super::terminal::Terminal;
use super::width::{cluster_width, continues_cluster, width};

/// REP prints this many characters even on the smallest screen.
const MIN_REPEATS: usize = 256;

impl Terminal {
    /// Prints printable ASCII, a row's worth at a time.
    pub fn print_ascii(&mut self, mut text: &[u8]) {
        if self.settings.insert || !self.cursor.charsets.is_ascii() || self.single_shift.is_some() {
            return text.iter().for_each(|&byte| self.print(byte.into()));
        }
        // A few characters, none of them ASCII, draw whatever follows into their grapheme cluster.
        if self.repeatable.is_some_and(|last| !last.is_ascii()) && self.settings.is_on(GRAPHEME_CLUSTERS) {
            self.print(text[0].into());
            text = &text[1..];
        }
        while !text.is_empty() {
            if self.cursor.pending_wrap && self.settings.is_on(AUTOWRAP) {
                self.wrap(Ending::Wrapped);
            }
            let Cursor { x, y, pen: style, .. } = self.cursor;
            let end: usize = self.right_edge(x);
            let (run, rest) = text.split_at(text.len().min(end - x));
            self.page.write(y, x..x + run.len(), |cells| {
                for (cell, &byte) in cells.iter_mut().zip(run) {
                    (cell.character, cell.style, cell.flags) = (byte.into(), style, Flags::empty());
                    cell.extra = self.link.clone();
                }
            });
            self.advance(run.len(), end);
            self.repeatable = Some(run[run.len() - 1].into());
            text = rest;
        }
    }

    pub fn print(&mut self, sent: char) {
        self.print_as(sent, self.settings.is_on(GRAPHEME_CLUSTERS));
    }

    /// Prints a character. With `clusters`, it joins the one printed just before if they are one grapheme cluster.
    pub fn print_as(&mut self, sent: char, clusters: bool) {
        let single_shift: Option<u8> = self.single_shift.take();
        let character: char = self.cursor.charsets.map(single_shift.unwrap_or(self.cursor.charsets.shift), sent);
        let Some(width) = width(character) else {
            self.repeatable = None;
            return;
        };
        if clusters && self.repeatable.is_some() && self.join(character, width) {
            return;
        }
        if width == 0 {
            if let Some(x) = self.column_before_cursor() {
                self.page.cell_mut(self.cursor.y, x).add_mark(character);
            }
            return;
        }
        let is_shown: bool = self.put(self.new_cell(character), width);
        self.repeatable = (is_shown && single_shift.is_none()).then_some(sent);
    }

    /// REP. Once the screen is full of the character, whole rows of it are left out, so that a few bytes cost little.
    pub fn repeat(&mut self, character: char, count: usize) {
        let in_row: usize = self.columns.len() / width(character).unwrap_or(1).max(1);
        let enough: usize = (self.cols() * (self.rows() + 1)).max(MIN_REPEATS);
        let count: usize = if count > enough { enough + (count - enough) % in_row } else { count };
        if character.is_ascii() {
            self.print_ascii(&vec![character as u8; count]);
        } else {
            (0..count).for_each(|_| self.print_as(character, false));
        }
        self.repeatable = None;
    }

    /// A narrow cell with the current pen and link.
    pub fn new_cell(&self, character: char) -> Cell {
        Cell { character, extra: self.link.clone(), ..Cell::blank(self.cursor.pen) }
    }

    /// Writes a cell of one or two columns and moves past it. Returns false if there is no room for it.
    #[inline]
    pub fn put(&mut self, cell: Cell, width: usize) -> bool {
        if self.cursor.pending_wrap || self.cursor.x + width > self.right_edge(self.cursor.x) {
            if self.settings.is_on(AUTOWRAP) {
                // A wide character that does not fit leaves what is in the last column.
                let last: &Cell = &self.page.row(self.cursor.y)[self.cursor.x];
                let is_free: bool = last.character == ' ' && !last.is_spacer() && last.extra.is_none();
                self.wrap(if is_free && !self.cursor.pending_wrap { Ending::Padded } else { Ending::Wrapped });
            } else if width == 2 {
                self.cursor.pending_wrap = false;
                return false;
            }
        }
        if self.settings.insert {
            self.insert_cells(width);
        }
        let Cursor { x, y, .. } = self.cursor;
        self.page.write(y, x..x + width, |cells| {
            let flags: Flags = if width == 2 { Flags::WIDE_CHAR } else { Flags::empty() };
            cells[0] = Cell { flags, prompt_marks: cells[0].prompt_marks, ..cell };
            if width == 2 {
                cells[1] = Cell::spacer();
            }
        });
        self.advance(width, self.right_edge(x));
        true
    }

    /// Where the character before the cursor begins. While a wrap is pending, that is the one under the cursor.
    pub fn column_before_cursor(&self) -> Option<usize> {
        let x: usize = self.cursor.x.checked_sub(usize::from(!self.cursor.pending_wrap))?;
        Some(self.page.start_of(self.cursor.y, x))
    }

    /// Adds a character to the cell that was just printed, if it continues that cell's grapheme cluster.
    fn join(&mut self, character: char, width: usize) -> bool {
        let (Some(x), y) = (self.column_before_cursor(), self.cursor.y) else { return false };
        let cell: &mut Cell = self.page.cell_mut(y, x);
        let mut text: String = cell.text();
        let index: usize = text.len();
        text.push(character);
        if !cell.has_room_for(character) || !continues_cluster(&text, index) {
            return false;
        }
        if cell.is_wide() || cluster_width(&text) < 2 {
            cell.add_mark(character);
            if width > 0 {
                cell.set_layout(Layout::Cluster);
            }
            return true;
        }
        let mut widened: Cell = cell.clone();
        widened.add_mark(character);
        widened.set_layout(Layout::Cluster);
        // With no room to grow and no wrapping, the cell stays as it is.
        if x + 2 <= self.right_edge(x) || self.settings.is_on(AUTOWRAP) {
            (self.cursor.x, self.cursor.pending_wrap) = (x, false);
            self.page.write(y, x..x + 1, |cells| cells[0].erase(Default::default()));
            if self.settings.insert {
                self.delete_cells(1);
            }
            self.put(widened, 2);
        }
        true
    }

    fn advance(&mut self, width: usize, end: usize) {
        self.cursor.pending_wrap = self.cursor.x + width == end;
        self.cursor.x += width - usize::from(self.cursor.pending_wrap);
    }

    fn wrap(&mut self, ending: Ending) {
        // Below the scroll region, the bottom row wraps onto itself. Between side margins, only a part of a row wraps.
        if (self.cursor.y + 1 < self.rows() || self.region.end == self.rows()) && !self.has_side_margins() {
            self.page.set_ending(self.cursor.y, ending);
        }
        self.index();
        self.cursor.x = self.columns.start;
    }
}
