//! Finds sessions, and makes the simple changes to their records.

use std::collections::BTreeMap;

use ptykeep_api::limits::{self, Limit};
use ptykeep_api::name::{Name, Target};
use ptykeep_api::{Caller, Code, Colors, Error, Liveness, Which};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::size::Size;
use serde_json::json;

use super::room::{Growth, stored_size};
use super::{CLI, Core};
use crate::time::Now;

/// A caller's text, short enough for a message.
fn shown(text: &str) -> String {
    text.chars().take(80).collect()
}

pub(super) fn check_length(what: &str, text: &str, limit: Limit) -> Result<(), Error> {
    if text.len() > limit.most {
        return Err(Code::BadInput.error(format!("bad {what} {:?}: it is too long {limit}", shown(text))));
    }
    Ok(())
}

/// Checks the name of an app, a workspace, a project or a view.
pub fn check_tag(what: &str, tag: &str) -> Result<(), Error> {
    if tag.is_empty() || tag.chars().any(char::is_control) {
        return Err(
            Code::BadInput.error(format!("bad {what} {:?}: it is empty, or has control characters", shown(tag)))
        );
    }
    check_length(what, tag, limits::TAG)
}

pub(super) fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), Error> {
    for (key, value) in labels {
        check_length("label", key, limits::LABEL_KEY)?;
        if key.is_empty() || key.chars().any(|c| c == '=' || c.is_control()) {
            return Err(
                Code::BadInput.error(format!("bad label {key:?}: it is empty, or has `=` or a control character"))
            );
        }
        check_length(&format!("label {key:?} ="), value, limits::LABEL_VALUE)?;
    }
    if labels.len() > limits::LABELS.most {
        return Err(Code::BadInput.error(format!("that is too many labels for a session {}", limits::LABELS)));
    }
    Ok(())
}

pub(super) fn unverifiable(record: &SessionRecord, reason: Option<String>) -> Error {
    Code::Unverifiable.error(format!(
        "{} is unverifiable: {}. Nothing was done",
        record.name,
        reason.unwrap_or_default()
    ))
}

impl Core {
    pub(super) fn take(&mut self, id: SessionId) -> Option<SessionRecord> {
        self.sessions.remove(&id).inspect(|record| self.index.set(record, false))
    }

    pub(super) fn put(&mut self, record: SessionRecord) {
        self.take(record.id);
        self.index.set(&record, true);
        self.sessions.put(record);
    }

    pub(super) fn change<T>(&mut self, id: SessionId, change: impl FnOnce(&mut SessionRecord) -> T) -> Option<T> {
        let record = self.sessions.edit(&id)?;
        self.index.set(record, false);
        let result = change(record);
        self.index.set(record, true);
        Some(result)
    }

