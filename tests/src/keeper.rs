//! The `ptykeep` command under test, and what it prints. Fields that the drill has no use for are ignored.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use ptykeep_api::Liveness;
use ptykeep_shared::bytes::Bytes;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::wait;

#[derive(Clone, Debug, Deserialize)]
pub struct Daemon {
    pub pid: Option<u32>,
    pub version: Option<String>,
    pub incarnation: Option<String>,
    pub sessions: Option<u32>,
    pub answering: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub control: Option<Daemon>,
    pub hosts: Vec<Daemon>,
    /// Absent in a build that does not claim to survive a host's crash.
    pub protected: Option<bool>,
    pub warnings: Vec<String>,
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

pub struct Captured {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn spawn(command: &mut Command) -> io::Result<Child> {
    // A file that was just copied is busy while a child that another thread forked meanwhile still has it open.
    let is_busy = |error: &io::Error| error.kind() == io::ErrorKind::ExecutableFileBusy;
    let attempt = || match command.spawn() {
        Err(error) if is_busy(&error) => Err(error),
        result => Ok(result),
    };
    wait::until(Duration::from_secs(5), attempt)?
}

/// Runs a command to its end, or kills it when `patience` runs out. Its output goes to files and not to pipes, which a
/// daemon that it starts might hold open.
pub fn capture(command: &mut Command, patience: Duration) -> io::Result<Captured> {
    let file = || ptykeep_shared::sys::memory_file("ptykeep-drill-output").map(File::from);
    let (stdout, stderr): (File, File) = (file()?, file()?);
    let mut child: Child = spawn(command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
    if !wait::holds(patience, || !matches!(child.try_wait(), Ok(None))) {
        let _ = (child.kill(), child.wait());
        return Err(io::Error::other(format!("it did not end in {}", humantime::format_duration(patience))));
    }
    let text = |mut file: File| -> io::Result<String> {
        let mut bytes: Vec<u8> = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Captured { status: child.wait()?, stdout: text(stdout)?, stderr: text(stderr)? })
}

#[derive(Clone)]
pub struct Keeper {
    pub executable: PathBuf,
    /// All of the commands' environment, or `None` for the drill's own.
    pub environment: Option<Vec<(&'static str, OsString)>>,
    pub patience: Duration,
}

impl Keeper {
    /// The same installation, through another executable.
    pub fn through(&self, executable: PathBuf) -> Keeper {
        Keeper { executable, ..self.clone() }
    }

    pub fn command(&self) -> Command {
        let mut command: Command = Command::new(&self.executable);
        if let Some(environment) = &self.environment {
            command.env_clear().envs(environment.iter().cloned()).current_dir("/");
        }
        command
    }

    fn run(&self, args: &[&str]) -> Result<Captured, Failure> {
        let failed = |error: io::Error| Failure::new(format!("`ptykeep {}`: {error}", args[0]));
        capture(self.command().arg("--json").args(args), self.patience).map_err(failed)
    }

    fn failure(args: &[&str], said: &Captured) -> Failure {
        #[derive(Deserialize)]
        struct Printed {
            error: Failure,
        }
        let printed = serde_json::from_str::<Printed>(said.stdout.lines().last().unwrap_or_default());
        let bare =
            |_| Failure::new(format!("`ptykeep {}` ended with {}: {}", args[0], said.status, said.stderr.trim()));
        printed.map_or_else(bare, |printed| printed.error)
    }

    pub fn ask<T: DeserializeOwned>(&self, args: &[&str]) -> Result<T, Failure> {
        let said: Captured = self.run(args)?;
        if !said.status.success() {
            return Err(Keeper::failure(args, &said));
        }
        let unreadable = |error| Failure::new(format!("`ptykeep {}` printed unexpected JSON: {error}", args[0]));
        serde_json::from_str(&said.stdout).map_err(unreadable)
    }

    pub fn tell(&self, args: &[&str]) -> Result<(), Failure> {
        self.ask::<serde::de::IgnoredAny>(args).map(drop)
    }

    /// A session's output from an offset. A gap shows in the pieces' offsets.
    pub fn output(&self, session: &str, since: u64) -> Result<Vec<Piece>, Failure> {
        let args: [&str; 4] = ["output", session, "--since", &since.to_string()];
        let said: Captured = self.run(&args)?;
        let pieces: Option<Vec<Piece>> = said.stdout.lines().map(|line| serde_json::from_str(line).ok()).collect();
        pieces.filter(|pieces| !pieces.is_empty()).ok_or_else(|| Keeper::failure(&args, &said))
    }
}
