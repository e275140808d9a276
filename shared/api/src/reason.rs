//! Why something was done, as events give it. Each reason's text says what it means.

use std::fmt;

use ptykeep_shared::ids::Incarnation;
use serde::{Serialize, Serializer};

use crate::limits::Limit;

/// The `reason` of an event. It is logged as its text, which is for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    AgentProcessEnded,
    AgentNotRunning,
    AssumedStopped,
    AppIsRestoring,
    AppHasRestored,
    BarrierExpired,
    ClaimExpired,
    Unreferenced,
    Closed,
    NameTaken,
    NameTakenByRecovered,
    Requested,
    Shutdown,
    UndoWindowPassed,
    ClosedAndExited,
    ClosedAndForeign,
    ListedLongEnough,
    RingOverrun,
    AgentWasReady,
    EndedBeforeHost,
    EndedBeforeMachine,
    InventoryComplete,
    InventoryPartial,
    InventoryUnreadable,
    InventoryTooLarge,
    InInventory,
    NotInInventory,
    Duplicate,
    NoRecord,
    StoreDamaged,
    Opened,
    Undone,
    AppClosed,
    AgentSync,
    Focused,
    FocusedLongestAgo,
    EarlierWindowHasRoom,
    TooManyPanes,
    RestedLongEnough,
    /// Queued input was sent after this many milliseconds without output.
    Quiet(u64),
    /// History was dropped to stay within this limit.
    DroppedForRoom(Dropped, Limit),
    /// Something has failed, with this message.
    Failure(String),
}

/// What was dropped from a session's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    /// The oldest output.
    Output,
    /// The oldest output, and the lines above the screen.
    Scrollback,
    /// History of this earlier incarnation.
    Earlier(Incarnation),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Reason::AgentProcessEnded => "its process has ended",
            Reason::AgentNotRunning => "its agent is not running",
            Reason::AssumedStopped => "a restore was told so",
            Reason::AppIsRestoring => "the app is restoring its views",
            Reason::AppHasRestored => "the app has restored its views",
            Reason::BarrierExpired => "its deadline has passed",
            Reason::ClaimExpired => "its host answers, and has not started it in a minute",
            Reason::Unreferenced => "it has no view and no client",
            Reason::Closed => "it was closed",
            Reason::NameTaken => "a new session took its name",
            Reason::NameTakenByRecovered => "a newer session has its name",
            Reason::Requested => "requested",
            Reason::Shutdown => "shutdown",
            Reason::UndoWindowPassed => "it was closed, and its undo window has passed",
            Reason::ClosedAndExited => "it is closed, has exited, and its undo window has passed",
            Reason::ClosedAndForeign => "it is closed, its undo window has passed, and its processes are not ours",
            Reason::ListedLongEnough => "it exited, and has been listed for long enough",
            Reason::RingOverrun => "it left the ring before control had read it",
            Reason::AgentWasReady => "the agent was ready",
            Reason::EndedBeforeHost => "it ended just before its host died",
            Reason::EndedBeforeMachine => "it ended just before the machine went down",
            Reason::InventoryComplete => "its inventory is complete",
            Reason::InventoryPartial => "its inventory is partial",
            Reason::InventoryUnreadable => "its inventory is unreadable",
            Reason::InventoryTooLarge => "its inventory did not fit",
            Reason::InInventory => "its app's inventory lists it",
            Reason::NotInInventory => "a complete inventory does not list it",
            Reason::Duplicate => "it is a duplicate",
            Reason::NoRecord => "its host holds it, and the store had no record",
            Reason::StoreDamaged => "the store was damaged",
            Reason::Opened => "it was opened",
            Reason::Undone => "its close was undone",
            Reason::AppClosed => "its app closed it",
            Reason::AgentSync => {
                "agent sync: it is an agent of this workspace's project, or has waited for the barrier"
            }
            Reason::Focused => "it was focused",
            Reason::FocusedLongestAgo => "it was focused longest ago",
            Reason::EarlierWindowHasRoom => "an earlier window has room",
            Reason::TooManyPanes => "its window had too many panes",
            Reason::RestedLongEnough => "it had been at rest for `sleep_after`",
            Reason::Quiet(milliseconds) => return write!(f, "the output was quiet for {milliseconds} ms"),
            Reason::DroppedForRoom(what, limit) => return write!(f, "{what} to make room {limit}"),
            Reason::Failure(message) => message,
        })
    }
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Dropped::Output => f.write_str("it was dropped"),
            Dropped::Scrollback => f.write_str("it was dropped with the scrollback"),
            Dropped::Earlier(incarnation) => write!(f, "history of the earlier incarnation {incarnation} was dropped"),
        }
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
