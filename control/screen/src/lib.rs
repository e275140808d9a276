//! What a session's terminal shows, kept so that a client can be given it at any byte of the stream.
//!
//! A [`Skimmer`] sees all output as it comes, and is cheap. A [`Screen`] emulates, and may lag until it is needed.
//!
//! Cells live in alacritty's grid. Its `Term` is not used: that hides state which a snapshot needs (margins, tab
//! stops, keyboard stacks, the covered screen), grows without limit on some input, and departs from xterm at
//! margins, in origin mode, in erasing and around wide characters.

mod answer;
mod buffer;
mod cell;
mod charset;
mod checkpoint;
mod crop;
mod cursor;
mod cursor_text;
mod dispatch;
mod erase;
mod keyboard;
mod line;
mod link;
mod margins;
mod motion;
mod notification;
mod osc;
mod page;
mod paint;
mod palette;
mod plain;
mod print;
mod prompt;
mod reader;
mod rectangle;
mod resize;
#[cfg(any(test, fuzzing))]
mod sameness;
mod scrollback;
mod settings;
mod shortcut;
mod sized;
mod skimmer;
mod snapshot;
mod status;
mod style;
mod tab_stops;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod title;
mod width;
mod window;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ptykeep_api::escape::{ColorSlot, Query};
use ptykeep_shared::size::Size;

pub use cursor_text::CursorText;
pub use plain::plain_text;
use reader::Reader;
#[cfg(any(test, fuzzing))]
pub use sameness::assert_same;
use shortcut::Shortcut;
pub use skimmer::{Notice, Sign, Skimmer};
pub use status::StatusReport;
use terminal::Terminal;

/// An emulated terminal with scrollback. No input makes it panic, or grow beyond a limit set by its size.
#[derive(Debug)]
pub struct Screen {
    reader: Reader,
    terminal: Terminal,
}

/// The modes that decide how input is encoded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    /// Pasted text is to be marked.
    pub bracketed_paste: bool,
    /// Arrow keys are sent as `ESC O`.
    pub application_cursor: bool,
    /// The kitty keyboard flags of the screen in view.
    pub kitty_flags: u8,
    /// The program wants to hear when its terminal gains or loses the focus.
    pub focus_reports: bool,
    /// The program wants each new size as input, and may then ignore SIGWINCH.
    pub size_reports: bool,
}

impl Screen {
    /// A blank screen that keeps at most `scrollback_lines` lines of output above it.
    pub fn new(size: Size, scrollback_lines: usize) -> Screen {
        Screen { reader: Reader::default(), terminal: Terminal::new(size, scrollback_lines) }
    }

