//! The cursor's moves that depend on more than the margins: back over a wrap, to tab stops, and sideways with scrolling.

use super::buffer::Buffer;
use super::cell::Ending;
use super::cursor::Cursor;
use super::settings::{AUTOWRAP, REVERSE_WRAP, REVERSE_WRAP_ANYWHERE, Settings};
use super::tab_stops::TabStops;

/// Whether a move to the left can go on in the row above.
pub(super) fn wraps_in_reverse(settings: &Settings) -> bool {
    settings.is_on(AUTOWRAP) && (settings.is_on(REVERSE_WRAP) || settings.is_on(REVERSE_WRAP_ANYWHERE))
}

pub(super) fn move_left(buffer: &mut Buffer, settings: &Settings, mut count: usize) {
    let Cursor { mut x, mut y, pending_wrap, .. } = buffer.cursor;
    let left: usize = buffer.margins.left_edge(x);
    if wraps_in_reverse(settings) {
        // Taking back a pending wrap counts as a step.
        count -= usize::from(pending_wrap);
        while count > x - left
            && let Some(above) = row_to_wrap_back_to(buffer, settings, y)
        {
            count -= x - left + 1;
            (x, y) = (buffer.margins.columns.end - 1, above);
        }
    }
    buffer.move_to(x.saturating_sub(count).max(left), y);
}

fn row_to_wrap_back_to(buffer: &Buffer, settings: &Settings, y: usize) -> Option<usize> {
    if settings.is_on(REVERSE_WRAP_ANYWHERE) {
        return if y == buffer.margins.rows.start { Some(buffer.margins.rows.end - 1) } else { y.checked_sub(1) };
    }
    y.checked_sub(1).filter(|&above| Ending::of(buffer.page.row(above)) != Ending::Hard)
}

/// Stops at the right margin, even if it starts beyond it. A pending wrap stays.
pub(super) fn tab_forward(buffer: &mut Buffer, stops: &TabStops, count: usize) {
    let end: usize = buffer.margins.columns.end;
    buffer.cursor.x = stops.within(buffer.cursor.x + 1..end).nth(count - 1).unwrap_or(end - 1);
}

pub(super) fn tab_back(buffer: &mut Buffer, stops: &TabStops, count: usize) {
    let stop: Option<usize> = stops.within(0..buffer.cursor.x).nth_back(count - 1);
    buffer.move_to(stop.unwrap_or(0), buffer.cursor.y);
}

/// DECFI.
pub(super) fn forward_index(buffer: &mut Buffer) {
    if buffer.cursor.x + 1 == buffer.margins.columns.end {
        buffer.delete_columns(buffer.margins.columns.start, 1);
    } else {
        buffer.cursor.move_right(1, &buffer.margins);
    }
}

/// DECBI.
pub(super) fn back_index(buffer: &mut Buffer, settings: &Settings) {
    if buffer.cursor.x == buffer.margins.columns.start {
        buffer.insert_columns(buffer.margins.columns.start, 1);
    } else {
        move_left(buffer, settings, 1);
    }
}
