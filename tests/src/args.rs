//! The command line's grammar.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, value_parser};

use crate::rig::command::quoted;
use crate::schedule::Fault;
use crate::workload::WorkloadArgs;

/// The planted bugs. The drill has a list of its own because it is released without the feature `faults`.
const PLANTED: [&str; 7] = [
    "drop-a-byte",
    "repeat-input",
    "forget-send-id",
    "timeout-is-exit",
    "wrong-status",
    "leak-on-delete",
    "standby-keeps-none",
];

const EXAMPLES: &str = "\
Examples:
  ptykeep-drill run                          try the installed ptykeep with 40 faults
  ptykeep-drill run --from v1/ --to v2/      try an upgrade from one release to another
  ptykeep-drill watch -- ./update-my-app     judge your own sessions across a command
  ptykeep-drill matrix v1/ v2/               try each mix of client, control and host

Exit status: 0 every promise was kept, 1 one was broken or the drill could not run,
2 bad usage or input.";

/// Checks that terminals survive ptykeep's crashes and upgrades.
#[derive(Parser)]
#[command(name = "ptykeep-drill", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct CommandLine {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Inject faults into a private installation, and check every promise
    #[command(after_help = "Examples:
  ptykeep-drill run --from v1/ --to v2/ --report drill/
  ptykeep-drill run --from v1/ --to v2/ --update-with './updater \"$PTYKEEP_DRILL_NEW\"'
  ptykeep-drill run --seed 7 --faults 200 --only kill-host,kill-control
  ptykeep-drill run --scenario incident")]
    Run(RunArgs),
    /// Judge the sessions of your own installation across a command
    #[command(after_help = "Examples:
  ptykeep new canary -- ptykeep-drill workload
  ptykeep-drill watch -- systemctl --user restart my-app")]
    Watch(WatchArgs),
    /// Print numbered, checksummed lines and record input, for `watch` to judge; Ctrl-C ends it
    #[command(after_help = "Example:\n  ptykeep new canary -- ptykeep-drill workload --kind screen")]
    Workload(WorkloadArgs),
    /// Try each pair of builds as client, control and host
    #[command(after_help = "Example:\n  ptykeep-drill matrix v1/ v2/ v3/ --report drill/")]
    Matrix(MatrixArgs),
    #[command(hide = true)]
    Janitor { root: PathBuf },
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

#[derive(Args)]
pub struct RunArgs {
    /// The folder with the ptykeep and ptykeep-host to start on; by default the installed ones
    #[arg(long, value_name = "OLD")]
    pub from: Option<PathBuf>,
    /// The folder with those to upgrade to; by default the installed ones
    #[arg(long, value_name = "NEW")]
    pub to: Option<PathBuf>,
    /// A shell command to run in place of `ptykeep upgrade`. It finds the new executables in
    /// $PTYKEEP_DRILL_NEW and on its PATH, and the ones to replace in $PTYKEEP_DRILL_INSTALLED
    #[arg(long, value_name = "CMD")]
    pub update_with: Option<String>,
    /// Decides the faults and their order; by default a random one
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// How many faults; the last one is an upgrade to NEW
    #[arg(long, value_name = "N", default_value_t = 40, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub faults: u32,
    /// Draw only from these faults
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',')]
    pub only: Vec<Fault>,
    /// How many sessions flood; a few of each other kind run beside them
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(..=1000))]
    pub floods: u32,
    /// Hold each flood to so many lines a second
    #[arg(long, value_name = "LINES", value_parser = value_parser!(u32).range(1..))]
    pub rate: Option<u32>,
    /// Take sessions and faults from a TOML file, or from a shipped scenario: incident, every-fault, soak
    #[arg(long, value_name = "FILE", conflicts_with_all = ["faults", "only", "floods"])]
    pub scenario: Option<PathBuf>,
    /// Turn on a bug that is planted in builds with the cargo feature `faults`, to see the drill catch it
    #[arg(long, value_name = "BUG", value_parser = PLANTED)]
    pub plant: Option<String>,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
pub struct WatchArgs {
    /// Judge only this session; may be repeated. By default all that are live
    #[arg(long, value_name = "NAME")]
    pub session: Vec<String>,
    /// The CLI to ask; by default the installation's own copy, which survives updates
    #[arg(long, value_name = "FILE")]
    pub ptykeep: Option<PathBuf>,
    #[command(flatten)]
    pub report: ReportArgs,
    /// The update or relaunch, and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct MatrixArgs {
    /// Folders, each with a ptykeep and a ptykeep-host
    #[arg(required = true, num_args = 2.., value_name = "BUILD")]
    pub builds: Vec<PathBuf>,
    /// Fail if a pair cannot talk, however cleanly it says so
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub report: ReportArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Judging and reporting")]
pub struct ReportArgs {
    /// How long ptykeep may take to recover or to deliver, before that is a violation
    #[arg(long, value_name = "D", default_value = "60s", value_parser = duration)]
    pub patience: Duration,
    /// Write report.json, junit.xml and timeline.html into this folder
    #[arg(long = "report", value_name = "DIR")]
    pub folder: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,
    /// Show no progress
    #[arg(long, short)]
    pub quiet: bool,
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let within_a_day = |duration: &Duration| duration.as_secs() <= 24 * 3600;
    let parsed: Option<Duration> = humantime::parse_duration(text).ok().filter(within_a_day);
    parsed.ok_or_else(|| format!("bad duration {text:?}: give one with a unit, such as 500ms or 30s, of at most a day"))
}

/// This very command as a shell would read it, with `more` at the end.
pub fn replay(more: &[String]) -> String {
    let quote = |word: String| {
        let plain = |c: char| c.is_ascii_alphanumeric() || "-_./,:=+@".contains(c);
        if !word.is_empty() && word.chars().all(plain) { word } else { quoted(word) }
    };
    let given = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    given.chain(more.iter().cloned()).map(quote).collect::<Vec<String>>().join(" ")
}

#[test]
fn no_released_command_or_flag_is_gone() {
    crate::released::check(<CommandLine as clap::CommandFactory>::command());
}

#[test]
fn every_planted_bug_can_be_turned_on() {
    assert_eq!(PLANTED, ptykeep_shared::fault::PLANTED_BUGS);
}
