//! Retention: a session that nothing refers to is closed, and is reaped after the undo window and its grace.

use std::time::Duration;

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Error, Liveness};
use ptykeep_migration::record::{Closed, Deadline, Kill, SessionRecord};
use ptykeep_shared::ids::{Incarnation, SessionId};

use crate::effect::Effect;
use crate::policy::liveness::unverifiable;
use crate::policy::{liveness, workspaces};
use crate::record::{expiry_of, is_being_killed, is_killed, is_put_to_sleep};
use crate::state::outbox::Task;
use crate::state::{Phase, State};
use crate::time::Now;

fn span(milliseconds: u64) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(milliseconds.div_ceil(1000)))
}

fn has_nothing_to_reap(record: &SessionRecord) -> bool {
    record.run.ended.is_some() || record.run.foreign().is_some()
}

fn full_window(state: &State) -> Deadline {
    state.after(state.settings.undo_window + state.settings.reap_grace)
}

/// A pin holds up a deletion, and never the end of a session's processes.
pub fn is_pinned(state: &State, record: &SessionRecord) -> bool {
    has_nothing_to_reap(record) && state.pins.is_pinned(record.id)
}

/// How many clients a session has, or `None` while that is not known.
fn clients_of(state: &State, record: &SessionRecord) -> Option<usize> {
    match liveness::of(state, record).0 {
        _ if record.run.foreign().is_some() => Some(0),
        Liveness::Live => state.terminals.clients(record.run.incarnation),
        Liveness::Exited => Some(0),
        Liveness::Unverifiable => None,
    }
}

pub(crate) fn handle_clients(state: &mut State, incarnation: Incarnation, count: usize) {
    state.terminals.handle_clients(incarnation, count);
    if let Some(record) = state.sessions.of_incarnation(incarnation) {
        review(state, record.id);
    }
}

/// Brings a session's state into line with its references. Follows every change to them.
pub(crate) fn review(state: &mut State, id: SessionId) {
    let Some(record) = state.sessions.get(id).filter(|record| record.starting.is_none()) else { return };
    let (is_viewed, clients) = (!record.views.is_empty() || record.awaits_view, clients_of(state, record));
    match &record.closed {
        None if !is_viewed && clients == Some(0) => close(state, id, None, Reason::Unreferenced),
        Some(closed) if closed.kill == Kill::No && closed.seq != 0 && clients.is_some() => {
            let is_attached = clients.is_some_and(|count| count > 0);
            if is_attached == closed.deadline.is_some() {
                let deadline = (!is_attached).then(|| full_window(state));
                state.sessions.change(id, |record| record.closed.as_mut().map(|closed| closed.deadline = deadline));
            }
        }
        _ => {}
    }
}

/// A client is about to attach to a session that stays closed, and must not find it reaped.
pub(crate) fn extend_window(state: &mut State, id: SessionId) {
    let deadline = full_window(state);
    if state.sessions.get(id).is_some_and(|record| record.closed.is_some() && !is_killed(record)) {
        state.sessions.change(id, |record| record.closed.as_mut()?.deadline.as_mut().map(|old| *old = deadline));
    }
}

/// Drops all of a session's views and starts a full window. A second close changes nothing.
pub(crate) fn close(state: &mut State, id: SessionId, by: Option<String>, reason: Reason) {
    let Some(record) = state.sessions.get(id).filter(|record| record.closed.is_none()) else { return };
    let (apps, deadline): (Vec<String>, Deadline) = (record.views.keys().cloned().collect(), full_window(state));
    let seq = state.emit(Some(id), EventData::Closed { reason, reap_in_ms: deadline.at - state.now.awake });
    for app in apps.iter() {
        workspaces::remove_view(state, id, app, seq, false);
    }
    let closed = Closed { seq, by, deadline: Some(deadline), ..Closed::default() };
    state.sessions.change(id, |record| (record.closed, record.awaits_view) = (Some(closed), false));
    review(state, id);
}

/// Ends the undo window of a session that is closed and has exited. Any other is left as it is.
pub(crate) fn discard(state: &mut State, id: SessionId) {
    let deadline = state.after(Duration::ZERO);
    state.sessions.change(id, |record| {
        if let (Some(closed), Some(_)) = (&mut record.closed, &record.run.ended) {
            closed.deadline = Some(deadline);
        }
    });
}

/// Closes an exited session that has been replaced, which no bare undo is meant for.
pub(crate) fn close_displaced(state: &mut State, id: SessionId, reason: Reason) {
    close(state, id, None, reason);
    state.sessions.change(id, |record| record.dropped.values_mut().for_each(|dropped| dropped.duplicate = true));
}

/// Clears the deadline. If another session has taken its name meanwhile, it gets that name with a number.
pub(crate) fn reopen(state: &mut State, id: SessionId, reason: Reason) {
    if let Some(record) = state.sessions.get(id).filter(|record| record.closed.is_some()) {
        let name = state.sessions.free_name(record.name.as_str());
        state.sessions.change(id, |record| (record.closed, record.name, record.discard) = (None, name, false));
        state.emit(Some(id), EventData::Reopened { reason });
    }
}

