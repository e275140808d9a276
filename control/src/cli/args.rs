//! Arguments that several commands, or several files, use.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use clap::{Args, Subcommand, ValueEnum};
use ptykeep_api::name::Target;
use ptykeep_api::{Caller, Which};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::size::Size;

use crate::config::parse_destination;
use crate::time::parse_duration;

#[derive(Subcommand)]
pub enum ControlCommand {
    /// Start control, unless it runs
    Start {
        /// Do nothing if control was stopped on purpose
        #[arg(long)]
        unless_stopped: bool,
    },
    /// Stop control, until a command needs it
    Stop,
    /// Stop control and start it again, which reads config.toml
    Restart,
    /// Run control in the foreground
    Run,
    /// Without a generation, as the main process of the systemd unit
    #[command(hide = true)]
    Serve { generation: Option<u64> },
    #[command(hide = true)]
    Probe,
    #[command(hide = true)]
    CheckStore { path: PathBuf },
}

#[derive(Args)]
pub struct WhichArgs {
    /// The session's exact name, or its id; inside a session, `.` is that one
    #[arg(value_name = "NAME")]
    pub session: Target,
    /// End with 4 if the session has moved on from this incarnation
    #[arg(long, value_name = "ID")]
    pub incarnation: Option<Incarnation>,
}

impl From<WhichArgs> for Which {
    fn from(WhichArgs { session, incarnation }: WhichArgs) -> Which {
        Which { session: resolved(session), incarnation }
    }
}

/// Inside a session, `.` stands for that session.
pub fn resolved(target: Target) -> Target {
    match (&target, inside()) {
        (Target::Name(name), Some(id)) if name.as_str() == "." => id.into(),
        _ => target,
    }
}

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "If a session is started")]
pub struct LaunchArgs {
    /// Its workspace
    #[arg(long, value_name = "W")]
    pub workspace: Option<String>,
    /// Its directory, if not this one
    #[arg(long, value_name = "DIR")]
    pub cwd: Option<PathBuf>,
    /// A variable to add to this environment, and to store
    #[arg(long, value_name = "K=V")]
    pub env: Vec<OsString>,
    /// Its size until a terminal attaches; by default 80x24
    #[arg(long, value_name = "COLSxROWS")]
    pub size: Option<Size>,
    /// A label
    #[arg(long, value_name = "K=V", value_parser = pair)]
    pub label: Vec<(String, String)>,
    /// Its project tag
    #[arg(long, value_name = "TAG")]
    pub project: Option<String>,
    /// Its parent
    #[arg(long, value_name = "NAME")]
    pub parent: Option<Target>,
    #[command(flatten)]
    pub caller: CallerArgs,
    /// The key of its view; by default its name
    #[arg(long, value_name = "KEY")]
    pub view_key: Option<String>,
    /// Run an agent: claude, codex, gemini, opencode, or a kind from config.toml
    #[arg(long, value_name = "KIND")]
    pub agent: Option<String>,
    /// The conversation that the agent resumes
    #[arg(long, value_name = "ID", requires = "agent", allow_hyphen_values = true)]
    pub conversation: Option<String>,
    /// Given to the agent at this launch only
    #[arg(long, value_name = "TEXT", requires = "agent", allow_hyphen_values = true)]
    pub prompt: Option<OsString>,
    /// Make it a tmux pane: it finds `ptykeep tmux` first on its PATH, with TMUX and TMUX_PANE set
    #[arg(long)]
    pub tmux: bool,
    /// For `--tmux`: the session that is meant if it exists.
    #[arg(skip)]
    pub opens: Option<Target>,
    /// The program and its arguments, if not your login shell; for an agent, further arguments
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<OsString>,
}

