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
use super::tab_stops::TabStops;
use super::terminal::Terminal;

/// How many of the scrollback's pieces come before the last so many lines, those of the primary screen included.
pub(super) fn pieces_before_last(terminal: &Terminal, lines: usize) -> usize {
    let page: &Page = terminal.buffer.covered.as_ref().unwrap_or(&terminal.buffer.page);
    let on_screen: usize = page.rows().take(page.used_rows()).filter(|row| Ending::of(row) == Ending::Hard).count();
    let Some(wanted @ 1..) = lines.checked_sub(on_screen) else { return usize::MAX };
    let ends = terminal.buffer.scrollback.pieces().enumerate().filter(|(_, (_, piece))| piece.ending() == Ending::Hard);
    ends.map(|(index, _)| index + 1).collect::<Vec<usize>>().into_iter().nth_back(wanted).unwrap_or(0)
}

/// It leaves out the scrollback's `skipped` oldest pieces.
pub(super) fn write_snapshot(terminal: &Terminal, skipped: usize, out: &mut String) -> fmt::Result {
    let [primary_keyboard, alternate_keyboard] = &terminal.keyboards;
    write_hidden_alternate(terminal, out)?;
    terminal.palette.write(out)?;
    terminal.title.write(out);
    terminal.window.write(out)?;

    let pieces = (skipped != usize::MAX).then(|| terminal.buffer.scrollback.pieces().skip(skipped));
    let history = pieces.into_iter().flatten().map(|(_, piece)| piece);
    paint_rows(terminal, history, terminal.buffer.covered.as_ref().unwrap_or(&terminal.buffer.page), out);
    write_tab_stops(terminal, out)?;
    primary_keyboard.write(out)?;
    if let Some(primary) = &terminal.buffer.covered {
        write_saved_cursor(&primary.saved_cursor, primary, "\x1b[?1049h", out)?;
        out.push_str("\x1b[H");
        // The switch has filled the screen with the saved pen's background.
        if primary.saved_cursor.pen.erased() != Style::default() {
            out.push_str("\x1b[J");
        }
        paint_rows(terminal, std::iter::empty(), &terminal.buffer.page, out);
        // xterm.js has tab stops for each screen.
        write_tab_stops(terminal, out)?;
        alternate_keyboard.write(out)?;
    }
    if terminal.buffer.page.saved_cursor != Cursor::default() {
        write_saved_cursor(&terminal.buffer.page.saved_cursor, &terminal.buffer.page, "\x1b7", out)?;
    }
    for &pen in &terminal.pens {
        pen.write_change(Style::default(), out);
        out.extend(["\x1b[#{", paint::RESET]);
    }

    terminal.settings.write(out)?;
    if terminal.buffer.margins.rows.len() < terminal.buffer.rows() {
        write!(out, "\x1b[{};{}r", terminal.buffer.margins.rows.start + 1, terminal.buffer.margins.rows.end)?;
    }
    if terminal.buffer.margins.has_sides() {
        write!(out, "\x1b[{};{}s", terminal.buffer.margins.columns.start + 1, terminal.buffer.margins.columns.end)?;
    }
    write_cursor(terminal, out)
}

/// Visits the alternate screen, if it is out of view and has kept something for its next use.
fn write_hidden_alternate(terminal: &Terminal, out: &mut String) -> fmt::Result {
    let ([_, keyboard], saved_cursor) = (&terminal.keyboards, &terminal.buffer.alternate_saved_cursor);
    if terminal.buffer.covered.is_none() && (*keyboard != Keyboard::default() || *saved_cursor != Cursor::default()) {
        out.push_str("\x1b[?1049h");
        keyboard.write(out)?;
        if *saved_cursor != Cursor::default() {
            write_saved_cursor(saved_cursor, &terminal.buffer.page, "\x1b7", out)?;
        }
        out.push_str("\x1b[?1049l");
    }
    Ok(())
}

