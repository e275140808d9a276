//! The command line's grammar: the commands, and which arguments each takes.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ptykeep_api::name::{Name, Target};
use ptykeep_shared::size::Size;

use super::args::{
    AttachArgs, CompletionsArgs, ControlCommand, LaunchArgs, ListArgs, RemoteArgs, UpgradeArgs, WhichArgs, pair,
};
use super::policy_args::PolicyCommand;

const EXAMPLES: &str = "\
Examples:
  ptykeep                            attach to the session `main`; Ctrl-\\ detaches
  ptykeep attach                     see who needs you, and pick a session
  ptykeep new build -- make -j8      start a program, detached
  ptykeep run api 'git status'       run a command in a session's shell
  ptykeep grep -i error              search every session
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

impl Cli {
    /// clap copies the global options into every command, which takes a tenth of a short command's time. So a command that is named
    /// first is parsed alone. Help and errors come from the whole grammar.
    pub fn read(words: &[OsString]) -> Result<Cli, clap::Error> {
        let whole: clap::Command = Cli::command();
        if let Some(named) = words.get(1).and_then(|word| whole.find_subcommand(word)) {
            let root: clap::Command = clap::Command::new("ptykeep").disable_help_subcommand(true);
            let alone: clap::Command = root.args(whole.get_arguments().cloned()).subcommand(named.clone());
            if let Ok(cli) = alone.try_get_matches_from(words).and_then(|found| Cli::from_arg_matches(&found)) {
                return Ok(cli);
            }
        }
        Cli::try_parse_from(words)
    }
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
    /// Work in a session, or pick one from the list; Ctrl-\ detaches
    #[command(
        after_help = "Examples:\n  ptykeep attach\n  ptykeep attach api\n  ptykeep attach api --read-only --no-create"
    )]
    Attach(AttachArgs),
    /// Inside a session: move this terminal to another
    #[command(after_help = "Examples:\n  ptykeep switch api\n  ptykeep switch -\n  ptykeep switch")]
    Switch {
        /// `-` is the one before. Without a name, the list of sessions opens
        #[arg(value_name = "NAME")]
        session: Option<Target>,
    },
    /// Run a command in a session's shell; prints its output, and ends with its status
    #[command(
        after_help = "Examples:\n  ptykeep run api 'cd src && make'\n  ptykeep run api 'make test' --id tests --timeout 30s\n  ptykeep run api --id tests"
    )]
    Run(super::run::RunArgs),
    /// Search the screens and scrollback of sessions
    #[command(after_help = "Examples:\n  ptykeep grep -i 'error|panic'\n  ptykeep grep -F -C 2 'main.rs:41' api build")]
    Grep(super::grep::GrepArgs),
    /// End a session's program and start it again; an agent resumes its conversation
    #[command(after_help = "Example:\n  ptykeep restart api")]
    Restart(WhichArgs),
    /// End a resting agent's processes; attach, open and send wake it
    #[command(after_help = "Example:\n  ptykeep sleep agent")]
    Sleep(WhichArgs),
    /// Print commands that set DISPLAY and the like as the latest driver has them
    #[command(after_help = "Examples:\n  ptykeep env api\n  eval \"$(ptykeep env)\"\n  ptykeep env --fish | source")]
    Env {
        /// By default the session that this runs in
        #[arg(value_name = "NAME")]
        session: Option<Target>,
        /// For fish, and not for a POSIX shell
        #[arg(long)]
        fish: bool,
    },
    /// Serve a web page with every session, for a desk or a phone, and print its link
    #[command(
        after_help = "Examples:\n  ptykeep dashboard\n  ptykeep dashboard --origin https://box.example.net\n  ptykeep dashboard --revoke"
    )]
    Dashboard(super::dashboard::DashboardArgs),
    /// Act as tmux's command line, for programs that drive tmux; so does a link named tmux
    #[command(
        after_help = "Examples:\n  ptykeep tmux new-session -d -s build make\n  ptykeep tmux capture-pane -p -t build"
    )]
    Tmux {
        /// As for tmux
        #[arg(value_name = "ARGS", trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<std::ffi::OsString>,
    },
    /// Print a short manual for an agent that drives terminals
    #[command(after_help = "Example:\n  ptykeep skill > ~/.claude/skills/ptykeep/SKILL.md")]
    Skill,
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
    #[command(
        after_help = "Examples:\n  ptykeep read api\n  ptykeep read api --join --tail 50\n  ptykeep read api --since 1024"
    )]
    Read {
        #[command(flatten)]
        which: WhichArgs,
        /// Include the lines that have scrolled off
        #[arg(long)]
        scrollback: bool,
        /// Keep colours and attributes
        #[arg(long)]
        ansi: bool,
        /// Join the rows that a long line has wrapped into
        #[arg(long)]
        join: bool,
        /// Only so many of the last lines, those that have scrolled off included
        #[arg(long, value_name = "N")]
        tail: Option<u32>,
        /// The text that has been printed from this offset on, and not the screen
        #[arg(long, value_name = "OFFSET", conflicts_with_all = ["scrollback", "ansi"])]
        since: Option<u64>,
    },
    /// Print a session's raw output
    #[command(
        after_help = "Examples:\n  ptykeep output build --since 0 --follow > build.log\n  ptykeep output agent --asciicast > agent.cast"
    )]
    Output {
        #[command(flatten)]
        which: WhichArgs,
        /// Begin at this offset, and not at the oldest kept
        #[arg(long, value_name = "OFFSET")]
        since: Option<u64>,
        /// Go on until the program has ended
        #[arg(long, short)]
        follow: bool,
        /// Print a recording with its times and resizes, for asciinema
        #[arg(long)]
        asciicast: bool,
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
    #[command(after_help = "Example:\n  ptykeep detach .")]
    Detach(WhichArgs),
    /// End sessions' processes now, and close them
    #[command(after_help = "Examples:\n  ptykeep kill api\n  ptykeep kill api web\n  ptykeep kill --label team=web")]
    Kill(super::several::KillArgs),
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
    super::released::check(Cli::command());
}
