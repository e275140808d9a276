//! ptykeep under a load, against another instance under a tenth of it.

use anyhow::ensure;
use ptykeep_client::api::Label;

use super::crowd::restart;
use super::throughput::check_history;
use crate::corpus::Style;
use crate::figures::{Id, PTYKEEP, TENTH, quantile};
use crate::keeper::{Keeper, Kind};
use crate::run::{QUIET, Run};
use crate::session::Session;
use crate::{usage, wait};

pub struct Side<Load> {
    pub subject: &'static str,
    pub keeper: Keeper,
    pub load: Load,
}

/// Loads two instances, and gives them turns. `load` is told what to divide the full size by.
pub fn compare<Load>(
    run: &Run,
    memory: Option<Id>,
    load: impl Fn(&mut Keeper, usize) -> anyhow::Result<Load>,
    turn: impl Fn(&mut Side<Load>, usize) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    run.attempt(Kind::Ptykeep, || {
        let mut sides = Vec::new();
        for (subject, divisor) in [(TENTH, 10), (PTYKEEP, 1)] {
            let mut keeper = run.boot(Kind::Ptykeep, None)?;
            sides.push(Side { subject, load: load(&mut keeper, divisor)?, keeper });
        }
        // Taken once, from the daemons that did the work: the turns restart control.
        if let Some(figure) = memory {
            wait::pause(QUIET);
            for side in &sides {
                run.record(figure, side.subject, usage::memory_kib(&side.keeper.daemons()?)? / 1024.0);
            }
        }
        for round in 0..run.rounds {
            sides.iter_mut().try_for_each(|side| turn(side, round))?;
            sides.reverse();
        }
        Ok(())
    });
    Ok(())
}

pub fn median_of_five(take: impl FnMut(usize) -> anyhow::Result<f64>) -> anyhow::Result<f64> {
    Ok(quantile(&(0..5).map(take).collect::<anyhow::Result<Vec<f64>>>()?, 0.5))
}

pub fn sessions(run: &Run) -> anyhow::Result<()> {
    let load = |keeper: &mut Keeper, divisor: usize| -> anyhow::Result<Vec<Session>> {
        (0..run.sizes.most_sessions / divisor).map(|number| Session::start(keeper, number)).collect()
    };
    compare(run, Some(Id::SessionsMemory), load, |Side { subject, keeper, load: sessions }, round| {
        let count = sessions.len();
        run.record(Id::SessionsList, subject, median_of_five(|_| Ok(keeper.list(count)?.unwrap_or_default()))?);
        let create = |number: usize| {
            let session = Session::start(keeper, count + round * 5 + number)?;
            keeper.run(&["kill", &session.name])?;
            Ok(session.create_ms)
        };
        run.record(Id::SessionsCreate, subject, median_of_five(create)?);
        run.record(Id::SessionsRestart, subject, restart(keeper, &sessions[0])?);
        Ok(())
    })
}

pub fn records(run: &Run) -> anyhow::Result<()> {
    let load = |keeper: &mut Keeper, divisor: usize| {
        let (session, events) = (Session::start(keeper, 0)?, run.sizes.events / divisor);
        let corpus = run.corpus(Style::Plain, run.sizes.history_bytes / divisor)?;
        session.complete(&corpus.cat())?;
        let label = |number: usize| serde_json::json!({"session": session.name, "labels": {"n": number.to_string()}});
        keeper.call_each::<Label>((0..events).map(label))?;
        Ok((session, corpus, events))
    };
    compare(run, Some(Id::RecordsMemory), load, |Side { subject, keeper, load: (session, corpus, events) }, _| {
        run.record(Id::RecordsOutput, subject, check_history(keeper, session, corpus)?);
        let (took, output) = keeper.run(&["events", "--since", "0", "--json"])?;
        let printed = memchr::memmem::find_iter(&output, b"\"seq\"").count();
        ensure!(printed >= *events, "{printed} of {events} events were printed");
        run.record(Id::RecordsEvents, subject, took);
        run.record(Id::RecordsRestart, subject, restart(keeper, session)?);
        Ok(())
    })
}
