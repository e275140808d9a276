//! Reads the rings. A busy one is polled, which keeps control off the path of each keystroke; a quiet one is watched.

use std::collections::BTreeMap;
use std::time::Instant;

use ptykeep_api::escape::{ColorSlot, Query};
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::policy::checks::color_slot;
use ptykeep_engine::record::Found;
use ptykeep_engine::state::Phase;
use ptykeep_engine::time::Now;
use ptykeep_screen::Sign;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Ring;
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::awake_ms;
use ptykeep_shared::wire::control::Request;
use ptykeep_shared::{planted, step};

use crate::daemon::parts::Daemon;
use crate::daemon::rings::{cwd, disk, lifetime, reports, suspend};
use crate::daemon::{agents, hosts};
use crate::history::{ANSWER, Finding, TURN as SCREEN_TURN};
use crate::terminals::table::{QUIET_MS, Terminals};
use crate::terminals::terminal::{Duplicates, QueryReply, Terminal};
use crate::time;

/// How long the host holds a reader's place, and so may refuse to free pages.
const HELD_MS: u64 = 5000;
const OVERDUE_MS: u64 = 500;
/// A session that is never quiet has its pages freed this often.
const TRIM_EVERY_MS: u64 = 10_000;
const POLL_MS: u64 = 4;
/// With a driver, no query waits for control.
const DRIVEN_POLL_MS: u64 = 16;
/// The rings of all programs that have printed steadily for this long are polled together, at this interval. To be woken for each
/// of their frames costs more than the frame does.
const STEADY_AFTER_MS: u64 = 1000;
const STEADY_POLL_MS: u64 = 40;
/// A longer pause ends that, and so does more output at once.
const STEADY_PAUSE_MS: u64 = 250;
const STEADY_BYTES: usize = 128 << 10;
/// One turn takes no more, so that the other sessions have theirs.
const TURN: usize = 1 << 20;
/// A flood that has paused for longer may have printed its last line.
const FLOOD_PAUSE_MS: u64 = 16;
const REPLIES_KEPT: usize = 64;
/// So many queries of one turn are answered. A program that asks more at once is not waiting for the replies.
const MOST_REPLIES: usize = 1024;
/// A turn ends early once it has had so many queries, titles and the like, each of which costs far more than its bytes.
const MOST_FINDINGS: usize = 4096;

/// Takes all that a ring has now, so that what control says next is up to date. Of a flood of findings it takes one turn.
/// Gives how many bytes it has taken.
pub fn catch_up(daemon: &mut Daemon, incarnation: Incarnation) -> usize {
    let Some((history, Some(ring))) = daemon.terminals.get_mut(incarnation).map(Terminal::parts) else { return 0 };
    let waiting: usize = ring.head().since(history.end());
    let taken: usize = take_output(daemon, incarnation, waiting + 1, time::now());
    if taken > 0 {
        daemon.terminals.wake(incarnation);
    }
    taken
}

/// Takes one piece from each filling ring whose turn is long overdue, as when requests keep control busy. The host holds a program up
/// for as long as its full ring is read at all, and otherwise overwrites output after [`HELD_MS`].
pub fn take_from_overdue(daemon: &mut Daemon) {
    let (now, terminals): (Now, &mut Terminals) = (time::now(), &mut daemon.terminals);
    if now.awake < terminals.overdue_taken_at + OVERDUE_MS {
        return;
    }
    let overdue: Vec<Incarnation> = terminals.timers.due(now.awake.saturating_sub(OVERDUE_MS)).collect();
    for incarnation in overdue {
        if let Some((history, Some(ring))) = daemon.terminals.get_mut(incarnation).map(Terminal::parts)
            && ring.head().since(history.end()) >= ring.reach() / 2
        {
            take_output(daemon, incarnation, 1, now);
            daemon.terminals.overdue_taken_at = awake_ms();
        }
    }
}

/// Whether its last line would be out of date before anybody has read it.
pub fn is_flooding(daemon: &Daemon, incarnation: Incarnation) -> bool {
    let (now, Some(terminal)) = (awake_ms(), daemon.terminals.get(incarnation)) else { return false };
    let last_output: Option<u64> = terminal.ring().filter(|ring| ring.status().is_none()).and_then(Ring::last_output);
    terminal.flood.is_flooding(now) && last_output.is_some_and(|at| now <= at + FLOOD_PAUSE_MS)
}

