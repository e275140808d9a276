//! A session as control shows it.

use std::collections::BTreeMap;

use ptykeep_shared::ids::{HostId, Incarnation, Offset, SessionId};
use ptykeep_shared::status;
use serde::{Deserialize, Serialize};

use crate::name::Name;
use crate::signal::{signal_name, signal_number};
use crate::which::Which;

/// What is known of a session's program. There is no conversion to `bool`: not knowing is an answer of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Liveness {
    /// Its owner has just said that it runs.
    Live,
    /// There is evidence that it has ended.
    Exited,
    /// Neither. Nothing may be deleted or replaced for this.
    Unverifiable,
}

/// The evidence for an exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum Cause {
    /// The owner reported the end of that very incarnation.
    Reported,
    /// The owner is proven dead, and no successor holds the terminal.
    HostLost,
    /// The machine has started again since.
    Rebooted,
    /// A cause that this build does not know.
    #[serde(other)]
    Other,
}

/// How a session ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Exit {
    /// The evidence.
    pub cause: Cause,
    /// The program's exit code, if it exited and that is known.
    pub code: Option<u8>,
    /// The signal that ended it, such as `SIGHUP`.
    pub signal: Option<String>,
}

impl Exit {
    /// An exit that a host has reported.
    #[doc(hidden)]
    pub fn reported(status: status::Status) -> Exit {
        let (code, signal) = match status {
            status::Status::Code(code) => (Some(code), None),
            status::Status::Signal(signal) => (None, Some(signal_name(signal))),
            status::Status::Unknown => (None, None),
        };
        Exit { cause: Cause::Reported, code, signal }
    }

    /// The status as a shell would give it, if it is known.
    pub fn shell_status(&self) -> Option<u8> {
        self.code.or_else(|| Some(128 + signal_number(self.signal.as_deref()?)?))
    }
}

/// Who holds a session's terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Owner {
    /// The machine.
    pub machine: String,
    /// `host`; or, until a restore has taken an imported session over, `tool`, `tmux` or `installation`.
    pub kind: String,
    /// That host, if it is one.
    pub incarnation: Option<HostId>,
    /// That tool, that tmux server's socket, or that installation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// That tmux server's process.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The command that shows the session in tmux, until it has ended there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attach: Option<Vec<String>>,
}

/// An AI coding agent in a session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Agent {
    /// Its kind, such as `claude`.
    pub kind: String,
    /// The id of its conversation, once that is known.
    pub conversation: Option<String>,
}

/// A terminal and its record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Session {
    /// Never changes.
    pub id: SessionId,
    /// Unique among open sessions.
    pub name: Name,
    /// The current terminal. Offsets count its bytes.
    pub incarnation: Incarnation,
    /// The app that made it.
    pub app: String,
    /// Its workspace.
    pub workspace: String,
    /// Its project tag.
    pub project: Option<String>,
    /// Whether it runs.
    pub liveness: Liveness,
    /// Why it is unverifiable.
    pub reason: Option<String>,
    /// Its leader, unless it has exited. Only a diagnostic.
    pub pid: Option<u32>,
    /// How it ended.
    pub exit: Option<Exit>,
    /// A leader that has outlived its terminal.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orphan_pid: Option<u32>,
    /// The private memory of its leader and all descendants, in bytes, while it runs.
    #[serde(default)]
    pub memory: Option<u64>,
    /// Who holds the terminal.
    pub owner: Owner,
    /// What was started.
    pub command: Vec<String>,
    /// The leader's last known directory.
    pub cwd: String,
    /// The title that the program has set.
    pub title: String,
    /// The width.
    pub cols: u16,
    /// The height.
    pub rows: u16,
    /// How many bytes it has printed.
    pub offset: Offset,
    /// How many clients are attached.
    pub clients: u32,
    /// The name of the program in the foreground.
    pub foreground: Option<String>,
    /// When it was made, in RFC 3339.
    pub created_at: String,
    /// When it last printed, in RFC 3339.
    pub last_output_at: Option<String>,
    /// The last row of its screen that is not blank.
    pub last_line: String,
    /// Whether it has been closed or killed.
    pub closed: bool,
    /// Whether it has been killed or reaped, so that `undo` cannot reopen it.
    pub killed: bool,
    /// For a closed session: how long until it is reaped.
    pub reap_in_ms: Option<u64>,
    /// Why it is kept, or when it will go.
    pub retention: String,
    /// Whether it ended with its host, with its machine or in another tool, so that `restore` brings it back.
    pub lost: bool,
    /// Whether it is an agent that has been put to sleep. It is then `exited`, and opening it or sending to it wakes it.
    #[serde(default)]
    pub asleep: bool,
    /// The apps' references to it.
    pub views: Vec<super::View>,
    /// The agent that it runs.
    pub agent: Option<Agent>,
    /// What its program is doing.
    #[serde(default)]
    pub activity: super::Activity,
    /// How often work has ended. It never goes down.
    #[serde(default)]
    pub turns: u64,
    /// The latest call for attention that nobody has seen.
    #[serde(default)]
    pub attention: Option<super::Attention>,
    /// Whether text with Enter is submitted as a message.
    #[serde(default)]
    pub takes_messages: bool,
    /// How many pieces of input are in its queue.
    #[serde(default)]
    pub queued: u32,
    /// Why queued input is held.
    #[serde(default)]
    pub held: Option<String>,
    /// The session that it was opened from.
    pub parent: Option<SessionId>,
    /// Its user's own tags.
    pub labels: BTreeMap<String, String>,
}

/// That very incarnation, whatever becomes of the name.
impl From<&Session> for Which {
    fn from(session: &Session) -> Which {
        Which { session: session.id.into(), incarnation: Some(session.incarnation) }
    }
}
