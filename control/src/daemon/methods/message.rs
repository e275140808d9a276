//! Messages to agents: queues them, shows a [`Delivery`] the session, and carries out its steps.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ptykeep_api::{ActivityState, Code, Error, Send, Sent};
use ptykeep_migration::record::{MessageRecord, PendingRecord, Submission};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, stable_hash};
use ptykeep_shared::sys::ProcessId;

use super::send::{IsWanted, Pace, Piece, always, send_in_pieces, send_input};
use super::{Found, Key};
use crate::activity::{self, Delivery, Hold, InputLine, Observation, Signals, Step, Tracker};
use crate::core::{Core, Part};
use crate::daemon::foreground::{self, Recipient};
use crate::daemon::waiters::Topic;
use crate::daemon::{Daemon, Handle, after};
use crate::time::Now;

/// Between two looks at a session whose input is about to go on.
const POLL: Duration = Duration::from_millis(25);
/// Between two looks at one whose input is held, unless it prints. A change of foreground is not announced.
const HELD_POLL: Duration = Duration::from_secs(1);
/// A caller is told after this time that its message is still queued.
const SUBMIT_TIMEOUT: Duration = Duration::from_secs(10);
/// For an agent to read one line of a paste. Other input to it waits meanwhile.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

pub fn is_message(text: &Bytes, keys: &[String]) -> bool {
    !text.0.is_empty() && matches!(keys, [key] if key.eq_ignore_ascii_case("Enter"))
}

/// Whether input is a message if its session takes messages. It is not once it has begun to be written as it is.
pub fn may_be_message(daemon: &Daemon, params: &Send, request: Key<'_>) -> bool {
    let session = daemon.core.lookup(&params.which.session).map(|record| record.id);
    let by_id = session.zip(params.id.as_ref()).map(|(session, id)| Core::key_of_id(session, id));
    let mut earlier = request.map(|key| Core::key_of_request(key)).into_iter().chain(by_id);
    let was_written = earlier.any(|key| daemon.core.send(&key).is_some_and(|send| send.submission.is_none()));
    !params.now && !was_written && is_message(&params.text, &params.keys)
}

fn has_recipient_ended(message: &MessageRecord) -> bool {
    message.group.is_some_and(foreground::has_ended) || message.job.is_some_and(|job| !job.is_running())
}

impl Daemon {
    /// The script's job that has reported, while it runs.
    fn reporting_job(&self, found: Found, group: Option<u32>) -> Option<ProcessId> {
        let reporter = self.core.with_tracker(self.core.session(found.id)?, Now::read(), Tracker::reporter)?;
        reporter.job.filter(|job| Some(reporter.group) == group && job.is_running())
    }

    /// Makes queued input an agent's, if its session takes messages. Gives whether it does.
    pub(super) fn address_to_agent(&mut self, found: Found, key: &String) -> bool {
        let Some(recipient) = self.recipient(found.incarnation) else { return false };
        let group = if let Recipient::Group(group) = recipient { Some(group) } else { None };
        let (job, offset) = (self.reporting_job(found, group), self.head(found).unwrap_or_default());
        self.core.address_to_agent(key, MessageRecord { group, job, offset, ..MessageRecord::default() });
        true
    }
}

