//! Requests for daily work: running commands, searching, restarting, sleeping and switching.

use std::collections::BTreeMap;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, Incarnation, Offset, SessionId};
use serde::{Deserialize, Serialize};

use super::{Launch, Process, Which};
use crate::name::{Name, Target};

/// Runs a command in a session's shell, and answers when it has ended. A conflict, and nothing is typed, unless that is bash, zsh, fish or a POSIX sh at its prompt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Run {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// The command, in that shell's language. It may have several lines. Without it, the run that has `id` is waited for.
    #[serde(default)]
    pub text: Option<Bytes>,
    /// Opens the session first.
    #[serde(default)]
    pub open: Option<Launch>,
    /// The session runs the command with this id once. A repeat waits for it, and gives its result.
    #[serde(default)]
    pub id: Option<String>,
    /// Answers after so long even if the command has not ended. It goes on.
    #[serde(default)]
    pub timeout_ms: Option<u64>,
}

/// What has become of a command.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Ran {
    /// What it has printed, as a person would read it.
    pub output: String,
    /// Its status as the shell gives it, once it has ended.
    pub code: Option<u8>,
    /// Whether it is still running. If it is not and there is no `code`, it was cut short and the shell told no status.
    pub running: bool,
    /// Under which it can be waited for again.
    pub id: String,
    /// The incarnation that runs it.
    pub incarnation: Incarnation,
    /// Where its output begins.
    pub offset: Offset,
    /// How many bytes of its output are missing, as they are no longer kept or were too many.
    pub omitted: u64,
    /// Whether a shell was started for it, which has none of an earlier one's variables.
    pub opened: bool,
    /// Whether the shell itself has ended, as after `exit` or under `set -e`. `code` is then the shell's.
    pub shell_ended: bool,
}

/// Searches screens and scrollback, with wrapped rows joined.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Grep {
    /// A regular expression, which is tried on each line.
    pub pattern: String,
    /// By default all that are open.
    #[serde(default)]
    pub sessions: Vec<Target>,
    /// Capitals and small letters are the same.
    #[serde(default)]
    pub ignore_case: bool,
    /// The pattern is plain text.
    #[serde(default)]
    pub fixed: bool,
    /// Adds so many lines before and after each match.
    #[serde(default)]
    pub context: u32,
    /// Without `sessions`: the closed ones too.
    #[serde(default)]
    pub all: bool,
}

/// What a search has found.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Matches {
    /// Each session that has a match.
    pub sessions: Vec<SessionMatches>,
    /// The sessions that have not been searched, as the answer was getting large. Ask again with these.
    pub rest: Vec<SessionId>,
}

/// What a search has found in one session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct SessionMatches {
    /// The session.
    pub id: SessionId,
    /// Its name.
    pub name: Name,
    /// Oldest first.
    pub lines: Vec<MatchedLine>,
}

/// A line that matches, or is near one that does.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct MatchedLine {
    /// Counted from 1 at the oldest line that is kept.
    pub number: u64,
    /// The whole line.
    pub text: String,
    /// False for a line of context.
    pub matches: bool,
}

/// Ends a session's processes, and starts its program again under its scrollback. An agent resumes its conversation.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct RestartSession {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// The caller's environment and limits.
    #[serde(flatten)]
    pub process: Process,
}

/// Ends a resting agent's processes, and keeps all else. Opening it, or sending to it, wakes it. A conflict unless it can be resumed and is `idle` or `done`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Sleep {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
}

/// Moves the terminal that drives a session. A conflict unless that is a `ptykeep attach`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Switch {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Where to.
    pub to: Destination,
    /// A conflict unless this is the path of the session's own terminal.
    #[serde(default)]
    pub tty: Option<Bytes>,
}

/// Where a terminal is moved.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum Destination {
    /// To this session.
    Session(Target),
    /// To the one that it was in before.
    Previous,
    /// To the list of sessions.
    List,
}

/// For a client that can be moved to another session: answers when a `session.switch` asks for that.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct AwaitSwitch {
    /// The id that it has given the host.
    pub client: ClientId,
    /// Whether it has been in another session.
    #[serde(default)]
    pub has_previous: bool,
}

/// Asks for the variables that the latest driver had, such as `DISPLAY`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct GetDriverEnv {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
}

/// Variables by name. One that the driver did not have is `null`.
pub type DriverEnv = BTreeMap<String, Option<String>>;

/// The variables that tell where a driver's desktop and login are.
#[doc(hidden)]
pub const DRIVER_VARIABLES: [&str; 8] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "KRB5CCNAME",
    "SSH_ASKPASS",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
];
