//! Parents and children.

use ptykeep_api::event_data::EventData;
use ptykeep_api::name::Target;
use ptykeep_api::{Code, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;

use crate::state::State;

pub fn parent_of<'a>(state: &'a State, record: &SessionRecord) -> Option<&'a SessionRecord> {
    state.sessions.get(record.parent?)
}

/// A session, its parent, and so on. Records recovered from notes of different ages could form a ring.
pub fn ancestry<'a>(state: &'a State, record: &'a SessionRecord) -> impl Iterator<Item = &'a SessionRecord> {
    let mut seen = std::collections::HashSet::new();
    std::iter::successors(Some(record), |record| parent_of(state, record))
        .take_while(move |record| seen.insert(record.id))
}

pub fn check_parent(state: &State, child: SessionId, parent: &Target) -> Result<SessionId, Error> {
    let parent = state.find(&parent.clone().into())?;
    let Some(steps) = ancestry(state, parent).position(|ancestor| ancestor.id == child) else { return Ok(parent.id) };
    let cycle: Vec<&str> = ancestry(state, parent).take(steps + 1).map(|record| record.name.as_str()).collect();
    Err(Code::BadInput.error(format!(
        "{} cannot be the parent of {}: that would be the cycle {} -> {}",
        parent.name,
        cycle[steps],
        cycle[steps],
        cycle.join(" -> ")
    )))
}

pub(crate) fn reparent(state: &mut State, id: SessionId, parent: Option<&Target>) -> Result<(), Error> {
    let parent = parent.map(|parent| check_parent(state, id, parent)).transpose()?;
    if state.sessions.change(id, |record| std::mem::replace(&mut record.parent, parent)) != Some(parent) {
        state.emit(Some(id), EventData::Reparented { parent });
    }
    Ok(())
}
