//! What an exit means: it closes nothing, and it may turn out to have been a loss.

use std::time::Duration;

use ptykeep_api::{Cause, Exit};
use ptykeep_migration::record::{Ended, SessionRecord};
use ptykeep_shared::ids::{HostId, Incarnation, Offset, SessionId};
use serde_json::json;

use crate::core::{Core, Effect};
use crate::time::Now;

/// Shells die first at a shutdown. An end that control has outlived by this long was not part of one.
pub const DOUBT: Duration = Duration::from_secs(30);

impl Core {
    /// Records evidence of an incarnation's end. `seen` is the end of its output, and when its host saw it go.
    pub fn handle_exit(&mut self, incarnation: Incarnation, exit: Exit, seen: Option<(Offset, u64)>, now: Now) {
        self.effects.push(Effect::Release(incarnation));
        let Some(record) = self.session_of(incarnation).filter(|record| record.run.ended.is_none()) else { return };
        let on_trial =
            record.run.on_trial.as_ref().is_some_and(|trial| now.awake < trial.at) && record.closed.is_none();
        // An end in another tool is what a restore has been waiting for.
        let lost = exit.cause != Cause::Reported
            || record.run.foreign().is_some()
            || (on_trial && exit.code.is_some_and(|code| code != 0));
        // A client that is attached may have yet to read the last output from the history.
        let is_unwanted = record.discard
            && record.closed.as_ref().is_some_and(|closed| closed.deadline.is_some())
            && self.clients.get(&incarnation).is_none_or(|&count| count == 0);
        let (id, details, (offset, ticks)) = (record.id, json!({"exit": exit, "lost": lost}), seen.unzip());
        let [in_doubt, expires] = [DOUBT, self.config.keep_exited].map(|time| (!lost).then(|| self.after(now, time)));
        self.end_activity(id, &exit, now);
        let ended = Ended { exit, at: now.wall, ticks, offset, lost, in_doubt, expires, unknown: Default::default() };
        self.change(id, |record| (record.run.ended, record.run.on_trial) = (Some(ended), None));
        self.emit("exited", Some(id), details, now);
        self.review(id, now);
        if is_unwanted {
            self.discard(id, now);
        }
    }

    /// A host has died with no control to see it. A signal just before that came from whatever ended the host too.
    pub(in crate::core) fn reconsider_exits(&mut self, host: HostId, now: Now) {
        let is_loss = |record: &&SessionRecord| {
            let ended = record.run.ended.as_ref().filter(|ended| ended.in_doubt.is_some());
            record.run.owner == host && ended.is_some_and(|ended| ended.exit.signal.is_some())
        };
        for id in self.sessions().filter(is_loss).map(|record| record.id).collect::<Vec<SessionId>>() {
            self.mark_lost(id, "its host died", now);
        }
    }

    pub(super) fn mark_lost(&mut self, id: SessionId, what_followed: &str, now: Now) {
        let mark = |record: &mut SessionRecord| {
            let ended = record.run.ended.as_mut().filter(|_| record.closed.is_none())?;
            (ended.lost, ended.in_doubt, ended.expires) = (true, None, None);
            Some(())
        };
        if self.change(id, mark).flatten().is_some() {
            self.emit("lost", Some(id), json!({"reason": format!("it ended just before {what_followed}")}), now);
        }
    }
}
