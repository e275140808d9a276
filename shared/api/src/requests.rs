//! Requests about sessions, and their results.

use std::collections::BTreeMap;
use std::ffi::OsString;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, Incarnation, Offset, SessionId};
use ptykeep_shared::size::Size;
use serde::{Deserialize, Serialize};

use super::{Caller, Exit, Session, Which};
use crate::name::{Name, Target};

/// Colours by `foreground`, `background`, `cursor` or a palette number, each as `rgb:RRRR/GGGG/BBBB`.
pub type Colors = BTreeMap<String, String>;

/// What a program takes from the process that asks for it. None of it is stored, logged or shown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Process {
    /// The caller's environment.
    pub env: BTreeMap<String, Bytes>,
    /// By default 022.
    pub umask: Option<u32>,
    /// Soft resource limits by name, such as `nofile`; `null` is no limit.
    pub limits: BTreeMap<String, Option<u64>>,
    /// The byte that the caller's Backspace key sends, as in `stty erase`; by default 127.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erase: Option<u8>,
}

/// How to start a session, and where its view goes. The program inherits nothing but what is here.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Launch {
    /// The program and its arguments; if empty, the user's login shell. For an agent, further arguments.
    pub command: Vec<Bytes>,
    /// An absolute directory; by default the user's home.
    pub cwd: Option<Bytes>,
    /// The caller's environment and limits.
    #[serde(flatten)]
    pub process: Process,
    /// Variables that are added to the environment, and stored.
    pub stored_env: BTreeMap<String, Bytes>,
    /// By default 80x24.
    pub size: Option<Size>,
    /// The colours to report while no terminal drives.
    pub colors: Colors,
    /// The session's labels.
    pub labels: BTreeMap<String, String>,
    /// Whose session and view it is.
    #[serde(flatten)]
    pub caller: Caller,
    /// By default that of the session that the caller is inside, or else `default`.
    pub workspace: Option<String>,
    /// A project tag.
    pub project: Option<String>,
    /// The view's key; by default the session's name.
    pub view_key: Option<String>,
    /// Brings the view into the window `main`.
    pub focus: bool,
    /// A session that has exited by itself is returned as it is, and not run again.
    pub keep_exited: bool,
    /// If the program ends while the session is closed and no client is attached, its record and history are deleted at once.
    pub discard: bool,
    /// The session's parent; for an agent, by default the session that the caller is inside.
    pub parent: Option<Target>,
    /// The kind of agent to run.
    pub agent: Option<String>,
    /// The conversation that the agent is to resume.
    pub conversation: Option<String>,
    /// Given to the agent at this launch only, and not stored.
    pub prompt: Option<Bytes>,
}

impl Launch {
    /// Runs this command in this process's directory, and with its environment.
    pub fn command<Word: Into<OsString>>(words: impl IntoIterator<Item = Word>) -> Launch {
        let named = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into())));
        let env = named.filter(|(name, _)| !name.is_empty() && !name.contains('=')).collect();
        Launch {
            command: words.into_iter().map(|word| word.into().into()).collect(),
            cwd: std::env::current_dir().ok().map(Bytes::from),
            process: Process { env, ..Process::default() },
            ..Launch::default()
        }
    }
}

/// Starts a session. A conflict if the name is open, unless that session has exited by itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct New {
    /// By default the program's name, with a number if that is taken.
    #[serde(default)]
    pub name: Option<Name>,
    /// How.
    #[serde(flatten)]
    pub launch: Launch,
}

/// Returns a session if it is live, which undoes a close; restores it if it is lost; and otherwise starts it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Open {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// How, if it has to be started.
    #[serde(flatten)]
    pub launch: Launch,
}

/// Prepares an attach: says where the terminal stream is, and what to paint first.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Attach {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Opens the session first.
    #[serde(default)]
    pub open: Option<Launch>,
    /// The id that the client will give the host.
    pub client: ClientId,
    /// The client will neither type nor set the size.
    #[serde(default)]
    pub read_only: bool,
    /// The client's size.
    #[serde(default)]
    pub size: Option<Size>,
    /// The path of the terminal that the client shows the session on, so that a cycle can be refused.
    #[serde(default)]
    pub tty: Option<Bytes>,
    /// The client's `PTYKEEP_SESSION`, for the same purpose.
    #[serde(default)]
    pub inside: Option<SessionId>,
    /// The client's `SSH_AUTH_SOCK`, to which the session's own link is pointed.
    #[serde(default)]
    pub ssh_auth_sock: Option<Bytes>,
    /// The client's `DISPLAY` and the like, for `session.driver_env`. Other variables are ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub driver_env: Option<BTreeMap<String, String>>,
    /// The client's terminal has the output up to here in its own scrollback, so the snapshot leaves that history out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown_to: Option<Shown>,
}

/// A place in one incarnation's output.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Shown {
    /// The incarnation.
    pub incarnation: Incarnation,
    /// The offset.
    pub offset: Offset,
}

impl Attach {
    /// An interactive attach to a session that exists, by a new client that asks for no size.
    pub fn to(which: impl Into<Which>) -> Attach {
        let (which, client) = (which.into(), ClientId::random());
        let (open, size, tty, inside, ssh_auth_sock, driver_env, shown_to) = Default::default();
        Attach { which, open, client, read_only: false, size, tty, inside, ssh_auth_sock, driver_env, shown_to }
    }
}

/// Where and how to attach.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Attachment {
    /// The session. Its owner's socket has the stream.
    pub session: Session,
    /// What to paint, and the offset to ask for.
    pub snapshot: Snapshot,
    /// To be passed on to the host.
    pub inside: Option<Incarnation>,
    /// This request has run the program afresh, and has neither found nor restored it.
    #[serde(default)]
    pub started: bool,
    /// Control reports sizes under mode 2048, so the terminal's own reports need not be passed on.
    #[serde(default)]
    pub reports_size: bool,
}

