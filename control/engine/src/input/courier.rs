//! Shows a [`Delivery`] the session, and guards the writes that it decides on.

use ptykeep_api::{ActivityState, Error};
use ptykeep_migration::record::{MessageRecord, PendingRecord, Reporter, Submission};
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use ptykeep_shared::step;
use ptykeep_shared::sys::ProcessId;

use crate::activity;
use crate::activity::{Delivery, Hold, InputLine, Observation, Signals, Step, Tracker};
use crate::hosts::rings;
use crate::input::encode;
use crate::input::write::{Guard, Piece};
use crate::observer::{Effort, Observer};
use crate::policy::foreground::Recipient;
use crate::policy::{earlier, foreground, queue, tracking};
use crate::record::Found;
use crate::state::State;
use crate::state::sends::Part;

/// For an agent to read one line of a paste. Other input to it waits meanwhile.
const READ_TIMEOUT_MS: u64 = 30_000;

/// The end of a session's output. What was recorded at its exit counts even if the journal has less.
pub fn output_end(state: &State, observer: &mut dyn Observer, found: Found) -> Result<Offset, Error> {
    let recorded: Option<Offset> = earlier::ending(state, &found.pinned())?.and_then(|ended| ended.offset);
    Ok(recorded.unwrap_or_else(|| observer.output_end(found.incarnation)))
}

pub fn has_recipient_ended(observer: &dyn Observer, message: &MessageRecord) -> bool {
    message.group.is_some_and(|group| observer.has_group_ended(group))
        || message.job.is_some_and(|job| !observer.is_running(job))
}

/// The script's job that has reported, while it runs.
fn reporting_job(state: &State, observer: &dyn Observer, id: SessionId, group: Option<u32>) -> Option<ProcessId> {
    let reporter: Reporter = state.with_tracker(state.sessions.get(id)?, Tracker::reporter)?;
    reporter.job.filter(|&job| Some(reporter.group) == group && observer.is_running(job))
}

/// Makes queued input an agent's, if its session takes messages. Gives whether it does.
pub(crate) fn address_to_agent(state: &mut State, observer: &mut dyn Observer, found: Found, key: &String) -> bool {
    let Some(recipient) = foreground::recipient(state, observer, found.incarnation) else { return false };
    let group: Option<u32> = if let Recipient::Group(group) = recipient { Some(group) } else { None };
    let (job, offset) =
        (reporting_job(state, observer, found.id, group), output_end(state, observer, found).unwrap_or_default());
    state.queues.make_message(key, MessageRecord { group, job, offset, ..MessageRecord::default() });
    true
}

/// One queued input on its way to an agent.
pub struct Courier {
    found: Found,
    key: String,
    order: u64,
    /// What is pasted, if the input is a message.
    paste: Option<String>,
    is_command: bool,
    delivery: Delivery,
}

impl Courier {
    /// What is pasted depends on the kind, so the agent must have the terminal by now.
    pub fn new(state: &State, observer: &dyn Observer, input: &PendingRecord) -> Courier {
        let signals: Signals = foreground::signals_of(state, observer, input.incarnation).unwrap_or_default();
        let is_command: bool = activity::is_command(&input.text.0, input.command, &signals);
        let paste: Option<String> = encode::is_message(&input.text, &input.keys)
            .then(|| activity::paste_for(&input.text.0, is_command, &signals));
        let found: Found = Found { id: input.session, incarnation: input.incarnation };
        Courier { found, key: input.key.clone(), order: input.order, paste, is_command, delivery: Delivery::default() }
    }

    pub fn paste(&self) -> Option<&str> {
        self.paste.as_deref()
    }

