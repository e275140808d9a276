//! The screen's text on both sides of the cursor, which shows what a program's input line holds.

use super::cell::Cell;
use super::terminal::Terminal;

/// The visible rows, one a line and without trailing blanks, cut at the cursor.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CursorText {
    /// Up to the cursor, with the blanks just before it.
    pub before: String,
    /// From the cursor on. Dim text in the cursor's own row is a hint that nobody has typed, and is left out.
    pub after: String,
}

fn text_of(cells: &[Cell]) -> String {
    let characters = cells.iter().filter(|cell| !cell.is_spacer()).map(|cell| cell.character);
    characters.map(|character| if character.is_whitespace() { ' ' } else { character }).collect()
}

/// See [`Screen::cursor_text`](crate::Screen::cursor_text).
pub(super) fn cursor_text(terminal: &Terminal) -> CursorText {
    let (cursor, mut text) = (&terminal.buffer.cursor, CursorText::default());
    for (y, row) in terminal.buffer.page.rows().enumerate() {
        if y < cursor.y {
            text.before.extend([text_of(row).trim_end(), "\n"]);
        } else if y > cursor.y {
            text.after.extend(["\n", text_of(row).trim_end()]);
        } else {
            let (left, right) = row.split_at(row.len().min(cursor.x + usize::from(cursor.pending_wrap)));
            text.before.push_str(&text_of(left));
            // A program that draws its own cursor gives the hint's first character another style.
            let mut rest = right.iter().skip(1).filter(|cell| cell.character != ' ').peekable();
            let is_hint = rest.peek().is_some() && rest.all(|cell| cell.style.is_dim());
            if !is_hint {
                text.after.push_str(text_of(right).trim_end());
            }
        }
    }
    text
}
