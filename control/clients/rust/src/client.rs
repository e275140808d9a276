//! Blocking calls to control, through its restarts.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ptykeep_shared::api::{Code, Error, Method};
use ptykeep_shared::dir::Dir;

use crate::connection::{Connection, Outcome};
use crate::rpc::Request;

/// Longer than any request takes that does not wait for a program; a kill takes up to four seconds.
const PATIENCE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Why control is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// For something new: control is started even if it was stopped on purpose.
    Command,
    /// Only to go on with something: control is started only if it crashed.
    Reconnect,
}

type Starter = dyn Fn(&Dir, Need) -> Result<(), Error> + Send + Sync;

/// A connection to an installation's control, made when it is needed.
pub struct Client {
    dir: Dir,
    starter: Arc<Starter>,
    connection: Option<Connection>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("dir", &self.dir).finish_non_exhaustive()
    }
}

/// The clone makes a connection of its own.
impl Clone for Client {
    fn clone(&self) -> Client {
        Client { dir: self.dir.clone(), starter: Arc::clone(&self.starter), connection: None }
    }
}

impl Client {
    /// A client that starts control with the installation's own CLI, or with `executable` if it has none yet.
    pub fn new(dir: Dir, executable: impl Into<PathBuf>) -> Client {
        let executable: PathBuf = executable.into();
        Client::with_starter(dir, move |dir, need| {
            let cli = Some(dir.current_cli()).filter(|cli| cli.exists()).unwrap_or_else(|| executable.clone());
            let mut command = Command::new(&cli);
            command.args(["control", "start"]).args((need == Need::Reconnect).then_some("--unless-stopped"));
            let output = command.env("PTYKEEP_DIR", dir.path()).stdin(Stdio::null()).output();
            match output.map_err(|error| Code::Failed.error(format!("cannot run {}: {error}", cli.display())))? {
                output if output.status.success() => Ok(()),
                output => Err(Code::Failed.error(String::from_utf8_lossy(&output.stderr).trim())),
            }
        })
    }

    /// A client that calls `starter` when it finds no control.
    pub fn with_starter(dir: Dir, starter: impl Fn(&Dir, Need) -> Result<(), Error> + Send + Sync + 'static) -> Client {
        Client { dir, starter: Arc::new(starter), connection: None }
    }

    /// The installation.
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Calls a method that does not wait for a program, and starts control if it has to.
    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply, Error> {
        self.call_until(params, Need::Command, Some(Instant::now() + PATIENCE)).map_err(|error| match error.code {
            Code::Timeout if M::NEEDS_KEY => {
                Code::OutcomeUnknown.error(format!("{error}; the request may still be carried out"))
            }
            Code::Timeout => Code::Unverifiable.error(error),
            _ => error,
        })
    }

    /// Calls a method, and repeats it until control answers. At the deadline the error is [`Code::Timeout`].
    pub fn call_until<M: Method>(
        &mut self,
        params: &M,
        need: Need,
        deadline: Option<Instant>,
    ) -> Result<M::Reply, Error> {
        let request = Request::new(params);
        let mut pause = Duration::ZERO;
        loop {
            if let Some(mut connection) = self.connect(need)? {
                match connection.call(&request, deadline) {
                    Outcome::Answered(reply) => {
                        self.connection = Some(connection);
                        return reply;
                    }
                    Outcome::Lost => {}
                    Outcome::TimedOut => break,
                }
            }
            let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
            if left.is_zero() {
                break;
            }
            std::thread::sleep(pause.min(left));
            pause = (pause * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
        }
        Err(Code::Timeout.error("control does not answer: see `ptykeep status` and `ptykeep logs`"))
    }

    /// Sends a small request if control is there, and neither waits nor learns what became of it.
    pub fn post<M: Method>(&self, params: &M) {
        if let Ok(mut connection) = Connection::open(&self.dir) {
            connection.post(&Request::new(params));
        }
    }

    fn connect(&mut self, need: Need) -> Result<Option<Connection>, Error> {
        match self.connection.take().map_or_else(|| Connection::open(&self.dir), Ok) {
            Ok(connection) => return Ok(Some(connection)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                let socket = self.dir.control_socket();
                return Err(Code::Failed.error(format!("cannot use {}: {error}", socket.display())));
            }
            // Control is there, and has too many callers waiting.
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            Err(_) if need == Need::Reconnect && !self.dir.path().exists() => {
                return Err(Code::Unverifiable.error(format!("{} has been removed", self.dir.path().display())));
            }
            Err(_) if need == Need::Reconnect && self.dir.stopped_mark().exists() => return Ok(None),
            Err(_) => {}
        }
        match (self.starter)(&self.dir, need) {
            Err(error) if need == Need::Command => Err(error),
            _ => Ok(Connection::open(&self.dir).ok()),
        }
    }
}