/// Prints the rows as one text, so that the terminal itself wraps them and scrolls the history off the top.
fn paint_rows<'a>(terminal: &Terminal, history: impl Iterator<Item = &'a Line>, page: &Page, out: &mut String) {
    let mut above: Option<&Line> = None;
    for line in history {
        paint_line(terminal, line, above.replace(line), out);
    }
    // Blank rows at the bottom are needed only to push the history out of view, or to be wrapped into.
    let needed = if above.is_some() { terminal.buffer.rows() } else { page.used_rows() };
    let rows: Vec<Line> = (0..terminal.buffer.rows()).map(|y| page.line(y)).collect();
    let mut above: Option<&Line> = above;
    for (y, line) in rows.iter().enumerate() {
        if y >= needed && above.is_none_or(|above| above.ending() == Ending::Hard) {
            break;
        }
        paint_line(terminal, line, above.replace(line), out);
    }
}

fn paint_line(terminal: &Terminal, line: &Line, above: Option<&Line>, out: &mut String) {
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
    if wrapped_with_pen && line.width() < terminal.buffer.cols() {
        out.push_str("\x1b[K");
    }
}

fn write_tab_stops(terminal: &Terminal, out: &mut String) -> fmt::Result {
    let (stops, cols): (&TabStops, usize) = (&terminal.tab_stops, terminal.buffer.cols());
    if *stops == TabStops::new(cols) {
        return Ok(());
    }
    out.push_str("\x1b[3g");
    stops.within(0..cols).try_for_each(|x| write!(out, "\x1b[{}G\x1bH", x + 1))
}

/// No sequence sets a pending wrap, or what REP repeats. For those, the last character is printed again.
fn write_cursor(terminal: &Terminal, out: &mut String) -> fmt::Result {
    let Cursor { x, y, pending_wrap, origin, .. } = terminal.buffer.cursor;
    let is_reprinted = pending_wrap || terminal.printer.repeatable.is_some();
    let start = if is_reprinted { terminal.buffer.column_before_cursor().unwrap_or(x) } else { x };
    let reprinted: &[Cell] = &terminal.buffer.page.row(y)[start..x + usize::from(pending_wrap)];
    if origin {
        out.push_str("\x1b[?6h");
    }
    if !out.is_empty() || (x, y) != (0, 0) {
        let (left, top) = (terminal.buffer.addressable_columns().start, terminal.buffer.addressable_rows().start);
        write!(out, "\x1b[{};{}H", y - top + 1, start - left + 1)?;
    }
    if terminal.printer.repeatable.is_some() && terminal.settings.insert {
        write!(out, "\x1b[{}P", reprinted.len())?;
    } else if terminal.printer.repeatable.is_none() && pending_wrap {
        // These modes would make it a different cell, so they are off meanwhile.
        let modes = [(terminal.settings.is_on(GRAPHEME_CLUSTERS), "?2027"), (terminal.settings.insert, "4")];
        let modes = modes.into_iter().filter_map(|(is_on, mode)| is_on.then_some(mode));
        modes.clone().try_for_each(|mode| write!(out, "\x1b[{mode}l"))?;
        reprint(reprinted, out);
        modes.clone().try_for_each(|mode| write!(out, "\x1b[{mode}h"))?;
        // Any sequence will do to keep REP from repeating it.
        out.push_str("\x1b[m");
    }
    write_pen(&Cursor::default(), &terminal.buffer.cursor, out);
    if let Some(link) = terminal.printer.link.as_ref().and_then(|extra| extra.link()) {
        link.write(out);
    }
    if let Some(character) = terminal.printer.repeatable {
        out.push(character);
        out.push_str(reprinted[0].marks());
    }
    if let Some(slot) = terminal.printer.single_shift {
        out.push_str(if slot == 2 { "\x1bN" } else { "\x1bO" });
    }
    Ok(())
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
