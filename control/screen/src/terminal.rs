//! A terminal's whole state, its two screens, and its resets.
//!
//! All operations on it follow xterm. `docs/screen.md` lists the exceptions.

use std::ops::Range;
use std::sync::Arc;

use ptykeep_shared::size::Size;

use super::cell::{Cell, Extra};
use super::cursor::Cursor;
use super::keyboard::Keyboard;
use super::link::LinkBudget;
use super::page::Page;
use super::palette::Palette;
use super::scrollback::Scrollback;
use super::settings::Settings;
use super::style::Style;
use super::title::Title;
use super::window::Window;

/// As in xterm.
const MAX_PENS: usize = 10;

/// A snapshot reproduces every field, so there is no state here that sequences cannot build.
#[derive(Debug)]
pub(super) struct Terminal {
    pub size: Size,
    /// The screen in view.
    pub page: Page,
    /// The primary screen, while the alternate one covers it. As in tmux, the alternate one does not outlast its use.
    pub covered: Option<Page>,
    /// The alternate screen's saved cursor, while that screen is not in view.
    pub alternate_saved_cursor: Cursor,
    pub scrollback: Scrollback,
    pub cursor: Cursor,
    /// The open hyperlink.
    pub link: Option<Arc<Extra>>,
    pub links: LinkBudget,
    /// What REP repeats: the character before the cursor, as it was sent, if only its marks have come since.
    pub repeatable: Option<char>,
    /// The character set that SS2 or SS3 has chosen for the next character.
    pub single_shift: Option<u8>,
    /// The rows that scroll.
    pub region: Range<usize>,
    /// The columns between the left and right margins.
    pub columns: Range<usize>,
    /// One a column.
    pub tab_stops: Vec<bool>,
    pub settings: Settings,
    /// What XTPUSHSGR has pushed.
    pub pens: Vec<Style>,
    /// The primary screen's and the alternate one's.
    pub keyboards: [Keyboard; 2],
    pub title: Title,
    pub window: Window,
    pub palette: Palette,
}

pub(super) fn is_default_tab_stop(x: usize) -> bool {
    x.is_multiple_of(8)
}

impl Terminal {
    pub fn new(size: Size, scrollback_lines: usize) -> Terminal {
        Terminal {
            size,
            page: Page::new(size),
            covered: None,
            alternate_saved_cursor: Cursor::default(),
            scrollback: Scrollback::new(scrollback_lines),
            cursor: Cursor::default(),
            link: None,
            links: LinkBudget::default(),
            repeatable: None,
            single_shift: None,
            region: 0..size.rows().into(),
            columns: 0..size.cols().into(),
            tab_stops: (0..size.cols().into()).map(is_default_tab_stop).collect(),
            settings: Settings::default(),
            pens: Vec::new(),
            keyboards: Default::default(),
            title: Title::default(),
            window: Window::default(),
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

    /// XTPUSHSGR. A push onto a full stack is ignored.
    pub fn push_pen(&mut self) {
        if self.pens.len() < MAX_PENS {
            self.pens.push(self.cursor.pen.with_protection(false));
        }
    }

    /// XTPOPSGR.
    pub fn pop_pen(&mut self) {
        if let Some(pen) = self.pens.pop() {
            self.cursor.pen = pen.with_protection(self.cursor.pen.is_protected());
        }
    }

    pub fn enter_alternate(&mut self) {
        if self.covered.is_none() {
            self.covered = Some(std::mem::replace(&mut self.page, Page::new(self.size)));
            self.page.saved_cursor = std::mem::take(&mut self.alternate_saved_cursor);
        }
    }

    pub fn leave_alternate(&mut self) {
        if let Some(primary) = self.covered.take() {
            self.alternate_saved_cursor = Cursor { pending_wrap: false, ..self.page.saved_cursor };
            self.page = primary;
        }
    }

    /// DECALN.
    pub fn fill_with_test_pattern(&mut self) {
        self.erase_rows(0..self.rows(), Erasure::All);
        for y in 0..self.rows() {
            self.page.write(y, 0..self.cols(), |cells| cells.fill(Cell { character: 'E', ..Cell::default() }));
        }
        (self.region, self.columns) = (0..self.rows(), 0..self.cols());
        self.cursor =
            Cursor { charsets: self.cursor.charsets, pen: self.cursor.pen.colors_only(), ..Cursor::default() };
    }

    /// DECSTR.
    pub fn soft_reset(&mut self) {
        let Cursor { x, y, pending_wrap, .. } = self.cursor;
        self.cursor = Cursor { x, y, pending_wrap, ..Cursor::default() };
        self.page.saved_cursor = Cursor::default();
        (self.region, self.columns) = (0..self.rows(), 0..self.cols());
        (self.link, self.single_shift) = (None, None);
        self.palette.reset_indexed();
        self.settings.soft_reset();
    }

    /// RIS. The scrollback, the title and the directory stay.
    pub fn reset(&mut self) {
        self.reset_modes();
        self.erase_in_page(2, Erasure::All);
        self.move_to(0, 0);
    }

    /// Leaves nothing of the last program but its text, with the cursor on a fresh row below it.
    pub fn restart(&mut self) {
        self.reset_modes();
        (self.title, self.window) = Default::default();
        self.scrollback.since_clearing = None;
        let y = self.page.used_rows().max(self.cursor.y + usize::from(self.cursor.x > 0));
        self.move_to(0, y);
        if y == self.rows() {
            self.index();
        }
        self.end_text_above(self.cursor.y);
    }

    fn reset_modes(&mut self) {
        if self.covered.is_some() {
            self.leave_alternate();
            self.restore_cursor();
        }
        self.soft_reset();
        (self.repeatable, self.window.progress) = (None, None);
        self.tab_stops = (0..self.cols()).map(is_default_tab_stop).collect();
        (self.settings, self.keyboards, self.palette, self.pens, self.alternate_saved_cursor) = Default::default();
    }
}

/// Which cells an erasure takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Erasure {
    All,
    /// Those that were not written under DECSCA's protection.
    Unprotected,
}
