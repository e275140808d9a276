//! How fast a program can print.

use std::time::Instant;

use anyhow::ensure;

use crate::corpus::{Corpus, MB, Style};
use crate::figures::{Id, Row};
use crate::keeper::{Keeper, Kind};
use crate::run::Run;
use crate::session::Session;
use crate::usage;

const FLOODS: [(Row, Style, Id, Id); 4] = [
    (Row::Attached, Style::Plain, Id::AttachedPlain, Id::AttachedPlainCpu),
    (Row::Attached, Style::Coloured, Id::AttachedColoured, Id::AttachedColouredCpu),
    (Row::Detached, Style::Plain, Id::DetachedPlain, Id::DetachedPlainCpu),
    (Row::Detached, Style::Coloured, Id::DetachedColoured, Id::DetachedColouredCpu),
];

pub fn turn(run: &Run, keeper: &mut Keeper) -> anyhow::Result<()> {
    let (kind, subject) = (keeper.kind, keeper.kind.name());
    // These are slow, and in no target for throughput.
    let share = if matches!(kind, Kind::Shpool | Kind::Screen | Kind::Zellij) { 4 } else { 1 };
    for (number, (row, style, rate, cpu)) in FLOODS.into_iter().enumerate().filter(|(_, flood)| run.wants(flood.0)) {
        let corpus = run.corpus(style, run.sizes.flood_bytes / share)?;
        let session = Session::start(keeper, number)?;
        // Attaching also gives the session the same size under every keeper.
        let mut terminal = session.attach(keeper)?;
        let (seconds, cpu_seconds) = if row == Row::Attached {
            // Written to now, so that its pages are not faulted in on the clock.
            terminal.recording.insert(vec![1; corpus.bytes * 11 / 10]).clear();
            let times = timed(keeper, || {
                session.send(&format!("{}; echo FINISHED", corpus.cat()))?;
                terminal.expect("FINISHED")
            })?;
            let intact = corpus.arrived_in(&terminal.recording.take().unwrap_or_default())?;
            run.record(Id::AttachedIntact, subject, if intact { 100.0 } else { 0.0 });
            // The multiplexers paint screens, and pass no stream on.
            ensure!(intact || !matches!(kind, Kind::Bare | Kind::Ptykeep), "the client did not get every byte");
            keeper.detach(&session.name, terminal)?;
            times
        } else {
            keeper.detach(&session.name, terminal)?;
            let times = timed(keeper, || session.complete(&corpus.cat()))?;
            if kind == Kind::Ptykeep {
                check_history(keeper, &session, &corpus)?;
            }
            times
        };
        let megabytes = corpus.bytes as f64 / MB as f64;
        run.record(rate, subject, megabytes / seconds);
        if kind != Kind::Bare {
            run.record(cpu, subject, cpu_seconds * 1e3 / megabytes);
        }
    }
    Ok(())
}

/// The seconds that a flood takes, and those of the keeper's CPU time until it has caught up.
fn timed(keeper: &Keeper, flood: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<(f64, f64)> {
    let pids = keeper.pids()?;
    usage::settle(&pids);
    let (before, began) = (usage::cpu_time(&pids), Instant::now());
    flood()?;
    let took = began.elapsed();
    usage::settle(&pids);
    Ok((took.as_secs_f64(), usage::cpu_time(&pids).saturating_sub(before).as_secs_f64()))
}

/// Checks that ptykeep has kept every byte. Returns the milliseconds that it took to print them.
pub fn check_history(keeper: &Keeper, session: &Session, corpus: &Corpus) -> anyhow::Result<f64> {
    let (took, output) = keeper.run(&["output", &session.name, "--since", "0"])?;
    ensure!(corpus.arrived_in(&output)?, "the history does not have every byte");
    Ok(took)
}
