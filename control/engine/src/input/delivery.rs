//! Delivers a session's queue, one input after the other.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Sent};
use ptykeep_migration::record::PendingRecord;
use ptykeep_shared::ids::SessionId;

use crate::input::courier::Courier;
use crate::input::message::MessageDelivery;
use crate::input::quiet::Quiet;
use crate::input::write::{Guard, Writing};
use crate::input::{courier, message, write};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::{queue, tracking};
use crate::record::Found;
use crate::state::State;

/// Has queued input written only while it is the next, and is not for an agent.
struct StillNext<'a>(&'a PendingRecord);

impl StillNext<'_> {
    fn is_next(&self, state: &State) -> bool {
        queue::next_input(state, self.0.session).is_some_and(|next| next.order == self.0.order)
    }
}

impl Guard for StillNext<'_> {
    fn is_wanted(&mut self, state: &mut State, observer: &mut dyn Observer) -> bool {
        let found: Found = Found { id: self.0.session, incarnation: self.0.incarnation };
        // An agent may have come into the foreground meanwhile. The line that resumes one is for the shell.
        let is_for_shell: bool = self.0.id == queue::id_of_resume_line(found.incarnation);
        let is_wanted: bool =
            self.is_next(state) && (is_for_shell || !courier::address_to_agent(state, observer, found, &self.0.key));
        if is_wanted {
            tracking::handle_input(state, found.id);
        }
        is_wanted
    }
}

enum Stage {
    /// Take the next input at this time.
    Next(u64),
    AwaitQuiet(PendingRecord, Quiet),
    Write(PendingRecord, Writing),
    AwaitAgent(PendingRecord),
    Message(MessageDelivery),
}

/// Ends when nothing in the queue can be sent any more.
pub struct QueueDelivery {
    id: SessionId,
    stage: Stage,
}

impl QueueDelivery {
    pub fn new(id: SessionId) -> QueueDelivery {
        QueueDelivery { id, stage: Stage::Next(0) }
    }
}

fn begin(state: &State, input: PendingRecord) -> Stage {
    if input.message.is_some() {
        return Stage::AwaitAgent(input);
    }
    // What a control before this one has begun to send goes on at once.
    if state.sends.get(&input.key).is_some() {
        let writing: Writing = write::of_queued(&input);
        return Stage::Write(input, writing);
    }
    let quiet: Quiet = Quiet::new(Found { id: input.session, incarnation: input.incarnation }, input.idle_ms, None);
    Stage::AwaitQuiet(input, quiet)
}

/// Takes the input off the queue if its write has come to an end. Gives whether it has.
fn settle_write(state: &mut State, input: &PendingRecord, result: Result<Sent, Error>) -> bool {
    let stays: bool = match &result {
        _ if state.queues.get(&input.key).is_some_and(|input| input.message.is_some()) => true,
        // It is tried again, or is held because its program has gone.
        Err(Error { code: Code::Unverifiable, .. } | Error { code: Code::Ended, count: Some(0), .. }) => true,
        Err(Error { count: None, .. }) => !StillNext(input).is_next(state),
        _ => false,
    };
    if !stays {
        queue::handle_delivery(state, &input.key, result.err().map(|error| error.message));
    }
    !stays
}

impl Job for QueueDelivery {
    type Output = ();

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Next(at) if !state.has_passed(*at) => return Poll::Pending,
                Stage::Next(_) => {
                    queue::settle_delivered(state, self.id);
                    let Some(input) = queue::next_input(state, self.id).cloned() else {
                        state.queues.end_delivery(self.id);
                        return Poll::Ready(());
                    };
                    begin(state, input)
                }
                Stage::AwaitQuiet(input, _) if !StillNext(input).is_next(state) => Stage::Next(0),
                Stage::AwaitQuiet(input, quiet) => {
                    // The write finds out what is wrong with a session that cannot be waited for.
                    let _ = ready!(quiet.poll(state, observer));
                    Stage::Write(input.clone(), write::of_queued(input))
                }
                Stage::Write(input, writing) => {
                    let result: Result<Sent, Error> = ready!(writing.poll(state, observer, &mut StillNext(input)));
                    Stage::Next(if settle_write(state, input, result) { 0 } else { state.now.awake + message::POLL_MS })
                }
                Stage::AwaitAgent(input) => {
                    let courier: Courier = ready!(message::await_agent(state, observer, input));
                    Stage::Message(MessageDelivery::new(state, input, courier))
                }
                Stage::Message(delivery) => {
                    ready!(delivery.poll(state, observer));
                    Stage::Next(0)
                }
            };
        }
    }
}
