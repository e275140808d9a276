mod behaviour;
mod cuts;
mod limits;
mod replies;
mod skimming;
mod streams;

use proptest::test_runner::{Config, RngSeed};

use super::line::Line;
use super::*;

fn config(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn size(cols: u16, rows: u16) -> Size {
    Size::new(cols, rows).unwrap()
}

/// Feeds without catching panics, which would otherwise leave two screens equally blank.
fn feed(screen: &mut Screen, bytes: &[u8]) {
    screen.reader.read(bytes, &mut screen.terminal);
}

/// Compares the states themselves, so that what a snapshot leaves out cannot hide.
#[track_caller]
fn assert_same(left: &Screen, right: &Screen) {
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

fn screen_after(cols: u16, rows: u16, output: &str) -> Screen {
    let mut screen = Screen::new(size(cols, rows), 100);
    feed(&mut screen, output.as_bytes());
    screen
}