/// The session that a terminal is, once its start is over.
fn session_of(daemon: &Daemon, incarnation: Incarnation) -> Option<Found> {
    daemon.state().sessions.of_incarnation(incarnation).filter(|record| record.starting.is_none()).map(Found::of)
}

fn publish(daemon: &mut Daemon, incarnation: Incarnation, now: Now) {
    let unstored: Option<Offset> = daemon.state().trackers.unstored_from(incarnation);
    daemon.terminal(incarnation).publish(unstored, now);
    if unstored.is_some() {
        step!("signs-taken");
    }
}

/// Takes about `most` bytes and the marks among them, and gives how many there were.
fn take_output(daemon: &mut Daemon, incarnation: Incarnation, most: usize, now: Now) -> usize {
    if daemon.state().phase == Phase::Starting {
        return 0;
    }
    daemon.tell(Input::Ring(incarnation, RingNews::Changed));
    let Some(found) = session_of(daemon, incarnation) else { return 0 };
    let (mut taken, began): (usize, Instant) = (0, Instant::now());
    let (mut found_so_far, mut replies_left): (usize, usize) = (0, MOST_REPLIES);
    while taken < most
        && found_so_far < MOST_FINDINGS
        && let Some(Terminal { held: Some(held), history, active_at, steady_since, .. }) =
            daemon.terminals.get_mut(incarnation)
        && history.is_behind(&held.ring)
    {
        let (from, scanned) = (history.end(), history.scanned());
        let mut findings: Vec<Finding> = history.drain(&held.ring, now, &mut daemon.buffer);
        found_so_far += findings.len();
        findings.retain(|finding| match finding {
            Finding::Query(..) if replies_left == 0 => false,
            Finding::Query(..) => {
                replies_left -= 1;
                true
            }
            _ => true,
        });
        taken += history.end().since(from);
        let has_asked: bool = findings.iter().any(|finding| matches!(finding, Finding::Query(..)));
        if has_asked || taken > STEADY_BYTES || now.awake > *active_at + STEADY_PAUSE_MS {
            *steady_since = now.awake;
        }
        *active_at = now.awake;
        let deadline: Instant = began + if history.is_outrun() { SCREEN_TURN } else { ANSWER };
        act_on(daemon, found, findings, scanned, deadline);
        publish(daemon, incarnation, now);
        disk::bound(daemon);
    }
    report_hole(daemon, incarnation);
    if let Some(clients) = daemon.terminals.held(incarnation).map(Duplicates::clients) {
        daemon.tell(Input::Ring(incarnation, RingNews::Read { clients, has_output: taken > 0 }));
    }
    if taken > 0 {
        agents::watch_soon(daemon, found.id);
    }
    check_exit(daemon, incarnation);
    taken
}

/// Logs the output that a full disk has cost, once the journal goes on after it.
fn report_hole(daemon: &mut Daemon, incarnation: Incarnation) {
    if let Some((from, to)) = daemon.terminal(incarnation).history.take_hole() {
        daemon.tell(Input::Ring(incarnation, RingNews::Gap(from, to)));
        daemon.terminals.wake(incarnation);
    }
}

/// A new control would come upon these findings again from `scanned`. The screen has until `deadline` to answer queries.
fn act_on(daemon: &mut Daemon, found: Found, findings: Vec<Finding>, scanned: Offset, deadline: Instant) {
    let (incarnation, mut signs): (Incarnation, Vec<(Sign, Offset)>) = (found.incarnation, Vec::new());
    for finding in findings {
        match finding {
            Finding::Query(query, end) => answer(daemon, found, &query, scanned, end, deadline),
            Finding::Unfocused(end) => reports::report_unfocused(daemon, incarnation, end),
            Finding::Driven(mark) => reports::report_focus(daemon, found, mark),
            Finding::WantsSize(end) => reports::report_first_size(daemon, found, end),
            Finding::Resized(mark, size) => reports::report_resize(daemon, found, mark, size),
            Finding::Directory(url) => daemon.terminal(incarnation).directory_hints.handle_url(&url),
            Finding::Sign(sign, end) => {
                if let Sign::Title(title) = &sign {
                    daemon.terminal(incarnation).directory_hints.handle_title(title);
                }
                signs.push((sign, end));
            }
            Finding::Gap(from, to) => daemon.tell(Input::Ring(incarnation, RingNews::Gap(from, to))),
        }
    }
    // Before the ring says that these queries have been dealt with.
    if let Some(host) = daemon.state().terminals.host_of(incarnation) {
        hosts::flush(daemon, host);
    }
    if !signs.is_empty() {
        daemon.tell(Input::Ring(incarnation, RingNews::Signs { signs, scanned }));
    }
}

