//! A terminal's whole state, and the operations on it. They follow xterm, and tmux where programs rely on it.

use std::ops::Range;
use std::sync::Arc;

use alacritty_terminal::term::cell::Flags;
use alacritty_terminal::vte::ansi::StandardCharset;
use ptykeep_shared::size::Size;
use unicode_width::UnicodeWidthChar;

use super::cell::{Cell, Ending, Extra};
use super::cursor::Cursor;
use super::keyboard::Keyboard;
use super::line::Line;
use super::link::LinkBudget;
use super::page::Page;
use super::palette::Palette;
use super::scrollback::Scrollback;
use super::settings::{self, Settings};
use super::title::Title;

/// A snapshot reproduces every field, so there is no state here that sequences cannot build.
#[derive(Debug)]
pub(super) struct Terminal {
    pub size: Size,
    /// The screen in view.
    pub page: Page,
    /// The primary screen, while the alternate one covers it. As in tmux, the alternate one does not outlast its use.
    pub covered: Option<Page>,
    pub scrollback: Scrollback,
    pub cursor: Cursor,
    /// The open hyperlink.
    pub link: Option<Arc<Extra>>,
    pub links: LinkBudget,
    /// What REP repeats: the character before the cursor, as it was sent, if nothing has come since.
    pub repeatable: Option<char>,
    /// The rows that scroll.
    pub region: Range<usize>,
    /// One a column.
    pub tab_stops: Vec<bool>,
    pub settings: Settings,
    /// The primary screen's and the alternate one's.
    pub keyboards: [Keyboard; 2],
    pub title: Title,
    pub palette: Palette,
}

pub(super) fn is_default_tab_stop(x: usize) -> bool {
    x.is_multiple_of(8)
}

/// The columns that a character takes, or `None` for a control.
pub(super) fn width(character: char) -> Option<usize> {
    // The table has one character of width 3, which terminals give one cell.
    character.width().map(|width| if width > 2 { 1 } else { width })
}

impl Terminal {
    pub fn new(size: Size, scrollback_lines: usize) -> Terminal {
        Terminal {
            size,
            page: Page::new(size),
            covered: None,
            scrollback: Scrollback::new(scrollback_lines),
            cursor: Cursor::default(),
            link: None,
            links: LinkBudget::default(),
            repeatable: None,
            region: 0..size.rows().into(),
            tab_stops: (0..size.cols().into()).map(is_default_tab_stop).collect(),
            settings: Settings::default(),
            keyboards: Default::default(),
            title: Title::default(),
            palette: Palette::default(),
        }
    }

    pub fn cols(&self) -> usize {
        self.size.cols().into()
    }

    pub fn rows(&self) -> usize {
        self.size.rows().into()
    }

    pub fn keyboard(&self) -> &Keyboard {
        &self.keyboards[usize::from(self.covered.is_some())]
    }

    pub fn keyboard_mut(&mut self) -> &mut Keyboard {
        &mut self.keyboards[usize::from(self.covered.is_some())]
    }

    /// The rows that the cursor can be sent to. Their first is the program's row 1.
    pub fn addressable_rows(&self) -> Range<usize> {
        if self.cursor.origin { self.region.clone() } else { 0..self.rows() }
    }

    /// Prints printable ASCII, a row's worth at a time.
    pub fn print_ascii(&mut self, mut text: &[u8]) {
        if self.settings.insert || self.cursor.charset() != StandardCharset::Ascii {
            return text.iter().for_each(|&byte| self.print(byte.into()));
        }
        while !text.is_empty() {
            if self.cursor.pending_wrap && self.settings.is_on(settings::AUTOWRAP) {
                self.wrap(Ending::Wrapped);
            }
            let Cursor { x, y, pen: style, .. } = self.cursor;
            let (run, rest) = text.split_at(text.len().min(self.cols() - x));
            self.page.write(y, x..x + run.len(), |cells| {
                for (cell, &byte) in cells.iter_mut().zip(run) {
                    *cell = Cell { character: byte.into(), style, flags: Flags::empty(), extra: self.link.clone() };
                }
            });
            self.advance(run.len());
            self.repeatable = Some(run[run.len() - 1].into());
            text = rest;
        }
    }