    /// The input's record, while it is still the next.
    pub fn input<'a>(&self, state: &'a State) -> Option<&'a PendingRecord> {
        queue::next_input(state, self.found.id).filter(|next| next.order == self.order)
    }

    fn message(&self, state: &State) -> MessageRecord {
        self.input(state).and_then(|input| input.message.clone()).unwrap_or_default()
    }

    /// Takes note of the writes that the terminal has taken, also for a control before this one. Gives the input, unless it is
    /// done with.
    pub(crate) fn review_writes(&mut self, state: &mut State, observer: &dyn Observer) -> Option<PendingRecord> {
        rings::record_input(state, observer, self.found.incarnation);
        let input: PendingRecord = self.input(state)?.clone();
        let message: &MessageRecord = input.message.as_ref()?;
        let taken = |part: Part| state.sends.part(&input, part).filter(|it| it.taken >= it.length);
        let (is_whole, has_entered) =
            (taken(Part::Paste).is_some_and(|it| it.doubtful == 0), taken(Part::Enter).is_some());
        if message.pasted || is_whole {
            self.delivery.handle_pasted(state.now.awake);
        }
        if is_whole && !message.pasted {
            state.queues.edit_message(&self.key, |message| message.pasted = true);
            step!("message-pasted");
        }
        if has_entered {
            self.delivery.handle_entered(message.needs_proof, state.now.awake);
        }
        queue::settle_delivered(state, self.found.id);
        if self.input(state) != Some(&input) {
            state.read_ring_soon(self.found.incarnation);
        }
        self.input(state).cloned()
    }

    /// Forgets the writes so far. With `keeps_paste`, only the Enter is made again.
    pub(crate) fn begin_new_attempt(&mut self, state: &mut State, keeps_paste: bool) {
        state.queues.edit_message(&self.key, |message| {
            (message.attempt, message.pasted, message.submission) = (message.attempt + 1, keeps_paste, None);
        });
        self.delivery = Delivery::default();
    }

    /// The next step. The ring must just have been read.
    pub(crate) fn step(&mut self, state: &mut State, observer: &mut dyn Observer) -> Step {
        let (Found { id, incarnation }, message) = (self.found, self.message(state));
        if has_recipient_ended(observer, &message) {
            return Step::Fail("the agent that it was queued for has ended");
        }
        let group: Option<u32> = match foreground::recipient(state, observer, incarnation) {
            Some(Recipient::Group(group)) => Some(group),
            Some(Recipient::Expected) => return Step::Hold(Hold::Starting),
            None => None,
        };
        if message.group.is_none() && group.is_some() {
            let job: Option<ProcessId> = reporting_job(state, observer, id, group);
            state.queues.edit_message(&self.key, |message| (message.group, message.job) = (group, job));
        }
        let is_foreground: bool = group.is_some() && message.group.is_none_or(|own| Some(own) == group);
        let signals: Signals = foreground::signals_of(state, observer, incarnation).unwrap_or_default();
        let is_first: bool = tracking::track(state, id, |tracker| tracker.has_had_no_message()) == Some(true);
        let may_miss_enter: bool = signals.drops_early_input && !self.is_command;
        let may_drop: bool = may_miss_enter && is_first;
        let (mut line, mut is_row_blank) = (InputLine::Other, false);
        if tracking::track(state, id, |tracker| Delivery::needs_screen(tracker)) == Some(true) {
            let (text, offset) = observer.cursor_text(incarnation, Effort::Answer);
            is_row_blank = !text.before.rsplit('\n').next().unwrap_or_default().contains(char::is_alphanumeric);
            let is_deaf: bool = signals.takes_pastes() && !observer.modes(incarnation).bracketed_paste;
            let is_current: bool = output_end(state, observer, self.found) == Ok(offset);
            // What the agent has yet to read is not lost, and must not be written again.
            let may_repeat: bool = may_drop || (may_miss_enter && message.submission.is_some());
            if !is_deaf && is_current && (!may_repeat || observer.has_read_input(incarnation)) {
                line = signals.input_line(&text, if message.pasted { self.paste() } else { None });
            }
        }
        let (typing, has_input_line, now) =
            (observer.ring(incarnation).and_then(|ring| ring.typing), signals.has_input_line(), state.now.awake);
        let step: Option<Step> = tracking::track(state, id, |tracker| {
            let message: &MessageRecord = &message;
            self.delivery.step(&Observation {
                tracker,
                message,
                may_drop,
                may_miss_enter,
                is_foreground,
                has_input_line,
                line,
                is_row_blank,
                typing,
                now,
            })
        });
        step.unwrap_or(Step::Pause)
    }

    fn record_paste(&self, state: &mut State) {
        let before = tracking::track(state, self.found.id, |it| (it.turns(), it.counts())).unwrap_or_default();
        state.queues.edit_message(&self.key, |message| (message.turns, message.counts) = before);
    }

    /// It goes into the same commit as the Enter's record, so that a new control knows which turn is this message's.
    fn record_submission(&self, state: &mut State, observer: &dyn Observer, needs_proof: bool) {
        let (before, shown) = tracking::track(state, self.found.id, |it| (it.counts(), it.state())).unwrap_or_default();
        let has_input_line: bool =
            foreground::signals_of(state, observer, self.found.incarnation).is_some_and(|it| it.has_input_line());
        let is_certain: bool = !self.is_command && shown != ActivityState::Unknown && has_input_line;
        let submission: Submission =
            Submission { before, at: state.now.awake, is_command: self.is_command, is_certain };
        state.queues.edit_message(&self.key, |message| {
            (message.submission, message.needs_proof) = (Some(submission), needs_proof)
        });
    }
}

