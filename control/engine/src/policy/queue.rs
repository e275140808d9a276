//! Queued input: delivered once, in order, and only to the incarnation that it was queued for.

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{ActivityState, Code, Error, Pending, Send, limits};
use ptykeep_migration::record::{Kill, MessageRecord, PendingRecord, Run, SendRecord, Submission};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};

use crate::activity::Hold;
use crate::policy::room::{ENTRY_BYTES, Growth, stored_size};
use crate::policy::{liveness, room, tracking};
use crate::record::{Found, is_put_to_sleep};
use crate::state::State;
use crate::state::outbox::Task;
use crate::state::sends::{Encoding, Part, key_of_id, new_send};
use crate::time::rfc3339_seconds;

/// Refuses a message that cannot be queued for a session which takes messages.
pub fn check_message(state: &State, id: SessionId, input: &Send) -> Result<(), Error> {
    let record = state.find_id(id)?;
    liveness::check_live(state, record)?;
    let activity = state.with_tracker(record, |tracker| tracker.activity());
    if activity.state == ActivityState::Blocked {
        let what = activity.message.or(activity.kind).map(|what| format!(" ({what})")).unwrap_or_default();
        return Err(Code::Conflict.error(format!(
            "{} is blocked{what}, so nothing was sent. Answer it with `keys` or `send --now`, or queue the message \
                 with `--when-idle 0s`",
            record.name
        )));
    }
    check_not_blank(input)
}

pub fn check_not_blank(input: &Send) -> Result<(), Error> {
    if input.text.0.trim_ascii().is_empty() {
        return Err(Code::BadInput.error("the message is empty. To press Enter, use `keys` or `send --now`"));
    }
    Ok(())
}

/// Why a session's next input is held.
pub fn hold(state: &State, id: SessionId) -> Option<Hold> {
    let (order, hold) = state.queues.hold(id)?;
    next_input(state, id).is_some_and(|next| next.order == order).then_some(hold)
}

/// How a message was submitted, once its Enter has been taken and nothing more is to be proved.
pub fn submission_of(state: &State, input: &PendingRecord) -> Option<Submission> {
    let message = input.message.as_ref()?;
    let submission = message.submission?;
    let enter = state.sends.part(input, Part::Enter).filter(|enter| enter.taken >= enter.length)?;
    let starts = state.with_tracker(state.sessions.get(input.session)?, |tracker| tracker.counts().starts);
    let is_certain = !message.needs_proof && enter.doubtful == 0;
    (is_certain || starts > submission.before.starts).then_some(submission)
}

/// Takes a message off the queue, and keeps its id so that a repeat sends nothing.
pub(crate) fn finish_message(state: &mut State, input: &PendingRecord, submission: Submission) {
    // A host that stood still may have taken the Enter long after it was asked to.
    let submission = Submission { at: state.now.awake, ..submission };
    let offset = input.message.as_ref().map(|message| message.offset).unwrap_or_default();
    let found: Found = Found { id: input.session, incarnation: input.incarnation };
    let send: SendRecord = new_send(&input.key, state.ids.take_order(), found, offset, Encoding::default(), 0);
    state.sends.begin(SendRecord { submission: Some(submission), ..send }, &state.terminals);
    tracking::track_at_once(state, input.session, |tracker| tracker.handle_submission(submission));
    handle_delivery(state, &input.key, None);
}

/// Why input will not be sent unless it is queued again.
pub fn held_because(state: &State, input: &PendingRecord) -> Option<String> {
    let run: Option<&Run> = state.sessions.of_incarnation(input.incarnation).map(|record| &record.run);
    if let Some(run) = run.filter(|_| awaits_wake(state, input)) {
        let failure: Option<u8> = run.ended.as_ref().and_then(|ended| ended.exit.code);
        return Some(match failure.filter(|_| run.stop.as_ref().is_some_and(|stop| stop.kill == Kill::No)) {
            Some(code) => format!("the agent is asleep: when it was woken it ended at once, with status {code}"),
            None => "the agent is asleep".to_owned(),
        });
    }
    let has_gone: bool = run.is_none_or(|run| run.ended.is_some() || run.stop.is_some());
    input.failure.clone().or(has_gone.then(|| "the program that it was queued for has ended".to_owned()))
}

fn is_untouched(state: &State, input: &PendingRecord) -> bool {
    input.failure.is_none() && state.sends.get(&input.key).or(state.sends.part(input, Part::Paste)).is_none()
}

