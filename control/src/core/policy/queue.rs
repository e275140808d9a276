//! Queued input: delivered once, in order, and only to the incarnation that it was queued for.

use ptykeep_api::limits;
use ptykeep_api::{Code, Error, Pending, Send};
use ptykeep_migration::record::{MessageRecord, PendingRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use serde_json::json;

use crate::core::room::{ENTRY_BYTES, Growth, stored_size};
use crate::core::{Core, Effect, Part, writer_of};
use crate::time::{Now, rfc3339_seconds};

/// A shell that has just started reads a line even while it prints its prompt; this only keeps the two apart.
const SHELL_QUIET_MS: u64 = 300;

impl Core {
    fn queue_of(&self, id: SessionId) -> Vec<&PendingRecord> {
        let mut queue: Vec<&PendingRecord> = self.pending.under(Core::key_of_id(id, "")).collect();
        queue.sort_by_key(|input| input.order);
        queue
    }

    /// Why input will not be sent unless it is queued again.
    pub fn held_because(&self, input: &PendingRecord) -> Option<String> {
        let has_gone = self.session_of(input.incarnation).is_none_or(|record| record.run.ended.is_some());
        input.failure.clone().or(has_gone.then(|| "the program that it was queued for has ended".to_owned()))
    }

    /// Input with an id that is queued or has been sent queues nothing.
    pub fn queue(
        &mut self,
        session: SessionId,
        (id, input): (String, &Send),
        idle_ms: u64,
        now: Now,
    ) -> Result<(), Error> {
        let (key, record) = (Core::key_of_id(session, &id), self.find_id(session)?);
        if self.pending.get(&key).is_some() || self.send(&key).is_some() {
            return Ok(());
        }
        self.check_not_foreign(record)?;
        if record.run.ended.is_some() {
            return Err(Error { count: Some(0), ..Code::Ended.error(format!("{} has exited", record.name)) });
        }
        let (incarnation, queue) = (record.run.incarnation, self.queue_of(session));
        let size = |text: &Bytes, keys: &[String]| text.0.len() + keys.iter().map(String::len).sum::<usize>();
        let bytes = queue.iter().map(|it| size(&it.text, &it.keys)).sum::<usize>() + size(&input.text, &input.keys);
        let needs = [(limits::QUEUED_INPUTS, queue.len() + 1), (limits::QUEUED_SIZE, bytes)];
        if let Some((limit, _)) = needs.into_iter().find(|(limit, needed)| *needed > limit.most) {
            let name = &record.name;
            return Err(Code::Conflict.error(format!("the queue of {name} is full {limit}: see `ptykeep pending`")));
        }
        // A restore types its line whatever has filled the store.
        if id != format!("resume-{incarnation}") {
            self.check_room(Growth::bytes(ENTRY_BYTES + 3 * key.len() + stored_size(&(&input.text, &input.keys))))?;
        }
        self.emit("input-queued", Some(session), json!({"id": id}), now);
        let (text, paste, keys, order) = (input.text.clone(), input.paste, input.keys.clone(), self.take_order());
        let (queued_at, failure, unknown) = (now.wall, None, Default::default());
        self.pending.put(PendingRecord {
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
        self.effects.push(Effect::Deliver(session));
        Ok(())
    }

    pub(in crate::core) fn queue_resume(&mut self, session: SessionId, text: Bytes, now: Now) {
        let Some(incarnation) = self.session(session).map(|record| record.run.incarnation) else { return };
        let older: Vec<String> =
            self.pending.under(Core::key_of_id(session, "resume-i_")).map(|input| input.key.clone()).collect();
        older.iter().for_each(|key| drop(self.pending.remove(key)));
        let input = Send::new(session).text(text).keys(vec!["Enter".to_owned()]);
        if let Err(error) = self.queue(session, (format!("resume-{incarnation}"), &input), SHELL_QUIET_MS, now) {
            self.unbind(session, &error.message, now);
        }
    }

    /// Whether input is the line with which a restore resumes an agent, and so is for the shell.
    pub fn is_resume_line(input: &PendingRecord) -> bool {
        input.id == format!("resume-{}", input.incarnation)
    }

    /// The input that is next. What is held stands in nobody's way.
    pub fn next_input(&self, id: SessionId) -> Option<&PendingRecord> {
        self.queue_of(id).into_iter().find(|input| self.held_because(input).is_none())
    }

    /// Takes input off the queue that has been delivered, by this control or the one before.
    pub fn settle_delivered(&mut self, id: SessionId, now: Now) {
        let submitted = |input: &PendingRecord| self.submission_of(input, now).map(|it| (input.clone(), it));
        for (input, submission) in self.queue_of(id).into_iter().filter_map(submitted).collect::<Vec<_>>() {
            self.finish_message(&input, submission, now);
        }
        let is_taken =
            |input: &&PendingRecord| self.send(&input.key).is_some_and(|it| it.taken >= it.length && it.doubtful == 0);
        for key in
            self.queue_of(id).into_iter().filter(is_taken).map(|input| input.key.clone()).collect::<Vec<String>>()
        {
            self.handle_delivery(&key, None, now);
        }
    }

    /// Input has been taken, or has failed for this reason.
    pub fn handle_delivery(&mut self, key: &String, failure: Option<String>, now: Now) {
        let Some(input) = self.pending.remove(key) else { return };
        let kind = if failure.is_some() { "input-failed" } else { "input-delivered" };
        let reason = failure.clone().unwrap_or_else(|| match input.message {
            Some(_) => "the agent was ready".to_owned(),
            None => format!("the output was quiet for {} ms", input.idle_ms),
        });
        self.emit(kind, Some(input.session), json!({"id": input.id, "reason": reason}), now);
        if failure.is_some() {
            self.pending.put(PendingRecord { failure, ..input });
        }
    }

    pub fn pending(&self, id: SessionId) -> Vec<Pending> {
        let hold = self.hold(id).map(|hold| hold.to_string());
        let show = |input: &PendingRecord| Pending {
            id: input.id.clone(),
            incarnation: input.incarnation,
            text: input.text.clone(),
            keys: input.keys.clone(),
            idle_ms: input.message.as_ref().map_or(input.idle_ms, |message| message.quiet_ms),
            queued_at: rfc3339_seconds(input.queued_at),
            held: self.held_because(input).or(hold.clone()),
            needs_requeue: self.held_because(input).is_some(),
        };
        self.queue_of(id).into_iter().map(show).collect()
    }

    /// How much input a session has queued, and why some of it is held.
    pub fn queue_summary(&self, id: SessionId) -> (u32, Option<String>) {
        let queue = self.queue_of(id);
        let held = self.hold(id).map(|hold| hold.to_string());
        (queue.len() as u32, held.or_else(|| queue.iter().find_map(|input| self.held_because(input))))
    }

    fn take_waiting(&mut self, session: SessionId, id: &str) -> Result<PendingRecord, Error> {
        let key = Core::key_of_id(session, id);
        let is_on_its_way = self.pending.get(&key).is_some_and(|input| {
            // Input for an agent may wait for long between its writes, and has to be within reach then.
            let has_begun = if input.message.is_some() {
                self.hold(session).is_none() && self.send(&key).or(self.part(input, Part::Paste)).is_some()
            } else {
                self.send(&key).is_some()
            };
            has_begun && self.held_because(input).is_none()
        });
        if is_on_its_way {
            return Err(Code::Conflict.error(format!("the input {id:?} is being sent")));
        }
        self.pending.remove(&key).ok_or_else(|| Code::NotFound.error(format!("no input {id:?} is queued")))
    }

    pub fn cancel_input(&mut self, session: SessionId, id: &str, now: Now) -> Result<(), Error> {
        self.take_waiting(session, id)?;
        self.emit("input-cancelled", Some(session), json!({"id": id}), now);
        Ok(())
    }

    /// Queues input again, whole and last, for the current incarnation.
    pub fn requeue_input(&mut self, session: SessionId, id: &str, now: Now) -> Result<(), Error> {
        let record = self.find_id(session)?;
        if record.run.ended.is_some() {
            return Err(Code::Ended.error(format!("{} has exited", record.name)));
        }
        let incarnation = record.run.incarnation;
        let mut input = self.take_waiting(session, id)?;
        if self.send(&input.key).is_some_and(|send| send.incarnation != incarnation || send.doubtful > 0) {
            // A new key, since the ring may still count the last attempt under the old one.
            input.id = format!("{id}-again");
            input.key = Core::key_of_id(session, &input.id);
        }
        let order = self.take_order();
        input.message = input.message.map(|old| MessageRecord { quiet_ms: old.quiet_ms, ..MessageRecord::default() });
        self.emit("input-queued", Some(session), json!({"id": input.id}), now);
        self.pending.put(PendingRecord { incarnation, order, failure: None, ..input });
        self.effects.push(Effect::Deliver(session));
        Ok(())
    }

    /// What was meant for an agent must not reach the shell under it.
    pub fn hold_queue(&mut self, id: SessionId, now: Now) {
        self.settle_delivered(id, now);
        let waiting = self
            .queue_of(id)
            .into_iter()
            .filter(|input| self.held_because(input).is_none() && self.send(&input.key).is_none());
        for key in waiting.map(|input| input.key.clone()).collect::<Vec<String>>() {
            self.handle_delivery(&key, Some("the agent that it was queued for has ended".to_owned()), now);
        }
    }

    /// For a session that is deleted.
    pub(super) fn forget_input(&mut self, id: SessionId) {
        let queued = self.queue_of(id).into_iter().map(|input| &input.key);
        for key in queued
            .chain(self.sends.under(Core::key_of_id(id, "")).map(|send| &send.key))
            .cloned()
            .collect::<Vec<String>>()
        {
            self.unfinished.remove(&writer_of(&key));
            self.pending.remove(&key);
            self.sends.remove(&key);
        }
    }
}
