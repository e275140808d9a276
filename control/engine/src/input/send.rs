//! `session.send`: a message to an agent is queued and submitted when that is ready, and any other input is written at once.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Send, Sent};
use ptykeep_migration::record::{MessageRecord, PendingRecord};
use ptykeep_shared::ids::{ClientId, Offset, SessionId, stable_hash};
use ptykeep_shared::{planted, step};

use crate::hosts::find::Find;
use crate::input::write::{Guard, Writing};
use crate::input::{courier, encode};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::{foreground, queue, tracking};
use crate::record::Found;
use crate::state::State;
use crate::state::outbox::Task;
use crate::state::receipts::Remembered;
use crate::state::sends::{key_of_id, key_of_request};
use crate::state::storage::Commit;
use crate::state::waits::Topic;

/// A caller is told after this time that its message is still queued.
const SUBMIT_TIMEOUT_MS: u64 = 10_000;

/// Stops input that turns out to be a message after all. Who has the terminal is not known while a host is still being reached,
/// and may change while the input waits.
struct NotForAgent {
    found: Found,
    may_be_message: bool,
    is_for_agent: bool,
}

impl Guard for NotForAgent {
    fn is_wanted(&mut self, state: &mut State, observer: &mut dyn Observer) -> bool {
        // Once it is recorded as it is, it is no message.
        let may_be_message: bool = std::mem::take(&mut self.may_be_message);
        self.is_for_agent = may_be_message && foreground::recipient(state, observer, self.found.incarnation).is_some();
        if !self.is_for_agent {
            tracking::handle_input(state, self.found.id);
        }
        !self.is_for_agent
    }
}

enum Stage {
    Begin,
    Find(Find),
    Write(Box<Writing>, NotForAgent),
    /// Before a message is queued.
    Verify(Find),
    Queue(Found, Commit),
    /// Until the message is submitted or held, or this deadline.
    AwaitSubmission(Found, u64),
}

pub struct SendInput {
    input: Send,
    request: Option<String>,
    /// The key of the record of input that is written at once and has no id.
    by_request: String,
    /// The id that it is queued under if it is a message.
    message_id: String,
    stage: Stage,
}

impl SendInput {
    pub fn new(input: Send, request: Option<String>) -> SendInput {
        SendInput { input, request, by_request: String::new(), message_id: String::new(), stage: Stage::Begin }
    }

    fn begin(&mut self, state: &State) -> Result<Stage, Error> {
        encode::check_input(&self.input)?;
        let request: String = self.request.clone().unwrap_or_else(|| ClientId(state.ids.random()).to_string());
        self.by_request = key_of_request(&request);
        self.message_id =
            self.input.id.clone().unwrap_or_else(|| format!("m_{:016x}", stable_hash(request.as_bytes())));
        // A repeat goes to the same session, whatever has become of its name.
        let earlier: Option<SessionId> = state
            .receipts
            .session(self.request.as_ref())
            .or(state.sends.get(&self.by_request).map(|send| send.session));
        Ok(Stage::Find(Find::new(earlier.map_or(self.input.which.clone(), Into::into))))
    }

    fn is_message_known(&self, state: &State, found: Found) -> bool {
        let key: String = key_of_id(found.id, &self.message_id);
        state.queues.get(&key).is_some() || state.sends.get(&key).is_some()
    }

    /// Chooses between a message and a plain write. Input is no message once it has begun to be written as it is.
    fn choose(&self, state: &mut State, observer: &dyn Observer, found: Found) -> Stage {
        let by_id: Option<String> = self.input.id.as_ref().map(|id| key_of_id(found.id, id));
        let was_written: bool = by_id
            .iter()
            .chain([&self.by_request])
            .any(|key| state.sends.get(key).is_some_and(|send| send.submission.is_none()));
        let may_be_message: bool =
            !self.input.now && !was_written && encode::is_message(&self.input.text, &self.input.keys);
        if may_be_message && self.is_message_known(state, found) {
            return Stage::Queue(found, state.storage.demand_commit());
        }
        if may_be_message && foreground::recipient(state, observer, found.incarnation).is_some() {
            return Stage::Verify(Find::verified(found.pinned()));
        }
        step!("send-unaddressed");
        let key: String = match by_id {
            Some(key) if !planted!("forget-send-id") => key,
            _ => self.by_request.clone(),
        };
        Stage::Write(
            Box::new(Writing::new(found, key, self.input.clone())),
            NotForAgent { found, may_be_message, is_for_agent: false },
        )
    }

