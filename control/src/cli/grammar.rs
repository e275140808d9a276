//! The command line's grammar: the commands, and which arguments each takes.

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use ptykeep_api::name::Name;
use ptykeep_shared::size::Size;

use super::args::{
    AttachArgs, CompletionsArgs, ControlCommand, LaunchArgs, ListArgs, RemoteArgs, UpgradeArgs, WhichArgs, pair,
};
use super::policy_args::PolicyCommand;

const EXAMPLES: &str = "\
Examples:
  ptykeep                            attach to the session `main`; Ctrl-\\ detaches
  ptykeep new build -- make -j8      run a command, detached
  ptykeep wait build --exit          wait for its end
  ptykeep read build                 print its screen
  ptykeep control restart            restart control; no session notices
  ptykeep --ssh box attach api       work on another machine

Exit status: 0 done, 1 failed, 2 bad usage or input, 3 not found, 4 conflict,
5 unverifiable or outcome unknown, 124 timed out.
PTYKEEP_DIR moves all state, sockets and config.toml.";

/// Terminals that outlive crashes, restarts and upgrades.
#[derive(Parser)]
#[command(name = "ptykeep", version = crate::version(), after_help = EXAMPLES, max_term_width = 100)]
pub struct Cli {
    /// Print JSON, errors too
    #[arg(long, global = true)]
    pub json: bool,
    #[command(flatten)]
    pub remote: RemoteArgs,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Start a session, detached
    #[command(after_help = "Examples:\n  ptykeep new\n  ptykeep new api --cwd /srv/api --env PORT=8080 -- npm start")]
    New {
        /// By default the program's name
        name: Option<Name>,
        #[command(flatten)]
        launch: LaunchArgs,
    },
    /// Print a session if it is live, restore it if it is lost, else start it
    #[command(after_help = "Example:\n  ptykeep open docs/plan.md -- vim docs/plan.md")]
    Open {
        #[command(flatten)]
        which: WhichArgs,
        /// Bring its view into the window `main`
        #[arg(long)]
        focus: bool,
        #[command(flatten)]
        launch: LaunchArgs,
    },
    /// Open a session and work in it; Ctrl-\ detaches
    #[command(after_help = "Examples:\n  ptykeep attach api\n  ptykeep attach api --read-only --no-create")]
    Attach(AttachArgs),
    /// List sessions
    #[command(after_help = "Examples:\n  ptykeep ls\n  ptykeep ls --label team=web --json")]
    Ls(ListArgs),
    /// Show one session
    #[command(after_help = "Example:\n  ptykeep show api --json")]
    Show(WhichArgs),
    /// Type text, or standard input, into a session; with --enter, give an agent a message
    #[command(
        after_help = "Examples:\n  ptykeep send api 'make test' --enter\n  ptykeep send agent --enter --wait --id prompt-7 < prompt.txt\n  ptykeep send api -- --starts-with-a-dash"
    )]
    Send(super::send::SendArgs),
    /// Press named keys in a session
    #[command(after_help = "Example:\n  ptykeep keys api C-c Up Enter")]
    Keys {
        #[command(flatten)]
        which: WhichArgs,
        /// Such as Enter, Tab, Escape, Up, F5, C-c, M-x, or one character
        #[arg(required = true)]
        keys: Vec<String>,
    },
    /// Print a session's screen as text
    #[command(after_help = "Example:\n  ptykeep read api --scrollback | grep error")]
    Read {
        #[command(flatten)]
        which: WhichArgs,
        /// Include the lines that have scrolled off
        #[arg(long)]
        scrollback: bool,
        /// Keep colours and attributes
        #[arg(long)]
        ansi: bool,
    },
    /// Print a session's raw output
    #[command(after_help = "Example:\n  ptykeep output build --since 0 --follow > build.log")]
    Output {
        #[command(flatten)]
        which: WhichArgs,
        /// Begin at this offset, and not at the oldest kept
        #[arg(long, value_name = "OFFSET")]
        since: Option<u64>,
        /// Go on until the program has ended
        #[arg(long, short)]
        follow: bool,
    },
    /// Wait for a session's end, for a state, for text or for quiet
    #[command(
        after_help = "Examples:\n  ptykeep wait build --exit --check --timeout 10m\n  ptykeep wait agent --state blocked,done\n  ptykeep wait --children lead --any\n  ptykeep wait api --text Listening --since \"$(ptykeep send api 'npm start' --enter | jq .offset)\""
    )]
    Wait(super::wait::WaitArgs),
    /// Clear a session's call for attention
    #[command(after_help = "Example:\n  ptykeep seen agent")]
    Seen(WhichArgs),
    /// Set the size of a session that no terminal drives
    #[command(after_help = "Example:\n  ptykeep resize api 120x40")]
    Resize {
        #[command(flatten)]
        which: WhichArgs,
        #[arg(value_name = "COLSxROWS")]
        size: Size,
    },
    /// Give a session another name
    #[command(after_help = "Example:\n  ptykeep rename bash api")]
    Rename {
        #[command(flatten)]
        which: WhichArgs,
        new: Name,
    },
    /// Set a session's labels; an empty value removes one
    #[command(after_help = "Example:\n  ptykeep label api team=web draft=")]
    Label {
        #[command(flatten)]
        which: WhichArgs,
        #[arg(required = true, value_name = "K=V", value_parser = pair)]
        labels: Vec<(String, String)>,
    },
    /// Detach all of a session's clients
    #[command(after_help = "Example:\n  ptykeep detach \"$PTYKEEP_SESSION\"")]
    Detach(WhichArgs),
    /// End a session's processes now, and close it
    #[command(after_help = "Example:\n  ptykeep kill api")]
    Kill(WhichArgs),
    #[command(flatten)]
    Policy(PolicyCommand),
    /// Print the event log
    #[command(
        after_help = "Examples:\n  ptykeep events --session api\n  ptykeep events --type exited --type killed\n  ptykeep events --since 812 --follow --json"
    )]
    Events(super::events::EventsArgs),
    /// Show the daemons, without starting them
    #[command(after_help = "Examples:\n  ptykeep status --json | jq .protected\n  ptykeep status --metrics")]
    Status {
        /// Print metrics in Prometheus's text format instead
        #[arg(long)]
        metrics: bool,
    },
    /// Look for what loses terminals, and name the remedies; ends with 1 if terminals are in danger
    #[command(after_help = "Examples:\n  ptykeep doctor\n  ptykeep doctor --bundle ptykeep-bundle.json")]
    Doctor(super::doctor::DoctorArgs),
    /// Start or stop the control daemon; sessions go on
    #[command(subcommand, after_help = "Example:\n  ptykeep control restart")]
    Control(ControlCommand),
    /// Replace the running daemons with this executable and the host beside it
    #[command(
        after_help = "Examples:\n  ptykeep upgrade --dry-run\n  ptykeep upgrade --host\n  ptykeep upgrade --rollback"
    )]
    Upgrade(UpgradeArgs),
    /// Save all records and history to a file, or load one into an empty installation
    #[command(after_help = "Examples:\n  ptykeep backup terminals.tar.gz\n  ptykeep backup --load terminals.tar.gz")]
    Backup(super::backup::BackupArgs),
    /// Have the user's systemd run control
    #[command(
        subcommand,
        after_help = "Examples:\n  ptykeep service install --restore-at-boot\n  ptykeep service uninstall"
    )]
    Service(super::service::ServiceCommand),
    /// Stop all the daemons
    #[command(after_help = "Example:\n  ptykeep shutdown --kill")]
    Shutdown {
        /// Kill the sessions that are live, and do not refuse
        #[arg(long)]
        kill: bool,
    },
    /// Serve the JSON API on standard input and output
    #[command(
        after_help = "Examples:\n  ptykeep api <<< '{\"jsonrpc\": \"2.0\", \"id\": 1, \"method\": \"session.list\"}'\n  ptykeep api --schema"
    )]
    Api {
        /// Print its OpenRPC document instead
        #[arg(long)]
        schema: bool,
    },
    /// Print the daemons' logs
    #[command(after_help = "Example:\n  ptykeep logs --lines 20")]
    Logs {
        /// Only so many of the last lines
        #[arg(long, short = 'n', value_name = "N")]
        lines: Option<usize>,
    },
    /// The far end of `--ssh`
    #[command(hide = true)]
    Link,
    /// The near end of `--ssh`, for a client library
    #[command(hide = true)]
    Bridge,
    /// Print a script that completes commands and session names
    #[command(after_help = "Examples:\n  ptykeep completions fish | source\n  source <(ptykeep completions bash)")]
    Completions(CompletionsArgs),
    /// For packaging: write a man page for each command
    #[command(hide = true, after_help = "Example:\n  ptykeep man-pages share/man/man1")]
    ManPages { folder: PathBuf },
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_has_an_example_of_itself() {
        Cli::command().debug_assert();
        for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("  ptykeep {}", command.get_name())), "{}", command.get_name());
        }
    }
}

#[test]
fn no_released_command_or_flag_is_gone() {
    super::released::check(<Cli as clap::CommandFactory>::command());
}
