//! Decides each step of one queued input to a program that takes messages.
//!
//! A message goes in two writes. First comes a bracketed paste, which the agents' dialogs ignore. Enter, which would
//! answer a dialog, follows only if the program is still at rest; and, where its kind describes its input line, only
//! once the message shows there.

use std::fmt;

use ptykeep_api::ActivityState;
use ptykeep_migration::record::MessageRecord;
use ptykeep_shared::ring::Typing;

use super::waiting::{SILENT_SETTLE_MS, awaits_work};
use super::{InputLine, Tracker};

/// How long the state and the input line must have been as they are before anything is written.
const SETTLE_MS: u64 = 100;
/// The same before an agent's first message: it may show its input line before a dialog or its first prompt.
const FIRST_SETTLE_MS: u64 = 1000;
/// Between the paste and Enter. Agents take an Enter that follows at once for a part of the paste.
const PASTE_PAUSE_MS: u64 = 300;
/// A person who has pressed a key this recently is still typing.
const TYPING_PAUSE_MS: u64 = 1000;
/// A screen that has not shown the input line for so long is not merely being drawn.
const REDRAW_TIMEOUT_MS: u64 = 2000;
/// For work to prove that a paste was not swallowed.
const PROOF_TIMEOUT_MS: u64 = 3000;
/// A paste that an agent has read, and has not shown for so long, was dropped if the agent drops any.
const DROPPED_AFTER_MS: u64 = 5000;
/// After so many repeated writes of one message, its Enter is not pressed again.
const MOST_RETRIES: u32 = 5;
/// For a paste to show in the input line.
const ECHO_TIMEOUT_MS: u64 = 60_000;

/// Why input is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Starting,
    Working,
    Blocked,
    Background,
    Typing,
    NoInputLine,
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Hold::Starting => "the agent has not shown that it is ready: it is starting, or shows a dialog",
            Hold::Working => "the agent is working",
            Hold::Blocked => "the agent is blocked, and waits for an answer",
            Hold::Background => "the agent is not in the foreground",
            Hold::Typing => "somebody is typing a line",
            Hold::NoInputLine => "the agent shows a dialog, or its input line is not empty",
        })
    }
}

/// What to do now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Ask again in a moment.
    Pause,
    /// Ask again when something has changed.
    Hold(Hold),
    /// Write the text, for the first time or because a dialog has swallowed it.
    Write,
    /// Press Enter. With `needs_proof`, the message counts as submitted only if work follows.
    Enter { needs_proof: bool },
    /// The Enter was dropped, and the text is still in the input line: forget that Enter.
    Retry,
    /// Give up, for this reason.
    Fail(&'static str),
}

/// The session as it is now.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub tracker: &'a Tracker,
    pub message: &'a MessageRecord,
    /// The program that the input is for has the terminal.
    pub is_foreground: bool,
    /// Its kind describes its input line.
    pub has_input_line: bool,
    /// It may drop this message's paste. `line` is then `Other` while it has input to read.
    pub may_drop: bool,
    /// It may drop the Enter, or take it for a part of the paste, as it does when it is short of CPU time.
    pub may_miss_enter: bool,
    /// What is at the cursor. It need not be known while [`Delivery::needs_screen`] is false.
    pub line: InputLine,
    /// The cursor's row has no letter or digit before the cursor.
    pub is_row_blank: bool,
    pub typing: Option<Typing>,
    /// In milliseconds awake.
    pub now: u64,
}

impl Observation<'_> {
    fn has_typed_since(&self, time: u64) -> bool {
        self.typing.is_some_and(|typing| typing.at > time)
    }

    /// Whether a client has typed something that it has neither submitted nor erased, as far as its last key tells.
    fn has_draft(&self) -> bool {
        const ENDS_LINE: [u8; 4] = [b'\r', b'\n', 0x03, 0x15];
        let Some(typing) = self.typing.filter(|it| it.offset >= self.tracker.record().typing_consumed) else {
            return false;
        };
        typing.control_key.is_none_or(|key| !ENDS_LINE.contains(&key) && !self.is_row_blank)
    }
}

/// One input's way. Ask [`Delivery::step`], and tell it of each write that has been taken.
#[derive(Debug, Default)]
pub struct Delivery {
    pasted_at: Option<u64>,
    /// When Enter was taken, and whether the paste before it may have been swallowed.
    entered: Option<(u64, bool)>,
    /// A dialog has been open since the paste, so it may have swallowed that, and typing was for the dialog.
    met_dialog: bool,
    /// What was last at the cursor, and since when.
    line: Option<(InputLine, u64)>,
}

impl Delivery {
    /// Whether the next step depends on the screen.
    pub fn needs_screen(tracker: &Tracker) -> bool {
        !matches!(tracker.state(), ActivityState::Working | ActivityState::Blocked)
    }

    /// The paste has been taken. Saying so again changes nothing.
    pub fn handle_pasted(&mut self, now: u64) {
        if self.pasted_at.is_none() {
            *self = Delivery { pasted_at: Some(now), ..Delivery::default() };
        }
    }

