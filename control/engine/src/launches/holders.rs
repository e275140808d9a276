//! Dedup of resumes beyond the records: the processes that run a conversation.

use ptykeep_api::{Code, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::sys::ProcessId;

use crate::agents::kind::AgentKind;
use crate::effect::HoldingProcess;
use crate::observer::Observer;
use crate::policy::{conversations, liveness};
use crate::record::{binding_of, is_killed};
use crate::state::State;

/// Whether a process is a session's own agent, whose hook has said that it is in another conversation than its command line names.
fn has_moved_on(record: &SessionRecord, holding: &HoldingProcess, kind: &AgentKind, conversation: &str) -> bool {
    match record.agent.as_deref().filter(|agent| agent.reported).map(|agent| &agent.by_hand) {
        Some(Some(binding)) => {
            binding.process.is_some_and(|agent| agent == holding.process || holding.parent == Some(agent.pid))
        }
        Some(None) => kind.runs(&record.run.command.iter().map(Bytes::lossy).collect::<Vec<String>>(), conversation),
        None => false,
    }
}

/// The session of ours that runs a kind's conversation. It is an error if another process does, or if that cannot be told.
/// `processes` is the answer to [`Probe::Holders`].
pub fn session_running(
    state: &State,
    observer: &dyn Observer,
    conversation: &(String, String),
    processes: &Result<Vec<HoldingProcess>, String>,
) -> Result<Option<SessionId>, Error> {
    if let Some(holder) = conversations::holder(state, conversation.clone())? {
        return Ok(Some(holder.id()));
    }
    let taken = |process: ProcessId| {
        Err(Code::Conflict.error(format!(
            "the process {}, outside ptykeep, runs the conversation {:?}. Nothing was started",
            process.pid, conversation.1
        )))
    };
    for record in conversations::with_conversation(state, conversation.clone()) {
        if let Some(survivor) = liveness::survivor_of(state, observer, record.id)
            && binding_of(record).is_none_or(|binding| binding.process == Some(survivor))
        {
            return taken(survivor);
        }
    }
    let Some(kind) = state.settings.agents.get(&conversation.0) else { return Ok(None) };
    let unknown = |error: &String| {
        Code::Unverifiable.error(format!("cannot tell whether another process runs that conversation: {error}"))
    };
    for holding in processes.as_ref().map_err(unknown)?.iter().filter(|it| observer.is_running(it.process)) {
        let is_its = |record: &&SessionRecord| {
            record.run.leader.is_some_and(|ours| ours.pid == holding.leader && observer.is_running(ours))
        };
        match state.sessions.all().find(is_its) {
            Some(record) if has_moved_on(record, holding, kind, &conversation.1) => {}
            Some(record) if liveness::check_live(state, record).is_ok() && !is_killed(record) => {
                return Ok(Some(record.id));
            }
            _ => return taken(holding.process),
        }
    }
    Ok(None)
}
