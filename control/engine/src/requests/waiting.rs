//! The waits that go by records and trackers. A wait for text reads the history, and is the shell's.

use std::task::{Poll, ready};

use ptykeep_api::{ActivityState, Code, Error};
use ptykeep_migration::record::{SessionRecord, Submission};
use ptykeep_shared::ids::{Offset, SessionId};

use crate::activity;
use crate::activity::{Tracker, TurnProgress};
use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::{foreground, queue, signs};
use crate::record::Found;
use crate::state::State;
use crate::state::sends::key_of_id;
use crate::state::waits::Topic;

/// tmux tells of no exit by itself, and an agent's failure to react is no change, so these are looked for this often.
const RECHECK_MS: u64 = 500;

pub enum Condition {
    Exit,
    /// It has been in one of these states since this offset.
    State(Vec<ActivityState>, Offset),
    /// The turn that the message with this id began has ended or is blocked.
    Turn(String),
    Settled,
}

fn has_turn_stopped(state: &State, session: SessionId, id: &str, tracker: &Tracker) -> Result<bool, Error> {
    let key: String = key_of_id(session, id);
    if let Some(input) = state.queues.get(&key) {
        let failed = |why: String| Err(Code::Failed.error(format!("the message {id:?} was not submitted: {why}")));
        return queue::held_because(state, input).map_or(Ok(false), failed);
    }
    let submission: Option<Submission> = state.sends.get(&key).and_then(|send| send.submission);
    let submission: Submission =
        submission.ok_or_else(|| Code::NotFound.error(format!("there is no message {id:?}, or it was cancelled")))?;
    match activity::turn_progress(tracker, submission, state.now.awake) {
        TurnProgress::Running => Ok(false),
        TurnProgress::Stopped => Ok(true),
        TurnProgress::Unseen => {
            Err(Code::Unverifiable.error("the message was submitted, and the agent shows no state"))
        }
    }
}

fn is_still_drawing(state: &State, observer: &mut dyn Observer, found: Found) -> bool {
    let Some(record) = state.find(&found.pinned()).ok().filter(|record| record.run.ended.is_none()) else {
        return false;
    };
    state.with_tracker(record, |tracker| activity::may_be_drawing(tracker, state.now.awake))
        && foreground::signals_of(state, observer, record.run.incarnation).is_some_and(|it| it.has_input_line())
        && !signs::shows_empty_input(state, observer, record.run.incarnation)
}

/// Gives whether the condition came about in time.
pub struct AwaitCondition {
    found: Found,
    condition: Condition,
    timeout_ms: Option<u64>,
    began: Option<u64>,
    /// The condition has come about, and only the agent's screen is waited for.
    happened: bool,
    /// Since when an agent that reports no state has shown its empty input line.
    empty_since: Option<u64>,
    /// The question to its tmux server, and when the next is due.
    verify: Option<Verify>,
    next_verify: u64,
}

impl AwaitCondition {
    pub fn new(found: Found, condition: Condition, timeout_ms: Option<u64>) -> AwaitCondition {
        AwaitCondition {
            found,
            condition,
            timeout_ms,
            began: None,
            happened: false,
            empty_since: None,
            verify: None,
            next_verify: 0,
        }
    }

    fn has_happened(&mut self, state: &State, observer: &mut dyn Observer) -> Result<bool, Error> {
        let (record, now): (&SessionRecord, u64) = (state.find(&self.found.pinned())?, state.now.awake);
        let has_ended: bool = record.run.ended.is_some();
        let happened: bool = match &self.condition {
            Condition::Exit => has_ended,
            Condition::State(states, since) => {
                state.with_tracker(record, |tracker| activity::has_been_in(tracker, states, *since, now))
            }
            Condition::Turn(id) => {
                state.with_tracker(record, |tracker| has_turn_stopped(state, record.id, id, tracker))?
            }
            Condition::Settled => {
                let is_silent: bool = state.with_tracker(record, Tracker::state) == ActivityState::Unknown;
                let is_empty: bool = is_silent && signs::shows_empty_input(state, observer, self.found.incarnation);
                self.empty_since = is_empty.then(|| self.empty_since.unwrap_or(now));
                let has_queue: bool = queue::next_input(state, record.id).is_some();
                has_ended
                    || state
                        .with_tracker(record, |tracker| activity::is_settled(tracker, has_queue, self.empty_since, now))
            }
        };
        if has_ended && !happened {
            Err(Code::Ended.error(format!("{} has exited", record.name)))
        } else {
            Ok(happened)
        }
    }
}

impl Job for AwaitCondition {
    type Output = Result<bool, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        let (id, began): (SessionId, u64) = (self.found.id, *self.began.get_or_insert(state.now.awake));
        let is_pane: bool = state.sessions.get(id).is_some_and(|record| record.run.pane().is_some());
        if is_pane && state.now.awake >= self.next_verify {
            ready!(self.verify.get_or_insert_with(|| Verify::new(Scope::Panes(vec![id]))).poll(state, observer));
            (self.verify, self.next_verify) = (None, state.now.awake + RECHECK_MS);
        }
        let happened: bool = self.happened || self.has_happened(state, observer)?;
        let is_for_rest: bool = matches!(self.condition, Condition::Turn(_) | Condition::Settled);
        let is_over: bool = happened && !(is_for_rest && is_still_drawing(state, observer, self.found));
        self.happened = happened;
        if is_over || self.timeout_ms.is_some_and(|timeout| state.has_passed(began.saturating_add(timeout))) {
            return Poll::Ready(Ok(happened));
        }
        if is_pane || !matches!(self.condition, Condition::Exit) {
            state.waits.add_time(state.now.awake + RECHECK_MS);
        }
        state.wait_for(Topic::Session(id))
    }

    fn ends_with_request(&self) -> bool {
        true
    }
}
