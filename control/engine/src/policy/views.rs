//! Views coming and going, close and undo. An app has at most one view of a session, and no process is signalled here.

use ptykeep_api::event_data::{EventData, MovedFrom};
use ptykeep_api::name::Target;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Caller, Code, Error};
use ptykeep_migration::record::{SessionRecord, ViewRecord, WantedView};
use ptykeep_shared::ids::SessionId;

use crate::policy::room::{ENTRY_BYTES, Growth, check_viewer, stored_size};
use crate::policy::routing::MAIN;
use crate::policy::{checks, retention, room, routing, workspaces};
use crate::record::{CLI, agents_project, is_killed};
use crate::state::State;

/// Stores a view, and gives the one before it. It is a reference, which clears the session's deadline at once.
pub(crate) fn store_view(
    state: &mut State,
    id: SessionId,
    app: &str,
    view: ViewRecord,
    reason: Reason,
) -> Option<Box<ViewRecord>> {
    retention::reopen(state, id, reason);
    workspaces::enter_workspace(state, &view.workspace, app, None);
    let put = |record: &mut SessionRecord| {
        if record.app == app {
            (record.workspace, record.awaits_view) = (view.workspace.clone(), false);
        }
        record.dropped.remove(app);
        record.views.insert(app.to_owned(), Box::new(view))
    };
    state.sessions.change(id, put).flatten().inspect(|old| workspaces::tidy_workspace(state, &old.workspace))
}

/// Stores a view, with an event if the view is new or in another workspace.
pub(crate) fn put_view(state: &mut State, id: SessionId, app: &str, view: ViewRecord, reason: Reason) {
    let (key, workspace) = (view.key.clone(), view.workspace.clone());
    match store_view(state, id, app, view, reason.clone()).filter(|old| old.key == key) {
        Some(old) if old.workspace == workspace => {}
        Some(old) => {
            state.emit_about_view(id, app, EventData::ViewMoved { from: MovedFrom::Workspace(old.workspace), reason });
        }
        None => {
            let made = state.emit_about_view(id, app, EventData::ViewAdded { reason });
            state.sessions.change(id, |record| record.views.get_mut(app).map(|view| view.made = made));
        }
    }
}

/// Sees to it that an app has a view of a session: the one that it has, the one that it had, or a new one.
pub(crate) fn add_view(state: &mut State, id: SessionId, wanted: &WantedView, reason: Reason) {
    let (Some(record), app) = (state.sessions.get(id), &wanted.app) else { return };
    if let Some(view) = record.views.get(app) {
        if let Some(key) = wanted.key.clone().filter(|key| *key != view.key) {
            put_view(state, id, app, ViewRecord { key, stand_in: false, ..(**view).clone() }, reason);
        }
    } else {
        let had = record.dropped.get(app).map(|dropped| dropped.view.clone());
        let had = had.filter(|view| wanted.workspace.as_ref().is_none_or(|workspace| *workspace == view.workspace));
        let of_project = || workspaces::workspace_of_project(state, app, agents_project(record)?);
        let chosen = wanted.workspace.clone().or_else(of_project);
        let mut view = had.clone().unwrap_or_else(|| ViewRecord {
            key: record.name.to_string(),
            unplaced: chosen.is_none(),
            stand_in: true,
            workspace: chosen.unwrap_or_else(|| record.workspace.clone()),
            ..ViewRecord::default()
        });
        view.stand_in &= wanted.key.is_none();
        view.key = wanted.key.clone().unwrap_or(view.key);
        workspaces::enter_workspace(state, &view.workspace, app, wanted.project.as_ref());
        let mut router = routing::router(state, &view.workspace);
        if had.is_none() || !router.has_room(view.window) {
            (view.window, view.order) = (router.route(), state.ids.take_order());
            view.focused = view.order;
        }
        let was_pushed_out = had.is_some_and(|had| had.window == MAIN && view.window != MAIN);
        put_view(state, id, app, view, reason);
        if was_pushed_out {
            routing::focus(state, id, app);
        }
    }
    if wanted.focus {
        routing::focus(state, id, app);
    }
}

/// Whether [`open_existing`] stays within the limits. An app's way back to its own view always does.
pub fn check_opening(state: &State, id: SessionId, wanted: &WantedView, is_attach: bool) -> Result<(), Error> {
    let record = state.find_id(id)?;
    if record.views.contains_key(&wanted.app) || (is_attach && record.closed.is_none()) {
        return Ok(());
    }
    check_viewer(record, &wanted.app)?;
    // Refusing this would let it be reaped.
    if record.closed.is_some() || record.dropped.contains_key(&wanted.app) {
        return Ok(());
    }
    let growth = wanted.workspace.as_ref().map(|name| room::growth_by_workspace(state, name)).unwrap_or_default();

    room::check_room(state, Growth { bytes: growth.bytes + ENTRY_BYTES + stored_size(wanted), ..growth })
}