/// The app whose partial or unreadable inventory may have left out a view of this session.
fn withheld_by<'a>(state: &State, record: &'a SessionRecord) -> Option<&'a String> {
    std::iter::once(&record.app)
        .chain(record.dropped.keys())
        .find(|app| state.apps.get(app).is_some_and(|app| app.withheld))
}

/// Why a session whose time is up stays, if it does.
pub fn reprieve(state: &State, record: &SessionRecord) -> Option<String> {
    if state.phase != Phase::Serving {
        Some("control is stopping".to_owned())
    } else if let Some(app) = withheld_by(state, record) {
        Some(format!("the last inventory of {app} was partial or unreadable"))
    } else if clients_of(state, record).is_none() {
        Some("it is unverifiable".to_owned())
    } else if is_being_killed(record) || (is_killed(record) && !has_nothing_to_reap(record)) {
        Some("its processes are still being ended".to_owned())
    } else {
        None
    }
}

/// The deadline of a closed session has passed, and nothing speaks for keeping it.
pub(crate) fn reap(state: &mut State, id: SessionId) {
    let Some(record) = state.sessions.get(id) else { return };
    if record.run.ended.is_some() {
        return delete(state, id, Reason::ClosedAndExited);
    }
    if record.run.foreign().is_some() {
        return delete(state, id, Reason::ClosedAndForeign);
    }
    state.outbox.start_after_commit(Task::Reap(record.run.incarnation));
    mark_killed(state, id, Reason::UndoWindowPassed);
}

fn mark_killed(state: &mut State, id: SessionId, reason: Reason) {
    let deadline = full_window(state);
    let begin = |record: &mut SessionRecord| {
        let closed = record.closed.as_mut().filter(|closed| closed.kill == Kill::No)?;
        (closed.kill, closed.deadline) = (Kill::Begun, closed.deadline.take().or(Some(deadline)));
        Some(())
    };
    if state.sessions.change(id, begin).flatten().is_some() {
        state.emit(Some(id), EventData::Killed { reason });
    }
}

/// Decides, because somebody asks, to end a session's processes, and closes it.
pub(crate) fn begin_kill(state: &mut State, id: SessionId, reason: Reason) -> Result<(), Error> {
    let record = state.find_id(id)?;
    liveness::check_not_foreign(state, record)?;
    if let (Liveness::Unverifiable, why) = liveness::of(state, record) {
        return Err(unverifiable(record, why));
    }
    close(state, id, None, reason.clone());
    mark_killed(state, id, reason);
    Ok(())
}

/// No process of a killed session is left.
pub(crate) fn handle_swept(state: &mut State, id: SessionId) {
    state.sessions.change(id, |record| {
        let kills = [record.closed.as_mut().map(|it| &mut it.kill), record.run.stop.as_mut().map(|it| &mut it.kill)];
        for kill in kills.into_iter().flatten().filter(|kill| **kill == Kill::Begun) {
            *kill = Kill::Done;
        }
    });
}

pub(crate) fn delete(state: &mut State, id: SessionId, reason: Reason) {
    state.emit(Some(id), EventData::Deleted { reason });
    let Some(record) = state.sessions.take(id) else { return };
    record.views.values().for_each(|view| workspaces::tidy_workspace(state, &view.workspace));
    state.queues.forget_session(id);
    state.sends.forget_session(id);
    state.trackers.remove(id);
    state.outbox.extend(record.incarnations().map(Effect::DeleteHistory).chain([Effect::Deleted(id)]));
}

/// For a closed session that may yet be undone: the time until it goes.
pub fn reap_in_ms(state: &State, record: &SessionRecord) -> Option<u64> {
    Some(record.closed.as_ref()?.deadline.as_ref()?.at.saturating_sub(state.now.awake))
}

/// Why a session is being kept, or when it will go.
pub fn explain(state: &State, record: &SessionRecord) -> String {
    let now: Now = state.now;

    let left = reap_in_ms(state, record).or(expiry_of(record).map(|expires| expires.at.saturating_sub(now.awake)));
    let fate = if has_nothing_to_reap(record) { "deleted" } else { "reaped" };
    match (left, reprieve(state, record)) {
        (None, _) if is_put_to_sleep(record) => "kept until it is woken or closed, because it is asleep".to_owned(),
        (None, _) if record.run.ended.is_some() => "kept until it is restored or closed, because it is lost".to_owned(),
        (Some(0), Some(why)) => format!("kept past its deadline, because {why}"),
        (Some(left), Some(why)) => format!("{fate} in {} at the earliest, because {why}", span(left)),
        (Some(left), None) if record.closed.is_some() => format!("closed, and {fate} in {}", span(left)),
        (Some(left), None) => format!("exited, and {fate} in {}", span(left)),
        (None, _) if !record.views.is_empty() => {
            format!(
                "kept for its view in {}",
                record.views.keys().map(String::as_str).collect::<Vec<&str>>().join(" and ")
            )
        }
        (None, _) if record.awaits_view => format!("kept until {} has restored its views", record.app),
        (None, _) if clients_of(state, record).is_some() => "kept while a client is attached".to_owned(),
        (None, _) => "kept, because it is unverifiable".to_owned(),
    }
}
