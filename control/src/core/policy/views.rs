//! Views coming and going, close and undo. An app has at most one view of a session, and no process is signalled here.

use ptykeep_api::name::Target;
use ptykeep_api::{Caller, Code, Error};
use ptykeep_migration::record::{Dropped, SessionRecord, ViewRecord, WantedView, WorkspaceOfApp, WorkspaceRecord};
use ptykeep_shared::ids::SessionId;
use serde_json::{Value, json};

use super::routing::{MAIN, window_name};
use crate::core::room::{ENTRY_BYTES, Growth, check_viewer, stored_size};
use crate::core::{CLI, Core};
use crate::time::Now;

impl Core {
    /// Logs an event that concerns the view's app, and not the session's.
    pub(super) fn emit_about_view(
        &mut self,
        kind: &str,
        id: SessionId,
        app: &str,
        mut details: Value,
        now: Now,
    ) -> u64 {
        if let Some(view) = self.session(id).and_then(|record| record.views.get(app)) {
            details["key"] = json!(view.key);
            details["workspace"] = json!(view.workspace);
            details["window"] = json!(window_name(view.window));
        }
        let seq = self.emit(kind, Some(id), details, now);
        self.events.last_mut().into_iter().for_each(|event| event.app = Some(app.to_owned()));
        seq
    }

    pub(in crate::core) fn enter_workspace(&mut self, name: &String, app: &str, project: Option<&String>) {
        if self.workspaces.get(name).is_none_or(|record| !record.apps.contains_key(app)) {
            let mut record = self.workspaces.get(name).cloned().unwrap_or_default();
            let entry =
                WorkspaceOfApp { order: self.take_order(), project: project.cloned(), ..WorkspaceOfApp::default() };
            record.apps.insert(app.to_owned(), entry);
            self.workspaces.put(WorkspaceRecord { name: name.clone(), ..record });
        }
    }

    /// A workspace goes with its last view, unless somebody has listed it or given it a size.
    pub(super) fn tidy_workspace(&mut self, name: &String) {
        let is_wanted = |record: &WorkspaceRecord| record.size.is_some() || record.apps.values().any(|app| app.listed);
        if self.index.places_in(name).next().is_none() && !self.workspaces.get(name).is_some_and(is_wanted) {
            self.workspaces.remove(name);
        }
    }

    /// Stores a view, and gives the one before it. It is a reference, which clears the session's deadline at once.
    pub(super) fn store_view(
        &mut self,
        id: SessionId,
        app: &str,
        view: ViewRecord,
        reason: &str,
        now: Now,
    ) -> Option<Box<ViewRecord>> {
        self.reopen(id, reason, now);
        self.enter_workspace(&view.workspace, app, None);
        let put = |record: &mut SessionRecord| {
            if record.app == app {
                (record.workspace, record.awaits_view) = (view.workspace.clone(), false);
            }
            record.dropped.remove(app);
            record.views.insert(app.to_owned(), Box::new(view))
        };
        self.change(id, put).flatten().inspect(|old| self.tidy_workspace(&old.workspace))
    }

    /// Likewise, with an event if the view is new or in another workspace.
    pub(super) fn put_view(&mut self, id: SessionId, app: &str, view: ViewRecord, reason: &str, now: Now) {
        let (key, workspace) = (view.key.clone(), view.workspace.clone());
        match self.store_view(id, app, view, reason, now).filter(|old| old.key == key) {
            Some(old) if old.workspace == workspace => {}
            Some(old) => {
                self.emit_about_view(
                    "view-moved",
                    id,
                    app,
                    json!({"from_workspace": old.workspace, "reason": reason}),
                    now,
                );
            }
            None => {
                let made = self.emit_about_view("view-added", id, app, json!({"reason": reason}), now);
                self.change(id, |record| record.views.get_mut(app).map(|view| view.made = made));
            }
        }
    }

    /// Sees to it that an app has a view of a session: the one that it has, the one that it had, or a new one.
    pub(in crate::core) fn add_view(&mut self, id: SessionId, wanted: &WantedView, reason: &str, now: Now) {
        let (Some(record), app) = (self.session(id), &wanted.app) else { return };
        if let Some(view) = record.views.get(app) {
            if let Some(key) = wanted.key.clone().filter(|key| *key != view.key) {
                self.put_view(id, app, ViewRecord { key, stand_in: false, ..(**view).clone() }, reason, now);
            }
        } else {
            let had = record.dropped.get(app).map(|dropped| dropped.view.clone());
            let had = had.filter(|view| wanted.workspace.as_ref().is_none_or(|workspace| *workspace == view.workspace));
            let of_project =
                || self.workspace_of_project(app, record.project.as_ref().filter(|_| record.agent.is_some())?);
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
            self.enter_workspace(&view.workspace, app, wanted.project.as_ref());
            let mut router = self.router(&view.workspace, |_| true);
            if had.is_none() || !router.has_room(view.window) {
                (view.window, view.order) = (router.route(), self.take_order());
                view.focused = view.order;
            }
            let was_pushed_out = had.is_some_and(|had| had.window == MAIN && view.window != MAIN);
            self.put_view(id, app, view, reason, now);
            if was_pushed_out {
                self.focus(id, app, now);
            }
        }
        if wanted.focus {
            self.focus(id, app, now);
        }
    }

    /// Whether [`Core::open_existing`] stays within the limits. An app's way back to its own view always does.
    pub fn check_opening(&self, id: SessionId, wanted: &WantedView, is_attach: bool) -> Result<(), Error> {
        let record = self.find_id(id)?;
        if record.views.contains_key(&wanted.app) || (is_attach && record.closed.is_none()) {
            return Ok(());
        }
        check_viewer(record, &wanted.app)?;
        // Refusing this would let it be reaped.
        if record.closed.is_some() || record.dropped.contains_key(&wanted.app) {
            return Ok(());
        }
        let growth = wanted.workspace.as_ref().map(|name| self.growth_by_workspace(name)).unwrap_or_default();

        self.check_room(Growth { bytes: growth.bytes + ENTRY_BYTES + stored_size(wanted), ..growth })
    }

