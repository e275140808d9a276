//! Reads the rings. A busy one is polled, which keeps control off the path of each keystroke; a quiet one is watched.

use std::collections::BTreeMap;
use std::time::Instant;

use ptykeep_api::escape::{ColorSlot, Query};
use ptykeep_api::{Colors, Exit};
use ptykeep_screen::Sign;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use ptykeep_shared::wire::control::Request;
use ptykeep_shared::{planted, step};

use super::terminal::{Held, Terminal};
use super::timers::Timer;
use super::waiters::Topic;
use super::{Daemon, Phase};
use crate::history::{ANSWER, Finding, TURN as SCREEN_TURN};
use crate::time::Now;

/// Without output for so long, a session's screen is saved and its memory given back.
const QUIET_MS: u64 = 2000;
/// How long the host holds a reader's place, and so may refuse to free pages.
const HELD_MS: u64 = 5000;
/// A session that is never quiet has its pages freed this often.
const TRIM_EVERY_MS: u64 = 10_000;
const POLL_MS: u64 = 4;
/// With a driver, no query waits for control.
const DRIVEN_POLL_MS: u64 = 16;
/// One turn takes no more, so that the other sessions have theirs.
const TURN: usize = 1 << 20;
const REPLIES_KEPT: usize = 64;

pub struct Reply {
    sequence: Offset,
    bytes: Bytes,
    /// A new control finds the query again from here.
    scanned_before: Offset,
}

/// The slot that a key of [`Colors`] names.
pub fn color_slot(name: &str) -> Option<ColorSlot> {
    match name {
        "foreground" => Some(ColorSlot::Foreground),
        "background" => Some(ColorSlot::Background),
        "cursor" => Some(ColorSlot::Cursor),
        number => number.parse().ok().filter(|index: &u8| index.to_string() == number).map(ColorSlot::Palette),
    }
}

fn by_slot(colors: &Colors) -> BTreeMap<ColorSlot, String> {
    colors.iter().filter_map(|(name, value)| Some((color_slot(name)?, value.clone()))).collect()
}

impl Terminal {
    /// Tells the host, and any next control, how far this one has come.
    fn publish(&mut self, now: Now) {
        let Some(Held { ring, .. }) = &self.held else { return };
        let settled = ring.replied().max(ring.recent(now.awake));
        self.replies.retain(|reply| reply.sequence > settled);
        let scanned = self.replies.front().map_or(self.history.scanned(), |oldest| oldest.scanned_before);
        let scanned = self.unstored_signs.map_or(scanned, |from| from.min(scanned));
        ring.set_progress(self.history.end().max(ring.journaled()), scanned);
    }
}

impl Daemon {
    /// Takes all that a ring has now, so that what control says next is up to date.
    pub(super) fn catch_up(&mut self, incarnation: Incarnation) {
        let terminal = self.terminal(incarnation);
        let waiting = terminal.ring().map(|ring| ring.head()).map_or(0, |head| head.since(terminal.history.end()));
        if self.take_output(incarnation, waiting + 1, Now::read()) > 0 {
            self.wake(incarnation);
        }
    }

    /// Notes that a screen is in memory, so that it is dropped again.
    pub(super) fn touch(&mut self, incarnation: Incarnation) {
        let now = Now::read().awake;
        self.terminal(incarnation).active_at = now;
        self.timers.no_later_than(Timer::Terminal(incarnation), now + QUIET_MS);
    }

    /// Takes about `most` bytes and the marks among them, and gives how many there were.
    fn take_output(&mut self, incarnation: Incarnation, most: usize, now: Now) -> usize {
        if self.phase == Phase::Starting || !self.check_launch(incarnation, now) {
            return 0;
        }
        let Some(id) = self.core.session_of(incarnation).map(|record| record.id) else { return 0 };
        let (mut taken, began): (usize, Instant) = (0, Instant::now());
        self.release_stored_signs(incarnation);
        while taken < most
            && let Some(Terminal { held: Some(held), history, active_at, .. }) = self.terminals.get_mut(&incarnation)
            && history.is_behind(&held.ring)
        {
            let (from, scanned) = (history.end(), history.scanned());
            let findings = history.drain(&held.ring, now, &mut self.buffer);
            taken += history.end().since(from);
            *active_at = now.awake;
            let deadline: Instant = if history.is_outrun() { began + SCREEN_TURN } else { began + ANSWER };
            self.act_on((id, incarnation), findings, (scanned, deadline), now);
            self.terminal(incarnation).publish(now);
            if self.terminal(incarnation).unstored_signs.is_some() {
                step!("signs-taken");
            }
            self.bound_disk();
        }
        if let Some(clients) = self.terminal(incarnation).held.as_ref().map(Held::clients) {
            self.core.handle_clients(incarnation, clients, now);
        }
        self.report_hole(incarnation, now);
        self.review_activity(id, incarnation, now);
        if taken > 0 {
            self.watch_agent_soon(id, now);
            self.waiters.wake(Topic::Session(id));
        }
        self.check_exit(incarnation, now);
        taken
    }

