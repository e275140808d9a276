//! A key's round trip through `cat`.

use std::time::Instant;

use crate::corpus::Style;
use crate::figures::{Id, quantile};
use crate::keeper::Keeper;
use crate::run::Run;
use crate::session::Session;
use crate::terminal::Terminal;
use crate::wait::ms;

const WARM_UP: usize = 8;

pub fn turn(run: &Run, keeper: &mut Keeper) -> anyhow::Result<()> {
    let flood = run.corpus(Style::Plain, run.sizes.flood_bytes)?;
    let other = Session::start(keeper, 1)?;
    let sizing = other.attach(keeper)?;
    keeper.detach(&other.name, sizing)?;
    let mut terminal = Session::start(keeper, 0)?.attach_raw(keeper, "cat")?;
    let subject = keeper.kind.name();
    let take = |terminal: &mut Terminal, median: Id, p99: Id| -> anyhow::Result<()> {
        let samples = round_trips(terminal, run.sizes.keys)?;
        run.record(median, subject, quantile(&samples, 0.5));
        run.record(p99, subject, quantile(&samples, 0.99));
        Ok(())
    };
    take(&mut terminal, Id::EchoIdle, Id::EchoIdleP99)?;
    other.send(&format!("echo >\"$out\"; while :; do {}; done", flood.cat()))?;
    terminal.drain(ms(100));
    take(&mut terminal, Id::EchoFlood, Id::EchoFloodP99)?;
    anyhow::ensure!(other.written() > 0, "the flood never began");
    Ok(())
}

/// Microseconds for each key. A slow keeper gets fewer keys.
pub fn round_trips(terminal: &mut Terminal, count: usize) -> anyhow::Result<Vec<f64>> {
    let (mut samples, began) = (Vec::new(), Instant::now());
    while samples.len() < WARM_UP + count && (samples.len() < WARM_UP + 20 || began.elapsed() < ms(1200)) {
        samples.push(terminal.round_trip(samples.len())?.as_secs_f64() * 1e6);
        terminal.drain(ms(3));
    }
    Ok(samples.split_off(WARM_UP))
}