    pub fn print(&mut self, sent: char) {
        self.repeatable = None;
        let character = self.cursor.charset().map(sent);
        let Some(width) = width(character) else { return };
        if width == 0 {
            if let Some(x) = self.cursor.x.checked_sub(usize::from(!self.cursor.pending_wrap)) {
                self.page.add_mark(self.cursor.y, x, character);
            }
            return;
        }
        if self.cursor.pending_wrap || self.cursor.x + width > self.cols() {
            if self.settings.is_on(settings::AUTOWRAP) {
                self.wrap(if self.cursor.pending_wrap { Ending::Wrapped } else { Ending::Padded });
            } else if width == 2 {
                return;
            }
        }
        let Cursor { x, y, pen: style, .. } = self.cursor;
        if self.settings.insert {
            self.page.insert_blanks(y, x, width, style);
        }
        self.page.write(y, x..x + width, |cells| {
            let flags = if width == 2 { Flags::WIDE_CHAR } else { Flags::empty() };
            cells[0] = Cell { character, style, flags, extra: self.link.clone() };
            cells[1..].fill(Cell::spacer());
        });
        self.advance(width);
        self.repeatable = Some(sent);
    }

    fn advance(&mut self, width: usize) {
        self.cursor.pending_wrap = self.cursor.x + width == self.cols();
        self.cursor.x += width - usize::from(self.cursor.pending_wrap);
    }

    fn wrap(&mut self, ending: Ending) {
        // Below the scroll region, the bottom row wraps onto itself.
        if self.cursor.y + 1 < self.rows() || self.region.end == self.rows() {
            self.page.set_ending(self.cursor.y, ending);
        }
        self.index();
        self.cursor.x = 0;
    }

    /// Moves to the nearest place that the cursor can have.
    pub fn move_to(&mut self, x: usize, y: usize) {
        let rows = self.addressable_rows();
        self.cursor.x = x.min(self.cols() - 1);
        self.cursor.y = y.clamp(rows.start, rows.end - 1);
        self.cursor.pending_wrap = false;
    }

    pub fn move_to_column(&mut self, x: usize) {
        self.move_to(x, self.cursor.y);
    }

    /// Stops at the top margin, unless it starts above it.
    pub fn move_up(&mut self, count: usize) {
        let top = if self.cursor.y >= self.region.start { self.region.start } else { 0 };
        self.move_to(self.cursor.x, self.cursor.y.saturating_sub(count).max(top));
    }

    /// Stops at the bottom margin, unless it starts below it.
    pub fn move_down(&mut self, count: usize) {
        let end = if self.cursor.y < self.region.end { self.region.end } else { self.rows() };
        self.move_to(self.cursor.x, (self.cursor.y + count).min(end - 1));
    }

    pub fn tab_forward(&mut self, count: usize) {
        let stop = (self.cursor.x + 1..self.cols()).filter(|&x| self.tab_stops[x]).nth(count - 1);
        self.cursor.x = stop.unwrap_or(self.cols() - 1);
    }

    pub fn tab_back(&mut self, count: usize) {
        let stop = (0..self.cursor.x).rev().filter(|&x| self.tab_stops[x]).nth(count - 1);
        self.move_to_column(stop.unwrap_or(0));
    }

    pub fn index(&mut self) {
        if self.cursor.y + 1 == self.region.end { self.scroll_up(1) } else { self.move_down(1) }
    }

    pub fn reverse_index(&mut self) {
        if self.cursor.y == self.region.start { self.insert_rows(self.cursor.y, 1) } else { self.move_up(1) }
    }

    /// Rows that leave the top of the primary screen are kept, even if the region ends above the bottom.
    pub fn scroll_up(&mut self, count: usize) {
        let count = count.min(self.region.len());
        if self.region.start > 0 || self.covered.is_some() {
            return self.delete_rows(self.region.start, count);
        }
        self.keep_rows(count);
        self.page.scroll_up(self.region.clone(), count, self.cursor.pen);
        self.cursor.pending_wrap = false;
    }

    pub fn delete_rows(&mut self, y: usize, count: usize) {
        if self.region.contains(&y) {
            self.end_text_above(y);
            self.page.scroll_up(y..self.region.end, count.min(self.region.end - y), self.cursor.pen);
            self.cursor.pending_wrap = false;
        }
    }

    pub fn insert_rows(&mut self, y: usize, count: usize) {
        if self.region.contains(&y) {
            self.end_text_above(y);
            self.page.scroll_down(y..self.region.end, count.min(self.region.end - y), self.cursor.pen);
            self.cursor.pending_wrap = false;
        }
    }

    /// EL.
    pub fn erase_in_row(&mut self, part: u16) {
        let Cursor { x, y, pen, pending_wrap, .. } = self.cursor;
        match part {
            // Erasing the character just written would cost `grep --color` a letter of every full row.
            0 if pending_wrap => {}
            0 => self.page.erase(y, x..self.cols(), pen),
            1 => self.page.erase(y, 0..x + 1, pen),
            2 => self.erase_rows(y..y + 1),
            _ => {}
        }
    }

