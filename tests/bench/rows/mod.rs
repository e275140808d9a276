//! The measurements. Rows that can share their sessions are taken together.

mod agents;
mod commands;
mod crowd;
mod daily;
mod echo;
mod growth;
mod import;
mod inventory;
mod isolation;
mod memory;
mod paste;
mod throughput;
mod tmux;

use std::time::Instant;

use clap::ValueEnum;

pub use self::agents::redraw;
use crate::figures::{Row, row_names};
use crate::run::Run;

type Measure = fn(&Run) -> anyhow::Result<()>;

const GROUPS: &[(&[Row], Measure)] = &[
    (&[Row::Echo], |run| run.interleave(echo::turn)),
    (&[Row::Attached, Row::Detached], |run| run.interleave(throughput::turn)),
    (&[Row::Create, Row::Repaint], |run| run.interleave(commands::turn)),
    (&[Row::Agents], agents::measure),
    (&[Row::Paste], |run| run.interleave(paste::turn)),
    (&[Row::List, Row::Idle, Row::Wakeups, Row::Restart, Row::Upgrade], crowd::measure),
    (&[Row::Grep], daily::grep),
    (&[Row::Run], daily::run),
    (&[Row::Picker], daily::picker),
    (&[Row::Tmux], tmux::measure),
    (&[Row::History], memory::history),
    (&[Row::Stall], memory::stall),
    (&[Row::Sessions], growth::sessions),
    (&[Row::Records], growth::records),
    (&[Row::Inventory], inventory::measure),
    (&[Row::Import], import::measure),
    (&[Row::Runaway], |run| isolation::each_round(run, isolation::runaway)),
    (&[Row::Mount], |run| isolation::each_round(run, isolation::hung_mount)),
    (&[Row::Waits], |run| isolation::each_round(run, isolation::waits)),
];

/// The rows asked for, with those that their targets refer to. None means all.
pub fn selected(asked: &[Row]) -> Vec<Row> {
    let needs_list = asked.contains(&Row::Restart) || asked.contains(&Row::Upgrade);
    let wanted = |row: &Row| asked.is_empty() || asked.contains(row) || (*row == Row::List && needs_list);
    Row::value_variants().iter().copied().filter(wanted).collect()
}

pub fn measure(run: &Run) -> anyhow::Result<()> {
    for (rows, measure) in GROUPS {
        let rows: Vec<Row> = rows.iter().copied().filter(|&row| run.wants(row)).collect();
        if !rows.is_empty() {
            eprint!("{}: ", row_names(&rows));
            run.current.replace(rows);
            let began = Instant::now();
            measure(run)?;
            run.clear()?;
            eprintln!("{:.0} s", began.elapsed().as_secs_f64());
        }
    }
    Ok(())
}
