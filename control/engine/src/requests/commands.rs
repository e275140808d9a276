//! The requests that are one step on the records, and whose answers are kept for a repeat.

use std::task::Poll;
use std::time::Duration;

use ptykeep_api as api;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Barrier, Done, Error, Imported, Moved, View};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::effect::Effect;
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::checks::{check_colors, find_kind};
use crate::policy::conversations::AgentReport;
use crate::policy::import::arrivals;
use crate::policy::import::arrivals::Arrival;
use crate::policy::{checks, conversations, edits, routing, sync, views};
use crate::record::Found;
use crate::requests::change;
use crate::state::State;
use crate::state::receipts::{Key, Remembered};
use crate::state::storage::Commit;

/// A request that needs to wait for nothing.
pub trait Command: 'static {
    type Reply: Serialize + DeserializeOwned + 'static;

    /// Checks and acts. A refusal changes nothing, unless the command says otherwise.
    fn run(self, state: &mut State) -> Result<Self::Reply, Error>;

    /// What a repeat is answered with. With `None`, the repeat is run again.
    fn receipt(reply: &Self::Reply) -> Option<Remembered> {
        Some(Remembered::reply(reply))
    }

    /// The answer that a request with this key has already been given.
    fn recall(state: &State, key: Key<'_>) -> Option<Self::Reply> {
        state.receipts.reply(key)
    }
}

/// Runs a command once for each key, and answers when that is stored.
pub struct RunCommand<C: Command> {
    command: Option<C>,
    key: Option<String>,
    done: Option<(C::Reply, Commit)>,
}

impl<C: Command> RunCommand<C> {
    pub fn new(command: C, key: Option<String>) -> RunCommand<C> {
        RunCommand { command: Some(command), key, done: None }
    }
}

impl<C: Command> Job for RunCommand<C> {
    type Output = Result<C::Reply, Error>;

    fn poll(&mut self, state: &mut State, _: &mut dyn Observer) -> Poll<Self::Output> {
        if let Some(command) = self.command.take() {
            let reply: C::Reply = match C::recall(state, self.key.as_ref()) {
                Some(reply) => reply,
                None => command.run(state)?,
            };
            if self.key.is_some()
                && let Some(receipt) = C::receipt(&reply)
            {
                state.receipts.remember(self.key.as_ref(), receipt, &mut state.ids);
            }
            self.done = Some((reply, state.storage.demand_commit()));
        }
        let (reply, commit) = self.done.take().expect("a job that has ended is not polled");
        let Poll::Ready(stored) = state.stored(commit) else {
            self.done = Some((reply, commit));
            return Poll::Pending;
        };
        Poll::Ready(stored.map(|()| reply))
    }
}

/// The answer of a request that the shell has carried out, to be kept for a repeat.
pub struct KeepReply<T>(pub T);

impl<T: Serialize + DeserializeOwned + 'static> Command for KeepReply<T> {
    type Reply = T;

    fn run(self, state: &mut State) -> Result<T, Error> {
        state.receipts.make_due();
        Ok(self.0)
    }
}

impl Command for api::SetColors {
    type Reply = Done;

    fn run(self, state: &mut State) -> Result<Done, Error> {
        check_colors(&self.colors)?;
        edits::set_colors(state, state.find(&self.which)?.id, self.colors);
        Ok(Done {})
    }
}

impl Command for api::Undo {
    type Reply = SessionId;

    fn run(self, state: &mut State) -> Result<SessionId, Error> {
        let id: SessionId = views::undo_target(state, self.session.as_ref(), &self.caller)?.id;
        views::undo(state, id, &self.caller)?;
        state.receipts.make_due();
        Ok(id)
    }

    fn receipt(id: &SessionId) -> Option<Remembered> {
        Some(Remembered::Session(*id))
    }

    fn recall(state: &State, key: Key<'_>) -> Option<SessionId> {
        state.receipts.session(key)
    }
}

impl Command for api::ResizeWorkspace {
    type Reply = api::Workspace;

    fn run(self, state: &mut State) -> Result<api::Workspace, Error> {
        routing::resize_workspace(state, &self.workspace, self.size)?;
        routing::workspace(state, &self.workspace)
    }
}

impl Command for api::Resync {
    type Reply = Moved;

    fn run(self, state: &mut State) -> Result<Moved, Error> {
        let mut moved: Vec<View> = Vec::new();
        for name in self.workspace.map_or_else(|| routing::workspace_names(state), |name| vec![name]) {
            moved.extend(routing::resync(state, &name)?);
        }
        Ok(Moved { moved })
    }
}

const BARRIER_MS: u64 = 60_000;
const LONGEST_BARRIER_MS: u64 = 24 * 3600 * 1000;

impl Command for api::BeginBarrier {
    type Reply = Barrier;

    fn run(self, state: &mut State) -> Result<Barrier, Error> {
        let ends_in_ms: u64 = self.timeout_ms.unwrap_or(BARRIER_MS).min(LONGEST_BARRIER_MS);
        sync::begin_barrier(state, &self.app, Duration::from_millis(ends_in_ms))?;
        Ok(Barrier { ends_in_ms })
    }
}

impl Command for api::EndBarrier {
    type Reply = api::Synced;

    fn run(self, state: &mut State) -> Result<api::Synced, Error> {
        Ok(api::Synced { views: sync::end_barrier(state, &self.app, Reason::AppHasRestored) })
    }
}

impl Command for api::SyncAgents {
    type Reply = api::Synced;

    fn run(self, state: &mut State) -> Result<api::Synced, Error> {
        let app: String = checks::app_of(state, &self.caller)?;
        Ok(api::Synced { views: sync::sync_agents(state, &app, self.all_apps) })
    }
}

/// `agent.report`, with what the shell has made of the hook's processes. There is no report if the agent is a nested one.
pub struct ReportAgent {
    pub found: Found,
    pub report: Result<Option<AgentReport>, Error>,
}

impl Command for ReportAgent {
    type Reply = Done;

    fn run(self, state: &mut State) -> Result<Done, Error> {
        if let Some(report) = self.report? {
            find_kind(&state.settings, &report.kind)?;
            let record: &SessionRecord = state.find(&self.found.pinned())?;
            if record.run.ended.is_some() {
                return Err(change::outside_error(record));
            }
            conversations::handle_report(state, self.found.id, report);
            state.outbox.push(Effect::WatchAgent(self.found.id));
        }
        Ok(Done {})
    }
}

/// An answer is stored for a repeat of its request, but not a list longer than this.
const ENTRIES_KEPT: usize = 1000;

/// `session.import`, with the source as the shell has read it.
pub struct ImportSessions {
    pub arrival: Result<Arrival, Error>,
    pub dry_run: bool,
}

impl Command for ImportSessions {
    type Reply = Imported;

    fn run(self, state: &mut State) -> Result<Imported, Error> {
        arrivals::import(state, &self.arrival?, self.dry_run)
    }

    /// A repeat of one that has imported nothing finds the same by itself.
    fn receipt(imported: &Imported) -> Option<Remembered> {
        match imported.entries.len() {
            _ if imported.imported == 0 => None,
            0..=ENTRIES_KEPT => Some(Remembered::reply(imported)),
            _ => Some(Remembered::reply(&Imported {
                entries: Vec::new(),
                format: imported.format.clone(),
                warnings: imported.warnings.clone(),
                ..*imported
            })),
        }
    }
}
