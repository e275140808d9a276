//! The processes that hold conversations: those outside the records, and the agents that were typed into shells.

use ptykeep_api::{Code, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;
use ptykeep_shared::sys::ProcessId;

use super::Daemon;
use crate::agents::processes;
use crate::core::{Core, Decision};

/// Whether a process is a session's own agent, whose hook has said that it is in another conversation than its command
/// line names.
fn has_moved_on(record: &SessionRecord, process: ProcessId, names_it: impl Fn(&[String]) -> bool) -> bool {
    match record.agent.as_deref().filter(|agent| agent.reported).map(|agent| &agent.by_hand) {
        Some(Some(binding)) => binding
            .process
            .is_some_and(|agent| agent == process || crate::sys::parent_of(process.pid) == Some(agent.pid)),
        Some(None) => names_it(&record.run.command.iter().map(|word| word.lossy()).collect::<Vec<String>>()),
        None => false,
    }
}

impl Daemon {
    /// A recorded process that has outlived its session's terminal: its agent, or else its leader.
    pub(super) fn survivor_of(&self, id: SessionId) -> Option<ProcessId> {
        let record = self
            .core
            .session(id)
            .filter(|record| record.run.ended.is_some() && self.core.is_this_boot(&record.run.boot))?;
        Core::binding(record)
            .and_then(|binding| binding.process)
            .into_iter()
            .chain(record.run.leader)
            .chain(record.run.pane().and_then(|pane| pane.process))
            .find(|process| process.is_running())
    }

    /// The session of ours that runs a conversation. It is an error if another process does, or if that cannot be told.
    pub(super) fn holder(&self, conversation: (String, String)) -> Result<Option<SessionId>, Error> {
        if let Some(Decision::Existing(id) | Decision::Starting(id)) = self.core.holder(conversation.clone())? {
            return Ok(Some(id));
        }
        let taken = |process: ProcessId| {
            Err(Code::Conflict.error(format!(
                "the process {}, outside ptykeep, runs the conversation {:?}. Nothing was started",
                process.pid, conversation.1
            )))
        };
        let is_agent = |record: &SessionRecord, process: &ProcessId| {
            Core::binding(record).is_none_or(|binding| binding.process == Some(*process))
        };
        let mut recorded = self.core.with_conversation(conversation.clone());
        if let Some(survivor) =
            recorded.find_map(|record| self.survivor_of(record.id).filter(|process| is_agent(record, process)))
        {
            return taken(survivor);
        }
        let Some(kind) = self.core.config().agents.get(&conversation.0) else { return Ok(None) };
        let unknown = |error| {
            Code::Unverifiable.error(format!("cannot tell whether another process runs that conversation: {error}"))
        };
        for (process, leader) in processes::holders(kind, &conversation.1).map_err(unknown)? {
            let is_its =
                |record: &&SessionRecord| record.run.leader.is_some_and(|ours| ours.pid == leader && ours.is_running());
            match self.core.sessions().find(is_its) {
                Some(record) if has_moved_on(record, process, |argv| kind.runs(argv, &conversation.1)) => {}
                Some(record) if self.core.check_live(record).is_ok() && !Core::is_killed(record) => {
                    return Ok(Some(record.id));
                }
                _ => return taken(process),
            }
        }
        Ok(None)
    }
}