fn awaits_wake(state: &State, input: &PendingRecord) -> bool {
    state.sessions.of_incarnation(input.incarnation).is_some_and(is_put_to_sleep) && is_untouched(state, input)
}

/// Gives a woken agent the input that waited for the incarnation that has slept.
pub(crate) fn carry_over(state: &mut State, Found { id, incarnation }: Found, slept: Incarnation) {
    let waiting = state.queues.of(id).into_iter().filter(|it| it.incarnation == slept && is_untouched(state, it));
    for input in waiting.cloned().collect::<Vec<PendingRecord>>() {
        let message: Option<MessageRecord> =
            input.message.as_ref().map(|old| MessageRecord { quiet_ms: old.quiet_ms, ..MessageRecord::default() });
        let order: u64 = state.ids.take_order();
        state.queues.remove(&input.key);
        state.queues.put(PendingRecord { incarnation, order, message, ..input });
        state.outbox.start_after_commit(Task::Deliver(id));
    }
}

/// Input with an id that is queued or has been sent queues nothing.
pub(crate) fn add(state: &mut State, session: SessionId, id: String, input: &Send, idle_ms: u64) -> Result<(), Error> {
    let (key, record) = (key_of_id(session, &id), state.find_id(session)?);
    if state.queues.get(&key).is_some() || state.sends.get(&key).is_some() {
        return Ok(());
    }
    liveness::check_not_foreign(state, record)?;
    if record.run.ended.is_some() || is_put_to_sleep(record) {
        return Err(Error { count: Some(0), ..Code::Ended.error(format!("{} has exited", record.name)) });
    }
    let (incarnation, queue) = (record.run.incarnation, state.queues.of(session));
    let size = |text: &Bytes, keys: &[String]| text.0.len() + keys.iter().map(String::len).sum::<usize>();
    let bytes = queue.iter().map(|it| size(&it.text, &it.keys)).sum::<usize>() + size(&input.text, &input.keys);
    let needs = [(limits::QUEUED_INPUTS, queue.len() + 1), (limits::QUEUED_SIZE, bytes)];
    if let Some((limit, _)) = needs.into_iter().find(|(limit, needed)| *needed > limit.most) {
        let name = &record.name;
        return Err(Code::Conflict.error(format!("the queue of {name} is full {limit}: see `ptykeep pending`")));
    }
    // A restore types its line whatever has filled the store.
    if id != id_of_resume_line(incarnation) {
        room::check_room(state, Growth::bytes(ENTRY_BYTES + 3 * key.len() + stored_size(&(&input.text, &input.keys))))?;
    }
    state.emit(Some(session), EventData::InputQueued { id: id.clone() });
    let (text, paste, keys, order) = (input.text.clone(), input.paste, input.keys.clone(), state.ids.take_order());
    let (queued_at, failure, unknown) = (state.now.wall, None, Default::default());
    state.queues.put(PendingRecord {
        key,
        id,
        order,
        session,
        incarnation,
        text,
        paste,
        keys,
        idle_ms,
        command: input.command,
        message: None,
        queued_at,
        failure,
        unknown,
    });
    state.outbox.start_after_commit(Task::Deliver(session));
    Ok(())
}

/// The input that is next. What is held stands in nobody's way.
pub fn next_input(state: &State, id: SessionId) -> Option<&PendingRecord> {
    state.queues.of(id).into_iter().find(|input| held_because(state, input).is_none())
}

/// Takes input off the queue that has been delivered, by this control or the one before.
pub(crate) fn settle_delivered(state: &mut State, id: SessionId) {
    let submitted = |input: &PendingRecord| submission_of(state, input).map(|it| (input.clone(), it));
    for (input, submission) in state.queues.of(id).into_iter().filter_map(submitted).collect::<Vec<_>>() {
        finish_message(state, &input, submission);
    }
    let is_taken = |input: &&PendingRecord| {
        state.sends.get(&input.key).is_some_and(|it| it.taken >= it.length && it.doubtful == 0)
    };
    for key in state.queues.of(id).into_iter().filter(is_taken).map(|input| input.key.clone()).collect::<Vec<String>>()
    {
        handle_delivery(state, &key, None);
    }
}