/// Submits or queues a message. Gives `None` for input that is to be written as it is.
pub async fn send(handle: &Handle, params: &Send, request: Key<'_>) -> Result<Option<Sent>, Error> {
    if !may_be_message(&handle.get(), params, request) {
        return Ok(None);
    }
    let earlier = handle.get().core.receipt(request);
    let which = earlier.map_or(params.which.clone(), Into::into);
    let found = handle.find(&which).await?;
    let made_up = || format!("m_{:016x}", request.map_or(ClientId::random().0, |key| stable_hash(key.as_bytes())));
    let id = params.id.clone().unwrap_or_else(made_up);
    let key = Core::key_of_id(found.id, &id);
    let is_known = |daemon: &Daemon| daemon.core.queued_input(&key).is_some() || daemon.core.send(&key).is_some();
    if !is_known(&handle.get()) {
        if handle.get().recipient(found.incarnation).is_none() {
            return Ok(None);
        }
        handle.find_verified(&found.pinned()).await?;
        let mut daemon = handle.get();
        if !is_known(&daemon) {
            daemon.core.check_message(found.id, params, Now::read())?;
            daemon.core.queue(found.id, (id.clone(), params), 0, Now::read())?;
            daemon.core.note_receipt(request, found.id);
            // The agent may have ended just now, and its message must not reach the shell.
            daemon.address_to_agent(found, &key);
            daemon.core.address_to_agent(&key, MessageRecord::default());
            daemon.begin_delivery(found.id);
            // A full disk keeps nobody from typing.
            daemon.commit_quietly();
        }
    }
    let has_outcome = |daemon: &mut Daemon| {
        let is_next = daemon.core.next_input(found.id).is_some_and(|next| next.key == key);
        (!is_next || daemon.core.hold(found.id).is_some()).then_some(())
    };
    handle.until(after(SUBMIT_TIMEOUT), has_outcome).await;
    outcome(&mut handle.get(), found, id).map(Some)
}

fn outcome(daemon: &mut Daemon, found: Found, id: String) -> Result<Sent, Error> {
    daemon.core.settle_delivered(found.id, Now::read());
    let key = Core::key_of_id(found.id, &id);
    if let Some(send) = daemon.core.send(&key) {
        return Ok(Sent { offset: send.offset, incarnation: send.incarnation, queued: false, message_id: Some(id) });
    }
    let input = daemon.core.queued_input(&key).ok_or_else(|| Code::Conflict.error("the message has been cancelled"))?;
    if let Some(why) = daemon.core.held_because(input) {
        return Err(Code::Failed.error(format!("the message {id:?} was not submitted: {why}. See `ptykeep pending`")));
    }
    if let Some(why) = &daemon.store.failure {
        return Err(Code::OutcomeUnknown.error(format!("{why}. The message stays queued only while control runs")));
    }
    let offset = input.message.as_ref().map(|message| message.offset).unwrap_or_default();
    Ok(Sent { offset, incarnation: input.incarnation, queued: true, message_id: Some(id) })
}

/// One queued input on its way to an agent.
struct Courier {
    found: Found,
    key: String,
    order: u64,
    /// What is pasted, if the input is a message.
    paste: Option<String>,
    is_command: bool,
    delivery: RefCell<Delivery>,
}

