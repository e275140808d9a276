//! The `ptykeep` command under test, and what it prints. Fields that the drill has no use for are ignored.

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ptykeep_api::{Liveness, Warning};
use ptykeep_shared::bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::rig::Installation;
use crate::rig::command::{Captured, capture};

#[derive(Clone, Debug, Deserialize)]
pub struct Daemon {
    pub pid: Option<u32>,
    pub version: Option<String>,
    pub incarnation: Option<String>,
    pub sessions: Option<u32>,
    pub answering: Option<bool>,
    pub standby: Option<Box<Daemon>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub control: Option<Daemon>,
    pub hosts: Vec<Daemon>,
    /// Absent in a build that does not claim to survive a host's crash.
    pub protected: Option<bool>,
    pub warnings: Vec<String>,
    pub typed_warnings: Vec<Warning>,
}

impl Status {
    pub fn daemons(&self) -> impl Iterator<Item = &Daemon> {
        self.control.iter().chain(&self.hosts).chain(self.hosts.iter().filter_map(|host| host.standby.as_deref()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Exit {
    pub cause: String,
    pub code: Option<u8>,
    pub signal: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Owner {
    pub incarnation: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Session {
    pub id: String,
    pub name: String,
    pub incarnation: String,
    pub workspace: String,
    pub liveness: Liveness,
    pub reason: Option<String>,
    pub pid: Option<u32>,
    pub exit: Option<Exit>,
    pub owner: Owner,
    pub cols: u16,
    pub rows: u16,
    pub offset: u64,
    pub closed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Screen {
    pub text: String,
    pub offset: u64,
}

/// One line of `ptykeep output --json`.
#[derive(Deserialize)]
pub struct Piece {
    pub offset: u64,
    pub bytes: Bytes,
}

/// A command that failed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Failure {
    pub code: String,
    pub message: String,
    /// For input: how many bytes certainly arrived.
    pub count: Option<u64>,
}

impl Failure {
    fn new(message: String) -> Failure {
        Failure { message, ..Failure::default() }
    }

    /// The build lacks the command or one of its options, or cannot talk to the daemons.
    pub fn is_unsupported(&self) -> bool {
        let words: [&str; 2] = ["unrecognized subcommand", "unexpected argument"];
        self.code == "unsupported" || words.iter().any(|words| self.message.contains(words))
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

/// One `ptykeep` executable, and the installation that it is used with.
#[derive(Clone)]
pub struct Cli {
    pub executable: PathBuf,
    /// `None` for the installation that the drill's own environment leads to.
    pub installation: Option<Installation>,
    /// How long a command, a recovery or a delivery may take: the flag `--patience`.
    pub timeout: Duration,
}

impl Cli {
    /// The same installation, through another executable.
    pub fn through(&self, executable: PathBuf) -> Cli {
        Cli { executable, ..self.clone() }
    }

    pub fn command(&self) -> Command {
        match &self.installation {
            Some(installation) => installation.program(&self.executable),
            None => Command::new(&self.executable),
        }
    }

    fn run(&self, args: &[&str]) -> Result<Captured, Failure> {
        let failed = |error: io::Error| Failure::new(format!("`ptykeep {}`: {error}", args[0]));
        capture(self.command().arg("--json").args(args), self.timeout).map_err(failed)
    }

    fn failure(args: &[&str], said: &Captured) -> Failure {
        #[derive(Deserialize)]
        struct Printed {
            error: Failure,
        }
        let printed = serde_json::from_str::<Printed>(said.stdout_text().lines().last().unwrap_or_default());
        let bare = |_| {
            Failure::new(format!("`ptykeep {}` ended with {}: {}", args[0], said.status, said.stderr_text().trim()))
        };
        printed.map_or_else(bare, |printed| printed.error)
    }

    pub fn ask<T: DeserializeOwned>(&self, args: &[&str]) -> Result<T, Failure> {
        let said: Captured = self.run(args)?;
        if !said.status.success() {
            return Err(Cli::failure(args, &said));
        }
        let unreadable = |error| Failure::new(format!("`ptykeep {}` printed unexpected JSON: {error}", args[0]));
        serde_json::from_slice(&said.stdout).map_err(unreadable)
    }

    pub fn tell(&self, args: &[&str]) -> Result<(), Failure> {
        self.ask::<serde::de::IgnoredAny>(args).map(drop)
    }

    /// A session's output from an offset. A gap shows in the pieces' offsets.
    pub fn output(&self, session: &str, since: u64) -> Result<Vec<Piece>, Failure> {
        let args: [&str; 4] = ["output", session, "--since", &since.to_string()];
        let said: Captured = self.run(&args)?;
        let pieces: Option<Vec<Piece>> =
            said.stdout_text().lines().map(|line| serde_json::from_str(line).ok()).collect();
        pieces.filter(|pieces| !pieces.is_empty()).ok_or_else(|| Cli::failure(&args, &said))
    }
}