    /// The Enter has been taken, and it is not certain that it submitted the message.
    pub fn handle_entered(&mut self, needs_proof: bool, now: u64) {
        self.entered.get_or_insert((now, needs_proof));
    }

    pub fn step(&mut self, seen: &Observation<'_>) -> Step {
        let (state, now) = (seen.tracker.state(), seen.now);
        let has_stopped = self.pasted_at.is_some() && seen.tracker.counts().stops > seen.message.counts.stops;
        self.met_dialog |= state == ActivityState::Blocked || has_stopped;
        let may_be_submitted: bool = seen.may_miss_enter && self.entered.is_some();
        if !self.met_dialog && !may_be_submitted && self.pasted_at.is_some_and(|at| seen.has_typed_since(at)) {
            return Step::Fail("somebody typed after it was pasted, so it was left in the input line for them");
        }
        let hold = match state {
            _ if !seen.is_foreground => Some(Hold::Background),
            ActivityState::Blocked => Some(Hold::Blocked),
            ActivityState::Working => Some(Hold::Working),
            ActivityState::Unknown if !seen.has_input_line => Some(Hold::Starting),
            _ if awaits_work(seen.tracker, now) => Some(Hold::Working),
            _ if !seen.has_input_line && seen.has_draft() => Some(Hold::Typing),
            _ => None,
        };
        if let Some(hold) = hold {
            self.line = None;
            return Step::Hold(hold);
        }
        let line_since = self.line.filter(|(line, _)| *line == seen.line).map_or(now, |(_, since)| since);
        self.line = Some((seen.line, line_since));
        let steady_for = now - line_since.max(seen.tracker.changed_at().min(now));
        let is_typing = seen.typing.is_some_and(|typing| now < typing.at + TYPING_PAUSE_MS);
        match self.pasted_at {
            None => Delivery::before_paste(seen, steady_for, is_typing),
            Some(_) if is_typing => Step::Hold(Hold::Typing),
            Some(pasted_at) => self.after_paste(seen, steady_for, now - pasted_at),
        }
    }

    fn before_paste(seen: &Observation<'_>, steady_for: u64, is_typing: bool) -> Step {
        let is_silent = seen.tracker.state() == ActivityState::Unknown;
        let is_first = seen.has_input_line && seen.tracker.record().submitted.is_none();
        match seen.line {
            InputLine::Other if seen.has_input_line && is_silent => Step::Hold(Hold::Starting),
            InputLine::Other if seen.has_input_line && is_typing => Step::Hold(Hold::Typing),
            InputLine::Other if seen.has_input_line && steady_for >= PASTE_PAUSE_MS => Step::Hold(Hold::NoInputLine),
            InputLine::Other if seen.has_input_line => Step::Pause,
            _ if is_typing => Step::Hold(Hold::Typing),
            _ if is_silent && steady_for < SILENT_SETTLE_MS => Step::Hold(Hold::Starting),
            _ if steady_for < if is_first { FIRST_SETTLE_MS } else { SETTLE_MS } => Step::Pause,
            _ => Step::Write,
        }
    }

    fn after_paste(&mut self, seen: &Observation<'_>, steady_for: u64, age: u64) -> Step {
        let paste_again = match seen.tracker.turns() > seen.message.turns {
            true => Step::Fail("the agent had a turn after it was pasted, so somebody else may have submitted it"),
            false => Step::Write,
        };
        match self.entered {
            Some((at, _)) if seen.now < at + PROOF_TIMEOUT_MS => return Step::Pause,
            Some((at, _)) if seen.may_miss_enter => {
                let may_retry: bool = seen.message.attempt < MOST_RETRIES && !seen.has_typed_since(at);
                return match seen.line {
                    InputLine::Message if may_retry && steady_for >= PROOF_TIMEOUT_MS => Step::Retry,
                    _ if seen.now < at + ECHO_TIMEOUT_MS => Step::Pause,
                    _ => Step::Fail("Enter was pressed, and no work has begun"),
                };
            }
            Some((_, true)) => return paste_again,
            Some((_, false)) => return Step::Fail("the host was killed while it pressed Enter, and no work has begun"),
            None => {}
        }
        match seen.line {
            _ if steady_for < PASTE_PAUSE_MS => Step::Pause,
            InputLine::Message => Step::Enter { needs_proof: seen.may_miss_enter },
            _ if !seen.has_input_line => Step::Enter { needs_proof: self.met_dialog },
            _ if steady_for < REDRAW_TIMEOUT_MS => Step::Pause,
            InputLine::Other => {
                self.met_dialog = true;
                Step::Hold(Hold::NoInputLine)
            }
            InputLine::Empty if seen.may_drop && steady_for < DROPPED_AFTER_MS => Step::Pause,
            InputLine::Empty if self.met_dialog || seen.may_drop => paste_again,
            InputLine::Empty if age < ECHO_TIMEOUT_MS => Step::Pause,
            InputLine::Empty => Step::Fail("it was pasted, and never showed in the agent's input line"),
        }
    }
}
