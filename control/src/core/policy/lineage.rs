//! Parents and children.

use ptykeep_api::name::Target;
use ptykeep_api::{Code, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;
use serde_json::json;

use crate::core::Core;
use crate::time::Now;

impl Core {
    pub fn parent_of(&self, record: &SessionRecord) -> Option<&SessionRecord> {
        self.session(record.parent?)
    }

    /// A session, its parent, and so on. Records recovered from notes of different ages could form a ring.
    pub(super) fn ancestry<'a>(&'a self, record: &'a SessionRecord) -> impl Iterator<Item = &'a SessionRecord> {
        let mut seen = std::collections::HashSet::new();
        std::iter::successors(Some(record), |record| self.parent_of(record))
            .take_while(move |record| seen.insert(record.id))
    }

    pub(in crate::core) fn check_parent(&self, child: SessionId, parent: &Target) -> Result<SessionId, Error> {
        let parent = self.find(&parent.clone().into())?;
        let Some(steps) = self.ancestry(parent).position(|ancestor| ancestor.id == child) else { return Ok(parent.id) };
        let cycle: Vec<&str> = self.ancestry(parent).take(steps + 1).map(|record| record.name.as_str()).collect();
        Err(Code::BadInput.error(format!(
            "{} cannot be the parent of {}: that would be the cycle {} -> {}",
            parent.name,
            cycle[steps],
            cycle[steps],
            cycle.join(" -> ")
        )))
    }

    pub fn reparent(&mut self, id: SessionId, parent: Option<&Target>, now: Now) -> Result<(), Error> {
        let parent = parent.map(|parent| self.check_parent(id, parent)).transpose()?;
        if self.change(id, |record| std::mem::replace(&mut record.parent, parent)) != Some(parent) {
            self.emit("reparented", Some(id), json!({"parent": parent}), now);
        }
        Ok(())
    }
}
