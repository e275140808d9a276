//! Workspaces and apps, which have a record only while there is something to keep.

use std::collections::HashMap;

use ptykeep_migration::record::{AppRecord, Dropped, SessionRecord, WorkspaceOfApp, WorkspaceRecord};
use ptykeep_shared::ids::SessionId;

use crate::state::State;

pub(crate) fn change_app<T>(state: &mut State, app: &String, change: impl FnOnce(&mut AppRecord) -> T) -> T {
    let blank = AppRecord { name: app.clone(), ..AppRecord::default() };
    let mut record = state.apps.remove(app).unwrap_or_else(|| blank.clone());
    let result = change(&mut record);
    if record != blank {
        state.apps.put(record);
    }
    result
}

/// Each project's first workspace in an app, whether or not that has a folder.
pub fn workspaces_by_project<'a>(state: &'a State, app: &str) -> HashMap<&'a String, &'a String> {
    let own = state.workspaces.rows().filter_map(|record| Some((record.apps.get(app)?, &record.name)));
    let mut tagged: Vec<(u64, &String, &String)> =
        own.filter_map(|(it, name)| Some((it.order, it.project.as_ref()?, name))).collect();
    tagged.sort();
    tagged.into_iter().rev().map(|(_, project, name)| (project, name)).collect()
}

pub fn workspace_of_project(state: &State, app: &str, project: &String) -> Option<String> {
    workspaces_by_project(state, app).get(project).map(|name| (*name).clone())
}

pub(crate) fn enter_workspace(state: &mut State, name: &String, app: &str, project: Option<&String>) {
    if state.workspaces.get(name).is_none_or(|record| !record.apps.contains_key(app)) {
        let mut record = state.workspaces.get(name).cloned().unwrap_or_default();
        let entry =
            WorkspaceOfApp { order: state.ids.take_order(), project: project.cloned(), ..WorkspaceOfApp::default() };
        record.apps.insert(app.to_owned(), entry);
        state.workspaces.put(WorkspaceRecord { name: name.clone(), ..record });
    }
}

/// A workspace goes with its last view, unless somebody has listed it or given it a size.
pub(crate) fn tidy_workspace(state: &mut State, name: &String) {
    let is_wanted = |record: &WorkspaceRecord| record.size.is_some() || record.apps.values().any(|app| app.listed);
    if state.sessions.index().places_in(name).next().is_none() && !state.workspaces.get(name).is_some_and(is_wanted) {
        state.workspaces.remove(name);
    }
}

/// Takes a view away, without asking whether that closes its session. `seq` is the event that this goes with.
pub(crate) fn remove_view(state: &mut State, id: SessionId, app: &str, seq: u64, duplicate: bool) {
    let remove = |record: &mut SessionRecord| {
        let view = *record.views.remove(app)?;
        let workspace = view.workspace.clone();
        record.dropped.insert(app.to_owned(), Box::new(Dropped { seq, view, duplicate, unknown: Default::default() }));
        Some(workspace)
    };
    if let Some(workspace) = state.sessions.change(id, remove).flatten() {
        tidy_workspace(state, &workspace);
    }
}
