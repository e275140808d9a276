//! How control is reached, and when it is started. Both fronts go by these rules.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ptykeep_shared::api::{Code, Error, Kind};
use ptykeep_shared::dir::Dir;

use crate::connection::Connection;

/// Longer than any request takes that does not wait for a program; a kill takes up to four seconds.
pub const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Why control is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Need {
    /// For something new: control is started even if it was stopped on purpose.
    Command,
    /// Only to go on with something: control is started only if it crashed.
    Reconnect,
}

type Starter = dyn Fn(&Dir, Need) -> Result<(), Error> + Send + Sync;

#[derive(Clone)]
pub struct Access {
    pub dir: Dir,
    pub starter: Arc<Starter>,
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.dir.fmt(f)
    }
}

pub enum Dialled {
    Connected(Connection),
    /// Try again.
    Away,
    /// Call [`Access::start`].
    Down,
}

/// Starts control with the installation's own CLI, or with `executable` if it has none yet.
pub fn starter(executable: PathBuf) -> impl Fn(&Dir, Need) -> Result<(), Error> {
    move |dir, need| {
        let cli = Some(dir.current_cli()).filter(|cli| cli.exists()).unwrap_or_else(|| executable.clone());
        let mut command = Command::new(&cli);
        command.args(["control", "start"]).args((need == Need::Reconnect).then_some("--unless-stopped"));
        let output = command.env("PTYKEEP_DIR", dir.path()).stdin(Stdio::null()).output();
        match output.map_err(|error| Code::Failed.error(format!("cannot run {}: {error}", cli.display())))? {
            output if output.status.success() => Ok(()),
            output => Err(Code::Failed.error(String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}

impl Access {
    /// Never blocks.
    pub fn dial(&self, need: Need) -> Result<Dialled, Error> {
        match Connection::open(&self.dir) {
            Ok(connection) => Ok(Dialled::Connected(connection)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(Code::Failed.error(format!("cannot use {}: {error}", self.dir.control_socket().display())))
            }
            // Control is there, and has too many callers waiting.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(Dialled::Away),
            Err(_) if need == Need::Reconnect && !self.dir.path().exists() => {
                Err(Code::Unverifiable.error(format!("{} has been removed", self.dir.path().display())))
            }
            Err(_) if need == Need::Reconnect && self.dir.stopped_mark().exists() => Ok(Dialled::Away),
            Err(_) => Ok(Dialled::Down),
        }
    }

    /// Blocks until control serves, or has failed to.
    pub fn start(&self, need: Need) -> Result<Option<Connection>, Error> {
        match (self.starter)(&self.dir, need) {
            Err(error) if need == Need::Command => Err(error),
            _ => Ok(Connection::open(&self.dir).ok()),
        }
    }
}

/// The pauses between the attempts at one request.
#[derive(Default)]
pub struct Pauses(Duration);

impl Pauses {
    /// The next one, or the error if the deadline has passed.
    pub fn next(&mut self, deadline: Option<Instant>) -> Result<Duration, Error> {
        let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let pause = self.0.min(left);
        self.0 = (self.0 * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
        if left.is_zero() { Err(silence()) } else { Ok(pause) }
    }
}

pub fn silence() -> Error {
    Code::Timeout.error("control does not answer: see `ptykeep status` and `ptykeep logs`")
}

/// What it means that [`PATIENCE`] has run out.
pub fn given_up(error: Error, kind: Kind) -> Error {
    match error.code {
        Code::Timeout if kind == Kind::Reads => Code::Unverifiable.error(error),
        Code::Timeout => Code::OutcomeUnknown.error(format!("{error}; the request may still be carried out")),
        _ => error,
    }
}
