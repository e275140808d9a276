//! Whether two screens are the same, for tests and fuzzing.

use super::line::Line;
use super::scrollback::Kind;
use super::{Screen, Terminal};

/// Compares the states themselves, so that what a snapshot leaves out cannot hide.
#[track_caller]
pub fn assert_same(left: &Screen, right: &Screen) {
    let lines = |screen: &Screen| screen.terminal.page.rows().map(Line::from_row).collect::<Vec<_>>();
    assert_eq!(lines(left), lines(right));
    assert_eq!(history(left), history(right), "scrollback");
    assert_eq!(left.terminal.scrollback.since_clearing, right.terminal.scrollback.since_clearing);
    macro_rules! compare {
        ($($field:ident),*) => {
            let Terminal { $($field,)* links: _, scrollback: _ } = &left.terminal;
            $(assert_eq!($field, &right.terminal.$field, stringify!($field));)*
        };
    }
    compare!(
        size,
        cursor,
        page,
        covered,
        alternate_saved_cursor,
        link,
        repeatable,
        single_shift,
        region,
        columns,
        tab_stops,
        settings,
        pens,
        keyboards,
        title,
        window,
        palette
    );
}

/// Row by row, as it does not matter which rows share a piece.
fn history(screen: &Screen) -> Vec<(Kind, Line)> {
    let rows = |(kind, piece): (Kind, &Line)| {
        piece.clone().into_rows(screen.terminal.cols()).into_iter().map(move |row| (kind, row))
    };
    screen.terminal.scrollback.pieces().flat_map(rows).collect()
}