impl Courier {
    /// The input's record, while it is still the next.
    fn input<'a>(&self, daemon: &'a Daemon) -> Option<&'a PendingRecord> {
        daemon.core.next_input(self.found.id).filter(|next| next.order == self.order)
    }

    fn message(&self, daemon: &Daemon) -> MessageRecord {
        self.input(daemon).and_then(|input| input.message.clone()).unwrap_or_default()
    }

    /// The next step, as of all the output that there is.
    fn step(&self, daemon: &mut Daemon) -> Step {
        let Found { id, incarnation } = self.found;
        daemon.catch_up(incarnation);
        let (message, now) = (self.message(daemon), Now::read());
        if has_recipient_ended(&message) {
            return Step::Fail("the agent that it was queued for has ended");
        }
        let group = match daemon.recipient(incarnation) {
            Some(Recipient::Group(group)) => Some(group),
            Some(Recipient::Expected) => return Step::Hold(Hold::Starting),
            None => None,
        };
        if message.group.is_none() && group.is_some() {
            let job = daemon.reporting_job(self.found, group);
            daemon.core.edit_message(&self.key, |message| (message.group, message.job) = (group, job));
        }
        let is_foreground = group.is_some() && message.group.is_none_or(|own| Some(own) == group);
        let signals = signals(daemon, self.found);
        let is_first = daemon.core.track(id, now, |tracker| tracker.has_had_no_message()) == Some(true);
        let may_drop = signals.drops_early_input && is_first && !self.is_command;
        let (mut line, mut is_row_blank) = (InputLine::Other, false);
        if daemon.core.track(id, now, |tracker| Delivery::needs_screen(tracker)) == Some(true) {
            let (screen, offset) = daemon.screen(incarnation);
            let text = screen.cursor_text();
            line = signals.input_line(&text, self.paste.as_deref().filter(|_| message.pasted));
            is_row_blank = !text.before.rsplit('\n').next().unwrap_or_default().contains(char::is_alphanumeric);
            let is_deaf = signals.takes_pastes() && !screen.modes().bracketed_paste;
            if is_deaf || daemon.head(self.found) != Ok(offset) || (may_drop && !daemon.has_read_input(incarnation)) {
                line = InputLine::Other;
            }
        }
        let typing = daemon.terminal(incarnation).ring().and_then(|ring| ring.typing());
        let has_input_line = signals.has_input_line();
        let step = daemon.core.track(id, now, |tracker| {
            let message = &message;
            let seen = Observation {
                tracker,
                message,
                may_drop,
                is_foreground,
                has_input_line,
                line,
                is_row_blank,
                typing,
                now: now.awake,
            };
            self.delivery.borrow_mut().step(&seen)
        });
        step.unwrap_or(Step::Pause)
    }

    /// Has a write made only if `step` is still the next one at the last moment.
    fn guard(self: &Rc<Courier>, step: Step) -> IsWanted {
        let courier = Rc::clone(self);
        Rc::new(move |daemon| {
            let is_wanted = courier.input(daemon).is_some() && courier.step(daemon) == step;
            match step {
                Step::Enter { needs_proof } if is_wanted => courier.record_submission(daemon, needs_proof),
                Step::Write if is_wanted => courier.record_paste(daemon),
                _ => {}
            }
            is_wanted
        })
    }

    fn record_paste(&self, daemon: &mut Daemon) {
        let before = daemon.core.track(self.found.id, Now::read(), |it| (it.turns(), it.counts())).unwrap_or_default();
        daemon.core.edit_message(&self.key, |message| (message.turns, message.counts) = before);
    }

    /// A shell would run the lines that its agent leaves unread, so there each is written once the last has been read.
    fn pace(&self, daemon: &Daemon) -> Pace {
        let (incarnation, message) = (self.found.incarnation, self.message(daemon));
        let leader = daemon.core.session_of(incarnation).and_then(|record| record.run.leader).map(|it| it.pid);
        let has_shell_under = message.group != leader || message.job.is_some();
        let read_at = Cell::new(Instant::now());
        Rc::new(move |daemon, rest| {
            if !has_shell_under {
                return Piece::Bytes(rest.len());
            }
            // This comes first, since it may be the shell that has read it.
            let has_read = daemon.has_read_input(incarnation);
            match has_recipient_ended(&message) || daemon.foreground_group(incarnation) != message.group {
                true => Piece::Never,
                false if has_read => {
                    read_at.set(Instant::now());
                    Piece::Bytes(activity::next_piece(rest).len())
                }
                false if read_at.get().elapsed() > READ_TIMEOUT => Piece::Never,
                false => Piece::Later,
            }
        })
    }

    /// It goes into the same commit as the Enter's record, so that a new control knows which turn is this message's.
    fn record_submission(&self, daemon: &mut Daemon, needs_proof: bool) {
        let now = Now::read();
        let (before, state) = daemon.core.track(self.found.id, now, |it| (it.counts(), it.state())).unwrap_or_default();
        let is_certain =
            !self.is_command && state != ActivityState::Unknown && signals(daemon, self.found).has_input_line();
        let submission = Some(Submission { before, at: now.awake, is_command: self.is_command, is_certain });
        daemon
            .core
            .edit_message(&self.key, |message| (message.submission, message.needs_proof) = (submission, needs_proof));
    }
}

