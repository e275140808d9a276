//! Delivers one queued input to an agent, in the steps that its [`Courier`] gives.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error, Send, Sent};
use ptykeep_migration::record::{MessageRecord, PendingRecord, SendRecord};
use ptykeep_shared::ids::Offset;

use crate::activity::{Hold, Step};
use crate::effect::{Effect, Probe, ProbeId};
use crate::input::courier::{Courier, LinePace, StepGuard};
use crate::input::write::Writing;
use crate::input::{courier, write};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::foreground::Recipient;
use crate::policy::{foreground, queue, tracking};
use crate::record::Found;
use crate::state::State;
use crate::state::sends::{Part, key_of_part};
use crate::state::waits::Topic;

/// Between two looks at a session whose input is about to go on.
pub const POLL_MS: u64 = 25;
/// Between two looks at one whose input is held, unless it prints. A change of foreground is not announced.
const HELD_POLL_MS: u64 = 1000;

/// Notes why a session's next input is held, or that it is not.
fn set_hold(state: &mut State, input: &PendingRecord, hold: Option<Hold>) {
    if state.queues.set_hold(input, hold) {
        state.waits.wake(Topic::Session(input.session));
    }
}

/// Gives the input's courier once its agent has the terminal, or there is no more reason to wait for that.
pub(crate) fn await_agent(state: &mut State, observer: &dyn Observer, input: &PendingRecord) -> Poll<Courier> {
    let is_next: bool = queue::next_input(state, input.session).is_some_and(|next| next.order == input.order);
    let own: Option<u32> = input.message.as_ref().and_then(|message| message.group);
    let hold: Option<Hold> = match foreground::recipient(state, observer, input.incarnation) {
        _ if !is_next
            || input.message.as_ref().is_some_and(|message| courier::has_recipient_ended(observer, message)) =>
        {
            None
        }
        Some(Recipient::Group(group)) if own.is_none_or(|own| own == group) => None,
        Some(Recipient::Expected) => Some(Hold::Starting),
        _ => Some(Hold::Background),
    };
    set_hold(state, input, hold);
    if hold.is_none() {
        return Poll::Ready(Courier::new(state, observer, input));
    }
    state.waits.add_time(state.now.awake + HELD_POLL_MS / 4);
    Poll::Pending
}

struct GuardedWrite {
    writing: Writing,
    step: Option<Step>,
    pace: Option<LinePace>,
    /// The paste had been taken before this write.
    was_pasted: bool,
}

enum Stage {
    Pause(u64),
    /// The input is held: look again after `earliest` if the output has moved on from `end`, and at `latest` in any case.
    AwaitOutput {
        end: Option<Offset>,
        earliest: u64,
        latest: u64,
    },
    ReadRing(ProbeId),
    Write(Box<GuardedWrite>),
}

/// Ends when the input has been delivered, has failed, or is no longer the next.
pub struct MessageDelivery {
    found: Found,
    key: String,
    courier: Courier,
    began: u64,
    stage: Stage,
}

impl MessageDelivery {
    pub fn new(state: &State, input: &PendingRecord, courier: Courier) -> MessageDelivery {
        let found: Found = Found { id: input.session, incarnation: input.incarnation };
        MessageDelivery { found, key: input.key.clone(), courier, began: state.now.awake, stage: Stage::Pause(0) }
    }

