//! Measures ptykeep beside a bare PTY and the other terminal keepers that are installed.
//!
//! `cargo build --release && target/release/ptykeep-bench`
//!
//! Every keeper is driven through its own command line and a real PTY, in a private home.

mod corpus;
mod figures;
mod keeper;
mod mount;
mod processes;
mod report;
mod rows;
mod run;
mod session;
mod sys;
mod terminal;
mod usage;
mod wait;

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::figures::Row;
use crate::keeper::{Install, Kind};
use crate::report::Report;
use crate::run::{Run, Sizes};

/// Measures ptykeep beside a bare PTY and the other terminal keepers on PATH. Run nothing else meanwhile.
///
/// Ends with 1 if ptykeep could not be measured or lost bytes. A missed target is only reported.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// The folder with ptykeep and ptykeep-host [default: that of this executable]
    #[arg(long, value_name = "FOLDER")]
    with: Option<PathBuf>,
    /// Whom to measure beside ptykeep [default: all that are installed]
    #[arg(long, value_delimiter = ',')]
    peers: Vec<Kind>,
    /// How often to take each figure [default: 5, or 1 with --quick]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Uses tiny sizes: shows that the benchmark works, and judges nothing
    #[arg(long)]
    quick: bool,
    /// Prints JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Also writes bench.txt, bench.json and the chart bench.svg there
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// Where the keepers' homes go, and so ptykeep's journals [default: the temporary folder]
    #[arg(long, value_name = "FOLDER")]
    scratch: Option<PathBuf>,
    /// Is one of the programs of the row `agents`, with this seed
    #[arg(long, hide = true)]
    redraw: Option<u64>,
}

fn installs(args: &Args) -> anyhow::Result<Vec<Install>> {
    let folder = match &args.with {
        Some(folder) => folder.clone(),
        None => std::env::current_exe()?.with_file_name(""),
    };
    let wanted = |kind: &Kind| args.peers.is_empty() || args.peers.contains(kind);
    let mut installs: Vec<Install> = Kind::PEERS.into_iter().filter(wanted).filter_map(Install::on_path).collect();
    installs.push(Install::ptykeep(&folder)?);
    Ok(installs)
}

/// Returns whether ptykeep got through every row.
fn bench(args: &Args) -> anyhow::Result<bool> {
    if let Some(seed) = args.redraw {
        return Ok(rows::redraw(seed).map(|()| true)?);
    }
    let installs = installs(args)?;
    if let Some(out) = &args.out {
        fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;
    }
    let rounds = args.rounds.map_or(if args.quick { 1 } else { 5 }, usize::from);
    let sizes = if args.quick { Sizes::QUICK } else { Sizes::FULL };
    let scratch = args.scratch.clone().unwrap_or_else(std::env::temp_dir);
    let run = Run::new(installs, sizes, rounds, rows::selected(&args.rows), &scratch)?;
    rows::measure(&run)?;

    let report = Report::of(&run, !args.quick);
    let (table, json) = (report::table(&report), serde_json::to_string_pretty(&report)? + "\n");
    print!("{}", if args.json { &json } else { &table });
    if let Some(out) = &args.out {
        for (name, text) in [("bench.txt", table), ("bench.json", json), ("bench.svg", report::chart(&report))] {
            fs::write(out.join(name), text).with_context(|| format!("cannot write {name} in {}", out.display()))?;
        }
    }
    Ok(!report.ptykeep_failed())
}

fn main() -> ExitCode {
    match bench(&Args::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("ptykeep-bench: {error:#}");
            ExitCode::FAILURE
        }
    }
}
