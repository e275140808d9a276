//! The sequences that take a blank terminal to a given state.
//!
//! The order matters throughout: text is painted while every mode is still at its default, and whatever moves the
//! cursor comes before the cursor is placed.

use std::fmt::{self, Write};

use super::cell::{Cell, Ending};
use super::cursor::Cursor;
use super::keyboard::Keyboard;
use super::line::Line;
use super::page::Page;
use super::paint;
use super::settings::GRAPHEME_CLUSTERS;
use super::style::Style;
use super::terminal::{Terminal, is_default_tab_stop};

impl Terminal {
    /// How many of the scrollback's pieces come before the last so many lines, those of the primary screen included.
    pub fn pieces_before_last(&self, lines: usize) -> usize {
        let page: &Page = self.covered.as_ref().unwrap_or(&self.page);
        let on_screen: usize = page.rows().take(page.used_rows()).filter(|row| Ending::of(row) == Ending::Hard).count();
        let Some(wanted @ 1..) = lines.checked_sub(on_screen) else { return usize::MAX };
        let ends = self.scrollback.pieces().enumerate().filter(|(_, (_, piece))| piece.ending() == Ending::Hard);
        ends.map(|(index, _)| index + 1).collect::<Vec<usize>>().into_iter().nth_back(wanted).unwrap_or(0)
    }

    /// It leaves out the scrollback's `skipped` oldest pieces.
    pub fn write_snapshot(&self, skipped: usize, out: &mut String) -> fmt::Result {
        let [primary_keyboard, alternate_keyboard] = &self.keyboards;
        self.write_hidden_alternate(out)?;
        self.palette.write(out)?;
        self.title.write(out);
        self.window.write(out)?;

        let pieces = (skipped != usize::MAX).then(|| self.scrollback.pieces().skip(skipped));
        let history = pieces.into_iter().flatten().map(|(_, piece)| piece);
        self.paint(history, self.covered.as_ref().unwrap_or(&self.page), out);
        self.write_tab_stops(out)?;
        primary_keyboard.write(out)?;
        if let Some(primary) = &self.covered {
            write_saved_cursor(&primary.saved_cursor, primary, "\x1b[?1049h", out)?;
            out.push_str("\x1b[H");
            // The switch has filled the screen with the saved pen's background.
            if primary.saved_cursor.pen.erased() != Style::default() {
                out.push_str("\x1b[J");
            }
            self.paint(std::iter::empty(), &self.page, out);
            // xterm.js has tab stops for each screen.
            self.write_tab_stops(out)?;
            alternate_keyboard.write(out)?;
        }
        if self.page.saved_cursor != Cursor::default() {
            write_saved_cursor(&self.page.saved_cursor, &self.page, "\x1b7", out)?;
        }
        for &pen in &self.pens {
            pen.write_change(Style::default(), out);
            out.extend(["\x1b[#{", paint::RESET]);
        }

        self.settings.write(out)?;
        if self.region.len() < self.rows() {
            write!(out, "\x1b[{};{}r", self.region.start + 1, self.region.end)?;
        }
        if self.has_side_margins() {
            write!(out, "\x1b[{};{}s", self.columns.start + 1, self.columns.end)?;
        }
        self.write_cursor(out)
    }

    /// Visits the alternate screen, if it is out of view and has kept something for its next use.
    fn write_hidden_alternate(&self, out: &mut String) -> fmt::Result {
        let ([_, keyboard], saved_cursor) = (&self.keyboards, &self.alternate_saved_cursor);
        if self.covered.is_none() && (*keyboard != Keyboard::default() || *saved_cursor != Cursor::default()) {
            out.push_str("\x1b[?1049h");
            keyboard.write(out)?;
            if *saved_cursor != Cursor::default() {
                write_saved_cursor(saved_cursor, &self.page, "\x1b7", out)?;
            }
            out.push_str("\x1b[?1049l");
        }
        Ok(())
    }