    /// Takes the next bytes of output, which may be cut anywhere.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.contain(self.size(), |screen| screen.reader.read(bytes, &mut screen.terminal));
    }

    /// Changes the size, and wraps the primary screen and the scrollback anew.
    pub fn resize(&mut self, size: Size) {
        self.contain(size, |screen| screen.terminal.resize(size));
    }

    /// Notes that bytes were lost, so that a half-read sequence does not swallow those that follow.
    pub fn gap(&mut self) {
        self.reader = Reader::default();
    }

    /// Goes on in the next row, so that what follows lost output does not read as one line with what came before.
    pub fn break_line(&mut self) {
        if self.terminal.buffer.covered.is_none() && self.terminal.buffer.cursor.x > 0 {
            self.feed(b"\r\n");
        }
    }

    /// Prepares for a new program: the text stays, all else is reset, and the cursor is on a fresh row.
    pub fn restart(&mut self) {
        self.gap();
        self.contain(self.size(), |screen| screen.terminal.restart());
    }

    /// Bytes that take a blank terminal of this size to this state, ready for the next byte of the stream.
    ///
    /// They clear nothing, so the terminal's own scrollback stays, and they hold no query, bell or clipboard write.
    pub fn snapshot(&self, scrollback: bool) -> Vec<u8> {
        self.snapshot_without(if scrollback { 0 } else { usize::MAX })
    }

    /// A snapshot for a terminal that has all but the last so many lines in its own scrollback.
    pub fn snapshot_of_last(&self, lines: usize) -> Vec<u8> {
        self.snapshot_without(snapshot::pieces_before_last(&self.terminal, lines))
    }

    /// Leaves out so many of the scrollback's oldest pieces.
    fn snapshot_without(&self, pieces: usize) -> Vec<u8> {
        let written = catch_unwind(AssertUnwindSafe(|| {
            let mut out = String::new();
            snapshot::write_snapshot(&self.terminal, pieces, &mut out).map(|()| out.into_bytes())
        }));
        let mut out = written.ok().and_then(Result::ok).unwrap_or_else(|| {
            tracing::error!("the terminal emulator failed; a snapshot is blank");
            Vec::new()
        });
        self.reader.write_unfinished(&mut out);
        out
    }

    /// The current size.
    pub fn size(&self) -> Size {
        self.terminal.buffer.margins.size
    }

    /// The window title, without controls. It is empty until the program sets one.
    pub fn title(&self) -> &str {
        self.terminal.title.text()
    }

    /// How the program wants its input.
    pub fn modes(&self) -> Modes {
        Modes {
            bracketed_paste: self.terminal.settings.is_on(settings::BRACKETED_PASTE),
            application_cursor: self.terminal.settings.is_on(settings::APPLICATION_CURSOR),
            kitty_flags: self.terminal.keyboard().flags(),
            focus_reports: self.terminal.settings.is_on(settings::FOCUS_REPORTS),
            size_reports: self.terminal.settings.is_on(settings::SIZE_REPORTS),
        }
    }

    /// One line a row, without trailing blanks, trailing empty rows or a final newline.
    ///
    /// With `ansi` it has SGR sequences and no others, and each line ends with the default pen.
    pub fn text(&self, scrollback: bool, ansi: bool) -> String {
        text::text(&self.terminal, scrollback, ansi)
    }

    /// The rows from `first` to `last`, in either order. Row 0 is the screen's first.
    pub fn rows(&self, first: i32, last: i32, ansi: bool) -> ptykeep_api::Rows {
        text::rows(&self.terminal, first.min(last), first.max(last), ansi)
    }

    /// Like [`Screen::text`], but with the rows of a wrapped line joined.
    pub fn joined_text(&self, scrollback: bool, ansi: bool) -> String {
        text::joined_text(&self.terminal, scrollback, ansi)
    }

    /// The plain joined text of the visible rows.
    pub fn unwrapped_text(&self) -> String {
        self.joined_text(false, false)
    }

    /// Bytes that paint the part of it that fits a smaller terminal: its left columns, and rows that have the cursor.
    pub fn cropped(&self, size: Size) -> Vec<u8> {
        crop::cropped(&self.terminal, size).into_bytes()
    }

    /// The last visible row that has any text, or nothing.
    pub fn last_line(&self) -> String {
        text::last_line(&self.terminal)
    }

    /// The visible text, cut at the cursor.
    pub fn cursor_text(&self) -> CursorText {
        cursor_text::cursor_text(&self.terminal)
    }

    /// The reply to a query that was the last thing fed, or `None` if only a real terminal could give one.
    ///
    /// `colors` has values like `rgb:1e1e/1e1e/1e1e`. Those that the program set itself win, and none is made up.
    pub fn answer(&self, query: &Query, colors: &BTreeMap<ColorSlot, String>) -> Option<Vec<u8>> {
        answer::answer(&self.terminal, query, colors)
    }

    /// Jumps from `shortcut.from`, up to which it has been fed, to `shortcut.to`. Where that would not be safe,
    /// it changes nothing and returns false.
    ///
    /// The screen is right again once it has been fed all that had been skimmed when the shortcut was named.
    pub fn skip(&mut self, shortcut: &Shortcut) -> bool {
        let has_skipped = shortcut::skip(&mut self.terminal, shortcut);
        if has_skipped {
            self.reader = Reader::default();
        }
        has_skipped
    }

    /// Makes a change. If that panics, the screen starts again, blank and of `size`.
    fn contain(&mut self, size: Size, change: impl FnOnce(&mut Screen)) {
        if catch_unwind(AssertUnwindSafe(|| change(self))).is_err() {
            tracing::error!("the terminal emulator failed; one screen's content is lost");
            *self = Screen::new(size, self.terminal.buffer.scrollback.limit());
        }
    }
}