/// Input has been taken, or has failed for this reason.
pub(crate) fn handle_delivery(state: &mut State, key: &String, failure: Option<String>) {
    let Some(input) = state.queues.remove(key) else { return };
    let id: String = input.id.clone();
    let event: EventData = match (&failure, &input.message) {
        (Some(why), _) => EventData::InputFailed { id, reason: Reason::Failure(why.clone()) },
        (None, Some(_)) => EventData::InputDelivered { id, reason: Reason::AgentWasReady },
        (None, None) => EventData::InputDelivered { id, reason: Reason::Quiet(input.idle_ms) },
    };
    state.emit(Some(input.session), event);
    if failure.is_some() {
        state.queues.put(PendingRecord { failure, ..input });
    }
}

pub fn pending(state: &State, id: SessionId) -> Vec<Pending> {
    let hold = hold(state, id).map(|hold| hold.to_string());
    let show = |input: &PendingRecord| Pending {
        id: input.id.clone(),
        incarnation: input.incarnation,
        text: input.text.clone(),
        keys: input.keys.clone(),
        idle_ms: input.message.as_ref().map_or(input.idle_ms, |message| message.quiet_ms),
        queued_at: rfc3339_seconds(input.queued_at),
        held: held_because(state, input).or(hold.clone()),
        needs_requeue: held_because(state, input).is_some() && !awaits_wake(state, input),
    };
    state.queues.of(id).into_iter().map(show).collect()
}

/// How much input a session has queued, and why some of it is held.
pub fn queue_summary(state: &State, id: SessionId) -> (u32, Option<String>) {
    let queue = state.queues.of(id);
    let held = hold(state, id).map(|hold| hold.to_string());
    (queue.len() as u32, held.or_else(|| queue.iter().find_map(|input| held_because(state, input))))
}

fn take_waiting(state: &mut State, session: SessionId, id: &str) -> Result<PendingRecord, Error> {
    let key = key_of_id(session, id);
    let is_on_its_way = state.queues.get(&key).is_some_and(|input| {
        // Input for an agent may wait for long between its writes, and has to be within reach then.
        let has_begun = if input.message.is_some() {
            hold(state, session).is_none() && state.sends.get(&key).or(state.sends.part(input, Part::Paste)).is_some()
        } else {
            state.sends.get(&key).is_some()
        };
        has_begun && held_because(state, input).is_none()
    });
    if is_on_its_way {
        return Err(Code::Conflict.error(format!("the input {id:?} is being sent")));
    }
    state.queues.remove(&key).ok_or_else(|| Code::NotFound.error(format!("no input {id:?} is queued")))
}

pub(crate) fn cancel_input(state: &mut State, session: SessionId, id: &str) -> Result<(), Error> {
    take_waiting(state, session, id)?;
    state.emit(Some(session), EventData::InputCancelled { id: id.to_owned() });
    Ok(())
}

/// Queues input again, whole and last, for the current incarnation.
pub(crate) fn requeue_input(state: &mut State, session: SessionId, id: &str) -> Result<(), Error> {
    let record = state.find_id(session)?;
    if record.run.ended.is_some() {
        return Err(Code::Ended.error(format!("{} has exited", record.name)));
    }
    let incarnation = record.run.incarnation;
    let mut input = take_waiting(state, session, id)?;
    if state.sends.get(&input.key).is_some_and(|send| send.incarnation != incarnation || send.doubtful > 0) {
        // A new key, since the ring may still count the last attempt under the old one.
        input.id = format!("{id}-again");
        input.key = key_of_id(session, &input.id);
    }
    let order = state.ids.take_order();
    input.message = input.message.map(|old| MessageRecord { quiet_ms: old.quiet_ms, ..MessageRecord::default() });
    state.emit(Some(session), EventData::InputQueued { id: input.id.clone() });
    state.queues.put(PendingRecord { incarnation, order, failure: None, ..input });
    state.outbox.start_after_commit(Task::Deliver(session));
    Ok(())
}

/// What was meant for an agent must not reach the shell under it.
pub(crate) fn hold_queue(state: &mut State, id: SessionId) {
    settle_delivered(state, id);
    let waiting = state
        .queues
        .of(id)
        .into_iter()
        .filter(|input| held_because(state, input).is_none() && state.sends.get(&input.key).is_none());
    for key in waiting.map(|input| input.key.clone()).collect::<Vec<String>>() {
        handle_delivery(state, &key, Some("the agent that it was queued for has ended".to_owned()));
    }
}

/// The id under which a restore queues the command that resumes an agent in its shell.
pub fn id_of_resume_line(incarnation: Incarnation) -> String {
    format!("resume-{incarnation}")
}
