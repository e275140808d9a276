//! Gives the core what a terminal shows of its program's activity.

use ptykeep_screen::Sign;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};

use super::timers::Timer;
use super::{Daemon, foreground};
use crate::activity::{InputLine, Signals};
use crate::core::Stored;
use crate::history::GLANCE;
use crate::time::Now;

/// A turn that was not reported is looked for this often.
const SHORT_TURN_POLL_MS: u64 = 250;

impl Daemon {
    /// Takes the signs of one piece of output. A new control would find them again from `scanned`.
    pub(super) fn take_signs(
        &mut self,
        incarnation: Incarnation,
        signs: Vec<(Sign, Offset)>,
        scanned: Offset,
        now: Now,
    ) {
        let Some(id) = self.core.session_of(incarnation).map(|record| record.id) else { return };
        let Some(occupant) = self.reporting_occupant(incarnation) else { return };
        let signals = occupant.signals(&self.core).cloned();
        self.take_typing(id, incarnation, now);
        let counts = |daemon: &mut Daemon| {
            daemon.core.session(id).map(|record| daemon.core.with_tracker(record, now, |tracker| tracker.counts()))
        };
        let (before, mut is_new) = (counts(self), false);
        for (sign, end) in signs {
            is_new |= self.core.handle_sign(id, sign, end, occupant.with(signals.as_ref()), now);
        }
        if is_new {
            self.terminal(incarnation).unstored_signs.get_or_insert(scanned);
        }
        if signals.is_some() && counts(self) != before {
            self.watch_agent(id);
        }
    }

    fn take_typing(&mut self, id: SessionId, incarnation: Incarnation, now: Now) {
        if self.core.is_tracked(id)
            && let Some(typing) = self.terminal(incarnation).ring().and_then(|ring| ring.typing())
        {
            self.core.track(id, now, |tracker| tracker.handle_typing(typing));
        }
    }

    /// Takes what changes a session's activity without a sign: typing, the reporter's end, and time.
    pub(super) fn review_activity(&mut self, id: SessionId, incarnation: Incarnation, now: Now) {
        if !self.core.is_tracked(id) {
            return;
        }
        self.take_typing(id, incarnation, now);
        let reporter = self.core.track(id, now, |tracker| tracker.reporter()).flatten();
        let group = self.foreground_group(incarnation);
        let has_ended = reporter.is_some_and(|reporter| match reporter.job {
            _ if group != Some(reporter.group) => foreground::has_ended(reporter.group),
            // The script has become an interactive shell.
            Some(job) => !job.is_running() && self.occupant(incarnation).is_some_and(|it| it.reporter.is_shell),
            None => false,
        });
        let (history, ring) = self.terminal(incarnation).parts();
        if let Some(ring) = ring
            && has_ended
            && !history.is_behind(ring)
        {
            let head = ring.head();
            self.core.track_at_once(id, now, |tracker| tracker.handle_reporter_ended(head, now));
        }
        self.look_for_short_turn(id, incarnation, now);
        if let Some(due) = self.core.activity_due(id) {
            self.timers.no_later_than(Timer::Terminal(incarnation), due);
        }
    }

    fn look_for_short_turn(&mut self, id: SessionId, incarnation: Incarnation, now: Now) {
        if self.core.track(id, now, |tracker| tracker.awaits_report()) != Some(true) {
            return;
        }
        let signals = self.occupant(incarnation).and_then(|it| it.signals(&self.core).cloned());
        let Some(signals) = signals.filter(Signals::skips_short_turns) else { return };
        let (history, Some(ring)) = self.terminal(incarnation).parts() else { return };
        let (head, quiet_ms) = (ring.head(), now.awake.saturating_sub(ring.last_output().unwrap_or(0)));
        let (screen, offset) = history.current_screen(Some(ring), GLANCE);
        let text = screen.cursor_text();
        let line = signals.input_line(&text, None);
        if offset == head {
            let is_finished = signals.shows_finished_turn(&text);
            self.core.track_at_once(id, now, |tracker| tracker.handle_screen(line, is_finished, head, now));
        }
        if line == InputLine::Empty || quiet_ms < SHORT_TURN_POLL_MS {
            self.timers.no_later_than(Timer::Terminal(incarnation), now.awake + SHORT_TURN_POLL_MS);
        }
    }

    /// Whether an agent shows its empty input line.
    pub(super) fn shows_empty_input(&mut self, incarnation: Incarnation) -> bool {
        let signals = self.occupant(incarnation).and_then(|it| it.signals(&self.core).cloned());
        let is_empty = |it: Signals| it.input_line(&self.screen(incarnation).0.cursor_text(), None) == InputLine::Empty;
        signals.filter(Signals::has_input_line).is_some_and(is_empty)
    }

    /// Lets a new control begin later in the output, as far as the signs before that are stored.
    pub(super) fn release_stored_signs(&mut self, incarnation: Incarnation) {
        let stored = self.core.session_of(incarnation).map(|record| self.core.stored_activity(record.id));
        let has_failed = self.store.failure.is_some();
        let from = &mut self.terminal(incarnation).unstored_signs;
        match stored {
            _ if has_failed => {}
            Some(Stored::Uncommitted) => {}
            Some(Stored::UpTo(offset)) => *from = from.map(|from| from.max(offset)),
            Some(Stored::All) | None => *from = None,
        }
    }
}