    fn queue_message(&self, state: &mut State, observer: &mut dyn Observer, found: Found) -> Result<(), Error> {
        let key: String = key_of_id(found.id, &self.message_id);
        queue::check_message(state, found.id, &self.input)?;
        queue::add(state, found.id, self.message_id.clone(), &self.input, 0)?;
        state.receipts.remember(self.request.as_ref(), Remembered::Session(found.id), &mut state.ids);
        // The agent may have ended just now, and its message must not reach the shell.
        if !courier::address_to_agent(state, observer, found, &key) {
            state.queues.make_message(&key, MessageRecord::default());
        }
        // A full disk keeps nobody from typing.
        state.outbox.start(Task::Deliver(found.id));
        Ok(())
    }

    fn outcome_of_message(&self, state: &mut State, found: Found) -> Result<Sent, Error> {
        queue::settle_delivered(state, found.id);
        let (id, key): (&String, String) = (&self.message_id, key_of_id(found.id, &self.message_id));
        if let Some(send) = state.sends.get(&key) {
            return Ok(Sent {
                offset: send.offset,
                incarnation: send.incarnation,
                queued: false,
                message_id: Some(id.clone()),
            });
        }
        let input: &PendingRecord =
            state.queues.get(&key).ok_or_else(|| Code::Conflict.error("the message has been cancelled"))?;
        if let Some(why) = queue::held_because(state, input) {
            return Err(
                Code::Failed.error(format!("the message {id:?} was not submitted: {why}. See `ptykeep pending`"))
            );
        }
        if let Some(why) = state.storage.failure() {
            return Err(Code::OutcomeUnknown.error(format!("{why}. The message stays queued only while control runs")));
        }
        let offset: Offset = input.message.as_ref().map(|message| message.offset).unwrap_or_default();
        Ok(Sent { offset, incarnation: input.incarnation, queued: true, message_id: Some(id.clone()) })
    }
}

impl Job for SendInput {
    type Output = Result<Sent, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Begin => self.begin(state)?,
                Stage::Find(find) => {
                    let found: Found = ready!(find.poll(state, observer))?;
                    self.choose(state, observer, found)
                }
                Stage::Write(writing, guard) => {
                    let result: Result<Sent, Error> = ready!(writing.poll(state, observer, guard));
                    if !guard.is_for_agent {
                        return Poll::Ready(result);
                    }
                    let found: Found = guard.found;
                    self.choose(state, observer, found)
                }
                Stage::Verify(find) => {
                    let found: Found = ready!(find.poll(state, observer))?;
                    if !self.is_message_known(state, found) {
                        self.queue_message(state, observer, found)?;
                    }
                    Stage::Queue(found, state.storage.demand_commit())
                }
                Stage::Queue(found, commit) => {
                    // The outcome says so if the message is still queued and has not been stored.
                    let _ = ready!(state.stored(*commit));
                    Stage::AwaitSubmission(*found, state.now.awake + SUBMIT_TIMEOUT_MS)
                }
                &mut Stage::AwaitSubmission(found, deadline) => {
                    let is_next: bool =
                        queue::next_input(state, found.id).is_some_and(|next| next.id == self.message_id);
                    if is_next && queue::hold(state, found.id).is_none() && !state.has_passed(deadline) {
                        return state.wait_for(Topic::Session(found.id));
                    }
                    return Poll::Ready(self.outcome_of_message(state, found));
                }
            };
        }
    }

    fn ends_with_request(&self) -> bool {
        !matches!(&self.stage, Stage::Write(writing, _) if writing.is_recorded())
    }
}
