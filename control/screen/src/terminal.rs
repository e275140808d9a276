//! A terminal's whole state, and its resets.
//!
//! All operations on it follow xterm. `docs/screen.md` lists the exceptions.

use ptykeep_shared::size::Size;

use super::buffer::Buffer;
use super::cell::Cell;
use super::cursor::Cursor;
use super::erase::{Erasure, erase_in_page, erase_rows};
use super::keyboard::Keyboard;
use super::link::LinkBudget;
use super::palette::Palette;
use super::print::Printer;
use super::resize::resize;
use super::settings::Settings;
use super::style::Style;
use super::tab_stops::TabStops;
use super::title::Title;
use super::window::Window;

/// As in xterm.
const MAX_PENS: usize = 10;

/// A snapshot reproduces every field, so there is no state here that sequences cannot build.
#[derive(Debug)]
pub(super) struct Terminal {
    pub buffer: Buffer,
    pub printer: Printer,
    pub links: LinkBudget,
    pub tab_stops: TabStops,
    pub settings: Settings,
    /// What XTPUSHSGR has pushed.
    pub pens: Vec<Style>,
    /// The primary screen's and the alternate one's.
    pub keyboards: [Keyboard; 2],
    pub title: Title,
    pub window: Window,
    pub palette: Palette,
}

impl Terminal {
    pub fn new(size: Size, scrollback_lines: usize) -> Terminal {
        Terminal {
            buffer: Buffer::new(size, scrollback_lines),
            printer: Printer::default(),
            links: LinkBudget::default(),
            tab_stops: TabStops::new(size.cols().into()),
            settings: Settings::default(),
            pens: Vec::new(),
            keyboards: Default::default(),
            title: Title::default(),
            window: Window::default(),
            palette: Palette::default(),
        }
    }

    pub fn keyboard(&self) -> &Keyboard {
        &self.keyboards[usize::from(self.buffer.covered.is_some())]
    }

    pub fn keyboard_mut(&mut self) -> &mut Keyboard {
        &mut self.keyboards[usize::from(self.buffer.covered.is_some())]
    }

    /// XTPUSHSGR. A push onto a full stack is ignored.
    pub fn push_pen(&mut self) {
        if self.pens.len() < MAX_PENS {
            self.pens.push(self.buffer.cursor.pen.with_protection(false));
        }
    }

    /// XTPOPSGR.
    pub fn pop_pen(&mut self) {
        if let Some(pen) = self.pens.pop() {
            self.buffer.cursor.pen = pen.with_protection(self.buffer.cursor.pen.is_protected());
        }
    }

    pub fn print(&mut self, sent: char) {
        self.printer.print(&mut self.buffer, &self.settings, sent);
    }

    pub fn resize(&mut self, size: Size) {
        if size != self.buffer.margins.size {
            resize(&mut self.buffer, size, &self.links);
            self.printer.repeatable = None;
            self.tab_stops.resize(self.buffer.cols());
        }
    }

    /// DECALN.
    pub fn fill_with_test_pattern(&mut self) {
        let buffer: &mut Buffer = &mut self.buffer;
        erase_rows(buffer, 0..buffer.rows(), Erasure::All);
        for y in 0..buffer.rows() {
            buffer.page.write(y, 0..buffer.cols(), |cells| cells.fill(Cell { character: 'E', ..Cell::default() }));
        }
        buffer.margins.reset();
        let Cursor { charsets, pen, .. } = buffer.cursor;
        buffer.cursor = Cursor { charsets, pen: pen.colors_only(), ..Cursor::default() };
    }

    /// DECSTR.
    pub fn soft_reset(&mut self) {
        let Cursor { x, y, pending_wrap, .. } = self.buffer.cursor;
        self.buffer.cursor = Cursor { x, y, pending_wrap, ..Cursor::default() };
        self.buffer.page.saved_cursor = Cursor::default();
        self.buffer.margins.reset();
        (self.printer.link, self.printer.single_shift) = (None, None);
        self.palette.reset_indexed();
        self.settings.soft_reset();
    }

    /// RIS. The scrollback, the title and the directory stay.
    pub fn reset(&mut self) {
        self.reset_modes();
        erase_in_page(&mut self.buffer, 2, Erasure::All);
        self.buffer.move_to(0, 0);
    }

    /// Leaves nothing of the last program but its text, with the cursor on a fresh row below it.
    pub fn restart(&mut self) {
        self.reset_modes();
        (self.title, self.window) = Default::default();
        self.buffer.scrollback.since_clearing = None;
        let y = self.buffer.page.used_rows().max(self.buffer.cursor.y + usize::from(self.buffer.cursor.x > 0));
        self.buffer.move_to(0, y);
        if y == self.buffer.rows() {
            self.buffer.index();
        }
        self.buffer.end_text_above(self.buffer.cursor.y);
    }

    fn reset_modes(&mut self) {
        if self.buffer.covered.is_some() {
            self.buffer.leave_alternate();
            self.buffer.restore_cursor();
        }
        self.soft_reset();
        (self.printer.repeatable, self.window.progress) = (None, None);
        self.tab_stops = TabStops::new(self.buffer.cols());
        (self.settings, self.keyboards, self.palette, self.pens, self.buffer.alternate_saved_cursor) =
            Default::default();
    }
}
