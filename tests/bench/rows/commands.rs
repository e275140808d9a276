//! Creating a session, and attaching to one.

use std::io::Write;
use std::time::Instant;

use crate::corpus::{LINE, Style};
use crate::figures::{Id, Row, quantile};
use crate::keeper::{Keeper, Kind};
use crate::run::Run;
use crate::session::Session;
use crate::usage;
use crate::wait::{self, ms, ms_since};

pub fn turn(run: &Run, keeper: &mut Keeper) -> anyhow::Result<()> {
    // The first session also starts a server, and is not counted.
    let session = Session::start(keeper, 0)?;
    // Those that take a tenth of a second for it need fewer tries.
    let tries = if matches!(keeper.kind, Kind::Shpool | Kind::Screen | Kind::Zellij) { 1 } else { 7 };
    if run.wants(Row::Create) {
        let times = (1..=tries).map(|number| Ok(Session::start(keeper, number)?.create_ms));
        let times: Vec<f64> = times.collect::<anyhow::Result<_>>()?;
        run.record(Id::Create, keeper.kind.name(), quantile(&times, 0.5));
    }
    // dtach has nothing to paint.
    if run.wants(Row::Repaint) && keeper.kind != Kind::Dtach {
        let times = repaints(run, keeper, &session, tries)?;
        run.record(Id::Repaint, keeper.kind.name(), quantile(&times, 0.5));
    }
    Ok(())
}

/// Milliseconds from starting a client until it shows the last line.
fn repaints(run: &Run, keeper: &mut Keeper, session: &Session, tries: usize) -> anyhow::Result<Vec<f64>> {
    let mut terminal = session.attach(keeper)?;
    session.send(&format!("{}; echo PAINTED", run.corpus(Style::Plain, 1000 * LINE)?.cat()))?;
    terminal.expect("PAINTED")?;
    if keeper.kind == Kind::Zellij {
        // It remembers what it has found out about the terminal at the first key.
        terminal.drain(ms(600));
        terminal.master.write_all(b" ")?;
        terminal.drain(ms(100));
    }
    let mut times = Vec::new();
    for _ in 0..tries {
        keeper.detach(&session.name, terminal)?;
        usage::settle(&keeper.pids()?);
        if keeper.kind == Kind::Shpool {
            // It takes this long to notice that a client has left.
            wait::pause(ms(700));
        }
        let began = Instant::now();
        if keeper.kind == Kind::Bare {
            // The floor: starting any program, and seeing its first output.
            keeper.start(&session.name, &["echo", "PAINTED"])?;
        }
        terminal = keeper.attach(&session.name)?;
        terminal.expect("PAINTED")?;
        times.push(ms_since(began));
    }
    Ok(times)
}
