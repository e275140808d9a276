//! A screen as text, for people and scripts.

use super::cell::Ending;
use super::line::Line;
use super::terminal::Terminal;

/// See [`Screen::text`](crate::Screen::text).
pub(super) fn text(terminal: &Terminal, scrollback: bool, ansi: bool) -> String {
    let mut text = String::new();
    if scrollback {
        for (_, piece) in terminal.scrollback.pieces() {
            for row in piece.clone().into_rows(terminal.cols()) {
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

/// See [`Screen::unwrapped_text`](crate::Screen::unwrapped_text).
pub(super) fn unwrapped_text(terminal: &Terminal) -> String {
    let mut text = String::new();
    for line in visible_lines(terminal) {
        line.write_text(false, &mut text);
        if line.ending() == Ending::Hard {
            end_line(&mut text);
        }
    }
    trim_end(&mut text, '\n');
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
    terminal.page.rows().map(Line::from_row)
}

fn end_line(text: &mut String) {
    trim_end(text, ' ');
    text.push('\n');
}

fn trim_end(text: &mut String, unwanted: char) {
    text.truncate(text.trim_end_matches(unwanted).len());
}
