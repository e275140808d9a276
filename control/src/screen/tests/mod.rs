mod behaviour;
mod cuts;
mod limits;
mod replies;
mod skimming;
mod streams;

use proptest::test_runner::{Config, RngSeed};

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

fn screen_after(cols: u16, rows: u16, output: &str) -> Screen {
    let mut screen = Screen::new(size(cols, rows), 100);
    feed(&mut screen, output.as_bytes());
    screen
}
