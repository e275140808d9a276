//! The records of what a session's program is doing, and of messages to it.

use std::collections::BTreeMap;

use ptykeep_api::{ActivityState, AttentionKind};
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::sys::ProcessId;
use serde::{Deserialize, Serialize};

use crate::unknown::Unknown;

/// All that is known of a session's activity. Programs report only changes, so it cannot be asked for again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ActivityRecord {
    /// How often work has ended, in all incarnations.
    pub turns: u64,
    /// How often work has begun and stopped, in all incarnations.
    pub counts: WorkCounts,
    /// The call for attention that nobody has seen.
    pub attention: Option<AttentionRecord>,
    /// The incarnation that the rest is about.
    pub incarnation: Option<Incarnation>,
    /// Output up to here has been applied.
    pub offset: Offset,
    /// The process group that the evidence came from.
    pub reporter: Option<Reporter>,
    /// The OSC 7501 records by id. The root's id is empty.
    pub program: BTreeMap<String, Status>,
    /// What the window title says.
    pub title: Option<Status>,
    /// What a hook last said.
    pub hook: Option<Status>,
    /// When the state began, in milliseconds since 1970.
    pub since: Option<u64>,
    /// The offset at which each state last began.
    pub entered: BTreeMap<ActivityState, Offset>,
    /// Work has begun, and has not ended.
    pub in_turn: bool,
    /// The reporter has been given input.
    pub prompted: bool,
    /// What was typed before this offset has been submitted, or has answered a dialog.
    pub typing_consumed: Offset,
    /// The last message that was submitted.
    pub submitted: Option<Submission>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// Tells whether work has begun or stopped since some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkCounts {
    /// How often a program at rest began to work, or was blocked.
    pub starts: u64,
    /// How often a program came to rest after that, or was blocked.
    pub stops: u64,
}

/// The process group that was in the foreground when a report came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reporter {
    /// Its id.
    pub group: u32,
    /// It is an interactive shell.
    pub is_shell: bool,
    /// The program that it was running at its first report, if it is a shell script.
    pub job: Option<ProcessId>,
}

/// One report of a state.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    /// The state.
    pub state: ActivityState,
    /// What a blocked program asks for.
    pub kind: Option<String>,
    /// A short heading.
    pub title: Option<String>,
    /// The program's words.
    pub message: Option<String>,
    /// From 0 to 100.
    pub progress: Option<u8>,
}

/// A call for attention.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttentionRecord {
    /// What happened.
    pub kind: AttentionKind,
    /// Its heading.
    pub title: String,
    /// Its text.
    pub body: String,
    /// When, in milliseconds since 1970.
    pub time: u64,
    /// Typing clears it once the output has reached this offset.
    pub offset: Offset,
    /// If it did not come in the output: typing clears it only after this time, in milliseconds awake.
    #[serde(default)]
    pub awake: Option<u64>,
}

/// The Enter that submitted a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Submission {
    /// The session's counts just before it.
    pub before: WorkCounts,
    /// When, in milliseconds awake.
    pub at: u64,
    /// It was a command of the agent's own, which need not begin a turn.
    pub is_command: bool,
    /// It was seen in the input line of an agent that shows its state, so work will follow, however late.
    pub is_certain: bool,
}

/// Queued input that is for an agent, and how far its delivery has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MessageRecord {
    /// The quiet that it waits for, in milliseconds.
    pub quiet_ms: u64,
    /// The process group that it is for, once that is known.
    pub group: Option<u32>,
    /// The program that it is for, if that group is a shell script which goes on after it.
    pub job: Option<ProcessId>,
    /// The output offset when it was queued.
    pub offset: Offset,
    /// How many pastes a dialog has swallowed.
    pub attempt: u32,
    /// The session's turns when this attempt's paste began.
    pub turns: u64,
    /// Its counts at that time.
    pub counts: WorkCounts,
    /// This attempt's paste has been taken.
    pub pasted: bool,
    /// Set before this attempt's Enter is written.
    pub submission: Option<Submission>,
    /// A dialog may have swallowed the paste, so the Enter counts only if work follows it.
    pub needs_proof: bool,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}
