//! Keeps the history of a session's earlier incarnations for as long as that of a session which has exited.

use ptykeep_api::limits::EARLIER_RUNS;
use ptykeep_api::{Error, Which};
use ptykeep_migration::record::{EarlierRun, Ended, Run};
use ptykeep_shared::ids::{Incarnation, SessionId};

use crate::core::{Core, Effect};
use crate::time::Now;

impl Core {
    /// A new incarnation has taken the place of `run`.
    pub(in crate::core) fn keep_earlier(&mut self, id: SessionId, run: &Run, now: Now) {
        let (incarnation, size) = (run.incarnation, run.size);
        let Some(mut ended) = run.ended.clone().filter(|_| !run.lacks_history()) else {
            return self.effects.push(Effect::DeleteHistory(incarnation));
        };
        ended.in_doubt = None;
        ended.expires.get_or_insert(self.after(now, self.config.keep_exited));
        self.change(id, |record| {
            record.earlier.push(EarlierRun { incarnation, size, ended, unknown: Default::default() })
        });
        self.effects.push(Effect::Retire(incarnation));
        self.expire_earlier(id, now);
    }

    pub(super) fn expire_earlier(&mut self, id: SessionId, now: Now) {
        let is_due = |run: &mut EarlierRun| run.ended.expires.as_ref().is_none_or(|expires| expires.at <= now.awake);
        let expired = self.change(id, |record| {
            let mut expired: Vec<EarlierRun> = record.earlier.extract_if(.., is_due).collect();
            expired.extend(record.earlier.drain(..record.earlier.len().saturating_sub(EARLIER_RUNS.most)));
            expired
        });
        self.effects.extend(expired.into_iter().flatten().map(|run| Effect::DeleteHistory(run.incarnation)));
    }

    /// The earlier incarnation that a request names, if it names one.
    pub fn find_earlier(&self, which: &Which) -> Option<(SessionId, &EarlierRun)> {
        let record = self.lookup(&which.session)?;
        Some((record.id, record.earlier.iter().find(|run| Some(run.incarnation) == which.incarnation)?))
    }

    /// How the current or earlier incarnation that a request names has ended, if it has.
    pub fn ending(&self, which: &Which) -> Result<Option<&Ended>, Error> {
        match self.find_earlier(which) {
            Some((_, run)) => Ok(Some(&run.ended)),
            None => Ok(self.find(which)?.run.ended.as_ref()),
        }
    }

    /// Looks through all sessions.
    pub fn earlier_run(&self, incarnation: Incarnation) -> Option<&EarlierRun> {
        self.sessions().flat_map(|record| &record.earlier).find(|run| run.incarnation == incarnation)
    }
}
