//! After damage to the store: what the hosts hold counts, and nothing that runs may be reaped for what was forgotten.

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_migration::note;
use ptykeep_migration::record::{Owner, Run, SessionRecord, WantedView};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};

use crate::effect::Effect;
use crate::observer::{Observer, RingState};
use crate::policy::blank::Program;
use crate::policy::{blank, retention, views, workspaces};
use crate::record::{CLI, highest_order, is_being_killed, is_killed};
use crate::state::outbox::Task;
use crate::state::{Phase, State};

/// Gives a session a `cli` view, and so takes its deadline.
pub(crate) fn keep_after_damage(state: &mut State, id: SessionId) {
    if state.sessions.get(id).is_some_and(|record| record.starting.is_none() && !is_killed(record)) {
        views::add_view(state, id, &WantedView { app: CLI.to_owned(), ..WantedView::default() }, Reason::StoreDamaged);
    }
}

/// Makes a terminal's record from its note. Whatever the store has of that session is older, and gives way.
pub(crate) fn adopt_from_note(state: &mut State, note: Option<SessionRecord>, run: Run) -> SessionId {
    let (incarnation, owner, leader, size) = (run.incarnation, run.owner.clone(), run.leader, run.size);
    let mut record = match note.filter(|note| note.run.incarnation == incarnation) {
        Some(note) => note,
        None => blank::blank_record(state, state.sessions.free_name("recovered"), run),
    };
    (record.run.owner, record.run.leader, record.run.size, record.run.ended) = (owner, leader, size, None);
    record.starting = None;
    if !is_killed(&record) {
        record.closed = None;
    }
    state.ids.skip_to(highest_order(&record));
    match state.sessions.get(record.id).map(|older| &older.run).filter(|older| older.incarnation != incarnation) {
        Some(older) if record.earlier.iter().any(|run| run.incarnation == older.incarnation) => {}
        Some(older) if older.ended.is_some() => state.outbox.push(Effect::DeleteHistory(older.incarnation)),
        Some(_) => {
            (record.id, record.views, record.earlier) = (SessionId(state.ids.random()), Default::default(), Vec::new())
        }
        None => {}
    }
    match state.sessions.open_named(&record.name).filter(|other| other.id != record.id && record.closed.is_none()) {
        Some(other) if other.run.ended.is_some() => {
            retention::close_displaced(state, other.id, Reason::NameTakenByRecovered)
        }
        Some(_) => record.name = state.sessions.free_name(record.name.as_str()),
        None => {}
    }
    let (id, was_known) = (record.id, state.sessions.of_incarnation(incarnation).is_some());
    for (app, view) in record.views.iter() {
        workspaces::enter_workspace(state, &view.workspace, app, None);
    }
    state.trackers.remove(id);
    // A kill on a full disk is in the note alone.
    if is_being_killed(&record) && state.phase != Phase::Starting {
        state.outbox.start_after_commit(Task::Reap(incarnation));
    }
    state.sessions.put(record);
    if !was_known {
        state.emit(Some(id), EventData::Recovered { reason: Reason::NoRecord });
    }
    keep_after_damage(state, id);
    id
}

/// Takes a running session's record from its ring, where that may be newer than the store's.
pub(crate) fn refresh_from_note(state: &mut State, observer: &dyn Observer, incarnation: Incarnation) {
    let Some(record) = state.sessions.of_incarnation(incarnation).filter(|record| record.starting.is_none()) else {
        return;
    };
    if observer.ring(incarnation).is_some_and(|ring| !ring.has_ended)
        && let Some(note) = observer.note(incarnation).and_then(|bytes| note::decode(&bytes))
        && note.id == record.id
    {
        adopt_from_note(state, Some(note), record.run.clone());
    }
}

/// A host holds a terminal whose program has run, and which no record names.
pub(crate) fn adopt_unrecorded(
    state: &mut State,
    observer: &dyn Observer,
    host: HostId,
    incarnation: Incarnation,
    ring: &RingState,
) {
    let bytes: Vec<u8> = observer.note(incarnation).unwrap_or_default();
    let (note, is_newer): (Option<SessionRecord>, bool) = (note::decode(&bytes), note::newer(&bytes).is_some());
    let is_superseded = |note: &SessionRecord| note.closed.is_some() || state.sessions.get(note.id).is_some();
    if ring.has_ended && !is_newer && note.as_ref().is_none_or(is_superseded) {
        if state.phase != Phase::Starting {
            state.outbox.push(Effect::Abandon(incarnation));
        }
        return;
    }
    let cwd: Bytes = observer.directory_of(ring.leader.pid).unwrap_or_else(|| "/".into());
    let mut run: Run =
        blank::blank_run(state, incarnation, Owner::Host(host), &Program { cwd, ..Program::default() }, ring.size);
    run.leader = Some(ring.leader);
    let session: SessionId = adopt_from_note(state, note, run);
    tracing::warn!(%session, "recovered a session that the store did not have");
    state.outbox.push(Effect::WatchAgent(session));
    state.read_ring_soon(incarnation);
}
