//! The limits on records. A request that would pass one is refused before it changes anything.

use ptykeep_api::limits::{self, Limit};
use ptykeep_api::{Code, Error};
use ptykeep_migration::record::SessionRecord;
use serde::Serialize;

use crate::state::State;

/// What a view or a workspace takes in the store, besides its texts.
pub const ENTRY_BYTES: usize = 200;

/// What a request would add.
#[derive(Default)]
pub struct Growth {
    pub sessions: usize,
    pub workspaces: usize,
    pub bytes: usize,
}

impl Growth {
    pub fn bytes(bytes: usize) -> Growth {
        Growth { bytes, ..Growth::default() }
    }
}

pub fn stored_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// Whether an app has a view of a session, or could get one.
pub fn check_viewer(record: &SessionRecord, app: &str) -> Result<(), Error> {
    let is_known: bool = record.views.contains_key(app) || record.dropped.contains_key(app);
    if is_known || record.views.len() + record.dropped.len() < limits::VIEWS.most {
        return Ok(());
    }
    Err(Code::Conflict.error(format!("no further app can have a view of {} {}", record.name, limits::VIEWS)))
}

/// What adds nothing is never refused, so that there is a way back.
pub fn check_room(state: &State, growth: Growth) -> Result<(), Error> {
    const SESSIONS: &str = "close sessions or lower `keep_exited`, and their records go at their deadlines";
    let needs: [(Limit, usize, usize, &str); 3] = [
        (limits::SESSIONS, state.sessions.count(), growth.sessions, SESSIONS),
        (limits::WORKSPACES, state.workspaces.count(), growth.workspaces, "use a workspace that exists"),
        (
            limits::records_size(state.settings.disk_size),
            state.storage.record_bytes(),
            growth.bytes,
            "close sessions, or cancel queued input",
        ),
    ];
    match needs.into_iter().find(|&(limit, held, more, _)| more > 0 && held + more > limit.most) {
        Some((limit, .., remedy)) => {
            Err(Code::Failed.error(format!("there is no room for this {limit}: {remedy}. Nothing was changed")))
        }
        None => Ok(()),
    }
}

/// What entering a workspace adds.
pub fn growth_by_workspace(state: &State, name: &String) -> Growth {
    let workspaces = usize::from(state.workspaces.get(name).is_none());
    Growth { workspaces, bytes: workspaces * (ENTRY_BYTES + 2 * name.len()), sessions: 0 }
}
