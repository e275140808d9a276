//! What the engine may look at during a step.
//!
//! These facts change under its feet, and some decisions need them at the last moment: a message's Enter must not
//! follow a dialog. Each is in memory or in the kernel's process table, so no look touches a user's files or waits for
//! a program. Anything that may is a [`Probe`](crate::effect::Probe).

use ptykeep_api::Error;
use ptykeep_screen::{CursorText, Modes};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, Incarnation, Offset};
use ptykeep_shared::ring::{Launch, Typing};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::ProcessId;

/// The header of a ring that control holds.
#[derive(Clone, Copy, Debug)]
pub struct RingState {
    /// Its last mark is the exit. This is read before `launch`, which is then final.
    pub has_ended: bool,
    /// Its leader has ended. The last output may yet follow.
    pub has_status: bool,
    pub launch: Launch,
    pub leader: ProcessId,
    /// When the leader ended, in the unit of a process's start time.
    pub ended_at: u64,
    pub size: Size,
    pub has_driver: bool,
    pub head: Offset,
    /// In milliseconds awake.
    pub last_output: Option<u64>,
    pub typing: Option<Typing>,
    /// How far control's own latest input has come.
    pub input: Option<InputCount>,
}

/// The count in a ring's slot 0.
#[derive(Clone, Copy, Debug)]
pub struct InputCount {
    pub writer: ClientId,
    pub taken: u64,
    /// How many of those bytes were in flight when a host was killed.
    pub doubtful: u64,
}

/// How a terminal's driver treats input.
#[derive(Clone, Debug, Default)]
pub struct LineDiscipline {
    /// Its erase character is BS, and not DEL.
    pub erases_with_bs: bool,
    /// Set in canonical mode.
    pub canonical: Option<Canonical>,
    /// A client has been attached, and may have typed a part of the line.
    pub has_other_writers: bool,
}

/// The settings of canonical mode.
#[derive(Clone, Debug)]
pub struct Canonical {
    /// The bytes that end or discard a line.
    pub line_ends: Vec<u8>,
    pub longest_line: usize,
}

/// How long a screen may take to catch up with the output.
#[derive(Clone, Copy, Debug)]
pub enum Effort {
    /// The look is repeated soon anyway.
    Glance,
    /// Somebody waits for what follows from it.
    Answer,
}

pub trait Observer {
    /// There is none unless control holds the terminal.
    fn ring(&self, incarnation: Incarnation) -> Option<RingState>;
    /// The copy of its session's record that a ring carries.
    fn note(&self, incarnation: Incarnation) -> Option<Vec<u8>>;
    /// The end of the output that has been taken from a ring.
    fn output_end(&mut self, incarnation: Incarnation) -> Offset;
    /// Whether a ring has output or marks that have not been taken.
    fn is_behind(&self, incarnation: Incarnation) -> bool;
    /// The output from an offset on, or its last 64 KiB if that is less.
    fn printed_since(&mut self, incarnation: Incarnation, since: Offset) -> Vec<u8>;
    fn modes(&mut self, incarnation: Incarnation) -> Modes;
    /// The screen around the cursor, and the offset that it shows.
    fn cursor_text(&mut self, incarnation: Incarnation, effort: Effort) -> (CursorText, Offset);
    fn last_line(&mut self, incarnation: Incarnation) -> String;
    fn line_discipline(&self, incarnation: Incarnation) -> LineDiscipline;
    /// Whether the program has read all that has been written to its terminal. It has, where that cannot be seen.
    fn has_read_input(&self, incarnation: Incarnation) -> bool;
    /// The process group that has a terminal, or else its leader.
    fn foreground_group(&self, incarnation: Incarnation) -> Option<u32>;
    /// An error if control has no descriptors for one terminal more than `running`.
    fn check_room_for_terminal(&self, running: usize) -> Result<(), Error>;

    fn is_running(&self, process: ProcessId) -> bool;
    /// Whether a shell sleeps, waits for no child, and is in no command that `run` has given it.
    fn waits_for_input(&self, pid: u32) -> bool;
    fn has_group_ended(&self, group: u32) -> bool;
    fn is_in_group(&self, pid: u32, group: u32) -> bool;
    fn name_of(&self, pid: u32) -> Option<String>;
    fn command_line(&self, pid: u32) -> Vec<String>;
    fn directory_of(&self, pid: u32) -> Option<Bytes>;
    /// The program that a group is running, if its leader is a shell script.
    fn job_of(&self, group: u32) -> Option<ProcessId>;
}
