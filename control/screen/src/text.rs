//! A screen as text, for people and scripts.

use ptykeep_api::Rows;

use super::cell::Ending;
use super::line::Line;
use super::paint;
use super::terminal::Terminal;

/// See [`Screen::text`](crate::Screen::text).
pub(super) fn text(terminal: &Terminal, scrollback: bool, ansi: bool) -> String {
    let mut text = String::new();
    if scrollback {
        for (_, piece) in terminal.buffer.scrollback.pieces() {
            for row in piece.clone().into_rows(terminal.buffer.cols()) {
                row.write_text(ansi, &mut text);
                end_line(&mut text);
            }
        }
    }
    for line in visible_lines(terminal) {
        line.write_text(ansi, &mut text);
        end_line(&mut text);
    }
    trim_end(&mut text, '\n');
    text
}

/// See [`Screen::joined_text`](crate::Screen::joined_text).
pub(super) fn joined_text(terminal: &Terminal, scrollback: bool, ansi: bool) -> String {
    let mut text = String::new();
    let mut write = |line: &Line| {
        line.write_text(ansi, &mut text);
        if line.ending() == Ending::Hard {
            end_line(&mut text);
        }
    };
    if scrollback {
        terminal.buffer.scrollback.pieces().for_each(|(_, piece)| write(piece));
    }
    visible_lines(terminal).for_each(|line| write(&line));
    trim_end(&mut text, '\n');
    text
}

/// See [`Screen::rows`](crate::Screen::rows).
pub(super) fn rows(terminal: &Terminal, first: i32, last: i32, ansi: bool) -> Rows {
    let split = |piece: &Line| piece.clone().into_rows(terminal.buffer.cols());
    let count = |piece: &Line| if piece.is_one_row() { 1 } else { split(piece).len() as i32 };
    let above: i32 = terminal.buffer.scrollback.pieces().map(|(_, piece)| count(piece)).sum();
    let [first, last] = [first, last].map(|row| row.clamp(-above, terminal.buffer.page.rows().count() as i32 - 1));
    let (cursor, mut number): (_, i32) = (&terminal.buffer.cursor, -above);
    let (mut rows, mut wrapped): (Vec<String>, Vec<u32>) = Default::default();
    let visible: Vec<Line> = visible_lines(terminal).collect();
    for piece in terminal.buffer.scrollback.pieces().map(|(_, piece)| piece).chain(&visible) {
        if number > last || number + count(piece) <= first {
            number += count(piece);
            continue;
        }
        for row in split(piece) {
            if (first..=last).contains(&number) {
                let mut text = String::new();
                row.write_text(ansi, &mut text);
                if row.ending() != Ending::Hard {
                    wrapped.push(rows.len() as u32);
                } else if number == cursor.y as i32 {
                    text.push_str(&" ".repeat(cursor.x.saturating_sub(row.width())));
                }
                rows.push(text);
            }
            number += 1;
        }
    }
    let (cursor_col, cursor_row) = ((cursor.x + usize::from(cursor.pending_wrap)) as u16, cursor.y as u16);
    Rows {
        rows,
        wrapped,
        scrollback_rows: above as u32,
        cursor_col,
        cursor_row,
        alternate: terminal.buffer.covered.is_some(),
    }
}

/// The text of whole lines as a snapshot paints them, each with its line feed.
pub(super) fn text_of_painted_lines(mut painted: &str) -> String {
    // What a snapshot does on the alternate screen before it paints leaves no text.
    if let Some((_, rest)) = painted.split_once("\x1b[?1049l") {
        painted = rest;
    }
    let mut text = String::with_capacity(painted.len());
    for line in painted.split_terminator("\r\n") {
        if memchr::memchr2(0x1b, b'\r', line.as_bytes()).is_some() {
            // These stand in for a character that wraps.
            paint::write_text(&line.replace("\u{3000}\r  \r", "").replace(" \r", ""), false, &mut text);
        } else {
            text.push_str(line);
        }
        end_line(&mut text);
    }
    text
}

/// See [`Screen::last_line`](crate::Screen::last_line).
pub(super) fn last_line(terminal: &Terminal) -> String {
    let mut texts = visible_lines(terminal).map(|line| {
        let mut text = String::new();
        line.write_text(false, &mut text);
        trim_end(&mut text, ' ');
        text
    });
    texts.rfind(|text| !text.is_empty()).unwrap_or_default()
}

fn visible_lines(terminal: &Terminal) -> impl DoubleEndedIterator<Item = Line> {
    terminal.buffer.page.rows().map(Line::from_row)
}

fn end_line(text: &mut String) {
    trim_end(text, ' ');
    text.push('\n');
}

fn trim_end(text: &mut String, unwanted: char) {
    text.truncate(text.trim_end_matches(unwanted).len());
}
