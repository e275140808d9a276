//! Whether two screens are the same, for tests and fuzzing.

use super::line::Line;
use super::{Screen, Terminal};

/// Compares the states themselves, so that what a snapshot leaves out cannot hide.
#[track_caller]
pub fn assert_same(left: &Screen, right: &Screen) {
    let lines = |screen: &Screen| screen.terminal.page.rows().map(Line::from_row).collect::<Vec<_>>();
    assert_eq!(lines(left), lines(right));
    macro_rules! compare {
        ($($field:ident),*) => {
            let Terminal { $($field,)* links: _ } = &left.terminal;
            $(assert_eq!($field, &right.terminal.$field, stringify!($field));)*
        };
    }
    compare!(
        size, cursor, scrollback, page, covered, link, repeatable, region, tab_stops, settings, keyboards, title,
        palette
    );
}