#[derive(Args, Default)]
pub struct AttachArgs {
    /// The session's exact name, or its id. Without one, the list of sessions opens
    #[arg(value_name = "NAME")]
    pub session: Option<Target>,
    /// End with 4 if the session has moved on from this incarnation
    #[arg(long, value_name = "ID", requires = "session")]
    pub incarnation: Option<Incarnation>,
    /// Inside a session: show it inside that one, and do not switch
    #[arg(long)]
    pub nest: bool,
    /// Paint all its history, also what this terminal has been given before
    #[arg(long)]
    pub all_history: bool,
    /// Do not show its name and the detach key at the start
    #[arg(long, short)]
    pub quiet: bool,
    /// Only watch: neither type nor set the size
    #[arg(long)]
    pub read_only: bool,
    /// Start nothing
    #[arg(long)]
    pub no_create: bool,
    #[command(flatten)]
    pub launch: LaunchArgs,
}

#[derive(Args)]
pub struct ListArgs {
    /// Only those in this workspace
    #[arg(long, value_name = "W")]
    pub workspace: Option<String>,
    /// Only those that this app has made or views
    #[arg(long)]
    pub app: Option<String>,
    /// Only those with this label
    #[arg(long, value_name = "K=V", value_parser = pair)]
    pub label: Vec<(String, String)>,
    /// The closed ones too
    #[arg(long, short)]
    pub all: bool,
}

#[derive(Args)]
pub struct UpgradeArgs {
    /// Replace the host even if it has this version
    #[arg(long)]
    pub host: bool,
    /// Replace newer daemons too
    #[arg(long)]
    pub downgrade: bool,
    /// Check everything, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Bring back the previous executables
    #[arg(long, conflicts_with_all = ["host", "downgrade"])]
    pub rollback: bool,
    /// With several machines: how long each must stay well before the next; by default 5s
    #[arg(long, value_name = "D", value_parser = parse_duration)]
    pub watch: Option<Duration>,
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or_else(|| "give KEY=VALUE".to_owned())
}

#[derive(Args, Clone, Default)]
pub struct CallerArgs {
    /// The app to act for; by default that of the session that this runs in, or else `cli`
    #[arg(long)]
    pub app: Option<String>,
}

/// The session that this process runs in, by its environment.
pub fn inside() -> Option<ptykeep_shared::ids::SessionId> {
    std::env::var("PTYKEEP_SESSION").ok()?.parse().ok()
}

impl From<CallerArgs> for Caller {
    fn from(CallerArgs { app }: CallerArgs) -> Caller {
        Caller { app, inside: inside() }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Other machines")]
pub struct RemoteArgs {
    /// Act on this machine's ptykeep, through ssh; ls, status, doctor and upgrade take several
    #[arg(long, global = true, value_name = "DEST", value_parser = parse_destination)]
    pub ssh: Vec<String>,
    /// Where ptykeep is there, if not on the PATH
    #[arg(long, global = true, value_name = "PATH")]
    pub remote_bin: Option<PathBuf>,
    /// The installation there, if not the account's own
    #[arg(long, global = true, value_name = "DIR")]
    pub remote_dir: Option<PathBuf>,
    /// Give a result for each machine, even if there is only one
    #[arg(long, global = true)]
    pub fleet: bool,
    /// Never let ssh ask for a password, or anything else
    #[arg(long, global = true)]
    pub batch: bool,
    /// Copy this ptykeep there if it has none; with upgrade, in any case
    #[arg(long, global = true)]
    pub install: bool,
    /// This is the other machine, so the flags above have done their work. The value is the terminal's width, or 0.
    #[arg(long, hide = true)]
    pub linked: Option<u16>,
}

/// Set if this command was given on another machine: to the width of the terminal there, or 0.
pub static LINKED: OnceLock<u16> = OnceLock::new();

/// This process's own arguments.
pub fn own_args() -> Vec<Bytes> {
    std::env::args_os().skip(1).map(Bytes::from).collect()
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
}

#[derive(Args)]
pub struct CompletionsArgs {
    /// The shell to print a script for
    pub shell: Shell,
    /// What a script asks about. Users keep these scripts, so the questions and the answers never change.
    #[arg(last = true, hide = true)]
    pub words: Vec<std::ffi::OsString>,
}