    /// Logs the output that a full disk has cost, once the journal goes on after it.
    pub(super) fn report_hole(&mut self, incarnation: Incarnation, now: Now) {
        if let Some(id) = self.core.session_of(incarnation).map(|record| record.id)
            && let Some((from, to)) = self.terminal(incarnation).history.take_hole()
        {
            self.core.handle_gap(id, from, to, now);
            self.wake(incarnation);
        }
    }

    fn act_on(
        &mut self,
        (id, incarnation): (SessionId, Incarnation),
        findings: Vec<Finding>,
        (scanned, deadline): (Offset, Instant),
        now: Now,
    ) {
        let mut signs: Vec<(Sign, Offset)> = Vec::new();
        for finding in findings {
            match finding {
                Finding::Query(query, end) => self.answer(incarnation, &query, (scanned, end), deadline, now),
                Finding::Unfocused(end) => self.report_unfocused(incarnation, end, now),
                Finding::Driven(mark) => self.report_focus(id, incarnation, mark),
                Finding::WantsSize(end) => self.report_first_size(id, incarnation, end, now),
                Finding::Resized(mark, size) => self.report_resize(id, incarnation, mark, size),
                Finding::Directory(url) => self.terminal(incarnation).directory_hints.handle_url(&url),
                Finding::Sign(sign, end) => {
                    if let Sign::Title(title) = &sign {
                        self.terminal(incarnation).directory_hints.handle_title(title);
                    }
                    signs.push((sign, end));
                }
                Finding::Gap(from, to) => self.core.handle_gap(id, from, to, now),
            }
        }
        if !signs.is_empty() {
            self.take_signs(incarnation, signs, scanned, now);
        }
    }

    fn answer(
        &mut self,
        incarnation: Incarnation,
        query: &Query,
        (scanned_before, end): (Offset, Offset),
        deadline: Instant,
        now: Now,
    ) {
        let Some(Terminal { held: Some(held), history, replies, .. }) = self.terminals.get_mut(&incarnation) else {
            return;
        };
        // A program that has given up waiting would take a late reply for typing.
        if end <= held.ring.replied().max(held.ring.recent(now.awake)) {
            return;
        }
        let colors = self.core.session_of(incarnation).map(|record| by_slot(&record.colors)).unwrap_or_default();
        let Some(bytes) = history.screen(Some(&held.ring), end, deadline).answer(query, &colors).map(Bytes) else {
            return;
        };
        replies.push_back(Reply { sequence: end, bytes: bytes.clone(), scanned_before });
        replies.drain(..replies.len().saturating_sub(REPLIES_KEPT));
        let host = held.host;
        self.ask(host, Request::Reply((incarnation, end, bytes)));
    }

    /// For a new connection or a new host. Those that did arrive are dropped as repeats.
    pub(super) fn send_replies_again(&mut self, incarnation: Incarnation) {
        let terminal = self.terminal(incarnation);
        let (Some(Held { host, ring, .. }), replies) = (&terminal.held, &terminal.replies) else { return };
        let young = replies.iter().filter(|reply| reply.sequence > ring.recent(Now::read().awake));
        let again: Vec<Request> =
            young.map(|reply| Request::Reply((incarnation, reply.sequence, reply.bytes.clone()))).collect();
        let host = *host;
        again.into_iter().for_each(|request| self.ask(host, request));
    }

    /// Copies the count of control's own input from the ring to its record.
    pub(super) fn record_input(&mut self, incarnation: Incarnation) {
        if let Some(slot) = self.terminals.get(&incarnation).and_then(Terminal::ring).map(|ring| &ring.slots()[0])
            && let Some(writer) = slot.client()
        {
            self.core.handle_taken(writer, slot.taken(), slot.doubtful());
        }
    }

