//! What an exit means: it closes nothing, and it may turn out to have been a loss.

use std::time::Duration;

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Cause, Exit};
use ptykeep_migration::record::{Ended, SessionRecord, Stop};
use ptykeep_shared::ids::{HostId, Incarnation, Offset, SessionId};

use crate::effect::Effect;
use crate::policy::{retention, tracking};
use crate::state::State;
use crate::time::Now;

/// Shells die first at a shutdown. An end that control has outlived by this long was not part of one.
pub const DOUBT: Duration = Duration::from_secs(30);

/// Records evidence of an incarnation's end. `seen` is the end of its output, and when its host saw it go.
pub(crate) fn handle_exit(state: &mut State, incarnation: Incarnation, exit: Exit, seen: Option<(Offset, u64)>) {
    let now: Now = state.now;
    state.outbox.push(Effect::Release(incarnation));
    let Some(record) = state.sessions.of_incarnation(incarnation).filter(|record| record.run.ended.is_none()) else {
        return;
    };
    let on_trial = record.run.on_trial.as_ref().is_some_and(|trial| now.awake < trial.at) && record.closed.is_none();
    // An end in another tool is what a restore has been waiting for.
    let has_failed_trial: bool = on_trial && exit.code.is_some_and(|code| code != 0);
    let is_asleep_again: bool = on_trial && record.run.woken && record.run.stop.is_none();
    let is_stopped: bool = record.run.stop.is_some() || is_asleep_again;
    let lost = exit.cause != Cause::Reported || record.run.foreign().is_some() || has_failed_trial || is_stopped;
    // A client that is attached may have yet to read the last output from the history.
    let is_unwanted = record.discard
        && record.closed.as_ref().is_some_and(|closed| closed.deadline.is_some())
        && state.terminals.clients(incarnation).is_none_or(|count| count == 0);
    let (id, details, (offset, ticks)) =
        (record.id, EventData::Exited { exit: exit.clone(), lost: lost && !is_stopped }, seen.unzip());
    let [in_doubt, expires] = [DOUBT, state.settings.keep_exited].map(|time| (!lost).then(|| state.after(time)));
    tracking::end_activity(state, id, &exit);
    let ended = Ended { exit, at: now.wall, ticks, offset, lost, in_doubt, expires, unknown: Default::default() };
    state.sessions.change(id, |record| (record.run.ended, record.run.on_trial) = (Some(ended), None));
    if is_asleep_again {
        state.sessions.change(id, |record| record.run.stop = Some(Stop { is_sleep: true, ..Stop::default() }));
    }
    state.emit(Some(id), details);
    retention::review(state, id);
    if is_unwanted {
        retention::discard(state, id);
    }
}

/// A host has died with no control to see it. A signal just before that came from whatever ended the host too.
pub(crate) fn reconsider_exits(state: &mut State, host: HostId) {
    let is_loss = |record: &&SessionRecord| {
        let ended = record.run.ended.as_ref().filter(|ended| ended.in_doubt.is_some());
        record.run.owner == host && ended.is_some_and(|ended| ended.exit.signal.is_some())
    };
    for id in state.sessions.all().filter(is_loss).map(|record| record.id).collect::<Vec<SessionId>>() {
        mark_lost(state, id, Reason::EndedBeforeHost);
    }
}

pub(crate) fn mark_lost(state: &mut State, id: SessionId, reason: Reason) {
    let mark = |record: &mut SessionRecord| {
        let (Some(ended), None) = (&mut record.run.ended, &record.closed) else { return None };
        (ended.lost, ended.in_doubt, ended.expires) = (true, None, None);
        Some(())
    };
    if state.sessions.change(id, mark).flatten().is_some() {
        state.emit(Some(id), EventData::Lost { reason });
    }
}
