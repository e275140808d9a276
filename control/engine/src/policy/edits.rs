//! The simple changes to a session's record.

use std::collections::BTreeMap;

use ptykeep_api::DRIVER_VARIABLES;
use ptykeep_api::event_data::EventData;
use ptykeep_api::limits::LABEL_VALUE;
use ptykeep_api::name::Name;
use ptykeep_api::{Code, Colors, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::size::Size;

use crate::observer::Observer;
use crate::policy::checks::check_labels;
use crate::policy::room;
use crate::policy::room::{Growth, stored_size};
use crate::record::CLI;
use crate::shell::is_shell;
use crate::state::State;

pub(crate) fn rename(state: &mut State, id: SessionId, name: Name) -> Result<(), Error> {
    if state.sessions.get(id).is_none_or(|record| record.name == name) {
        return Ok(());
    }
    if state.sessions.open_named(&name).is_some() {
        return Err(Code::Conflict.error(format!("there is already a session {:?}", name.as_str())));
    }
    let from = state.sessions.change(id, |record| {
        // The command line knows a view by its session's name. An app's key is the app's own.
        if let Some(view) = record.views.get_mut(CLI).filter(|view| view.key == record.name.as_str()) {
            view.key = name.to_string();
        }
        std::mem::replace(&mut record.name, name)
    });
    if let Some(from) = from {
        state.emit(Some(id), EventData::Renamed { from });
    }
    Ok(())
}

/// An empty value removes its label.
pub(crate) fn label(state: &mut State, id: SessionId, changes: BTreeMap<String, String>) -> Result<(), Error> {
    check_labels(&changes)?;
    let mut labels = state.find_id(id)?.labels.clone();
    labels.extend(changes);
    labels.retain(|_, value| !value.is_empty());
    check_labels(&labels)?;
    room::check_room(
        state,
        Growth::bytes(stored_size(&labels).saturating_sub(stored_size(&state.find_id(id)?.labels))),
    )?;
    if state.sessions.change(id, |record| std::mem::replace(&mut record.labels, labels.clone())).as_ref()
        != Some(&labels)
    {
        state.emit(Some(id), EventData::Labelled { labels });
    }
    Ok(())
}

pub(crate) fn set_colors(state: &mut State, id: SessionId, colors: Colors) {
    state.sessions.change(id, |record| record.colors.extend(colors));
}

/// Keeps what a lost session would be restored with.
pub(crate) fn handle_seen(state: &mut State, incarnation: Incarnation, size: Size, cwd: Option<Bytes>) {
    let Some(SessionRecord { id, run, .. }) = state.sessions.of_incarnation(incarnation) else { return };
    let last_cwd = cwd.map_or_else(|| run.last_cwd.clone(), |cwd| Some(cwd).filter(|cwd| *cwd != run.cwd));
    if (size, &last_cwd) != (run.size, &run.last_cwd) {
        state.sessions.change(*id, |record| (record.run.size, record.run.last_cwd) = (size, last_cwd));
    }
}

/// Notes which program a shell is running, for the line that a restore shows.
pub(crate) fn note_job(state: &mut State, observer: &dyn Observer, incarnation: Incarnation) {
    let Some(record) =
        state.sessions.of_incarnation(incarnation).filter(|it| is_shell(&it.run) && it.run.stop.is_none())
    else {
        return;
    };
    if observer.ring(incarnation).is_none_or(|ring| ring.has_status) {
        return;
    }
    let group: Option<u32> =
        observer.foreground_group(incarnation).filter(|&it| Some(it) != record.run.leader.map(|it| it.pid));
    let job: Option<String> = group.and_then(|group| observer.name_of(group));
    if job != record.run.last_job {
        state.sessions.change(record.id, |record| record.run.last_job = job);
    }
}

/// Keeps those of a driver's variables that tell where its desktop and its login are.
pub(crate) fn set_driver_env(state: &mut State, id: SessionId, mut env: BTreeMap<String, String>) {
    env.retain(|name, value| DRIVER_VARIABLES.contains(&name.as_str()) && value.len() <= LABEL_VALUE.most);
    if state.sessions.get(id).is_some_and(|record| record.run.driver_env.as_ref() != Some(&env)) {
        state.sessions.change(id, |record| record.run.driver_env = Some(env));
    }
}
