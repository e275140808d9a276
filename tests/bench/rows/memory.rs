//! The memory that output costs.

use std::time::Instant;

use anyhow::ensure;
use rustix::process::{Pid, Signal, kill_process};

use crate::corpus::{LINE, MB, Style};
use crate::figures::Id;
use crate::keeper::{Keeper, Kind};
use crate::run::{QUIET, Run};
use crate::session::Session;
use crate::terminal::Terminal;
use crate::usage;
use crate::wait::{self, ms};

/// The sessions that a round adds.
const BATCH: usize = 4;
/// More than ptykeep's default ring.
const RING_MB: usize = 10;

/// Each round adds sessions that are full of lines and have no client. A first one takes the costs that come once.
pub fn history(run: &Run) -> anyhow::Result<()> {
    let lines = run.sizes.history_lines;
    let corpus = run.corpus(Style::Plain, lines * LINE)?;
    let kinds = run.turns(0).into_iter().filter(|kind| !matches!(kind, Kind::Bare | Kind::Dtach));
    let mut keepers: Vec<(Keeper, f64)> =
        kinds.filter_map(|kind| Some((run.attempt(kind, || run.boot(kind, Some(lines)))?, 0.0))).collect();
    // Sessions of these take tens or hundreds of megabytes, so one says enough.
    let heavy = |kind: Kind| matches!(kind, Kind::Shpool | Kind::Zellij);
    let batch = |kind: Kind| if heavy(kind) { 1 } else { BATCH };
    for round in 0..=run.rounds {
        keepers.retain_mut(|(keeper, _)| {
            let kind = keeper.kind;
            let fill = |number: usize| {
                let session = Session::start(keeper, round * BATCH + number)?;
                let mut terminal = session.attach(keeper)?;
                session.send(&format!("{}; echo FINISHED", corpus.cat()))?;
                terminal.expect("FINISHED")?;
                keeper.detach(&session.name, terminal)
            };
            !(heavy(kind) && round > 1) && run.attempt(kind, || (0..batch(kind)).try_for_each(fill)).is_some()
        });
        wait::pause(QUIET);
        wait::go_on()?;
        for (keeper, before) in &mut keepers {
            if let Some(kib) = run.attempt(keeper.kind, || usage::memory_kib(&keeper.pids()?)) {
                if round > 0 {
                    run.record(Id::History, keeper.kind.name(), (kib - *before) / 1024.0 / batch(keeper.kind) as f64);
                }
                *before = kib;
            }
        }
    }
    Ok(())
}

/// A flood whose only client is stopped, and whose terminal is not read.
struct Stalled {
    kind: Kind,
    /// It writes a byte to its file for each megabyte.
    session: Session,
    terminal: Terminal,
    pids: Vec<u32>,
}

impl Stalled {
    fn begin(run: &Run, kind: Kind) -> anyhow::Result<Stalled> {
        let mut keeper = run.boot(kind, None)?;
        let session = Session::start(&mut keeper, 0)?;
        let terminal = session.attach(&mut keeper)?;
        let pids = keeper.pids()?;
        kill_process(Pid::from_child(&terminal.child), Signal::STOP)?;
        let megabyte = run.corpus(Style::Plain, MB)?.cat();
        session.send(&format!("while [ ! -e \"$out.stop\" ]; do {megabyte}; echo >>\"$out\"; done; echo FINISHED"))?;
        Ok(Stalled { kind, session, terminal, pids })
    }

    /// The growth in MiB over a second, and over at least two more rings' worth of output.
    fn growth(&mut self) -> anyhow::Result<f64> {
        // ptykeep holds the program back for 5 s, before it passes the client over.
        wait::until("the flood to fill the ring", ms(10), || self.session.written() >= 2 * RING_MB)?;
        let (before, printed, began) = (usage::memory_kib(&self.pids)?, self.session.written(), Instant::now());
        let enough = || began.elapsed() > ms(1000) && self.session.written() >= printed + 2 * RING_MB;
        wait::until("the flood to go on", ms(10), enough)?;
        let growth = usage::memory_kib(&self.pids)? - before;
        std::fs::write(self.session.out.with_extension("out.stop"), "")?;
        if self.kind == Kind::Ptykeep {
            kill_process(Pid::from_child(&self.terminal.child), Signal::CONT)?;
            ensure!(self.terminal.sees("FINISHED", wait::WAIT_TIMEOUT), "the stalled client did not catch up");
        }
        Ok(growth / 1024.0)
    }
}

/// Of the peers, tmux alone lets the program go on. It is measured while ptykeep still waits for its client.
pub fn stall(run: &Run) -> anyhow::Result<()> {
    for round in 0..run.rounds {
        let turns = run.turns(round);
        let kinds = [Kind::Tmux, Kind::Ptykeep].into_iter().filter(|kind| turns.contains(kind));
        let floods: Vec<Stalled> = kinds.filter_map(|kind| run.attempt(kind, || Stalled::begin(run, kind))).collect();
        for mut flood in floods {
            if let Some(growth) = run.attempt(flood.kind, || flood.growth()) {
                run.record(Id::Stall, flood.kind.name(), growth);
            }
        }
        run.clear()?;
    }
    Ok(())
}
