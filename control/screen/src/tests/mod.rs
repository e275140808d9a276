mod behaviour;
mod c_library;
mod controls;
mod cuts;
mod description;
mod history;
mod limits;
mod margins;
mod released;
mod replies;
mod shell;
mod skimming;
mod streams;
mod unicode;
mod xterm;
mod xterm_js;

use proptest::test_runner::{Config, RngSeed};

use super::*;

fn config(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        max_shrink_iters: 5_000,
        failure_persistence: None,
        ..Config::default()
    }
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

/// The screen that a terminal shows after an attach.
fn attached(screen: &Screen) -> Screen {
    let mut copy = Screen::new(screen.size(), screen.terminal.buffer.scrollback.limit());
    feed(&mut copy, &screen.snapshot(true));
    copy
}

fn snapshot(screen: &Screen) -> String {
    String::from_utf8(screen.snapshot(true)).unwrap()
}