/// The reference that `open` makes, or that an attach makes if it undoes a close.
pub(crate) fn open_existing(state: &mut State, id: SessionId, wanted: &WantedView, is_attach: bool) {
    if !is_attach || state.sessions.get(id).is_some_and(|record| record.closed.is_some()) {
        let seq = state.log.seq();
        add_view(state, id, wanted, Reason::Opened);
        // An inventory from before this must not drop the view. The command line has no inventories.
        let is_old = state
            .sessions
            .get(id)
            .and_then(|record| record.views.get(&wanted.app))
            .is_some_and(|view| view.made <= seq);
        if is_old && wanted.app != CLI {
            let made = state.emit_about_view(id, &wanted.app, EventData::ViewOpened {});
            state.sessions.change(id, |record| record.views.get_mut(&wanted.app).map(|view| view.made = made));
        }
    }
}

pub(crate) fn drop_view(state: &mut State, id: SessionId, app: &str, reason: Reason, duplicate: bool) {
    if state.sessions.get(id).is_some_and(|record| record.views.contains_key(app)) {
        let seq = state.emit_about_view(id, app, EventData::ViewDropped { reason });
        workspaces::remove_view(state, id, app, seq, duplicate);
        retention::review(state, id);
    }
}

/// Closes a session, or drops only the view of an app that the caller names.
pub(crate) fn close_for(state: &mut State, id: SessionId, caller: &Caller) -> Result<(), Error> {
    let app = checks::app_of(state, caller)?;
    match caller.app {
        Some(_) => {
            state.sessions.change(id, |record| record.awaits_view &= record.app != app);
            drop_view(state, id, &app, Reason::AppClosed, false);
            retention::review(state, id);
        }
        None => retention::close(state, id, Some(app), Reason::Closed),
    }
    Ok(())
}

/// When an app last closed a session or dropped its view of it.
fn closed_by(record: &SessionRecord, app: &str) -> Option<u64> {
    let closed = record.closed.as_ref().filter(|closed| closed.by.as_deref() == Some(app)).map(|closed| closed.seq);
    record.dropped.get(app).filter(|dropped| !dropped.duplicate).map(|dropped| dropped.seq).max(closed)
}

/// The session that an undo is about.
pub fn undo_target<'a>(state: &'a State, target: Option<&Target>, caller: &Caller) -> Result<&'a SessionRecord, Error> {
    let app = checks::app_of(state, caller)?;
    let Some(target) = target else {
        let closed = state
            .sessions
            .with_ids(state.sessions.index().apps.get(app.clone()))
            .filter_map(|record| Some((closed_by(record, &app)?, record)));
        let last = closed.max_by_key(|(seq, _)| *seq).map(|(_, record)| record);
        return last.ok_or_else(|| Code::NotFound.error(format!("the app {app} has nothing to undo")));
    };
    let record = state.find(&target.clone().into())?;
    let is_stranger = caller.app.is_some() && !state.sessions.index().apps.get(app.clone()).any(|id| id == record.id);
    if is_stranger {
        return Err(Code::NotFound.error(format!("the app {app} has not closed {}", record.name)));
    }
    // The name may have gone to another session since the close that is meant.
    let shadowed = state
        .sessions
        .named(&record.name)
        .filter(|other| other.closed.is_some() && other.run.ended.is_none() && !is_killed(other));
    let is_idle = matches!(target, Target::Name(_)) && record.closed.is_none() && closed_by(record, &app).is_none();
    Ok(if is_idle { shadowed.max_by_key(|other| other.order).unwrap_or(record) } else { record })
}

/// Gives back the same process in the same place, or refuses. It never starts anything.
pub(crate) fn undo(state: &mut State, id: SessionId, caller: &Caller) -> Result<(), Error> {
    let (app, record) = (checks::app_of(state, caller)?, state.find_id(id)?);
    if is_killed(record) {
        return Err(Code::Conflict.error(format!("{} has been killed or reaped, so it cannot come back", record.name)));
    }
    if record.closed.is_some() && state.sessions.open_named(&record.name).is_some() {
        return Err(Code::Conflict.error(format!(
            "another session has the name {:?} now: `rename {id} NEW`, and then `undo NEW`",
            record.name.as_str()
        )));
    }
    let last = record.dropped.values().map(|dropped| dropped.seq).max();
    let is_meant = |owner: &String, seq: u64| {
        *owner == app || (caller.app.is_none() && record.closed.is_some() && Some(seq) == last)
    };
    let mut apps: Vec<String> =
        record.dropped.iter().filter(|(owner, it)| is_meant(owner, it.seq)).map(|(owner, _)| owner.clone()).collect();
    if apps.is_empty() && record.closed.is_some() {
        apps.push(app);
    }
    for app in apps {
        add_view(state, id, &WantedView { app, ..WantedView::default() }, Reason::Undone);
    }
    Ok(())
}
