//! A screen on a terminal that is too small for it.

use std::fmt::Write;

use ptykeep_shared::size::Size;

use super::cell::{Cell, Ending};
use super::line::Line;
use super::terminal::Terminal;

/// See [`Screen::cropped`](crate::Screen::cropped).
pub(super) fn cropped(terminal: &Terminal, size: Size) -> String {
    let (cols, rows): (usize, usize) = (size.cols().into(), size.rows().into());
    // The last text is in view too, unless the cursor is far above it.
    let bottom: usize = terminal.buffer.page.used_rows().max(terminal.buffer.cursor.y + 1);
    let top: usize = bottom.saturating_sub(rows).min(terminal.buffer.cursor.y);
    let mut out: String = String::new();
    let mut shown = terminal.buffer.page.rows().skip(top);
    for y in 1..=rows {
        let row: &[Cell] = shown.next().unwrap_or_default();
        let cuts_character: bool = row.get(cols).is_some_and(Cell::is_spacer);
        let line: Line = Line::new(&row[..row.len().min(cols - usize::from(cuts_character))], Ending::Hard);
        let _ = write!(out, "\x1b[{y}H\x1b[2K");
        line.write_text(true, &mut out);
    }
    let _ = write!(out, "\x1b[{};{}H", terminal.buffer.cursor.y - top + 1, terminal.buffer.cursor.x.min(cols - 1) + 1);
    out
}
