//! The sequences that take a blank terminal to a given state.
//!
//! The order matters throughout: text is painted while every mode is still at its default, and whatever moves the
//! cursor comes before the cursor is placed.

use std::fmt::{self, Write};

use alacritty_terminal::vte::ansi::StandardCharset;

use super::cell::Ending;
use super::cursor::Cursor;
use super::keyboard::Keyboard;
use super::line::Line;
use super::page::Page;
use super::terminal::{Terminal, is_default_tab_stop, width};

impl Terminal {
    pub fn write_snapshot(&self, scrollback: bool, out: &mut String) -> fmt::Result {
        let [primary_keyboard, alternate_keyboard] = &self.keyboards;
        if self.covered.is_none() && *alternate_keyboard != Keyboard::default() {
            out.push_str("\x1b[?1049h");
            alternate_keyboard.write(out)?;
            out.push_str("\x1b[?1049l");
        }
        self.palette.write(out)?;
        self.title.write(out);

        let history = self.scrollback.lines().iter().filter(|_| scrollback);
        self.paint(history, self.covered.as_ref().unwrap_or(&self.page), out);
        self.write_tab_stops(out)?;
        primary_keyboard.write(out)?;
        if let Some(primary) = &self.covered {
            write_saved_cursor(&primary.saved_cursor, "\x1b[?1049h", out)?;
            out.push_str("\x1b[H");
            self.paint(std::iter::empty(), &self.page, out);
            alternate_keyboard.write(out)?;
        }
        if self.page.saved_cursor != Cursor::default() {
            write_saved_cursor(&self.page.saved_cursor, "\x1b7", out)?;
        }

        self.settings.write(out)?;
        if self.region.len() < self.rows() {
            write!(out, "\x1b[{};{}r", self.region.start + 1, self.region.end)?;
        }
        self.write_cursor(out)
    }

    /// Prints the rows as one text, so that the terminal itself wraps them and scrolls the history off the top.
    fn paint<'a>(&self, history: impl Iterator<Item = &'a Line>, page: &Page, out: &mut String) {
        let mut above = None;
        for line in history {
            self.paint_line(line, above.replace(line.ending()), out);
        }
        // Blank rows at the bottom are needed only to push the history out of view, or to be wrapped into.
        let needed = if above.is_some() { self.rows() } else { page.used_rows() };
        for (y, row) in page.rows().enumerate() {
            if y >= needed && matches!(above, None | Some(Ending::Hard)) {
                break;
            }
            let line = Line::from_row(row);
            self.paint_line(&line, above.replace(line.ending()), out);
        }
    }

    fn paint_line(&self, line: &Line, above: Option<Ending>, out: &mut String) {
        // A terminal wraps only for a character that does not fit. Where the row has none, a space stands in.
        out.push_str(match above {
            Some(Ending::Hard) => "\r\n",
            Some(Ending::Wrapped) if line.width() == 0 => " ",
            Some(Ending::Padded) if !line.starts_wide() => "\u{3000}\r  \r",
            _ => "",
        });
        out.push_str(line.paint());
        // A wrap that scrolls fills the new row with the background of the character that caused it.
        let wrapped_with_pen = above.is_some_and(|ending| ending != Ending::Hard) && line.paint().starts_with('\x1b');
        if wrapped_with_pen && line.width() < self.cols() {
            out.push_str("\x1b[K");
        }
    }

    fn write_tab_stops(&self, out: &mut String) -> fmt::Result {
        if (0..self.cols()).all(|x| self.tab_stops[x] == is_default_tab_stop(x)) {
            return Ok(());
        }
        out.push_str("\x1b[3g");
        (0..self.cols()).filter(|&x| self.tab_stops[x]).try_for_each(|x| write!(out, "\x1b[{}G\x1bH", x + 1))
    }

    /// No sequence sets a pending wrap, or what REP repeats. For those, the last character is printed again.
    fn write_cursor(&self, out: &mut String) -> fmt::Result {
        let Cursor { x, y, pending_wrap, origin, .. } = self.cursor;
        let row = self.page.row(y);
        let end = x + usize::from(pending_wrap);
        let reprinted = match self.repeatable {
            Some(character) => width(character).unwrap_or(1),
            None if pending_wrap => 1 + usize::from(row[x].is_spacer()),
            None => 0,
        };
        if origin {
            out.push_str("\x1b[?6h");
        }
        if !out.is_empty() || (x, y) != (0, 0) {
            write!(out, "\x1b[{};{}H", y - self.addressable_rows().start + 1, end - reprinted + 1)?;
        }
        if self.repeatable.is_some() && self.settings.insert {
            write!(out, "\x1b[{reprinted}P")?;
        } else if self.repeatable.is_none() && pending_wrap {
            // Any sequence will do to keep REP from repeating it.
            out.extend([Line::new(&row[end - reprinted..end], Ending::Wrapped).paint(), "\x1b[m"]);
        }
        write_pen(&Cursor::default(), &self.cursor, out);
        if let Some(link) = self.link.as_ref().and_then(|extra| extra.link()) {
            link.write(out);
        }
        out.extend(self.repeatable);
        Ok(())
    }
}

/// Takes on the state of `cursor` just long enough for the sequence `save` to record it.
fn write_saved_cursor(cursor: &Cursor, save: &str, out: &mut String) -> fmt::Result {
    if cursor.origin {
        out.push_str("\x1b[?6h");
    }
    write!(out, "\x1b[{};{}H", cursor.y + 1, cursor.x + 1)?;
    write_pen(&Cursor::default(), cursor, out);
    out.push_str(save);
    write_pen(cursor, &Cursor::default(), out);
    if cursor.origin {
        out.push_str("\x1b[?6l");
    }
    Ok(())
}

/// Changes the style and the character sets.
fn write_pen(from: &Cursor, to: &Cursor, out: &mut String) {
    if to.pen != from.pen {
        to.pen.write(out);
    }
    for (slot, designate) in ["\x1b(", "\x1b)"].into_iter().enumerate() {
        if to.charsets[slot] != from.charsets[slot] {
            out.extend([designate, if to.charsets[slot] == StandardCharset::Ascii { "B" } else { "0" }]);
        }
    }
    if to.shifted != from.shifted {
        out.push(if to.shifted { '\x0e' } else { '\x0f' });
    }
}
