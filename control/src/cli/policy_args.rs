//! The grammar of the commands about views, workspaces, agents and restore.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand};
use ptykeep_api::name::Target;
use ptykeep_shared::size::Size;

use super::args::{CallerArgs, WhichArgs};
use crate::time::parse_duration;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum PolicyCommand {
    /// Drop a session's views, detach its clients and start its undo window
    #[command(after_help = "Examples:\n  ptykeep close api\n  ptykeep close api --app myide")]
    Close {
        #[command(flatten)]
        which: WhichArgs,
        /// Drop only this app's view
        #[arg(long)]
        app: Option<String>,
    },
    /// Reopen a closed session, with the same process, in the same place
    #[command(after_help = "Examples:\n  ptykeep undo\n  ptykeep undo api")]
    Undo {
        /// By default the one that the app closed last
        #[arg(value_name = "NAME")]
        session: Option<Target>,
        #[command(flatten)]
        caller: CallerArgs,
    },
    /// List or cancel a session's queued input
    #[command(after_help = "Examples:\n  ptykeep pending agent\n  ptykeep pending agent --cancel prompt-7")]
    Pending {
        #[command(flatten)]
        which: WhichArgs,
        /// Drop the input with this id
        #[arg(long, value_name = "KEY")]
        cancel: Option<String>,
        /// Queue input that is held again, for the program that runs now
        #[arg(long, value_name = "KEY", conflicts_with = "cancel")]
        requeue: Option<String>,
    },
    /// Show sessions under their parents
    #[command(after_help = "Example:\n  ptykeep tree")]
    Tree,
    /// Change a session's parent
    #[command(group(ArgGroup::new("to").required(true)))]
    #[command(after_help = "Examples:\n  ptykeep reparent worker --parent lead\n  ptykeep reparent worker --root")]
    Reparent {
        #[command(flatten)]
        which: WhichArgs,
        /// Its new parent
        #[arg(long, group = "to", value_name = "P")]
        parent: Option<Target>,
        /// Give it none
        #[arg(long, group = "to")]
        root: bool,
    },
    /// Start again what was lost with its host or its machine
    #[command(
        after_help = "Examples:\n  ptykeep restore --dry-run\n  ptykeep restore --all-apps\n  ptykeep restore build"
    )]
    Restore(RestoreArgs),
    /// Bring another tool's terminals over, without touching them
    #[command(
        after_help = "Examples:\n  ptykeep import ~/.tmux/resurrect/last --dry-run\n  ptykeep import /tmp/tmux-$UID/default"
    )]
    Import(super::import::ImportArgs),
    /// Workspaces, their windows, and apps' inventories of views
    #[command(
        subcommand,
        after_help = "Examples:\n  ptykeep workspace show api\n  ptykeep workspace apply views.json --dry-run"
    )]
    Workspace(WorkspaceCommand),
    /// AI coding agents' conversations
    #[command(subcommand, after_help = "Example:\n  ptykeep agent find --cwd . parser")]
    Agent(AgentCommand),
    /// Hold agent sync while an app restores its views
    #[command(subcommand, after_help = "Example:\n  ptykeep barrier begin --app myide --timeout 30s")]
    Barrier(BarrierCommand),
}

#[derive(Args)]
pub struct RestoreArgs {
    /// Only these; a command that is neither a shell nor an agent runs again only if it is named
    #[arg(value_name = "NAME")]
    pub sessions: Vec<Target>,
    /// Only those in this workspace
    #[arg(long, value_name = "W")]
    pub workspace: Option<String>,
    #[command(flatten)]
    pub caller: CallerArgs,
    /// Those of every app
    #[arg(long, conflicts_with = "app")]
    pub all_apps: bool,
    /// Print the plan, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Take sessions that are unverifiable for ended, unless their process can be seen
    #[arg(long)]
    pub assume_stopped: bool,
}

#[derive(Subcommand)]
pub enum WorkspaceCommand {
    /// List the workspaces
    Ls,
    /// Show a workspace's windows and views
    Show {
        #[arg(value_name = "W")]
        workspace: String,
    },
    /// Set a workspace's size, and lay its windows out again
    Resize {
        #[arg(value_name = "W")]
        workspace: String,
        #[arg(value_name = "COLSxROWS")]
        size: Size,
    },
    /// Move views that are in the wrong window, and merge stashes
    Resync {
        /// By default all
        #[arg(value_name = "W")]
        workspace: Option<String>,
    },
    /// Take an app's inventory in one transaction; starts and kills nothing
    Apply {
        /// The inventory's JSON, or - for standard input
        file: PathBuf,
        /// Say what would happen, and change nothing
        #[arg(long)]
        dry_run: bool,
        /// Drop most of the app's live sessions, if that is what it says
        #[arg(long)]
        force: bool,
    },
    /// Print an app's inventory, with the current `as_of`
    Export {
        #[arg(long)]
        app: String,
    },
}

#[derive(Subcommand)]
pub enum AgentCommand {
    /// For an agent's hook: tell which conversation the agent is in
    Report {
        /// The agent's kind, if its program's name does not tell
        #[arg(long, value_name = "K")]
        kind: Option<String>,
        /// The hook's JSON; by default standard input
        #[arg(id = "payload", value_name = "JSON")]
        payload: Option<String>,
    },
    /// For an agent's hook: tell what the agent is doing
    State {
        #[arg(value_parser = super::wait::states())]
        state: ptykeep_api::ActivityState,
        /// What it does or asks for
        #[arg(allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Change an agent's own settings, so that one which is typed into a shell can be resumed
    Setup {
        /// claude, codex, gemini or opencode; by default each that is installed
        kind: Option<String>,
        /// Undo it
        #[arg(long)]
        remove: bool,
        /// Only say what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// List the conversations in the agents' own stores, with the command that brings each back
    Find {
        /// claude, codex, gemini or opencode
        #[arg(long, value_name = "K")]
        kind: Option<String>,
        /// Only those that began in or below this directory
        #[arg(long, value_name = "DIR")]
        cwd: Option<PathBuf>,
        /// Only those with this in their title, id or directory
        text: Option<String>,
    },
    /// Give each open agent a view in its project's workspace
    Sync {
        #[command(flatten)]
        caller: CallerArgs,
        /// The agents of other apps too
        #[arg(long)]
        all_apps: bool,
    },
}

#[derive(Subcommand)]
pub enum BarrierCommand {
    /// The app begins to restore its views
    Begin {
        #[arg(long)]
        app: String,
        /// End by itself after so long; by default a minute
        #[arg(long, value_name = "D", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// The app has restored its views; agent sync runs once
    End {
        #[arg(long)]
        app: String,
    },
}
