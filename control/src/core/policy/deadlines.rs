//! Everything that happens because time has passed. Only time awake counts.

use ptykeep_migration::record::{Deadline, SessionRecord};
use ptykeep_shared::ids::SessionId;

use crate::core::Core;
use crate::time::Now;

/// What a session's deadline is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Due {
    /// Its undo window and grace end.
    Reap,
    /// It has been listed as exited for long enough.
    Expiry,
    /// Its exit was not part of a shutdown.
    Outlived,
    /// Its agent has ended, or has not appeared.
    Binding,
    /// Its start has been abandoned.
    Claim,
    /// The history of an earlier incarnation has been kept for long enough.
    Earlier,
}

pub fn deadlines(record: &SessionRecord) -> impl Iterator<Item = (Due, u64)> {
    let (ended, binding) = (record.run.ended.as_ref(), record.agent.as_ref().and_then(|agent| agent.by_hand.as_ref()));
    let all: [(Due, Option<&Deadline>); 6] = [
        (Due::Reap, record.closed.as_ref().and_then(|closed| closed.deadline.as_ref())),
        (Due::Expiry, ended.and_then(|ended| ended.expires.as_ref()).filter(|_| record.closed.is_none())),
        (Due::Outlived, ended.and_then(|ended| ended.in_doubt.as_ref())),
        (Due::Binding, binding.and_then(|binding| binding.until.as_ref()).filter(|_| ended.is_none())),
        (Due::Claim, record.starting.as_ref().and_then(|starting| starting.expires.as_ref())),
        (Due::Earlier, record.earlier.iter().filter_map(|run| run.ended.expires.as_ref()).min_by_key(|it| it.at)),
    ];
    all.into_iter().filter_map(|(due, deadline)| Some((due, deadline?.at)))
}

impl Core {
    fn may_act(&self, id: SessionId, due: Due) -> bool {
        self.session(id).is_some_and(|record| match due {
            Due::Reap | Due::Expiry => self.reprieve(record).is_none() && !self.is_pinned(record),
            Due::Outlived => true,
            Due::Earlier => record.starting.is_none(),
            Due::Binding => self.check_live(record).is_ok(),
            // One whose terminal control holds is being settled by what its ring says.
            Due::Claim => self.has_answering_host(&record.run) && !self.held.contains(&record.run.incarnation),
        })
    }

    /// When [`Core::handle_time`] next has something to do. What is overdue and has to wait sets no timer.
    pub fn next_due(&self, now: Now) -> Option<u64> {
        let session = self.index.due.iter().find(|&&(at, id, due)| at > now.awake || self.may_act(id, due));
        self.apps.rows().filter_map(|app| Some(app.barrier.as_ref()?.at)).chain(session.map(|(at, ..)| *at)).min()
    }

    /// The sessions with a deadline that has passed, whose rings should be looked at before it is acted on.
    pub fn overdue(&self, now: Now) -> Vec<(SessionId, Due)> {
        self.index.due.iter().take_while(|(at, ..)| *at <= now.awake).map(|&(_, id, due)| (id, due)).collect()
    }

    pub fn handle_time(&mut self, now: Now) {
        self.expire_barriers(now);
        for (id, due) in self.overdue(now) {
            match due {
                _ if !self.may_act(id, due) => {}
                Due::Reap => self.reap(id, now),
                Due::Expiry => self.delete(id, "it exited, and has been listed for long enough", now),
                Due::Outlived => drop(self.change(id, |record| record.run.ended.as_mut()?.in_doubt.take())),
                Due::Binding => self.unbind(id, "its agent is not running", now),
                Due::Claim => self.abandon_claim(id, now),
                Due::Earlier => self.expire_earlier(id, now),
            }
        }
    }

    /// Nothing says how long the machine was awake in another boot, so each deadline from one starts again.
    pub(in crate::core) fn restart_deadlines(&mut self, now: Now) {
        let this_boot = self.boot.id.clone();
        let is_old = |deadline: &Deadline| deadline.boot != this_boot;
        let (window, keep) = (
            self.after(now, self.config.undo_window + self.config.reap_grace),
            self.after(now, self.config.keep_exited),
        );
        for id in self.sessions.keys() {
            let Some(mut record) = self.session(id).filter(|record| deadlines(record).next().is_some()).cloned() else {
                continue;
            };
            let was_shut_down =
                record.run.ended.as_mut().is_some_and(|ended| ended.in_doubt.take_if(|it| is_old(it)).is_some());
            let closed = record.closed.as_mut().and_then(|closed| closed.deadline.as_mut());
            let expires = record.run.ended.as_mut().and_then(|ended| ended.expires.as_mut());
            let earlier = record.earlier.iter_mut().map(|run| (run.ended.expires.as_mut(), &keep));
            for (deadline, fresh) in [(closed, &window), (expires, &keep)].into_iter().chain(earlier) {
                deadline.filter(|deadline| is_old(deadline)).into_iter().for_each(|deadline| *deadline = fresh.clone());
            }
            // An agent that ended just before the machine went down had not been quit.
            if let Some(binding) = record.agent.as_mut().and_then(|agent| agent.by_hand.as_mut())
                && binding.until.take_if(|it| is_old(it)).is_some()
            {
                binding.ended = false;
            }
            if self.session(id) != Some(&record) {
                self.put(record);
            }
            if was_shut_down {
                self.mark_lost(id, "the machine went down", now);
            }
        }
        for app in self.apps.keys() {
            let barrier = self.apps.edit(&app).and_then(|app| app.barrier.as_mut()).filter(|barrier| is_old(barrier));
            barrier.into_iter().for_each(|barrier| *barrier = Deadline { at: now.awake, boot: this_boot.clone() });
        }
    }
}