    /// ED.
    pub fn erase_in_page(&mut self, part: u16) {
        let Cursor { x, y, .. } = self.cursor;
        match part {
            0 if x == 0 => self.erase_rows(y..self.rows()),
            0 => {
                self.erase_in_row(0);
                self.erase_rows(y + 1..self.rows());
            }
            1 => {
                self.erase_rows(0..y);
                self.erase_in_row(1);
            }
            2 => {
                // As in tmux, Ctrl-L loses nothing.
                if self.covered.is_none() {
                    self.keep_rows(self.page.used_rows());
                }
                self.erase_rows(0..self.rows());
            }
            3 => drop(self.scrollback.take()),
            _ => {}
        }
    }

    fn erase_rows(&mut self, rows: Range<usize>) {
        if !rows.is_empty() {
            self.end_text_above(rows.start);
            self.page.erase_rows(rows, self.cursor.pen);
        }
    }

    /// Copies the top rows to the scrollback.
    fn keep_rows(&mut self, count: usize) {
        if self.scrollback.limit() > 0 {
            self.page.rows().take(count).for_each(|row| self.scrollback.push(Line::from_row(row)));
        }
    }

    /// Row `y` is about to be replaced, so the one above no longer wraps into it.
    fn end_text_above(&mut self, y: usize) {
        match y.checked_sub(1) {
            Some(above) => self.page.set_ending(above, Ending::Hard),
            None if self.covered.is_none() => self.scrollback.end_last_line(),
            None => {}
        }
    }

    pub fn set_region(&mut self, rows: Range<usize>) {
        if rows.len() >= 2 {
            self.region = rows;
            self.move_to(0, 0);
        }
    }

    pub fn save_cursor(&mut self) {
        self.page.saved_cursor = Cursor { pending_wrap: false, ..self.cursor };
    }

    pub fn restore_cursor(&mut self) {
        self.cursor = self.page.saved_cursor;
        self.move_to(self.cursor.x, self.cursor.y);
    }

    pub fn enter_alternate(&mut self, save_cursor: bool) {
        if self.covered.is_none() {
            if save_cursor {
                self.save_cursor();
            }
            self.covered = Some(std::mem::replace(&mut self.page, Page::new(self.size)));
            self.cursor.pending_wrap = false;
        }
    }

    pub fn leave_alternate(&mut self, restore_cursor: bool) {
        if let Some(primary) = self.covered.take() {
            self.page = primary;
            self.cursor.pending_wrap = false;
            if restore_cursor {
                self.restore_cursor();
            }
        }
    }

    /// DECALN.
    pub fn fill_with_test_pattern(&mut self) {
        self.erase_rows(0..self.rows());
        for y in 0..self.rows() {
            self.page.write(y, 0..self.cols(), |cells| cells.fill(Cell { character: 'E', ..Cell::default() }));
        }
        self.region = 0..self.rows();
        self.move_to(0, 0);
    }

    /// DECSTR.
    pub fn soft_reset(&mut self) {
        let Cursor { x, y, pending_wrap, .. } = self.cursor;
        self.cursor = Cursor { x, y, pending_wrap, ..Cursor::default() };
        self.page.saved_cursor = Cursor::default();
        self.region = 0..self.rows();
        self.link = None;
        self.settings.insert = false;
        self.settings.set(settings::APPLICATION_CURSOR, false);
        self.settings.set(settings::APPLICATION_KEYPAD, false);
        self.settings.set(settings::AUTOWRAP, true);
        self.settings.set(settings::CURSOR_VISIBLE, true);
    }

    /// RIS. The scrollback and the title stay.
    pub fn reset(&mut self) {
        self.reset_modes();
        self.erase_in_page(2);
        self.move_to(0, 0);
    }

    /// Leaves nothing of the last program but its text, with the cursor on a fresh row below it.
    pub fn restart(&mut self) {
        self.reset_modes();
        self.title = Title::default();
        let y = self.page.used_rows().max(self.cursor.y + usize::from(self.cursor.x > 0));
        self.move_to(0, y);
        if y == self.rows() {
            self.index();
        }
        self.end_text_above(self.cursor.y);
    }

    fn reset_modes(&mut self) {
        self.leave_alternate(true);
        self.soft_reset();
        self.repeatable = None;
        self.tab_stops = (0..self.cols()).map(is_default_tab_stop).collect();
        (self.settings, self.keyboards, self.palette) = Default::default();
    }
}
