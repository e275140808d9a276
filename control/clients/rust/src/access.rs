//! How control is reached, and when it is started. Both fronts go by these rules.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ptykeep_api::{Code, Error, Kind};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::socket;
use ptykeep_shared::wire::Channel;
use serde_json::json;

use crate::connection::{Connection, Outcome};
use crate::ssh::Bridge;

/// A session runs outside its creator's sandbox, so it is for the user to let a command through.
const SANDBOX_REMEDY: &str = ". A sandbox keeps this command from ptykeep, so ask to run it outside the sandbox. \
    For codex, its user can allow that for good with `prefix_rule(pattern = [\"ptykeep\"], decision = \"allow\")` in \
    ~/.codex/rules/ptykeep.rules";

/// Longer than any request takes that does not wait for a program; a kill takes up to four seconds.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// No terminal's question waits for longer, so that the caller can go on reading its keyboard.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(1);
const SLOW_ANSWER: Duration = Duration::from_secs(30);
const MAY_BE_DONE: &str = "the request may still be carried out";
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
pub enum Access {
    Local { dir: Dir, starter: Arc<Starter> },
    Remote(Arc<Bridge>),
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Access::Local { dir, .. } => dir.fmt(f),
            Access::Remote(bridge) => bridge.fmt(f),
        }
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
        command.env("PTYKEEP_STARTED_BY", std::process::id().to_string());
        let output = command.env("PTYKEEP_DIR", dir.path()).stdin(Stdio::null()).output();
        match output.map_err(|error| Code::Failed.error(format!("cannot run {}: {error}", cli.display())))? {
            output if output.status.success() => Ok(()),
            output => Err(Code::Failed.error(String::from_utf8_lossy(&output.stderr).trim())),
        }
    }
}

impl Access {
    pub fn open(&self, need: Need) -> io::Result<Connection> {
        match self {
            Access::Local { dir, .. } => Connection::open(dir),
            Access::Remote(bridge) => {
                let purpose = json!({"to": "control", "reconnect": need == Need::Reconnect});
                Ok(Connection::new(bridge.connect()?, format!("{purpose}\n").into_bytes()))
            }
        }
    }

    /// Never blocks.
    pub fn dial(&self, need: Need) -> Result<Dialled, Error> {
        let (error, dir) = match (self.open(need), self) {
            (Ok(connection), _) => return Ok(Dialled::Connected(connection)),
            // It is there, and has too many callers waiting.
            (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => return Ok(Dialled::Away),
            (Err(_), Access::Remote(_)) => return Ok(Dialled::Down),
            (Err(error), Access::Local { dir, .. }) => (error, dir),
        };
        if error.kind() == io::ErrorKind::PermissionDenied {
            // A file's mode gives EACCES. EPERM comes from a filter of system calls.
            let is_sandboxed = error.raw_os_error() == Some(rustix::io::Errno::PERM.raw_os_error());
            let remedy = if is_sandboxed { SANDBOX_REMEDY } else { "" };
            Err(Code::Failed.error(format!("cannot use {}: {error}{remedy}", dir.control_socket().display())))
        } else if need == Need::Reconnect && !dir.path().exists() {
            Err(Code::Unverifiable.error(format!("{} has been removed", dir.path().display())))
        } else {
            Ok(if need == Need::Reconnect && self.is_stopped() { Dialled::Away } else { Dialled::Down })
        }
    }

    /// Blocks until control, or the bridge to it, serves or has failed to.
    pub fn start(&self, need: Need) -> Result<Option<Connection>, Error> {
        let started = match self {
            Access::Local { dir, starter } => starter(dir, need),
            Access::Remote(bridge) => bridge.start(),
        };
        match started {
            Err(error) if need == Need::Command => Err(error),
            _ => Ok(self.open(need).ok()),
        }
    }

    /// Never blocks.
    pub fn dial_host(&self, host: HostId) -> io::Result<Channel> {
        match self {
            Access::Local { dir, .. } => socket::connect(&dir.host_socket(host)).map(Channel::new),
            Access::Remote(bridge) => {
                let mut channel = Channel::new(bridge.connect()?);
                channel.outbox.extend(format!("{}\n", json!({"to": "host", "host": host})).as_bytes());
                Ok(channel)
            }
        }
    }

    /// Whether control is known to be down on purpose.
    pub fn is_stopped(&self) -> bool {
        matches!(self, Access::Local { dir, .. } if dir.stopped_mark().exists())
    }

    pub fn is_remote(&self) -> bool {
        matches!(self, Access::Remote(_))
    }

    pub fn outage(&self) -> Option<String> {
        match self {
            Access::Local { .. } => None,
            Access::Remote(bridge) => bridge.outage(),
        }
    }
}

/// For one request. The first may be retired with its last session just then.
const MOST_HOSTS: usize = 2;

/// The attempts at one request.
pub struct Attempts {
    pub need: Need,
    /// None begins after this.
    deadline: Option<Instant>,
    /// One that has begun is given up then.
    pub answer_by: Option<Instant>,
    pause: Duration,
    /// One of them may have reached control.
    was_lost: bool,
    /// How many hosts have been started for it.
    hosts: usize,
    /// Since when the other machine has been out of reach, and why.
    unreached: Option<(Instant, Error)>,
}

impl Attempts {
    pub fn new(need: Need, deadline: Option<Instant>) -> Attempts {
        Attempts {
            need,
            deadline,
            answer_by: deadline,
            pause: Duration::ZERO,
            was_lost: false,
            hosts: 0,
            unreached: None,
        }
    }

