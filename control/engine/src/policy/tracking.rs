//! Tells each session's [`Tracker`] what happens, and turns its updates into records and events.

use ptykeep_api::event_data::{AttentionText, EventData};
use ptykeep_api::reason::Reason;
use ptykeep_api::{AttentionKind, Cause, Exit};
use ptykeep_screen::Sign;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};

use crate::activity::{Foreground, Tracker, Update};
use crate::state::State;
use crate::time::Now;

/// Output before `end` has not been looked at for signs, and cannot be any more.
pub(crate) fn handle_missed_signs(state: &mut State, incarnation: Incarnation, end: Offset) {
    let now: Now = state.now;
    if let Some(id) =
        state.sessions.of_incarnation(incarnation).map(|record| record.id).filter(|&id| state.is_tracked(id))
    {
        track_at_once(state, id, |tracker| tracker.handle_gap(end, now));
    }
}

/// Somebody has looked at a session.
pub(crate) fn handle_attention_seen(state: &mut State, id: SessionId) {
    if state.is_tracked(id) {
        track_at_once(state, id, Tracker::handle_seen);
    }
}

/// Control has typed into a session for somebody.
pub(crate) fn handle_input(state: &mut State, id: SessionId) {
    if state.is_tracked(id) {
        track(state, id, Tracker::handle_input);
    }
}

/// A session has a new incarnation.
pub(crate) fn restart_activity(state: &mut State, id: SessionId) {
    if state.is_tracked(id) {
        track_at_once(state, id, |_| {});
    }
}

/// A session's program has ended. That is a failure only if nobody has closed or stopped it.
pub(crate) fn end_activity(state: &mut State, id: SessionId, exit: &Exit) {
    let now: Now = state.now;
    let is_open = state.sessions.get(id).is_some_and(|record| record.closed.is_none() && record.run.stop.is_none());
    let failure = match (exit.code, &exit.signal) {
        _ if !is_open || exit.cause != Cause::Reported => None,
        (Some(code @ 1..), _) => Some(format!("exited {code}")),
        (_, signal) => signal.as_ref().map(|signal| format!("exited {signal}")),
    };
    if failure.is_some() || state.is_tracked(id) {
        track_at_once(state, id, |tracker| tracker.handle_exit(failure, now));
    }
}

/// Output was overwritten before it was journaled.
pub(crate) fn handle_gap(state: &mut State, id: SessionId, from: Offset, to: Offset) {
    let reason = Reason::RingOverrun;
    state.emit(Some(id), EventData::Gap { from, to, reason });
    if let Some(incarnation) = state.sessions.get(id).map(|record| record.run.incarnation) {
        handle_missed_signs(state, incarnation, to);
    }
}

/// Tells a session's tracker something, and publishes what comes of it unless that has to wait.
pub(crate) fn track<T>(state: &mut State, id: SessionId, change: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
    track_and_publish(state, id, false, change)
}

/// Tells it of a change that cannot be found in the output again, and so is published at once.
pub(crate) fn track_at_once<T>(state: &mut State, id: SessionId, change: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
    track_and_publish(state, id, true, change)
}

fn track_and_publish<T>(
    state: &mut State,
    id: SessionId,
    is_urgent: bool,
    change: impl FnOnce(&mut Tracker) -> T,
) -> Option<T> {
    let tracker: &mut Tracker = state.trackers.of(state.sessions.get(id)?, state.now);
    let result: T = change(tracker);
    let Some(Update { record, has_new_state, has_new_attention }) = tracker.poll_update(is_urgent, state.now) else {
        return Some(result);
    };
    let (activity, turns, attention) = (tracker.activity(), tracker.turns(), tracker.attention());
    state.sessions.change(id, |session| session.activity = Some(Box::new(record)));
    if has_new_state {
        state.emit(Some(id), EventData::Activity { state: activity.state, activity, turns });
    }
    match attention {
        _ if !has_new_attention => {}
        None => drop(state.emit(Some(id), EventData::Seen {})),
        // These have events of their own.
        Some(it) if matches!(it.kind, AttentionKind::Bell | AttentionKind::Notification | AttentionKind::Failed) => {}
        Some(it) => {
            let text: Option<AttentionText> = Some(AttentionText { title: it.title, body: it.body });
            state.emit(Some(id), EventData::Attention { kind: it.kind, text });
        }
    }
    Some(result)
}

/// A session's output has a sign that ends at `end`. Gives whether it told anything new.
pub(crate) fn handle_sign(
    state: &mut State,
    id: SessionId,
    sign: Sign,
    end: Offset,
    foreground: Foreground<'_>,
) -> bool {
    let now: Now = state.now;
    let call: Option<(AttentionKind, Option<AttentionText>)> = match &sign {
        // Most titles are shells', and their sessions need no tracker.
        Sign::Title(_) if foreground.signals.is_none() => return false,
        Sign::Title(_) | Sign::Status(_) => None,
        Sign::Bell => Some((AttentionKind::Bell, None)),
        Sign::Notification(it) => {
            Some((AttentionKind::Notification, Some(AttentionText { title: it.title.clone(), body: it.body.clone() })))
        }
    };
    let is_new: bool = track(state, id, |tracker| tracker.handle_sign(sign, end, foreground, now)) == Some(true);
    if is_new
        && let Some((kind, text)) = call
        && state.trackers.admit_call(id, kind, now)
    {
        state.emit(Some(id), EventData::Attention { kind, text });
    }
    is_new
}