    fn check_exit(&mut self, incarnation: Incarnation, now: Now) {
        let Some(Terminal { held: Some(held), history, .. }) = self.terminals.get_mut(&incarnation) else { return };
        let Some((mark, status)) = history.state().and_then(|mark| Some((mark, mark.exit?))) else { return };
        let seen = Some((mark.offset, held.ring.ended_at()));
        let status = if planted!("wrong-status") { ptykeep_shared::status::Status::Code(0) } else { status };
        self.record_input(incarnation);
        self.core.handle_seen(incarnation, mark.size, None);
        step!("exit-journaled");
        self.core.handle_exit(incarnation, Exit::reported(status), seen, now);
        self.timers.no_later_than(Timer::Memory, now.awake + QUIET_MS);
    }

    pub(super) fn poll_terminal(&mut self, incarnation: Incarnation, now: Now) {
        let taken = self.take_output(incarnation, TURN, now);
        self.continue_leader(incarnation, now);
        let is_session = self.core.session_of(incarnation).is_some_and(|record| record.starting.is_none());
        let Some(terminal) = self.terminals.get_mut(&incarnation) else { return };
        let timer = Timer::Terminal(incarnation);
        if let Some(held @ Held { ring, .. }) = &terminal.held {
            if taken == 0 {
                ring.watch();
                // A client that left just before that is not announced either.
                self.core.handle_clients(incarnation, held.clients(), now);
            }
            if !is_session {
                // Whatever changed before the watch was set is not announced.
                self.check_launch(incarnation, now);
                return;
            }
            let lags = terminal.history.bound_lag(ring);
            if lags || taken >= TURN.min(ring.reach() / 4) || (taken == 0 && terminal.history.is_behind(ring)) {
                self.timers.no_later_than(timer, now.awake);
            } else if taken > 0 {
                let is_driven = ring.state().driver.is_some() && ring.reach() >= 4 * TURN;
                self.timers.no_later_than(timer, now.awake + if is_driven { DRIVEN_POLL_MS } else { POLL_MS });
            }
        }
        if now.awake < terminal.active_at + QUIET_MS {
            self.timers.no_later_than(timer, terminal.active_at + QUIET_MS);
            if now.awake >= terminal.trimmed_at + TRIM_EVERY_MS {
                self.trim(incarnation, now);
            }
        } else {
            self.put_to_rest(incarnation, now);
        }
    }

    fn put_to_rest(&mut self, incarnation: Incarnation, now: Now) {
        let terminal = self.terminal(incarnation);
        terminal.publish(now);
        let (history, ring) = terminal.parts();
        if !history.settle(ring) {
            return self.wake(incarnation);
        }
        let active_at = terminal.active_at;
        if terminal.history.failure.is_some() {
            self.timers.no_later_than(Timer::Terminal(incarnation), now.awake + QUIET_MS);
        }
        // A reader that was behind may have kept the host from freeing everything.
        if self.trim(incarnation, now) && now.awake < active_at + QUIET_MS + HELD_MS {
            self.timers.no_later_than(Timer::Terminal(incarnation), active_at + QUIET_MS + HELD_MS);
        }
        self.timers.no_later_than(Timer::Memory, now.awake + QUIET_MS / 8);
    }

    /// Records what a restore would need, and has the ring's pages freed. Gives whether there were any.
    fn trim(&mut self, incarnation: Incarnation, now: Now) -> bool {
        let Some(Terminal { held: Some(held), history, trimmed_at, .. }) = self.terminals.get_mut(&incarnation) else {
            return false;
        };
        let is_first = std::mem::replace(trimmed_at, now.awake) == 0 && history.is_unsaved();
        let (host, below) = (held.host, held.ring.scanned());
        // While the disk is full, the ring is the only copy.
        history.retry(Some(&held.ring));
        let is_due = !is_first && history.failure.is_none() && held.ring.tail() < below;
        self.report_hole(incarnation, now);
        self.record_directory(incarnation);
        self.core.session_of(incarnation).map(|record| record.id).into_iter().for_each(|id| self.watch_agent(id));
        if is_due {
            self.ask(host, Request::Trim((incarnation, below)));
        }
        is_due
    }
}
