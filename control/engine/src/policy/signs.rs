//! Gives a session's tracker what its terminal shows of its program's activity.

use ptykeep_migration::record::Reporter;
use ptykeep_screen::Sign;
use ptykeep_shared::ids::{Incarnation, Offset};

use crate::activity::{InputLine, Signals, Tracker};
use crate::effect::Effect;
use crate::observer::{Effort, Observer};
use crate::policy::{foreground, tracking};
use crate::record::Found;
use crate::state::State;

/// A turn that was not reported is looked for this often.
const SHORT_TURN_POLL_MS: u64 = 250;

/// Takes the signs of one piece of output, each with its end. A new control would find them again from `scanned`.
pub(crate) fn take_signs(
    state: &mut State,
    observer: &mut dyn Observer,
    found: Found,
    signs: Vec<(Sign, Offset)>,
    scanned: Offset,
) {
    let Some(occupant) = foreground::reporting_occupant(state, observer, found.incarnation) else { return };
    let signals: Option<Signals> = occupant.signals(state).cloned();
    take_typing(state, observer, found);
    let counts = |state: &State| state.sessions.get(found.id).map(|record| state.with_tracker(record, Tracker::counts));
    let (before, mut is_new) = (counts(state), false);
    for (sign, end) in signs {
        is_new |= tracking::handle_sign(state, found.id, sign, end, occupant.with(signals.as_ref()));
    }
    if is_new && state.trackers.unstored_from(found.incarnation).is_none() {
        state.trackers.set_unstored_from(found.incarnation, Some(scanned));
    }
    if signals.is_some() && counts(state) != before {
        state.outbox.push(Effect::WatchAgent(found.id));
    }
}

fn take_typing(state: &mut State, observer: &dyn Observer, found: Found) {
    if state.is_tracked(found.id)
        && let Some(typing) = observer.ring(found.incarnation).and_then(|ring| ring.typing)
    {
        tracking::track(state, found.id, |tracker| tracker.handle_typing(typing));
    }
}

/// Takes what changes a session's activity without a sign: typing, the reporter's end, and time.
pub(crate) fn review_activity(state: &mut State, observer: &mut dyn Observer, found: Found) {
    let (Found { id, incarnation }, now) = (found, state.now);
    if !state.is_tracked(id) {
        return;
    }
    take_typing(state, observer, found);
    let reporter: Option<Reporter> = tracking::track(state, id, |tracker| tracker.reporter()).flatten();
    let group: Option<u32> = observer.foreground_group(incarnation);
    let has_ended: bool = reporter.is_some_and(|reporter| match reporter.job {
        _ if group != Some(reporter.group) => observer.has_group_ended(reporter.group),
        // The script has become an interactive shell.
        Some(job) => {
            !observer.is_running(job)
                && foreground::occupant(state, observer, incarnation).is_some_and(|it| it.reporter.is_shell)
        }
        None => false,
    });
    if has_ended
        && !observer.is_behind(incarnation)
        && let Some(ring) = observer.ring(incarnation)
    {
        tracking::track_at_once(state, id, |tracker| tracker.handle_reporter_ended(ring.head, now));
    }
    look_for_short_turn(state, observer, found);
    if let Some(due) = state.trackers.update_due(id) {
        state.outbox.push(Effect::ReadRing(incarnation, due));
    }
}

fn look_for_short_turn(state: &mut State, observer: &mut dyn Observer, found: Found) {
    let (Found { id, incarnation }, now) = (found, state.now);
    if tracking::track(state, id, |tracker| tracker.awaits_report()) != Some(true) {
        return;
    }
    let Some(signals) = foreground::signals_of(state, observer, incarnation).filter(Signals::skips_short_turns) else {
        return;
    };
    let Some(ring) = observer.ring(incarnation) else { return };
    let (text, offset) = observer.cursor_text(incarnation, Effort::Glance);
    let line: InputLine = signals.input_line(&text, None);
    if offset == ring.head {
        let is_finished: bool = signals.shows_finished_turn(&text);
        tracking::track_at_once(state, id, |tracker| tracker.handle_screen(line, is_finished, ring.head, now));
    }
    if line == InputLine::Empty || now.awake < ring.last_output.unwrap_or(0) + SHORT_TURN_POLL_MS {
        state.outbox.push(Effect::ReadRing(incarnation, now.awake + SHORT_TURN_POLL_MS));
    }
}

/// Whether an agent shows its empty input line.
pub fn shows_empty_input(state: &State, observer: &mut dyn Observer, incarnation: Incarnation) -> bool {
    let signals: Option<Signals> = foreground::signals_of(state, observer, incarnation).filter(Signals::has_input_line);
    signals
        .is_some_and(|it| it.input_line(&observer.cursor_text(incarnation, Effort::Answer).0, None) == InputLine::Empty)
}

/// Lets a new control begin later in the output, as far as the signs before that are stored.
pub(crate) fn release_stored_signs(state: &mut State, found: Found) {
    let Some(from) = state.trackers.unstored_from(found.incarnation) else { return };
    if state.storage.failure().is_some() || state.sessions.is_uncommitted(found.id) {
        return;
    }
    let stored: Option<Offset> = state.sessions.get(found.id).and_then(|record| Some(record.activity.as_ref()?.offset));
    let has_update: bool = state.trackers.update_due(found.id).is_some();
    state.trackers.set_unstored_from(found.incarnation, has_update.then(|| from.max(stored.unwrap_or_default())));
}
