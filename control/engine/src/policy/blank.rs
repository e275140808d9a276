//! New records.

use std::collections::BTreeMap;

use ptykeep_api::name::Name;
use ptykeep_migration::record::{AgentRecord, Owner, Run, SessionRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::size::Size;

use crate::record::{CLI, DEFAULT_WORKSPACE};
use crate::state::State;

pub(crate) fn blank_record(state: &mut State, name: Name, run: Run) -> SessionRecord {
    SessionRecord {
        id: SessionId(state.ids.random()),
        name,
        order: state.ids.take_order(),
        created_at: state.now.wall,
        app: CLI.to_owned(),
        workspace: DEFAULT_WORKSPACE.to_owned(),
        project: None,
        labels: BTreeMap::new(),
        colors: BTreeMap::new(),
        views: BTreeMap::new(),
        dropped: BTreeMap::new(),
        awaits_view: false,
        discard: false,
        parent: None,
        agent: None,
        activity: None,
        imported: None,
        run,
        earlier: Vec::new(),
        starting: None,
        closed: None,
        unknown: Default::default(),
    }
}

pub fn blank_run(state: &State, incarnation: Incarnation, owner: Owner, program: &Program, size: Size) -> Run {
    Run {
        incarnation,
        owner,
        boot: state.boot.clone(),
        command: program.command.clone(),
        login: program.login,
        cwd: program.cwd.clone(),
        last_cwd: None,
        env: program.env.clone(),
        size,
        leader: None,
        on_trial: None,
        stop: None,
        woken: false,
        last_job: None,
        driver_env: None,
        ended: None,
        unknown: Default::default(),
    }
}

/// What is to run, with the defaults filled in.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub command: Vec<Bytes>,
    /// What runs, if that is more than is stored: an agent's command with its prompt.
    pub with_prompt: Option<Vec<Bytes>>,
    pub login: bool,
    pub cwd: Bytes,
    pub env: BTreeMap<String, Bytes>,
    pub agent: Option<AgentRecord>,
    /// To be typed into the shell.
    pub resume_line: Option<Bytes>,
}