/// Asks for a [`Snapshot`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct GetSnapshot {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Includes the lines that have scrolled off.
    #[serde(default)]
    pub scrollback: bool,
}

/// A screen as bytes for a blank terminal. Output from `offset` on may follow them directly.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Snapshot {
    /// The output that it stands for ends here.
    pub offset: Offset,
    /// The size that it was made for.
    pub size: Size,
    /// Cells, cursor and modes; never a query, a bell or a clipboard write.
    pub bytes: Bytes,
}

/// Lists sessions, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct List {
    /// Only those in this workspace.
    pub workspace: Option<String>,
    /// Only those that this app has made or views.
    pub app: Option<String>,
    /// Only those with all of these labels.
    pub labels: BTreeMap<String, String>,
    /// The closed ones too.
    pub all: bool,
}

/// Shows one session.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Get {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
}

/// Types into a session, and answers once the terminal has taken it all. In a session that takes messages, text with the one key `Enter` is a message: it is submitted whole when the program is ready, and is a conflict while that is blocked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Send {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Written as it is.
    #[serde(default)]
    pub text: Bytes,
    /// Marks the text as a paste, if the program has asked for that.
    #[serde(default)]
    pub paste: bool,
    /// Named keys, such as `Enter` or `C-c`, that follow the text.
    #[serde(default)]
    pub keys: Vec<String>,
    /// The session gets the input with this id once, however often it is sent.
    #[serde(default)]
    pub id: Option<String>,
    /// Writes at once, in any state, and never as a message.
    #[serde(default)]
    pub now: bool,
    /// A message that begins with `/` or `!` is a command of the agent's own, and not text for its model.
    #[serde(default)]
    pub command: bool,
}

/// Input has been taken, or a message has been queued.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Sent {
    /// The output offset before it.
    pub offset: Offset,
    /// The incarnation that took it.
    pub incarnation: Incarnation,
    /// It waits in the session's queue.
    #[serde(default)]
    pub queued: bool,
    /// For a message: its id, for `session.pending` and `session.wait`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
}

/// Asks for the screen as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Read {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Includes the lines that have scrolled off.
    #[serde(default)]
    pub scrollback: bool,
    /// Keeps colours and attributes.
    #[serde(default)]
    pub ansi: bool,
    /// Joins the rows that a long line has wrapped into.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub join: bool,
    /// Gives only so many of the last lines, those that have scrolled off included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tail: Option<u32>,
    /// Gives the text that has been printed from this offset on, and not the screen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<Offset>,
}

/// A screen as text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Text {
    /// One line a row.
    pub text: String,
    /// The output that it shows ends here.
    pub offset: Offset,
    /// With `since`: how many bytes of output are missing, as they are no longer kept or were too many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omitted: Option<u64>,
}

/// Asks for a piece of raw output.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct GetOutput {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// By default the oldest offset kept.
    #[serde(default)]
    pub since: Option<Offset>,
    /// Answers only once there is output, or the program has ended.
    #[serde(default)]
    pub wait: bool,
    /// Also gives `moments`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub times: bool,
}

/// When the output from an offset on came, and the terminal's size then. A resize that no output followed at once has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Moment {
    /// Of the first byte that it is for.
    pub offset: Offset,
    /// In milliseconds since 1970.
    pub at_ms: u64,
    /// The terminal's.
    pub size: Size,
}

/// A piece of raw output.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Output {
    /// The session.
    pub session: SessionId,
    /// The incarnation that printed it.
    pub incarnation: Incarnation,
    /// Of its first byte. If that is above `since`, what lies between is a gap.
    pub offset: Offset,
    /// At most 1 MiB.
    pub bytes: Bytes,
    /// The end of all output so far.
    pub head: Offset,
    /// Set if the program has ended and no output follows this.
    pub exit: Option<Exit>,
    /// With `times`, in order. Output that release 0.1.0 has recorded has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moments: Vec<Moment>,
}

/// Sets the size. A conflict while a client drives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Resize {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// The new size.
    pub size: Size,
}

/// Gives a session another name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Rename {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// The new name.
    pub name: Name,
}

/// Changes labels.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Label {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// An empty value removes its label.
    pub labels: BTreeMap<String, String>,
}

/// Supplies colours to report while no terminal drives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct SetColors {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Added to those that are known.
    pub colors: Colors,
}

/// Detaches all of a session's clients.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Detach {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
}

/// Signals a session's leader.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Signal {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// A name such as `SIGTERM`.
    pub signal: String,
}

/// Ends a session's processes, and closes it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Kill {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
}

/// Gives rows of a screen and its scrollback by number, with the cursor.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct GetRows {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// The screen's first row is 0, and the row above it -1. A number beyond the rows that there are means the nearest.
    #[serde(default)]
    pub first: i32,
    /// By default the screen's last.
    #[serde(default)]
    pub last: Option<i32>,
    /// Keeps colours, as SGR sequences. Each row ends with the default pen.
    #[serde(default)]
    pub ansi: bool,
}

/// Rows of a screen.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Rows {
    /// Each without its trailing blanks, unless it wraps or they lead to the cursor.
    pub rows: Vec<String>,
    /// The places in `rows` of those that wrap into the next.
    pub wrapped: Vec<u32>,
    /// How many rows there are above the screen.
    pub scrollback_rows: u32,
    /// The cursor's column, from 0.
    pub cursor_col: u16,
    /// Its row.
    pub cursor_row: u16,
    /// Whether the alternate screen is in view.
    pub alternate: bool,
}