fn signals(daemon: &Daemon, found: Found) -> Signals {
    daemon.occupant(found.incarnation).and_then(|it| it.signals(&daemon.core).cloned()).unwrap_or_default()
}

impl Handle {
    /// Returns when the input has been delivered, has failed, or is no longer the next.
    pub(super) async fn deliver_to_agent(&self, input: PendingRecord) {
        let found = Found { id: input.session, incarnation: input.incarnation };
        // What is pasted depends on the kind, which is known only once its agent has the terminal.
        while self.is_awaiting_agent(found, &input) {
            tokio::time::sleep(HELD_POLL / 4).await;
        }
        let signals = signals(&self.get(), found);
        let is_command = activity::is_command(&input.text.0, input.command, &signals);
        let paste =
            is_message(&input.text, &input.keys).then(|| activity::paste_for(&input.text.0, is_command, &signals));
        let (key, order, delivery) = (input.key.clone(), input.order, RefCell::default());
        let courier = Rc::new(Courier { found, key, order, paste, is_command, delivery });
        let began = Now::read().awake;
        while let Some(input) = self.review_writes(&courier) {
            let failure = match self.take_step(&courier, &input, began).await {
                // It is asked for again, or is held because its program has gone.
                Ok(()) | Err(Error { code: Code::Unverifiable | Code::Conflict, .. }) => continue,
                Err(Error { code: Code::Ended, count: Some(0), .. }) => continue,
                // Whether a doubtful Enter has arrived shows in what follows.
                Err(Error { code: Code::OutcomeUnknown, .. }) if input.message.as_ref().is_some_and(|it| it.pasted) => {
                    continue;
                }
                Err(Error { code: Code::Ended, .. }) => {
                    "the agent left or stopped reading while it was being pasted".to_owned()
                }
                Err(error) => error.message,
            };
            let mut daemon = self.get();
            daemon.core.settle_delivered(found.id, Now::read());
            return daemon.core.handle_delivery(&courier.key, Some(failure), Now::read());
        }
    }

    fn is_awaiting_agent(&self, found: Found, input: &PendingRecord) -> bool {
        let mut daemon = self.get();
        let is_next = daemon.core.next_input(found.id).is_some_and(|next| next.order == input.order);
        let hold = match (daemon.recipient(found.incarnation), input.message.as_ref().and_then(|it| it.group)) {
            _ if !is_next => None,
            _ if input.message.as_ref().is_some_and(has_recipient_ended) => None,
            (Some(Recipient::Group(group)), own) if own.is_none_or(|own| own == group) => None,
            (Some(Recipient::Expected), _) => Some(Hold::Starting),
            _ => Some(Hold::Background),
        };
        if daemon.core.handle_hold(input, hold) {
            daemon.changed.notify_waiters();
        }
        hold.is_some()
    }

    /// Takes note of the writes that the terminal has taken, also for a control before this one. Gives the input, unless
    /// it is done with.
    fn review_writes(&self, courier: &Courier) -> Option<PendingRecord> {
        let (mut daemon, now) = (self.get(), Now::read());
        daemon.record_input(courier.found.incarnation);
        let input = courier.input(&daemon)?.clone();
        let is_taken = |part: Part| daemon.core.part(&input, part).is_some_and(|it| it.taken >= it.length);
        let (message, has_entered) = (input.message.clone()?, is_taken(Part::Enter));
        let is_whole =
            is_taken(Part::Paste) && daemon.core.part(&input, Part::Paste).is_some_and(|it| it.doubtful == 0);
        if message.pasted || is_whole {
            courier.delivery.borrow_mut().handle_pasted(now.awake);
        }
        if is_whole && !message.pasted {
            daemon.core.edit_message(&courier.key, |message| message.pasted = true);
            ptykeep_shared::step!("message-pasted");
        }
        if has_entered {
            courier.delivery.borrow_mut().handle_entered(message.needs_proof, now.awake);
        }
        daemon.core.settle_delivered(courier.found.id, now);
        if courier.input(&daemon) != Some(&input) {
            daemon.wake(courier.found.incarnation);
            daemon.commit_quietly();
        }
        courier.input(&daemon).cloned()
    }