/// Answers the query that ends at `end`.
fn answer(daemon: &mut Daemon, found: Found, query: &Query, scanned_before: Offset, end: Offset, deadline: Instant) {
    let Some(Terminal { held: Some(held), history, replies, .. }) = daemon.terminals.get_mut(found.incarnation) else {
        return;
    };
    // A program that has given up waiting would take a late reply for typing.
    if end <= held.ring.replied().max(held.ring.recent(awake_ms())) {
        return;
    }
    let colors = daemon.engine.state().sessions.get(found.id).into_iter().flat_map(|record| &record.colors);
    let colors: BTreeMap<ColorSlot, String> =
        colors.filter_map(|(name, value)| Some((color_slot(name)?, value.clone()))).collect();
    let Some(bytes) = history.screen(Some(&held.ring), end, deadline).answer(query, &colors).map(Bytes) else { return };
    replies.push_back(QueryReply { sequence: end, bytes: bytes.clone(), scanned_before });
    replies.drain(..replies.len().saturating_sub(REPLIES_KEPT));
    if let Some(host) = daemon.state().terminals.host_of(found.incarnation) {
        daemon.links.push(host, Request::Reply((found.incarnation, end, bytes)));
    }
}

fn check_exit(daemon: &mut Daemon, incarnation: Incarnation) {
    let Some(Terminal { held: Some(held), history, .. }) = daemon.terminals.get(incarnation) else { return };
    let Some((mark, status)) = history.state().and_then(|mark| Some((mark, mark.exit?))) else { return };
    let (status, ended_at): (Status, u64) =
        (if planted!("wrong-status") { Status::Code(0) } else { status }, held.ring.ended_at());
    step!("exit-journaled");
    daemon.tell(Input::Ring(incarnation, RingNews::Exit { mark, status, ended_at }));
    daemon.release_memory_after(QUIET_MS);
}

/// With the ring go its marks, and on a full disk the only copy of its output. Its timer brings this round again.
pub fn release_when_saved(daemon: &mut Daemon, incarnation: Incarnation) {
    let Some((history, ring @ Some(_))) = daemon.terminals.get_mut(incarnation).map(Terminal::parts) else { return };
    match (history.settle(ring), history.failure()) {
        (true, None) => {
            report_hole(daemon, incarnation);
            lifetime::release(daemon, incarnation);
        }
        (false, _) => daemon.terminals.wake(incarnation),
        (true, Some(_)) => daemon.terminals.touch(incarnation),
    }
}

pub fn poll_terminal(daemon: &mut Daemon, incarnation: Incarnation) {
    // Each ring is read when control begins to serve.
    if daemon.terminals.get(incarnation).is_none() || daemon.state().phase == Phase::Starting {
        return;
    }
    let now: Now = time::now();
    let taken: usize = take_output(daemon, incarnation, TURN, now);
    if let Terminal { held: Some(held), flood, .. } = daemon.terminal(incarnation) {
        flood.note(now.awake, held.ring.head());
    }
    suspend::continue_leader(&mut daemon.terminals, incarnation, now);
    let is_steady: bool = is_steady(daemon.terminal(incarnation), now);
    if let Some(held) = daemon.terminals.held(incarnation) {
        if taken == 0 && !is_steady {
            held.ring.watch();
            // A client that left just before that is not announced.
            daemon.tell(Input::Ring(incarnation, RingNews::Clients(held.clients())));
        }
        if session_of(daemon, incarnation).is_none() {
            // Nor is the end of a launch.
            return daemon.tell(Input::Ring(incarnation, RingNews::Changed));
        }
        poll_again(&mut daemon.terminals, incarnation, taken, is_steady, now);
    }
    let Terminal { active_at, trimmed_at, .. } = *daemon.terminal(incarnation);
    if now.awake >= active_at + QUIET_MS {
        return put_to_rest(daemon, incarnation, now);
    }
    daemon.terminals.timers.no_later_than(incarnation, active_at + QUIET_MS);
    if now.awake >= trimmed_at + TRIM_EVERY_MS {
        trim(daemon, incarnation, now);
    }
}

