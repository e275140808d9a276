//! Puts characters into cells, and wraps at the right margin.

use std::sync::Arc;

use alacritty_terminal::term::cell::Flags;

use super::buffer::Buffer;
use super::cell::{Cell, Ending, Extra, Layout};
use super::cursor::Cursor;
use super::settings::{AUTOWRAP, GRAPHEME_CLUSTERS, Settings};
use super::style::Style;
use super::width::{cluster_width, continues_cluster, width};

/// REP prints this many characters even on the smallest screen.
const MIN_REPEATS: usize = 256;

/// What decides the next character's cell, beside the cursor.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Printer {
    /// The open hyperlink.
    pub link: Option<Arc<Extra>>,
    /// What REP repeats: the character before the cursor, as it was sent, if only its marks have come since.
    pub repeatable: Option<char>,
    /// The character set that SS2 or SS3 has chosen for the next character.
    pub single_shift: Option<u8>,
}

impl Printer {
    /// Prints printable ASCII, a row's worth at a time.
    pub fn print_ascii(&mut self, buffer: &mut Buffer, settings: &Settings, mut text: &[u8]) {
        if settings.insert || !buffer.cursor.charsets.is_ascii() || self.single_shift.is_some() {
            return text.iter().for_each(|&byte| self.print(buffer, settings, byte.into()));
        }
        // A few characters, none of them ASCII, draw whatever follows into their grapheme cluster.
        if self.repeatable.is_some_and(|last| !last.is_ascii()) && settings.is_on(GRAPHEME_CLUSTERS) {
            self.print(buffer, settings, text[0].into());
            text = &text[1..];
        }
        while !text.is_empty() {
            if buffer.cursor.pending_wrap && settings.is_on(AUTOWRAP) {
                wrap(buffer, Ending::Wrapped);
            }
            let Cursor { x, y, pen: style, .. } = buffer.cursor;
            let end: usize = buffer.margins.right_edge(x);
            let (run, rest) = text.split_at(text.len().min(end - x));
            buffer.page.write(y, x..x + run.len(), |cells| {
                for (cell, &byte) in cells.iter_mut().zip(run) {
                    (cell.character, cell.style, cell.flags) = (byte.into(), style, Flags::empty());
                    cell.extra = self.link.clone();
                }
            });
            advance(buffer, run.len(), end);
            self.repeatable = Some(run[run.len() - 1].into());
            text = rest;
        }
    }

    pub fn print(&mut self, buffer: &mut Buffer, settings: &Settings, sent: char) {
        self.print_as(buffer, settings, sent, settings.is_on(GRAPHEME_CLUSTERS));
    }

    /// Prints a character. With `clusters`, it joins the one printed just before if they are one grapheme cluster.
    pub fn print_as(&mut self, buffer: &mut Buffer, settings: &Settings, sent: char, clusters: bool) {
        let single_shift: Option<u8> = self.single_shift.take();
        let character: char = buffer.cursor.charsets.map(single_shift.unwrap_or(buffer.cursor.charsets.shift), sent);
        let Some(width) = width(character) else {
            self.repeatable = None;
            return;
        };
        if clusters && self.repeatable.is_some() && join(buffer, settings, character, width) {
            return;
        }
        if width == 0 {
            if let Some(x) = buffer.column_before_cursor() {
                buffer.page.cell_mut(buffer.cursor.y, x).add_mark(character);
            }
            return;
        }
        let is_shown: bool = put(buffer, settings, self.new_cell(buffer.cursor.pen, character), width);
        self.repeatable = (is_shown && single_shift.is_none()).then_some(sent);
    }

    /// REP. Once the screen is full of the character, whole rows of it are left out, so that a few bytes cost little.
    pub fn repeat(&mut self, buffer: &mut Buffer, settings: &Settings, character: char, count: usize) {
        let in_row: usize = buffer.margins.columns.len() / width(character).unwrap_or(1).max(1);
        let enough: usize = (buffer.cols() * (buffer.rows() + 1)).max(MIN_REPEATS);
        let count: usize = if count > enough { enough + (count - enough) % in_row } else { count };
        if character.is_ascii() {
            self.print_ascii(buffer, settings, &vec![character as u8; count]);
        } else {
            (0..count).for_each(|_| self.print_as(buffer, settings, character, false));
        }
        self.repeatable = None;
    }

    /// A narrow cell with the open link.
    pub fn new_cell(&self, pen: Style, character: char) -> Cell {
        Cell { character, extra: self.link.clone(), ..Cell::blank(pen) }
    }
}

/// Writes a cell of one or two columns and moves past it. Returns false if there is no room for it.
#[inline]
pub(super) fn put(buffer: &mut Buffer, settings: &Settings, cell: Cell, width: usize) -> bool {
    if buffer.cursor.pending_wrap || buffer.cursor.x + width > buffer.margins.right_edge(buffer.cursor.x) {
        if settings.is_on(AUTOWRAP) {
            // A wide character that does not fit leaves what is in the last column.
            let last: &Cell = &buffer.page.row(buffer.cursor.y)[buffer.cursor.x];
            let is_free: bool = last.character == ' ' && !last.is_spacer() && last.extra.is_none();
            wrap(buffer, if is_free && !buffer.cursor.pending_wrap { Ending::Padded } else { Ending::Wrapped });
        } else if width == 2 {
            buffer.cursor.pending_wrap = false;
            return false;
        }
    }
    if settings.insert {
        buffer.insert_cells(width);
    }
    let Cursor { x, y, .. } = buffer.cursor;
    buffer.page.write(y, x..x + width, |cells| {
        let flags: Flags = if width == 2 { Flags::WIDE_CHAR } else { Flags::empty() };
        cells[0] = Cell { flags, prompt_marks: cells[0].prompt_marks, ..cell };
        if width == 2 {
            cells[1] = Cell::spacer();
        }
    });
    advance(buffer, width, buffer.margins.right_edge(x));
    true
}

/// Adds a character to the cell that was just printed, if it continues that cell's grapheme cluster.
fn join(buffer: &mut Buffer, settings: &Settings, character: char, width: usize) -> bool {
    let (Some(x), y) = (buffer.column_before_cursor(), buffer.cursor.y) else { return false };
    let cell: &mut Cell = buffer.page.cell_mut(y, x);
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
    if x + 2 <= buffer.margins.right_edge(x) || settings.is_on(AUTOWRAP) {
        (buffer.cursor.x, buffer.cursor.pending_wrap) = (x, false);
        buffer.page.write(y, x..x + 1, |cells| cells[0].erase(Default::default()));
        if settings.insert {
            buffer.delete_cells(1);
        }
        put(buffer, settings, widened, 2);
    }
    true
}

fn advance(buffer: &mut Buffer, width: usize, end: usize) {
    buffer.cursor.pending_wrap = buffer.cursor.x + width == end;
    buffer.cursor.x += width - usize::from(buffer.cursor.pending_wrap);
}

fn wrap(buffer: &mut Buffer, ending: Ending) {
    // Below the scroll region, the bottom row wraps onto itself. Between side margins, only a part of a row wraps.
    if (buffer.cursor.y + 1 < buffer.rows() || buffer.margins.rows.end == buffer.rows()) && !buffer.margins.has_sides()
    {
        buffer.page.set_ending(buffer.cursor.y, ending);
    }
    buffer.index();
    buffer.cursor.x = buffer.margins.columns.start;
}