    /// For a terminal's question. An absent control shows at once, but a large answer may cross a link slowly.
    pub fn for_question(access: &Access) -> Attempts {
        let now = Instant::now();
        let answer_by = Some(now + if access.is_remote() { SLOW_ANSWER } else { QUESTION_TIMEOUT });
        Attempts { answer_by, ..Attempts::new(Need::Reconnect, Some(now + QUESTION_TIMEOUT)) }
    }

    pub fn without_hosts(self) -> Attempts {
        Attempts { hosts: MOST_HOSTS, ..self }
    }

    /// Whether control wants this process to start a host, after which the request is to be made again on a new connection.
    pub fn wants_host<R>(&mut self, outcome: &Outcome<R>) -> bool {
        let is_wanted: bool = matches!(outcome, Outcome::Answered(Err(error)) if error.wants_host());
        self.hosts += usize::from(is_wanted);
        is_wanted && self.hosts <= MOST_HOSTS
    }

    /// Takes what became of an attempt, and gives the request's result if that settles it.
    pub fn settle<R>(&mut self, outcome: Outcome<R>) -> Option<Result<R, Error>> {
        match outcome {
            Outcome::Answered(reply) => return Some(reply),
            Outcome::TimedOut => return Some(Err(self.silence())),
            Outcome::Lost => (self.was_lost, self.unreached) = (true, None),
            Outcome::Unreached(error) if self.need == Need::Command && !self.was_lost => return Some(Err(error)),
            Outcome::Unreached(error) => {
                let since = self.unreached.as_ref().map_or_else(Instant::now, |(since, _)| *since);
                if self.need == Need::Command && since.elapsed() > REQUEST_TIMEOUT {
                    return Some(Err(Code::OutcomeUnknown.error(format!("{error}; {MAY_BE_DONE}"))));
                }
                self.unreached = Some((since, error));
            }
        }
        None
    }

    /// The pause before the next one, or the error if the deadline has passed.
    pub fn pause(&mut self) -> Result<Duration, Error> {
        let left = self.deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        let pause = self.pause.min(left);
        self.pause = (self.pause * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
        if left.is_zero() { Err(self.silence()) } else { Ok(pause) }
    }

    fn silence(&self) -> Error {
        let unreached = self.unreached.as_ref().map(|(_, error)| error.message.as_str());
        Code::Timeout.error(unreached.unwrap_or("control does not answer: see `ptykeep status` and `ptykeep logs`"))
    }
}

/// What it means that [`REQUEST_TIMEOUT`] has run out.
pub fn given_up(error: Error, kind: Kind) -> Error {
    match error.code {
        Code::Timeout if kind == Kind::Reads => Code::Unverifiable.error(error),
        Code::Timeout => Code::OutcomeUnknown.error(format!("{error}; {MAY_BE_DONE}")),
        _ => error,
    }
}