    async fn take_step(&self, courier: &Rc<Courier>, input: &PendingRecord, began: u64) -> Result<(), Error> {
        let (found, message) = (courier.found, input.message.clone().unwrap_or_default());
        let has_begun = {
            let core = &self.get().core;
            !message.pasted && core.send(&input.key).or(core.part(input, Part::Paste)).is_some_and(|it| it.taken > 0)
        };
        // What a control before this one has begun to write goes on at once.
        let step = if has_begun { Step::Write } else { courier.step(&mut self.get()) };
        let last_output = self.get().terminal(found.incarnation).ring().and_then(|ring| ring.last_output());
        let quiet_left = (last_output.unwrap_or(0).max(began) + message.quiet_ms).saturating_sub(Now::read().awake);
        let hold = if let Step::Hold(hold) = step { Some(hold) } else { None };
        if self.get().core.handle_hold(input, hold) {
            self.get().changed.notify_waiters();
        }
        let written = match step {
            Step::Fail(why) => return Err(Code::Failed.error(why)),
            Step::Write if quiet_left > 0 && !has_begun && !message.pasted => {
                tokio::time::sleep(Duration::from_millis(quiet_left).min(HELD_POLL)).await;
                return Ok(());
            }
            Step::Write | Step::Retry if message.pasted => {
                let pasted = step == Step::Retry;
                let again = MessageRecord { attempt: message.attempt + 1, pasted, submission: None, ..message };
                self.get().core.edit_message(&courier.key, |message| *message = again);
                courier.delivery.take();
                return Ok(());
            }
            Step::Write => {
                self.write_text(courier, input, if has_begun { always() } else { courier.guard(step) }).await
            }
            Step::Enter { .. } => {
                self.get().watch_agent(found.id);
                let enter = Send::new(found.pinned()).keys(input.keys.clone());
                send_input(self, &enter, Some(&Core::key_of_part(input, Part::Enter)), courier.guard(step)).await
            }
            Step::Pause | Step::Retry | Step::Hold(_) => {
                self.await_news(courier, hold.is_some()).await;
                return Ok(());
            }
        };
        if written.is_err() {
            tokio::time::sleep(POLL).await;
        }
        written.map(drop)
    }

    async fn write_text(&self, courier: &Courier, input: &PendingRecord, is_wanted: IsWanted) -> Result<Sent, Error> {
        let request = Send::new(courier.found.pinned());
        let Some(paste) = &courier.paste else {
            let request = request.text(input.text.clone()).paste(input.paste).keys(input.keys.clone()).id(&input.id);
            self.get().core.handle_input(input.session, Now::read());
            return send_input(self, &request, None, is_wanted).await;
        };
        if paste.contains('\n') && !self.get().screen(input.incarnation).0.modes().bracketed_paste {
            return Err(Code::Failed.error("it has several lines, and the program has not asked for bracketed paste"));
        }
        let request = request.text(paste.as_str()).paste(true);
        let pace = courier.pace(&self.get());
        send_in_pieces(self, &request, Some(&Core::key_of_part(input, Part::Paste)), is_wanted, pace).await
    }

    async fn await_news(&self, courier: &Courier, is_held: bool) {
        let head = self.get().head(courier.found);
        tokio::time::sleep(POLL).await;
        if is_held {
            let has_news = |daemon: &mut Daemon| daemon.head(courier.found) != head || courier.input(daemon).is_none();
            self.watch(Topic::Session(courier.found.id), after(HELD_POLL), |daemon| has_news(daemon).then_some(()))
                .await;
        }
    }
}
