//! Whether two screens are the same, for tests and fuzzing.

use super::buffer::Buffer;
use super::line::Line;
use super::scrollback::Kind;
use super::{Screen, Terminal};

/// Compares the states themselves, so that what a snapshot leaves out cannot hide.
#[track_caller]
pub fn assert_same(left: &Screen, right: &Screen) {
    let lines = |screen: &Screen| screen.terminal.buffer.page.rows().map(Line::from_row).collect::<Vec<_>>();
    assert_eq!(lines(left), lines(right));
    assert_eq!(history(left), history(right), "scrollback");
    assert_eq!(left.terminal.buffer.scrollback.since_clearing, right.terminal.buffer.scrollback.since_clearing);
    // No field is left out of the patterns, so a new one has to be listed here.
    macro_rules! compare {
        ($type:ident in $left:expr, $right:expr; $($field:ident),*; but $($other:ident),*) => {
            let $type { $($field,)* $($other: _),* } = &$left;
            $(assert_eq!($field, &$right.$field, stringify!($field));)*
        };
    }
    let (left, right): (&Terminal, &Terminal) = (&left.terminal, &right.terminal);
    compare!(Buffer in left.buffer, right.buffer; margins, cursor, page, covered, alternate_saved_cursor; but scrollback);
    compare!(Terminal in left, right; printer, tab_stops, settings, pens, keyboards, title, window, palette; but buffer, links);
}

/// Row by row, as it does not matter which rows share a piece.
fn history(screen: &Screen) -> Vec<(Kind, Line)> {
    let rows = |(kind, piece): (Kind, &Line)| {
        piece.clone().into_rows(screen.terminal.buffer.cols()).into_iter().map(move |row| (kind, row))
    };
    screen.terminal.buffer.scrollback.pieces().flat_map(rows).collect()
}