/// Whoever sends input may be waiting for what the program prints next, so that is not left to the slow poll.
pub fn expect_answer(daemon: &mut Daemon, incarnation: Incarnation) {
    let now: Now = time::now();
    let Some(terminal) = daemon.terminals.get_mut(incarnation) else { return };
    let is_unwatched: bool = terminal.active_at >= terminal.steady_since + STEADY_AFTER_MS;
    terminal.steady_since = now.awake;
    if is_unwatched {
        daemon.terminals.timers.no_later_than(incarnation, now.awake + POLL_MS);
    }
}

/// A small ring could fill between two such polls.
fn is_steady(terminal: &Terminal, now: Now) -> bool {
    terminal.active_at >= terminal.steady_since + STEADY_AFTER_MS
        && now.awake <= terminal.active_at + STEADY_PAUSE_MS
        && terminal.ring().is_some_and(|ring| ring.reach() >= 4 * TURN)
}

/// Sets the time of the next look at a ring from which `taken` bytes have just been read.
fn poll_again(terminals: &mut Terminals, incarnation: Incarnation, taken: usize, is_steady: bool, now: Now) {
    let Some((history, Some(ring))) = terminals.get_mut(incarnation).map(Terminal::parts) else { return };
    if history.bound_lag(ring) || taken >= TURN.min(ring.reach() / 4) || (taken == 0 && history.is_behind(ring)) {
        terminals.timers.no_later_than(incarnation, now.awake);
    } else if is_steady {
        terminals.timers.no_later_than(incarnation, (now.awake + 1).next_multiple_of(STEADY_POLL_MS));
    } else if taken > 0 {
        let is_driven: bool = ring.state().driver.is_some() && ring.reach() >= 4 * TURN;
        terminals.timers.no_later_than(incarnation, now.awake + if is_driven { DRIVEN_POLL_MS } else { POLL_MS });
    }
}

fn put_to_rest(daemon: &mut Daemon, incarnation: Incarnation, now: Now) {
    publish(daemon, incarnation, now);
    let terminal: &mut Terminal = daemon.terminal(incarnation);
    let (active_at, (history, ring)) = (terminal.active_at, terminal.parts());
    if !history.settle(ring) {
        return daemon.terminals.wake(incarnation);
    }
    if history.failure().is_some() {
        daemon.terminals.timers.no_later_than(incarnation, now.awake + QUIET_MS);
    }
    // A reader that was behind may have kept the host from freeing everything.
    if trim(daemon, incarnation, now) && now.awake < active_at + QUIET_MS + HELD_MS {
        daemon.terminals.timers.no_later_than(incarnation, active_at + QUIET_MS + HELD_MS);
    }
    daemon.release_memory_after(QUIET_MS / 8);
}

/// Records what a restore would need, and has the ring's pages freed. Gives whether there were any.
fn trim(daemon: &mut Daemon, incarnation: Incarnation, now: Now) -> bool {
    let Some(Terminal { held: Some(held), history, trimmed_at, .. }) = daemon.terminals.get_mut(incarnation) else {
        return false;
    };
    let is_first: bool = std::mem::replace(trimmed_at, now.awake) == 0 && history.is_unsaved();
    let below: Offset = held.ring.scanned();
    // While the disk is full, the ring is the only copy.
    history.retry(Some(&held.ring));
    let is_due: bool = !is_first && history.failure().is_none() && held.ring.tail() < below;
    report_hole(daemon, incarnation);
    cwd::record_directory(daemon, incarnation);
    if let Some(found) = session_of(daemon, incarnation) {
        agents::watch(daemon, found.id);
    }
    if is_due {
        hosts::send_about(daemon, incarnation, Request::Trim((incarnation, below)));
    }
    is_due
}