    /// The reference that `open` makes, or that an attach makes if it undoes a close.
    pub fn open_existing(&mut self, id: SessionId, wanted: &WantedView, is_attach: bool, now: Now) {
        if !is_attach || self.session(id).is_some_and(|record| record.closed.is_some()) {
            let seq = self.seq;
            self.add_view(id, wanted, "it was opened", now);
            // An inventory from before this must not drop the view. The command line has no inventories.
            let is_old =
                self.session(id).and_then(|record| record.views.get(&wanted.app)).is_some_and(|view| view.made <= seq);
            if is_old && wanted.app != CLI {
                let made = self.emit_about_view("view-opened", id, &wanted.app, json!({}), now);
                self.change(id, |record| record.views.get_mut(&wanted.app).map(|view| view.made = made));
            }
        }
    }

    /// Takes a view away, without asking whether that closes its session. `seq` is the event that this goes with.
    pub(super) fn remove_view(&mut self, id: SessionId, app: &str, seq: u64, duplicate: bool) {
        let remove = |record: &mut SessionRecord| {
            let view = *record.views.remove(app)?;
            let workspace = view.workspace.clone();
            record
                .dropped
                .insert(app.to_owned(), Box::new(Dropped { seq, view, duplicate, unknown: Default::default() }));
            Some(workspace)
        };
        if let Some(workspace) = self.change(id, remove).flatten() {
            self.tidy_workspace(&workspace);
        }
    }

    pub(super) fn drop_view(&mut self, id: SessionId, app: &str, (reason, duplicate): (&str, bool), now: Now) {
        if self.session(id).is_some_and(|record| record.views.contains_key(app)) {
            let seq = self.emit_about_view("view-dropped", id, app, json!({"reason": reason}), now);
            self.remove_view(id, app, seq, duplicate);
            self.review(id, now);
        }
    }

    /// Closes a session, or drops only the view of an app that the caller names.
    pub fn close_for(&mut self, id: SessionId, caller: &Caller, now: Now) -> Result<(), Error> {
        let app = self.app_of(caller)?;
        match caller.app {
            Some(_) => {
                self.change(id, |record| record.awaits_view &= record.app != app);
                self.drop_view(id, &app, ("its app closed it", false), now);
                self.review(id, now);
            }
            None => self.close(id, Some(app), "it was closed", now),
        }
        Ok(())
    }

    /// When an app last closed a session or dropped its view of it.
    fn closed_by(record: &SessionRecord, app: &str) -> Option<u64> {
        let closed = record.closed.as_ref().filter(|closed| closed.by.as_deref() == Some(app)).map(|closed| closed.seq);
        record.dropped.get(app).filter(|dropped| !dropped.duplicate).map(|dropped| dropped.seq).max(closed)
    }

    /// The session that an undo is about.
    pub fn undo_target(&self, target: Option<&Target>, caller: &Caller) -> Result<&SessionRecord, Error> {
        let app = self.app_of(caller)?;
        let Some(target) = target else {
            let closed = self
                .all(self.index.apps.get(app.clone()))
                .filter_map(|record| Some((Core::closed_by(record, &app)?, record)));
            let last = closed.max_by_key(|(seq, _)| *seq).map(|(_, record)| record);
            return last.ok_or_else(|| Code::NotFound.error(format!("the app {app} has nothing to undo")));
        };
        let record = self.find(&target.clone().into())?;
        let is_stranger = caller.app.is_some() && !self.index.apps.get(app.clone()).any(|id| id == record.id);
        if is_stranger {
            return Err(Code::NotFound.error(format!("the app {app} has not closed {}", record.name)));
        }
        // The name may have gone to another session since the close that is meant.
        let shadowed = self
            .named(&record.name)
            .filter(|other| other.closed.is_some() && other.run.ended.is_none() && !Core::is_killed(other));
        let is_idle =
            matches!(target, Target::Name(_)) && record.closed.is_none() && Core::closed_by(record, &app).is_none();
        Ok(shadowed.max_by_key(|other| other.order).filter(|_| is_idle).unwrap_or(record))
    }

    /// Gives back the same process in the same place, or refuses. It never starts anything.
    pub fn undo(&mut self, id: SessionId, caller: &Caller, now: Now) -> Result<(), Error> {
        let (app, record) = (self.app_of(caller)?, self.find_id(id)?);
        if Core::is_killed(record) {
            return Err(
                Code::Conflict.error(format!("{} has been killed or reaped, so it cannot come back", record.name))
            );
        }
        if record.closed.is_some() && self.open_named(&record.name).is_some() {
            return Err(Code::Conflict.error(format!(
                "another session has the name {:?} now: `rename {id} NEW`, and then `undo NEW`",
                record.name.as_str()
            )));
        }
        let last = record.dropped.values().map(|dropped| dropped.seq).max();
        let is_meant = |owner: &String, seq: u64| {
            *owner == app || (caller.app.is_none() && record.closed.is_some() && Some(seq) == last)
        };
        let mut apps: Vec<String> = record
            .dropped
            .iter()
            .filter(|(owner, it)| is_meant(owner, it.seq))
            .map(|(owner, _)| owner.clone())
            .collect();
        if apps.is_empty() && record.closed.is_some() {
            apps.push(app);
        }
        for app in apps {
            self.add_view(id, &WantedView { app, ..WantedView::default() }, "its close was undone", now);
        }
        Ok(())
    }
}
