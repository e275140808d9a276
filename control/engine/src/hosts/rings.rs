//! What follows from what the shell finds in a ring, and from what it does with a history.

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Exit, limits, reason};
use ptykeep_migration::record::SessionRecord;
use ptykeep_screen::Sign;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::Mark;
use ptykeep_shared::size::Size;
use ptykeep_shared::status::Status;
use ptykeep_shared::wire::control::Request;

use crate::hosts::gate;
use crate::observer::Observer;
use crate::policy::{edits, exits, retention, signs, tracking};
use crate::record::Found;
use crate::state::State;
use crate::state::waits::Topic;

pub enum RingNews {
    /// It may have changed, and is about to be read.
    Changed,
    /// The signs in one piece of output, each with its end. A new control would find them again from `scanned`.
    Signs { signs: Vec<(Sign, Offset)>, scanned: Offset },
    /// This output was overwritten before it was journaled.
    Gap(Offset, Offset),
    /// It has been read for now.
    Read { clients: usize, has_output: bool },
    /// How many clients are attached, just after control has asked to be told of changes.
    Clients(usize),
    /// What a restore would need.
    Seen { size: Size, cwd: Option<Bytes> },
    /// All output before its exit mark has been taken.
    Exit { mark: Mark, status: Status, ended_at: u64 },
    /// This output has been dropped from the disk to make room, and perhaps the lines above the screen.
    Shed { from: Offset, to: Offset, scrollback: bool },
    /// Its descriptors could not be sent to the host that was to adopt it.
    NotOffered,
    /// Input has been held back, since output had come after the look that allowed it.
    NotWritten,
    /// Control has closed its descriptors.
    Released,
}

pub(crate) fn handle_news(state: &mut State, observer: &mut dyn Observer, incarnation: Incarnation, news: RingNews) {
    let found: Option<Found> = state.sessions.of_incarnation(incarnation).map(Found::of);
    match (news, found) {
        (RingNews::Changed, _) => {
            gate::settle(state, observer, incarnation);
            if let Some(found) = found {
                signs::release_stored_signs(state, found);
            }
        }
        (RingNews::Signs { signs, scanned }, Some(found)) => signs::take_signs(state, observer, found, signs, scanned),
        (RingNews::Gap(from, to), Some(found)) => tracking::handle_gap(state, found.id, from, to),
        (RingNews::Read { clients, has_output }, Some(found)) => {
            retention::handle_clients(state, incarnation, clients);
            signs::review_activity(state, observer, found);
            if has_output {
                state.waits.wake(Topic::Session(found.id));
            }
        }
        (RingNews::Signs { .. } | RingNews::Gap(..) | RingNews::Read { .. }, None) => {}
        (RingNews::Clients(clients), _) => retention::handle_clients(state, incarnation, clients),
        (RingNews::Seen { size, cwd }, _) => {
            edits::handle_seen(state, incarnation, size, cwd);
            edits::note_job(state, observer, incarnation);
        }
        (RingNews::Exit { mark, status, ended_at }, _) => {
            record_input(state, observer, incarnation);
            edits::handle_seen(state, incarnation, mark.size, None);
            exits::handle_exit(state, incarnation, Exit::reported(status), Some((mark.offset, ended_at)));
        }
        (RingNews::Shed { from, to, scrollback }, _) => handle_shed(state, incarnation, from, to, scrollback),
        (RingNews::NotOffered, _) => {
            state.terminals.set_heir(incarnation, None);
            state.waits.wake(Topic::Owners);
        }
        (RingNews::NotWritten, _) => {
            state.terminals.handle_written(incarnation);
            state.waits.wake(Topic::Owners);
        }
        (RingNews::Released, _) => handle_released(state, incarnation),
    }
}

/// Copies the count of control's own input from a ring to its record.
pub(crate) fn record_input(state: &mut State, observer: &dyn Observer, incarnation: Incarnation) {
    if let Some(count) = observer.ring(incarnation).and_then(|ring| ring.input) {
        state.sends.handle_count(count);
    }
}

fn handle_released(state: &mut State, incarnation: Incarnation) {
    state.sends.stop_counting(incarnation);
    state.writers.set_unfinished_line(incarnation, 0);
    state.writers.set_last_input(incarnation, None);
    state.trackers.set_unstored_from(incarnation, None);
    if let Some(host) = state.terminals.handle_released(incarnation) {
        state.ask(host, Request::Release(incarnation));
    }
    state.waits.wake(Topic::Owners);
}

fn handle_shed(state: &mut State, incarnation: Incarnation, from: Offset, to: Offset, scrollback: bool) {
    let has_it = |record: &&SessionRecord| record.incarnations().any(|it| it == incarnation);
    let Some(record) = state.sessions.of_incarnation(incarnation).or_else(|| state.sessions.all().find(has_it)) else {
        return;
    };
    let (what, from, to) = match scrollback {
        // An event's offsets are of the current incarnation.
        _ if record.run.incarnation != incarnation => (reason::Dropped::Earlier(incarnation), Offset(0), Offset(0)),
        true => (reason::Dropped::Scrollback, from, to),
        false => (reason::Dropped::Output, from, to),
    };
    let reason: Reason = Reason::DroppedForRoom(what, limits::DISK_SIZE.at(state.settings.disk_size));
    state.emit(Some(record.id), EventData::Gap { from, to, reason });
}
