//! Keeps the history of a session's earlier incarnations for as long as that of a session which has exited.

use ptykeep_api::limits::EARLIER_RUNS;
use ptykeep_api::{Error, Which};
use ptykeep_migration::record::{EarlierRun, Ended, Run};
use ptykeep_shared::ids::{Incarnation, SessionId};

use crate::effect::Effect;
use crate::state::State;
use crate::time::Now;

/// A new incarnation has taken the place of `run`.
pub(crate) fn keep_earlier(state: &mut State, id: SessionId, run: &Run) {
    let (incarnation, size) = (run.incarnation, run.size);
    let (Some(mut ended), false) = (run.ended.clone(), run.lacks_history()) else {
        return state.outbox.push(Effect::DeleteHistory(incarnation));
    };
    ended.in_doubt = None;
    ended.expires.get_or_insert(state.after(state.settings.keep_exited));
    state
        .sessions
        .change(id, |record| record.earlier.push(EarlierRun { incarnation, size, ended, unknown: Default::default() }));
    state.outbox.push(Effect::Retire(incarnation));
    expire_earlier(state, id);
}

pub(crate) fn expire_earlier(state: &mut State, id: SessionId) {
    let now: Now = state.now;
    let is_due = |run: &mut EarlierRun| run.ended.expires.as_ref().is_none_or(|expires| expires.at <= now.awake);
    let expired = state.sessions.change(id, |record| {
        let mut expired: Vec<EarlierRun> = record.earlier.extract_if(.., is_due).collect();
        expired.extend(record.earlier.drain(..record.earlier.len().saturating_sub(EARLIER_RUNS.most)));
        expired
    });
    state.outbox.extend(expired.into_iter().flatten().map(|run| Effect::DeleteHistory(run.incarnation)));
}

/// The earlier incarnation that a request names, if it names one.
pub fn find_earlier<'a>(state: &'a State, which: &Which) -> Option<(SessionId, &'a EarlierRun)> {
    let record = state.sessions.lookup(&which.session)?;
    Some((record.id, record.earlier.iter().find(|run| Some(run.incarnation) == which.incarnation)?))
}

/// How the current or earlier incarnation that a request names has ended, if it has.
pub fn ending<'a>(state: &'a State, which: &Which) -> Result<Option<&'a Ended>, Error> {
    match find_earlier(state, which) {
        Some((_, run)) => Ok(Some(&run.ended)),
        None => Ok(state.find(which)?.run.ended.as_ref()),
    }
}

/// Looks through all sessions.
pub fn earlier_run(state: &State, incarnation: Incarnation) -> Option<&EarlierRun> {
    state.sessions.all().flat_map(|record| &record.earlier).find(|run| run.incarnation == incarnation)
}
