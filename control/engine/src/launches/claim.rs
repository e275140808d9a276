//! The stored intent to start a session, so that a start which a crash interrupts is either finished or undone.
//!
//! It is also the claim on the session's conversation, if it has one.

use std::path::Path;
use std::time::Duration;

use ptykeep_api::{Error, Launch};
use ptykeep_migration::record::{Owner, SessionRecord, Starting, WantedView};
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::size::Size;

use crate::launches::decision::{Decision, Intent};
use crate::policy::blank::Program;
use crate::policy::checks::{check_labels, check_tag};
use crate::policy::room::{ENTRY_BYTES, Growth, check_viewer, stored_size};
use crate::policy::{blank, checks, lineage, room};
use crate::record::{DEFAULT_WORKSPACE, Found, is_put_to_sleep};
use crate::state::State;

const CLAIM: Duration = Duration::from_secs(60);
const SLOW: Duration = Duration::from_secs(2);

/// An agent that a restore starts, and that fails within this time, has not been restored.
const TRIAL: Duration = Duration::from_secs(5);

/// Whether a start has taken seconds, as one does in a mount that hangs.
pub fn is_slow(state: &State, starting: &Starting) -> bool {
    starting.expires.as_ref().is_some_and(|expires| expires.at < state.after(CLAIM - SLOW).at)
}

/// The view that a request asks for. One from inside a session goes into that session's workspace.
pub fn wanted_view(state: &State, launch: &Launch) -> Result<WantedView, Error> {
    for (what, tag) in [("workspace", &launch.workspace), ("project", &launch.project), ("view key", &launch.view_key)]
    {
        tag.iter().try_for_each(|tag| check_tag(what, tag))?;
    }
    let app = checks::app_of(state, &launch.caller)?;
    let inside = launch.caller.inside.and_then(|id| state.sessions.get(id));
    let inside =
        inside.filter(|inside| inside.app == app && (launch.project.is_none() || launch.project == inside.project));
    let workspace = launch.workspace.clone().or(inside.map(|inside| inside.workspace.clone()));
    let project = launch.workspace.as_ref().and(launch.project.clone());
    Ok(WantedView { app, key: launch.view_key.clone(), workspace, project, focus: launch.focus })
}

/// Records the intent of a decision to start, which was made in this same step.
pub(crate) fn begin_launch(
    state: &mut State,
    intent: &Intent,
    decision: Decision,
    launch: &Launch,
    program: &Program,
    owner: HostId,
    key: Option<&String>,
) -> Result<Found, Error> {
    let (view, restores) = (wanted_view(state, launch)?, matches!(decision, Decision::Restore(_)));
    let mut starting =
        Starting { key: key.cloned(), restores, expires: Some(state.after(CLAIM)), ..Starting::default() };
    let mut run = blank::blank_run(
        state,
        Incarnation(state.ids.random()),
        Owner::Host(owner),
        program,
        launch.size.unwrap_or(Size::DEFAULT),
    );
    run.on_trial =
        (restores && program.agent.as_ref().is_some_and(|agent| agent.by_hand.is_none())).then(|| state.after(TRIAL));
    let mut record = match decision {
        Decision::Create { name, displaces } => {
            starting.displaces = displaces;
            let file = program.command.first().and_then(|program| Path::new(program.as_os_str()).file_name());
            let called =
                launch.agent.clone().unwrap_or_else(|| file.unwrap_or_default().to_string_lossy().into_owned());
            let name = name.unwrap_or_else(|| state.sessions.free_name(&called));
            let inside = launch.caller.inside.and_then(|id| state.sessions.get(id));
            let (project, parent) = (inside.and_then(|inside| inside.project.clone()), inside.map(|inside| inside.id));
            let workspace = view.workspace.clone().unwrap_or_else(|| DEFAULT_WORKSPACE.to_owned());
            let (app, parent) = (view.app.clone(), if program.agent.is_some() { parent } else { None });
            SessionRecord { app, workspace, project, parent, ..blank::blank_record(state, name, run) }
        }
        Decision::Restart(id)
        | Decision::Restore(id)
        | Decision::Existing(id)
        | Decision::Starting(id)
        | Decision::Done(id) => {
            let before = state.find_id(id)?.clone();
            run.size = launch.size.unwrap_or(before.run.size);
            run.woken = restores && is_put_to_sleep(&before);
            starting.before = Some(before.clone());
            SessionRecord { run, ..before }
        }
    };
    if let Some(parent) = &launch.parent {
        record.parent = Some(lineage::check_parent(state, record.id, parent)?);
    }
    record.project = launch.project.clone().or(record.project);
    record.discard = launch.discard;
    record.agent = program.agent.clone().map(Box::new);
    record.colors.extend(launch.colors.clone());
    record.labels.extend(launch.labels.clone());
    record.labels.retain(|_, value| !value.is_empty());
    check_labels(&record.labels)?;
    // What was lost comes back, whatever has filled the store since.
    if !restores {
        check_viewer(&record, &view.app)?;
        let growth = room::growth_by_workspace(state, view.workspace.as_ref().unwrap_or(&record.workspace));
        let before = starting.before.as_ref().map(stored_size);
        let bytes = (stored_size(&record) + before.map_or(ENTRY_BYTES, |_| 0)).saturating_sub(before.unwrap_or(0));
        room::check_room(
            state,
            Growth { sessions: usize::from(before.is_none()), bytes: growth.bytes + bytes, ..growth },
        )?;
    }
    // It leaves without an event, since it comes back if the start fails.
    if let Some(displaced) = starting.displaces {
        state.sessions.change(displaced, |record| record.closed = Some(Default::default()));
    }
    let gets_view = starting.before.is_none() || matches!(intent, Intent::Open(_));
    (starting.view, starting.resume_line) = (gets_view.then_some(view), program.resume_line.clone());
    record.starting = Some(Box::new(starting));
    let found: Found = Found::of(&record);
    state.sessions.put(record);
    Ok(found)
}
