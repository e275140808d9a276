//! The records of queued input for an agent. [`Delivery`](crate::activity::Delivery) decides its steps.

use ptykeep_api::{ActivityState, Code, Error, Send};
use ptykeep_migration::record::{MessageRecord, PendingRecord, SendRecord, Submission};
use ptykeep_shared::ids::SessionId;

use crate::activity::Hold;
use crate::core::{Core, Encoding};
use crate::time::Now;

/// What a release that knows nothing of dialogs is told to wait for: ten years of quiet.
const NEVER_QUIET_MS: u64 = 10 * 365 * 24 * 3600 * 1000;

/// One of a message's two writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Paste,
    Enter,
}

impl Core {
    /// The idempotency key of one write of a message's current attempt.
    pub fn key_of_part(input: &PendingRecord, part: Part) -> String {
        let attempt = input.message.as_ref().map_or(0, |message| message.attempt);
        format!("message/{}/{}/{attempt}/{part:?}", input.incarnation, input.order)
    }

    /// How far that write has come, if it has begun.
    pub fn part(&self, input: &PendingRecord, part: Part) -> Option<&SendRecord> {
        self.send(&Core::key_of_request(&Core::key_of_part(input, part)))
    }

    pub fn queued_input(&self, key: &String) -> Option<&PendingRecord> {
        self.pending.get(key)
    }

    /// Refuses a message that cannot be queued for a session which takes messages.
    pub fn check_message(&self, id: SessionId, input: &Send, now: Now) -> Result<(), Error> {
        let record = self.find_id(id)?;
        self.check_live(record)?;
        let activity = self.with_tracker(record, now, |tracker| tracker.activity());
        if activity.state == ActivityState::Blocked {
            let what = activity.message.or(activity.kind).map(|what| format!(" ({what})")).unwrap_or_default();
            return Err(Code::Conflict.error(format!(
                "{} is blocked{what}, so nothing was sent. Answer it with `keys` or `send --now`, or queue the message \
                 with `--when-idle 0s`",
                record.name
            )));
        }
        Core::check_not_blank(input)
    }

    pub fn check_not_blank(input: &Send) -> Result<(), Error> {
        if input.text.0.trim_ascii().is_empty() {
            return Err(Code::BadInput.error("the message is empty. To press Enter, use `keys` or `send --now`"));
        }
        Ok(())
    }

    /// Makes queued input an agent's, which it then gets only when it is ready.
    pub fn address_to_agent(&mut self, key: &String, message: MessageRecord) {
        if let Some(input) = self.pending.edit(key).filter(|input| input.message.is_none()) {
            input.message = Some(MessageRecord { quiet_ms: input.idle_ms, ..message });
            input.idle_ms = NEVER_QUIET_MS;
        }
    }

    pub fn edit_message(&mut self, key: &String, edit: impl FnOnce(&mut MessageRecord)) {
        if let Some(message) = self.pending.edit(key).and_then(|input| input.message.as_mut()) {
            edit(message);
        }
    }

    /// Notes why a session's next input is held, or that it is not.
    pub fn handle_hold(&mut self, input: &PendingRecord, hold: Option<Hold>) -> bool {
        let before = match hold {
            Some(hold) => self.holds.insert(input.session, (input.order, hold)),
            None => self.holds.remove(&input.session),
        };
        before != hold.map(|hold| (input.order, hold))
    }

    /// Why a session's next input is held.
    pub fn hold(&self, id: SessionId) -> Option<Hold> {
        let (order, hold) = *self.holds.get(&id)?;
        self.next_input(id).is_some_and(|next| next.order == order).then_some(hold)
    }

    /// How a message was submitted, once its Enter has been taken and nothing more is to be proved.
    pub(super) fn submission_of(&self, input: &PendingRecord, now: Now) -> Option<Submission> {
        let message = input.message.as_ref()?;
        let submission = message.submission?;
        let enter = self.part(input, Part::Enter).filter(|enter| enter.taken >= enter.length)?;
        let starts = self.with_tracker(self.session(input.session)?, now, |tracker| tracker.counts().starts);
        let is_certain = !message.needs_proof && enter.doubtful == 0;
        (is_certain || starts > submission.before.starts).then_some(submission)
    }

    /// Takes a message off the queue, and keeps its id so that a repeat sends nothing.
    pub(super) fn finish_message(&mut self, input: &PendingRecord, submission: Submission, now: Now) {
        // A host that stood still may have taken the Enter long after it was asked to.
        let submission = Submission { at: now.awake, ..submission };
        let offset = input.message.as_ref().map(|message| message.offset).unwrap_or_default();
        self.begin_send(&input.key, (input.session, input.incarnation), offset, Encoding::default(), 0);
        if let Some(send) = self.sends.edit(&input.key) {
            send.submission = Some(submission);
        }
        self.track_at_once(input.session, now, |tracker| tracker.handle_submission(submission));
        self.handle_delivery(&input.key, None, now);
    }
}