    /// Prints the rows as one text, so that the terminal itself wraps them and scrolls the history off the top.
    fn paint<'a>(&self, history: impl Iterator<Item = &'a Line>, page: &Page, out: &mut String) {
        let mut above: Option<&Line> = None;
        for line in history {
            self.paint_line(line, above.replace(line), out);
        }
        // Blank rows at the bottom are needed only to push the history out of view, or to be wrapped into.
        let needed = if above.is_some() { self.rows() } else { page.used_rows() };
        let rows: Vec<Line> = (0..self.rows()).map(|y| page.line(y)).collect();
        let mut above: Option<&Line> = above;
        for (y, line) in rows.iter().enumerate() {
            if y >= needed && above.is_none_or(|above| above.ending() == Ending::Hard) {
                break;
            }
            self.paint_line(line, above.replace(line), out);
        }
    }

    fn paint_line(&self, line: &Line, above: Option<&Line>, out: &mut String) {
        // A terminal wraps only for a character that does not fit. Where the row has none, a space stands in.
        out.push_str(match above.filter(|above| !above.wraps_into(line)).map(Line::ending) {
            Some(Ending::Hard) => "\r\n",
            Some(Ending::Wrapped) => " \r",
            Some(Ending::Padded) => "\u{3000}\r  \r",
            None => "",
        });
        out.push_str(line.paint());
        // A wrap that scrolls fills the new row with the background of the character that caused it.
        let wrapped_with_pen = match line.is_one_row() {
            true => above.is_some_and(|above| above.wraps_into(line)) && line.paint().starts_with('\x1b'),
            false => line.paint().contains('\x1b'),
        };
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
        let is_reprinted = pending_wrap || self.repeatable.is_some();
        let start = if is_reprinted { self.column_before_cursor().unwrap_or(x) } else { x };
        let reprinted: &[Cell] = &self.page.row(y)[start..x + usize::from(pending_wrap)];
        if origin {
            out.push_str("\x1b[?6h");
        }
        if !out.is_empty() || (x, y) != (0, 0) {
            let (left, top) = (self.addressable_columns().start, self.addressable_rows().start);
            write!(out, "\x1b[{};{}H", y - top + 1, start - left + 1)?;
        }
        if self.repeatable.is_some() && self.settings.insert {
            write!(out, "\x1b[{}P", reprinted.len())?;
        } else if self.repeatable.is_none() && pending_wrap {
            // These modes would make it a different cell, so they are off meanwhile.
            let modes = [(self.settings.is_on(GRAPHEME_CLUSTERS), "?2027"), (self.settings.insert, "4")];
            let modes = modes.into_iter().filter_map(|(is_on, mode)| is_on.then_some(mode));
            modes.clone().try_for_each(|mode| write!(out, "\x1b[{mode}l"))?;
            reprint(reprinted, out);
            modes.clone().try_for_each(|mode| write!(out, "\x1b[{mode}h"))?;
            // Any sequence will do to keep REP from repeating it.
            out.push_str("\x1b[m");
        }
        write_pen(&Cursor::default(), &self.cursor, out);
        if let Some(link) = self.link.as_ref().and_then(|extra| extra.link()) {
            link.write(out);
        }
        if let Some(character) = self.repeatable {
            out.push(character);
            out.push_str(reprinted[0].marks());
        }
        if let Some(slot) = self.single_shift {
            out.push_str(if slot == 2 { "\x1bN" } else { "\x1bO" });
        }
        Ok(())
    }
}

/// Takes on the state of `cursor` just long enough for the sequence `save` to record it. `page` is in view.
fn write_saved_cursor(cursor: &Cursor, page: &Page, save: &str, out: &mut String) -> fmt::Result {
    if cursor.origin {
        out.push_str("\x1b[?6h");
    }
    let start = if cursor.pending_wrap { page.start_of(cursor.y, cursor.x) } else { cursor.x };
    write!(out, "\x1b[{};{}H", cursor.y + 1, start + 1)?;
    if cursor.pending_wrap {
        reprint(&page.row(cursor.y)[start..], out);
    }
    write_pen(&Cursor::default(), cursor, out);
    out.push_str(save);
    write_pen(cursor, &Cursor::default(), out);
    if cursor.origin {
        out.push_str("\x1b[?6l");
    }
    Ok(())
}

/// Paints the character that `cells` begin with once more. The terminal already has its prompt marks.
fn reprint(cells: &[Cell], out: &mut String) {
    out.push_str(&paint::encode(&[Cell { prompt_marks: Default::default(), ..cells[0].clone() }]));
}

/// Changes the style and the character sets.
fn write_pen(from: &Cursor, to: &Cursor, out: &mut String) {
    if to.pen != from.pen {
        to.pen.write_change(from.pen, out);
    }
    to.charsets.write_change(&from.charsets, out);
}
