//! Agent sync: each open agent session of a workspace's project gets a view there. A barrier holds it for an app.

use std::time::Duration;

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Error, View};
use ptykeep_migration::record::{SessionRecord, ViewRecord, WantedView};
use ptykeep_shared::ids::SessionId;

use crate::policy::checks::check_tag;
use crate::policy::room::{ENTRY_BYTES, Growth, check_viewer};
use crate::policy::{room, routing, views, workspaces};
use crate::record::agents_project;
use crate::state::State;
use crate::time::Now;

fn has_barrier(state: &State, app: &String) -> bool {
    state.apps.get(app).is_some_and(|app| app.barrier.is_some())
}

/// Gives a session that has just started its view. An agent waits for it while its app is restoring its own.
pub(crate) fn place_new_session(state: &mut State, id: SessionId, wanted: WantedView) {
    let waits = |record: &SessionRecord| record.agent.is_some() && record.app == wanted.app && record.views.is_empty();
    if wanted.key.is_none() && has_barrier(state, &wanted.app) && state.sessions.get(id).is_some_and(waits) {
        state.sessions.change(id, |record| record.awaits_view = true);
    } else {
        views::add_view(state, id, &wanted, Reason::Opened);
    }
}

/// A sync that finds nothing to change writes nothing and emits nothing.
pub(crate) fn sync_agents(state: &mut State, app: &String, all_apps: bool) -> Vec<View> {
    if has_barrier(state, app) {
        return Vec::new();
    }
    let homes = workspaces::workspaces_by_project(state, app);
    let mut sessions: Vec<&SessionRecord> = if all_apps {
        state.sessions.all().collect()
    } else {
        state.sessions.with_ids(state.sessions.index().apps.get(app.clone())).collect()
    };
    sessions.retain(|record| (all_apps || record.app == *app) && record.closed.is_none() && record.starting.is_none());
    sessions.sort_by_key(|record| record.order);
    let wanted = |record: &SessionRecord| {
        let home = agents_project(record).and_then(|project| homes.get(project));
        let is_due = match record.views.get(app) {
            Some(view) => view.unplaced && home.is_some_and(|home| **home != view.workspace),
            None => (record.awaits_view && record.app == *app) || (home.is_some() && !record.dropped.contains_key(app)),
        };
        (is_due && check_viewer(record, app).is_ok()).then(|| (record.id, home.map(|home| (*home).clone())))
    };
    let wanted: Vec<(SessionId, Option<String>)> = sessions.into_iter().filter_map(wanted).collect();
    for (id, workspace) in &wanted {
        let reason = Reason::AgentSync;
        match (state.sessions.get(*id).and_then(|record| record.views.get(app)), workspace.clone()) {
            (Some(view), Some(workspace)) => {
                let window = routing::router(state, &workspace).route();
                views::put_view(
                    state,
                    *id,
                    app,
                    ViewRecord { workspace, window, unplaced: false, ..(**view).clone() },
                    reason,
                );
            }
            (_, workspace) => views::add_view(
                state,
                *id,
                &WantedView { app: app.clone(), workspace, ..WantedView::default() },
                reason,
            ),
        }
    }
    wanted.into_iter().filter_map(|(id, _)| routing::view(state, id, app)).collect()
}

/// A repeat only moves the deadline.
pub(crate) fn begin_barrier(state: &mut State, app: &String, timeout: Duration) -> Result<(), Error> {
    check_tag("app", app)?;
    room::check_room(state, Growth::bytes(state.apps.get(app).map_or(ENTRY_BYTES + 2 * app.len(), |_| 0)))?;
    let deadline = state.after(timeout);
    if workspaces::change_app(state, app, |record| record.barrier.replace(deadline)).is_none() {
        state.emit_about_app(app, EventData::BarrierBegan { reason: Reason::AppIsRestoring });
    }
    Ok(())
}

/// Syncs once, if there was a barrier.
pub(crate) fn end_barrier(state: &mut State, app: &String, reason: Reason) -> Vec<View> {
    if workspaces::change_app(state, app, |record| record.barrier.take()).is_none() {
        return Vec::new();
    }
    state.emit_about_app(app, EventData::BarrierEnded { reason });
    sync_agents(state, app, false)
}

pub(crate) fn expire_barriers(state: &mut State) {
    let now: Now = state.now;
    let expired = state.apps.rows().filter(|app| app.barrier.as_ref().is_some_and(|barrier| barrier.at <= now.awake));
    for app in expired.map(|app| app.name.clone()).collect::<Vec<String>>() {
        end_barrier(state, &app, Reason::BarrierExpired);
    }
}