    pub fn session(&self, id: SessionId) -> Option<&SessionRecord> {
        self.sessions.get(&id)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &SessionRecord> {
        self.sessions.rows()
    }

    pub(super) fn all(&self, ids: impl Iterator<Item = SessionId>) -> impl Iterator<Item = &SessionRecord> {
        ids.filter_map(|id| self.session(id))
    }

    pub fn in_workspace(&self, workspace: &str) -> impl Iterator<Item = &SessionRecord> {
        self.all(self.index.workspaces.get(workspace.to_owned()))
    }

    /// The session whose current incarnation this is. A late word about an older one finds nothing.
    pub fn session_of(&self, incarnation: Incarnation) -> Option<&SessionRecord> {
        self.sessions.get(self.index.runs.get(&incarnation)?)
    }

    pub fn named(&self, name: &Name) -> impl Iterator<Item = &SessionRecord> {
        self.all(self.index.names.get(name.clone()))
    }

    pub(super) fn open_named(&self, name: &Name) -> Option<&SessionRecord> {
        self.named(name).find(|record| record.closed.is_none())
    }

    /// `wanted`, or that with the first number that makes it the name of no open session.
    pub(super) fn free_name(&self, wanted: &str) -> Name {
        let base: String = wanted[..wanted.floor_char_boundary(230)].chars().filter(|c| !c.is_control()).collect();
        let candidates = std::iter::once(wanted.to_owned()).chain((2u64..).map(|number| format!("{base}-{number}")));
        let mut free = candidates.filter_map(|text| text.parse().ok()).filter(|name| self.open_named(name).is_none());
        free.next().expect("there is no end to the numbers")
    }

    /// By id; or by name the open session, or else the one closed last.
    pub fn lookup(&self, target: &Target) -> Option<&SessionRecord> {
        match target {
            Target::Id(id) => self.sessions.get(id),
            Target::Name(name) => {
                self.named(name).max_by_key(|record| record.closed.as_ref().map_or(u64::MAX, |closed| closed.seq))
            }
        }
    }

    pub fn find(&self, which: &Which) -> Result<&SessionRecord, Error> {
        let Some(record) = self.lookup(&which.session) else {
            self.check_nothing_unlisted(&which.session)?;
            return Err(Code::NotFound.error(format!("there is no session {:?}", which.session.to_string())));
        };
        match which.incarnation {
            Some(wanted) if wanted != record.run.incarnation => Err(Code::Conflict.error(format!(
                "{} has moved on from the incarnation {wanted} to {}",
                record.name, record.run.incarnation
            ))),
            _ => Ok(record),
        }
    }

    pub fn find_id(&self, id: SessionId) -> Result<&SessionRecord, Error> {
        self.find(&Target::Id(id).into())
    }

    /// Succeeds only for a session that is live in a host of ours.
    pub fn check_live(&self, record: &SessionRecord) -> Result<(), Error> {
        self.check_not_foreign(record)?;
        match self.liveness(record) {
            (Liveness::Live, _) => Ok(()),
            (Liveness::Exited, _) => Err(Code::Ended.error(format!("{} has exited", record.name))),
            (Liveness::Unverifiable, reason) => Err(unverifiable(record, reason)),
        }
    }

    /// The app on whose behalf a request is made.
    pub fn app_of(&self, caller: &Caller) -> Result<String, Error> {
        let inherited = || Some(self.session(caller.inside?)?.app.clone());
        let app = caller.app.clone().or_else(inherited).unwrap_or_else(|| CLI.to_owned());
        check_tag("app", &app).map(|()| app)
    }

    pub fn rename(&mut self, id: SessionId, name: Name, now: Now) -> Result<(), Error> {
        if self.session(id).is_none_or(|record| record.name == name) {
            return Ok(());
        }
        if self.open_named(&name).is_some() {
            return Err(Code::Conflict.error(format!("there is already a session {:?}", name.as_str())));
        }
        let from = self.change(id, |record| {
            // The command line knows a view by its session's name. An app's key is the app's own.
            if let Some(view) = record.views.get_mut(CLI).filter(|view| view.key == record.name.as_str()) {
                view.key = name.to_string();
            }
            std::mem::replace(&mut record.name, name)
        });
        self.emit("renamed", Some(id), json!({"from": from}), now);
        Ok(())
    }

    /// An empty value removes its label.
    pub fn label(&mut self, id: SessionId, changes: BTreeMap<String, String>, now: Now) -> Result<(), Error> {
        check_labels(&changes)?;
        let mut labels = self.find_id(id)?.labels.clone();
        labels.extend(changes);
        labels.retain(|_, value| !value.is_empty());
        check_labels(&labels)?;
        self.check_room(Growth::bytes(stored_size(&labels).saturating_sub(stored_size(&self.find_id(id)?.labels))))?;
        if self.change(id, |record| std::mem::replace(&mut record.labels, labels.clone())).as_ref() != Some(&labels) {
            self.emit("labelled", Some(id), json!({"labels": labels}), now);
        }
        Ok(())
    }

    pub fn set_colors(&mut self, id: SessionId, colors: Colors) {
        self.change(id, |record| record.colors.extend(colors));
    }

    /// Keeps what a lost session would be restored with.
    pub fn handle_seen(&mut self, incarnation: Incarnation, size: Size, cwd: Option<Bytes>) {
        let Some(SessionRecord { id, run, .. }) = self.session_of(incarnation) else { return };
        let last_cwd = cwd.map_or_else(|| run.last_cwd.clone(), |cwd| Some(cwd).filter(|cwd| *cwd != run.cwd));
        if (size, &last_cwd) != (run.size, &run.last_cwd) {
            self.change(*id, |record| (record.run.size, record.run.last_cwd) = (size, last_cwd));
        }
    }
}
