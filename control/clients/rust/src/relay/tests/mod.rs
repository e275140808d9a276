//! The relay, as its caller sees it.

mod input;
mod output;
mod restore;

use proptest::test_runner::{Config, RngSeed};

use super::Relay;

fn relay() -> Relay {
    Relay::new(Some("C-\\".parse().unwrap()))
}

/// What the terminal is given for `text`.
fn show(relay: &mut Relay, offset: Option<u64>, text: &str, driver: bool) -> String {
    let mut out = Vec::new();
    relay.output(offset.map(crate::Offset), text.as_bytes(), driver, &mut out);
    String::from_utf8(out).unwrap()
}

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