    /// An error says why the input fails.
    fn take_step(
        &mut self,
        state: &mut State,
        observer: &mut dyn Observer,
        input: &PendingRecord,
    ) -> Result<Stage, String> {
        let (message, now): (MessageRecord, u64) = (input.message.clone().unwrap_or_default(), state.now.awake);
        let earlier: Option<&SendRecord> = state.sends.get(&input.key).or(state.sends.part(input, Part::Paste));
        // What a control before this one has begun to write goes on at once.
        if !message.pasted && earlier.is_some_and(|it| it.taken > 0) {
            set_hold(state, input, None);
            return self.write_text(state, observer, input, None);
        }
        let step: Step = self.courier.step(state, observer);
        set_hold(state, input, if let Step::Hold(hold) = step { Some(hold) } else { None });
        let last_output: u64 = observer.ring(input.incarnation).and_then(|ring| ring.last_output).unwrap_or(0);
        let quiet_at: u64 = last_output.max(self.began).saturating_add(message.quiet_ms);
        Ok(match step {
            Step::Fail(why) => return Err(why.to_owned()),
            Step::Write | Step::Retry if message.pasted => {
                self.courier.begin_new_attempt(state, step == Step::Retry);
                Stage::Pause(now)
            }
            Step::Write if now < quiet_at => Stage::Pause(quiet_at.min(now + HELD_POLL_MS)),
            Step::Write => self.write_text(state, observer, input, Some(step))?,
            Step::Enter { .. } => {
                state.outbox.push(Effect::WatchAgent(self.found.id));
                let enter: Send = Send::new(self.found.pinned()).keys(input.keys.clone());
                let writing: Writing = Writing::new(self.found, key_of_part(input, Part::Enter), enter);
                Stage::Write(Box::new(GuardedWrite {
                    writing,
                    step: Some(step),
                    pace: None,
                    was_pasted: message.pasted,
                }))
            }
            Step::Pause | Step::Retry => Stage::Pause(now + POLL_MS),
            Step::Hold(_) => {
                let end: Option<Offset> = courier::output_end(state, observer, self.found).ok();
                Stage::AwaitOutput { end, earliest: now + POLL_MS, latest: now + POLL_MS + HELD_POLL_MS }
            }
        })
    }

    fn write_text(
        &self,
        state: &mut State,
        observer: &mut dyn Observer,
        input: &PendingRecord,
        step: Option<Step>,
    ) -> Result<Stage, String> {
        let (writing, pace): (Writing, Option<LinePace>) = match self.courier.paste() {
            None => {
                tracking::handle_input(state, input.session);
                (write::of_queued(input), None)
            }
            Some(paste) if paste.contains('\n') && !observer.modes(input.incarnation).bracketed_paste => {
                return Err("it has several lines, and the program has not asked for bracketed paste".to_owned());
            }
            Some(paste) => {
                let paste: Send = Send::new(self.found.pinned()).text(paste).paste(true);
                (Writing::new(self.found, key_of_part(input, Part::Paste), paste), LinePace::of(state, input))
            }
        };
        Ok(Stage::Write(Box::new(GuardedWrite { writing, step, pace, was_pasted: false })))
    }

    /// An error says why the input fails.
    fn advance(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Result<(), String>> {
        let found: Found = self.found;
        loop {
            self.stage = match &mut self.stage {
                Stage::Pause(until) if state.has_passed(*until) => {
                    Stage::ReadRing(state.probe(Probe::ReadRings(vec![found.incarnation])))
                }
                Stage::Pause(_) => return Poll::Pending,
                Stage::AwaitOutput { end, earliest, latest } => {
                    let has_news: bool =
                        courier::output_end(state, observer, found).ok() != *end || self.courier.input(state).is_none();
                    if !has_news && !state.has_passed(*latest) {
                        return state.wait_for(Topic::Session(found.id));
                    }
                    Stage::Pause(*earliest)
                }
                Stage::ReadRing(reading) => {
                    ready!(state.answer(*reading));
                    let Some(input) = self.courier.review_writes(state, observer) else { return Poll::Ready(Ok(())) };
                    self.take_step(state, observer, &input)?
                }
                Stage::Write(write) => {
                    let mut guard =
                        StepGuard { courier: &mut self.courier, step: write.step, pace: write.pace.as_mut() };
                    let result: Result<Sent, Error> = ready!(write.writing.poll(state, observer, &mut guard));
                    let again: Stage = Stage::Pause(state.now.awake + POLL_MS);
                    match result {
                        Ok(_) => Stage::Pause(0),
                        // It is asked for again, or is held because its program has gone.
                        Err(
                            Error { code: Code::Unverifiable | Code::Conflict, .. }
                            | Error { code: Code::Ended, count: Some(0), .. },
                        ) => again,
                        // Whether a doubtful Enter has arrived shows in what follows.
                        Err(Error { code: Code::OutcomeUnknown, .. }) if write.was_pasted => again,
                        Err(Error { code: Code::Ended, .. }) => {
                            return Poll::Ready(Err(
                                "the agent left or stopped reading while it was being pasted".to_owned()
                            ));
                        }
                        Err(error) => return Poll::Ready(Err(error.message)),
                    }
                }
            };
        }
    }
}

impl Job for MessageDelivery {
    type Output = ();

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        if let Err(why) = ready!(self.advance(state, observer)) {
            queue::settle_delivered(state, self.found.id);
            queue::handle_delivery(state, &self.key, Some(why));
        }
        Poll::Ready(())
    }
}
