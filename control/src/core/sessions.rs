//! Finds sessions, and makes the simple changes to their records.

use std::collections::BTreeMap;

use ptykeep_migration::record::{Closed, Ended, Kill, SessionRecord};
use ptykeep_shared::api::{Code, Colors, Error, Exit, Liveness, Which};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use ptykeep_shared::name::{Name, Target};
use ptykeep_shared::size::Size;
use serde_json::json;

use super::{Core, Effect};
use crate::time::Now;

const MAX_LABELS: usize = 64;

pub(super) fn check_labels(labels: &BTreeMap<String, String>) -> Result<(), Error> {
    for (key, value) in labels {
        if key.is_empty() || key.len() > 255 || key.chars().any(|c| c == '=' || c.is_control()) || value.len() > 1024 {
            let rule = "a key has 1 to 255 bytes without `=` or control characters, and a value at most 1024";
            return Err(Code::BadInput.error(format!("bad label {key:?}: {rule}")));
        }
    }
    if labels.len() > MAX_LABELS {
        return Err(Code::BadInput.error(format!("a session has at most {MAX_LABELS} labels")));
    }
    Ok(())
}

impl Core {
    pub(super) fn index(&mut self, id: SessionId) {
        let Some(record) = self.sessions.get(&id) else { return };
        self.names.entry(record.name.clone()).or_default().insert(id);
        self.runs.insert(record.run.incarnation, id);
        self.starting.extend(record.starting.as_ref().map(|_| id));
    }

    /// Takes a record out of the table and of every index.
    pub(super) fn take(&mut self, id: SessionId) -> Option<SessionRecord> {
        let record = self.sessions.remove(&id)?;
        if self.names.get_mut(&record.name).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
            self.names.remove(&record.name);
        }
        self.runs.remove(&record.run.incarnation);
        self.starting.remove(&id);
        Some(record)
    }

    pub(super) fn put(&mut self, record: SessionRecord) {
        let id = record.id;
        self.take(id);
        self.sessions.put(record);
        self.index(id);
    }

    pub fn session(&self, id: SessionId) -> Option<&SessionRecord> {
        self.sessions.get(&id)
    }

    pub fn sessions(&self) -> impl Iterator<Item = &SessionRecord> {
        self.sessions.rows()
    }

    /// The session whose current incarnation this is. A late word about an older one finds nothing.
    pub fn session_of(&self, incarnation: Incarnation) -> Option<&SessionRecord> {
        self.sessions.get(self.runs.get(&incarnation)?)
    }

    fn named(&self, name: &Name) -> impl Iterator<Item = &SessionRecord> {
        self.names.get(name).into_iter().flatten().filter_map(|id| self.sessions.get(id))
    }

    pub(super) fn open_named(&self, name: &Name) -> Option<&SessionRecord> {
        self.named(name).find(|record| record.closed.is_none())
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

    /// Succeeds only for a session that is live.
    pub fn check_live(&self, record: &SessionRecord) -> Result<(), Error> {
        match self.liveness(record) {
            (Liveness::Live, _) => Ok(()),
            (Liveness::Exited, _) => Err(Code::Ended.error(format!("{} has exited", record.name))),
            (Liveness::Unverifiable, reason) => Err(unverifiable(record, reason)),
        }
    }

    pub fn rename(&mut self, id: SessionId, name: Name, now: Now) -> Result<(), Error> {
        if self.session(id).is_none_or(|record| record.name == name) {
            return Ok(());
        }
        if self.open_named(&name).is_some() {
            return Err(Code::Conflict.error(format!("there is already a session {:?}", name.as_str())));
        }
        let Some(mut record) = self.take(id) else { return Ok(()) };
        let from = std::mem::replace(&mut record.name, name);
        self.put(record);
        self.emit("renamed", Some(id), json!({"from": from}), now);
        Ok(())
    }

    /// An empty value removes its label.
    pub fn label(&mut self, id: SessionId, changes: BTreeMap<String, String>, now: Now) -> Result<(), Error> {
        check_labels(&changes)?;
        let Some(record) = self.sessions.edit(&id) else { return Ok(()) };
        let mut labels = record.labels.clone();
        labels.extend(changes);
        labels.retain(|_, value| !value.is_empty());
        check_labels(&labels)?;
        if std::mem::replace(&mut record.labels, labels.clone()) != labels {
            self.emit("labelled", Some(id), json!({"labels": labels}), now);
        }
        Ok(())
    }

    pub fn set_colors(&mut self, id: SessionId, colors: Colors) {
        self.sessions.edit(&id).into_iter().for_each(|record| record.colors.extend(colors.clone()));
    }

    /// Keeps what a lost session would be restored with.
    pub fn handle_seen(&mut self, incarnation: Incarnation, size: Size, cwd: Option<Bytes>) {
        if let Some(record) = self.runs.get(&incarnation).and_then(|id| self.sessions.edit(id)) {
            record.run.size = size;
            if let Some(cwd) = cwd {
                record.run.last_cwd = Some(cwd).filter(|cwd| *cwd != record.run.cwd);
            }
        }
    }

    /// Records evidence of an incarnation's end. An exit closes nothing.
    pub fn handle_exit(&mut self, incarnation: Incarnation, exit: Exit, seen: Option<(Offset, u64)>, now: Now) {
        self.effects.push(Effect::Release(incarnation));
        let Some(record) = self.runs.get(&incarnation).and_then(|id| self.sessions.edit(id)) else { return };
        if record.run.ended.is_none() {
            let (id, details, (offset, ticks)) = (record.id, json!({"exit": exit}), seen.unzip());
            record.run.ended = Some(Ended { exit, at: now.wall, ticks, offset, unknown: Default::default() });
            self.emit("exited", Some(id), details, now);
        }
    }

    pub(super) fn close(&mut self, id: SessionId, reason: &str, now: Now) {
        if self.session(id).is_some_and(|record| record.closed.is_none()) {
            let seq = self.emit("closed", Some(id), json!({"reason": reason}), now);
            self.sessions
                .edit(&id)
                .into_iter()
                .for_each(|record| record.closed = Some(Closed { seq, ..Closed::default() }));
        }
    }

    /// Decides to end a session's processes, and closes it.
    pub fn begin_kill(&mut self, id: SessionId, reason: &str, now: Now) -> Result<(), Error> {
        let Some(record) = self.session(id) else { return Ok(()) };
        if let (Liveness::Unverifiable, why) = self.liveness(record) {
            return Err(unverifiable(record, why));
        }
        self.close(id, reason, now);
        let closed = self.sessions.edit(&id).and_then(|record| record.closed.as_mut());
        if let Some(closed) = closed.filter(|closed| closed.kill == Kill::No) {
            closed.kill = Kill::Begun;
            self.emit("killed", Some(id), json!({"reason": reason}), now);
        }
        Ok(())
    }

    pub fn is_being_killed(record: &SessionRecord) -> bool {
        record.closed.as_ref().is_some_and(|closed| closed.kill == Kill::Begun)
    }

    /// No process of a killed session is left.
    pub fn handle_swept(&mut self, id: SessionId) {
        let closed = self.sessions.edit(&id).and_then(|record| record.closed.as_mut());
        closed.into_iter().for_each(|closed| closed.kill = Kill::Done);
    }
}

pub(super) fn unverifiable(record: &SessionRecord, reason: Option<String>) -> Error {
    Code::Unverifiable.error(format!(
        "{} is unverifiable: {}. Nothing was done",
        record.name,
        reason.unwrap_or_default()
    ))
}
