//! Agent sync: each open agent session of a workspace's project gets a view there. A barrier holds it for an app.

use std::collections::HashMap;
use std::time::Duration;

use ptykeep_api::{Error, View};
use ptykeep_migration::record::{SessionRecord, ViewRecord, WantedView};
use ptykeep_shared::ids::SessionId;
use serde_json::{Value, json};

use crate::core::room::{ENTRY_BYTES, Growth, check_viewer};
use crate::core::{Core, check_tag};
use crate::time::Now;

impl Core {
    pub(super) fn emit_about_app(&mut self, kind: &str, app: &str, details: Value, now: Now) {
        self.emit(kind, None, details, now);
        self.events.last_mut().into_iter().for_each(|event| event.app = Some(app.to_owned()));
    }

    /// Each project's first workspace in an app, whether or not that has a folder.
    fn workspaces_by_project(&self, app: &str) -> HashMap<&String, &String> {
        let own = self.workspaces.rows().filter_map(|record| Some((record.apps.get(app)?, &record.name)));
        let mut tagged: Vec<(u64, &String, &String)> =
            own.filter_map(|(it, name)| Some((it.order, it.project.as_ref()?, name))).collect();
        tagged.sort();
        tagged.into_iter().rev().map(|(_, project, name)| (project, name)).collect()
    }

    pub(super) fn workspace_of_project(&self, app: &str, project: &String) -> Option<String> {
        self.workspaces_by_project(app).get(project).map(|name| (*name).clone())
    }

    fn has_barrier(&self, app: &String) -> bool {
        self.apps.get(app).is_some_and(|app| app.barrier.is_some())
    }

    /// Gives a session that has just started its view. An agent waits for it while its app is restoring its own.
    pub(in crate::core) fn place_new_session(&mut self, id: SessionId, wanted: WantedView, now: Now) {
        let waits =
            |record: &SessionRecord| record.agent.is_some() && record.app == wanted.app && record.views.is_empty();
        if wanted.key.is_none() && self.has_barrier(&wanted.app) && self.session(id).is_some_and(waits) {
            self.change(id, |record| record.awaits_view = true);
        } else {
            self.add_view(id, &wanted, "it was opened", now);
        }
    }

    /// A sync that finds nothing to change writes nothing and emits nothing.
    pub fn sync_agents(&mut self, app: &String, all_apps: bool, now: Now) -> Vec<View> {
        if self.has_barrier(app) {
            return Vec::new();
        }
        let homes = self.workspaces_by_project(app);
        let mut sessions: Vec<&SessionRecord> =
            if all_apps { self.sessions().collect() } else { self.all(self.index.apps.get(app.clone())).collect() };
        sessions
            .retain(|record| (all_apps || record.app == *app) && record.closed.is_none() && record.starting.is_none());
        sessions.sort_by_key(|record| record.order);
        let wanted = |record: &SessionRecord| {
            let home =
                record.project.as_ref().filter(|_| record.agent.is_some()).and_then(|project| homes.get(project));
            let is_due = match record.views.get(app) {
                Some(view) => view.unplaced && home.is_some_and(|home| **home != view.workspace),
                None => {
                    (record.awaits_view && record.app == *app) || (home.is_some() && !record.dropped.contains_key(app))
                }
            };
            (is_due && check_viewer(record, app).is_ok()).then(|| (record.id, home.map(|home| (*home).clone())))
        };
        let wanted: Vec<(SessionId, Option<String>)> = sessions.into_iter().filter_map(wanted).collect();
        for (id, workspace) in &wanted {
            let reason = "agent sync: it is an agent of this workspace's project, or has waited for the barrier";
            match (self.session(*id).and_then(|record| record.views.get(app)), workspace.clone()) {
                (Some(view), Some(workspace)) => {
                    let window = self.router(&workspace, |_| true).route();
                    self.put_view(
                        *id,
                        app,
                        ViewRecord { workspace, window, unplaced: false, ..(**view).clone() },
                        reason,
                        now,
                    );
                }
                (_, workspace) => self.add_view(
                    *id,
                    &WantedView { app: app.clone(), workspace, ..WantedView::default() },
                    reason,
                    now,
                ),
            }
        }
        wanted.into_iter().filter_map(|(id, _)| self.view(id, app)).collect()
    }

    /// A repeat only moves the deadline.
    pub fn begin_barrier(&mut self, app: &String, timeout: Duration, now: Now) -> Result<(), Error> {
        check_tag("app", app)?;
        self.check_room(Growth::bytes(self.apps.get(app).map_or(ENTRY_BYTES + 2 * app.len(), |_| 0)))?;
        let deadline = self.after(now, timeout);
        if self.change_app(app, |record| record.barrier.replace(deadline)).is_none() {
            self.emit_about_app("barrier-began", app, json!({"reason": "the app is restoring its views"}), now);
        }
        Ok(())
    }

    /// Syncs once, if there was a barrier.
    pub fn end_barrier(&mut self, app: &String, reason: &str, now: Now) -> Vec<View> {
        if self.change_app(app, |record| record.barrier.take()).is_none() {
            return Vec::new();
        }
        self.emit_about_app("barrier-ended", app, json!({"reason": reason}), now);
        self.sync_agents(app, false, now)
    }

    pub(super) fn expire_barriers(&mut self, now: Now) {
        let expired =
            self.apps.rows().filter(|app| app.barrier.as_ref().is_some_and(|barrier| barrier.at <= now.awake));
        for app in expired.map(|app| app.name.clone()).collect::<Vec<String>>() {
            self.end_barrier(&app, "its deadline has passed", now);
        }
    }
}
