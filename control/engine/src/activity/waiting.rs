//! When a wait for a state or a turn is over.

use ptykeep_api::ActivityState::{self, Blocked, Done, Error, Idle, Unknown, Working};
use ptykeep_migration::record::Submission;
use ptykeep_shared::ids::Offset;

use super::Tracker;

/// The same while only the input line says that an agent is ready.
pub(super) const SILENT_SETTLE_MS: u64 = 3000;

/// How long a program may take to begin work on a message. Until then, its old state says nothing.
const START_TIMEOUT_MS: u64 = 3000;
/// The same if work is certain to follow. On a busy machine, agents take many seconds.
const CERTAIN_START_TIMEOUT_MS: u64 = 60_000;
/// How long a turn is waited for in an agent that shows no state at all.
const SILENCE_TIMEOUT_MS: u64 = 10_000;

/// An agent may report the end of a turn before it has drawn that. Its empty input line is waited for this long, so that the
/// caller can read the answer.
pub const REDRAW_MS: u64 = 3000;

pub fn may_be_drawing(tracker: &Tracker, now: u64) -> bool {
    tracker.state() == Done && now < tracker.changed_at() + REDRAW_MS
}

/// Whether a message has just been submitted, and the program has not reacted yet.
pub(super) fn awaits_work(tracker: &Tracker, now: u64) -> bool {
    let timeout = |it: Submission| if it.is_certain { CERTAIN_START_TIMEOUT_MS } else { START_TIMEOUT_MS };
    let is_fresh = |it: Submission| it.before == tracker.counts() && now < it.at + timeout(it);
    tracker.record().submitted.is_some_and(is_fresh)
}

/// Whether the state is one of `states`, or has become one after the offset `since`.
pub fn has_been_in(tracker: &Tracker, states: &[ActivityState], since: Offset, now: u64) -> bool {
    let was_entered = |state: &ActivityState| tracker.record().entered.get(state).is_some_and(|&at| at > since);
    (states.contains(&tracker.state()) && !awaits_work(tracker, now)) || states.iter().any(was_entered)
}

/// Whether nothing more will happen until somebody acts. An agent that has reported nothing is judged by since when it
/// has shown its empty input line.
pub fn is_settled(tracker: &Tracker, has_queue: bool, empty_since: Option<u64>, now: u64) -> bool {
    let is_ready = empty_since.is_some_and(|since| now >= since + SILENT_SETTLE_MS);
    match tracker.state() {
        Blocked => true,
        Idle | Done | Error => !has_queue && !awaits_work(tracker, now),
        Unknown => is_ready && !has_queue && !awaits_work(tracker, now),
        Working => false,
    }
}

/// How far the turn of a submitted message has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TurnProgress {
    Running,
    /// It has ended or is blocked, or the message was a command that began none.
    Stopped,
    /// The agent shows no state, so its end cannot be seen.
    Unseen,
}

pub fn turn_progress(tracker: &Tracker, submission: Submission, now: u64) -> TurnProgress {
    let (counts, age) = (tracker.counts(), now.saturating_sub(submission.at));
    let has_not_begun = counts == submission.before;
    let began_nothing = has_not_begun && submission.is_command && age >= START_TIMEOUT_MS;
    if began_nothing || (counts.stops > submission.before.stops && tracker.state() != Unknown) {
        TurnProgress::Stopped
    } else if tracker.state() == Unknown && (!has_not_begun || age >= SILENCE_TIMEOUT_MS) {
        TurnProgress::Unseen
    } else {
        TurnProgress::Running
    }
}
