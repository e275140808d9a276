//! What only `ptykeep api` has: streams of events and of terminals, and the commands that work without control.
//!
//! The Rust client cannot call these, so its documentation hides them.

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;
use serde::{Deserialize, Serialize};

use super::{Error, Event, Exit, Launch, Session, Snapshot, Which};
use crate::name::Target;

/// Sends each event as `events.event`, in order and once, through control's restarts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Subscribe {
    /// The `seq` of the last event that the caller has; by default the log's last.
    pub since: Option<u64>,
    /// Only events that concern this app.
    pub app: Option<String>,
    /// Only the events of the session with this id, or of each that has had this name, and those of the daemons while
    /// one of these ran.
    pub session: Option<Target>,
    /// Only events of these types, unless it is empty. A type that control does not have is refused.
    pub types: Vec<String>,
}

/// Events will follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Subscription {
    /// Names it in notifications.
    pub subscription: u64,
    /// They begin after this `seq`.
    pub since: u64,
}

/// Ends a subscription. No notification of it follows the answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Unsubscribe {
    /// Which.
    pub subscription: u64,
}

/// The next event.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct EventNotice {
    /// The subscription.
    pub subscription: u64,
    /// The event.
    pub event: Event,
}

/// Events were missed, as they are no longer kept. Take a fresh listing; the subscription goes on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct EventsGap {
    /// The subscription.
    pub subscription: u64,
}

/// A subscription cannot go on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct EventsEnded {
    /// The subscription.
    pub subscription: u64,
    /// Why.
    pub error: Error,
}

/// Attaches to a session, and sends its screen and then its output as `terminal.*` notifications, through the restarts
/// of both daemons.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct AttachTerminal {
    /// Which.
    #[serde(flatten)]
    pub which: Which,
    /// Opens the session first.
    #[serde(default)]
    pub open: Option<Launch>,
    /// The caller will neither type, set the size nor answer queries.
    #[serde(default)]
    pub read_only: bool,
    /// The size that the caller wants while it drives.
    #[serde(default)]
    pub size: Option<Size>,
    /// Goes on from here, without a snapshot. It needs `incarnation`, and `open` is then ignored.
    #[serde(default)]
    pub offset: Option<Offset>,
    /// Gives output exactly as it was printed: cut anywhere, and with the queries that are another's to answer.
    #[serde(default)]
    pub raw: bool,
}

/// Output will follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct AttachedTerminal {
    /// Names this attachment in requests and notifications.
    pub terminal: u64,
    /// The session.
    pub session: Session,
}

/// Passes on what the caller's terminal emulator sends, keys and replies alike. Answers once the program's terminal has it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct WriteTerminal {
    /// Which.
    pub terminal: u64,
    /// The input.
    pub bytes: Bytes,
}

/// Sets the size that the caller wants while it drives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ResizeTerminal {
    /// Which.
    pub terminal: u64,
    /// The size.
    pub size: Size,
}

/// Holds one terminal's output back, or lets it flow again.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct PauseTerminal {
    /// Which.
    pub terminal: u64,
    /// Whether to hold it.
    pub paused: bool,
}

/// Lets go of a terminal, whose session goes on. No notification of it follows the answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct DetachTerminal {
    /// Which.
    pub terminal: u64,
}

/// Reset the terminal emulator, and paint this. It comes first, and after a gap.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct TerminalSnapshot {
    /// Which.
    pub terminal: u64,
    /// The screen.
    #[serde(flatten)]
    pub snapshot: Snapshot,
}

/// The next output. Unless it is `raw`, no character and no escape sequence of up to 8 KiB is cut.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct TerminalOutput {
    /// Which.
    pub terminal: u64,
    /// The output.
    pub bytes: Bytes,
    /// The `offset` with which to go on after these bytes.
    pub next: Offset,
}

/// The session has this size from here on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct TerminalSize {
    /// Which.
    pub terminal: u64,
    /// The size.
    pub size: Size,
}

/// Some output is no longer kept. A snapshot follows.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct TerminalGap {
    /// Which.
    pub terminal: u64,
    /// The first byte that was missed.
    pub from: Offset,
    /// The first that was not.
    pub to: Offset,
}

/// Input was being written when a host was killed. It arrived at most once.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct TerminalDoubt {
    /// Which.
    pub terminal: u64,
    /// How many bytes.
    pub count: u64,
}

/// The last notification of a terminal. With neither `exit` nor `error`, somebody has detached it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct TerminalEnded {
    /// Which.
    pub terminal: u64,
    /// The program has ended, and all its output has come.
    pub exit: Option<Exit>,
    /// The attachment cannot go on. This says nothing about the program.
    pub error: Option<Error>,
}

/// Starts control, unless it runs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Start {}

/// Stops control and starts it again, which reads config.toml.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Restart {}

/// Replaces the running daemons with the executable that serves this API, and the host beside it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Upgrade {
    /// Replaces the host even if the new one has the same version.
    pub host: bool,
    /// Replaces newer daemons too.
    pub downgrade: bool,
    /// Brings back the previous executables instead.
    pub rollback: bool,
    /// Only says what would happen.
    pub dry_run: bool,
}

/// What an upgrade did with one daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Replacement {
    /// The version before, if that executable still tells.
    pub from: Option<String>,
    /// The version on offer.
    pub to: String,
    /// Whether that one runs now.
    pub replaced: bool,
    /// Why not.
    pub reason: Option<String>,
    /// The executable on offer is, byte for byte, the one that was in use.
    #[serde(default)]
    pub identical: bool,
    /// How long it did not serve.
    pub paused_ms: Option<f64>,
}

/// What an upgrade did.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Upgraded {
    /// With control.
    pub control: Replacement,
    /// With the host.
    pub host: Replacement,
    /// The executables that were in use had been brought back by a rollback, which another would undo.
    #[serde(default)]
    pub was_rolled_back: bool,
    /// Nothing was changed.
    pub dry_run: bool,
}

/// Reads the daemons' logs, oldest line first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ListLogs {
    /// Only so many of the last lines.
    pub lines: Option<usize>,
}

/// A line of a daemon's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(hidden)]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct LogLine {
    /// When, in RFC 3339.
    pub time: String,
    /// `control` or `host`.
    pub daemon: String,
    /// For people.
    pub message: String,
}