/// A shell would run the lines that its agent leaves unread, so there each is written once the last has been read.
pub struct LinePace {
    message: MessageRecord,
    /// When the agent was last seen to have read all, in milliseconds awake.
    read_at: u64,
}

impl LinePace {
    /// There is none if the agent is the session's leader.
    pub fn of(state: &State, input: &PendingRecord) -> Option<LinePace> {
        let message: MessageRecord = input.message.clone()?;
        let leader: Option<u32> =
            state.sessions.of_incarnation(input.incarnation).and_then(|record| record.run.leader).map(|it| it.pid);
        (message.group != leader || message.job.is_some()).then_some(LinePace { message, read_at: state.now.awake })
    }
}

/// Has a write made only if `step` is still the next one at the last moment.
pub struct StepGuard<'a> {
    pub courier: &'a mut Courier,
    /// There is none for a write that a control before this one has begun, which goes on in any case.
    pub step: Option<Step>,
    pub pace: Option<&'a mut LinePace>,
}

impl Guard for StepGuard<'_> {
    fn is_wanted(&mut self, state: &mut State, observer: &mut dyn Observer) -> bool {
        let Some(step) = self.step else { return true };
        if self.courier.input(state).is_none() || self.courier.step(state, observer) != step {
            return false;
        }
        match step {
            Step::Enter { needs_proof } => self.courier.record_submission(state, observer, needs_proof),
            _ => self.courier.record_paste(state),
        }
        true
    }

    fn goes_by_output(&self) -> bool {
        self.step.is_some()
    }

    fn pace(&mut self, state: &State, observer: &dyn Observer, rest: &[u8]) -> Piece {
        let Some(pace) = &mut self.pace else { return Piece::Bytes(rest.len()) };
        let incarnation: Incarnation = self.courier.found.incarnation;
        // This comes first, since it may be the shell that has read it.
        let has_read: bool = observer.has_read_input(incarnation);
        if has_recipient_ended(observer, &pace.message) || observer.foreground_group(incarnation) != pace.message.group
        {
            Piece::Never
        } else if has_read {
            pace.read_at = state.now.awake;
            Piece::Bytes(activity::next_piece(rest).len())
        } else if state.now.awake > pace.read_at + READ_TIMEOUT_MS {
            Piece::Never
        } else {
            Piece::Later
        }
    }
}
