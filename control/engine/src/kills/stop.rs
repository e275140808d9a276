//! `session.sleep`, and the first half of `session.restart`.

use std::task::{Poll, ready};

use ptykeep_api::reason::Reason;
use ptykeep_api::{Code, Error, Which};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::SessionId;

use crate::effect::{Probe, ProbeId};
use crate::hosts::find::Find;
use crate::hosts::serving::ServingHost;
use crate::job::Job;
use crate::kills::sweeper::AwaitKilled;
use crate::observer::Observer;
use crate::policy::{liveness, stops};
use crate::record::{Found, bound_agent, is_put_to_sleep};
use crate::requests::change::{Requester, on_behalf_of};
use crate::state::State;
use crate::state::storage::Commit;

/// An agent saves its first message only after it has shown the answer.
const SAVE_TIMEOUT_MS: u64 = 2000;
const SAVE_POLL_MS: u64 = 100;

enum Stage {
    /// A restart ends nothing unless there is a host to start the program on.
    FindHost(ServingHost),
    Find(Find),
    /// The agent may have gone to another conversation since it was last looked at.
    WatchAgent(Found, ProbeId),
    Pause(Found, u64),
    Store(SessionId, Commit),
    AwaitKilled(SessionId, AwaitKilled),
}

/// Gives the session once none of its processes is left, and a restore would bring it back.
pub struct Stopping {
    which: Which,
    is_sleep: bool,
    by: Option<Requester>,
    /// That of a restart, whose receipt its launch makes.
    key: Option<String>,
    deadline: Option<u64>,
    stage: Stage,
}

impl Stopping {
    pub fn for_sleep(which: Which, by: Option<Requester>) -> Stopping {
        let stage: Stage = Stage::Find(Find::verified(which.clone()));
        Stopping { which, is_sleep: true, by, key: None, deadline: None, stage }
    }

    pub fn for_restart(which: Which, by: Option<Requester>, context: String, key: Option<String>) -> Stopping {
        Stopping { which, is_sleep: false, by, key, deadline: None, stage: Stage::FindHost(ServingHost::new(context)) }
    }

    fn decide(&mut self, state: &mut State, found: Found) -> Result<Stage, Error> {
        let deadline: u64 = *self.deadline.get_or_insert(state.now.awake + SAVE_TIMEOUT_MS);
        let record: &SessionRecord = state.find(&found.pinned())?;
        let can_resume: bool =
            bound_agent(record).and_then(|it| state.settings.agents.get(&it.kind)).is_some_and(|it| it.can_resume());
        let obstacle: Option<&str> = if can_resume { stops::why_not_resumable(state, record) } else { None };
        if record.closed.is_some() {
            return Err(Code::Conflict.error(format!("{} is closed: `undo` reopens it", record.name)));
        } else if is_put_to_sleep(record) || (record.run.stop.is_some() && !self.is_sleep) {
            // It has been asked for before.
        } else if record.run.ended.is_some() && !self.is_sleep {
            state.sessions.change(found.id, |record| {
                if let Some(ended) = &mut record.run.ended {
                    (ended.lost, ended.in_doubt, ended.expires) = (true, None, None);
                }
            });
        } else if obstacle.is_some() && state.now.awake < deadline {
            return Ok(Stage::Pause(found, state.now.awake + SAVE_POLL_MS));
        } else {
            if self.is_sleep {
                stops::check_can_sleep(state, record)?;
            } else if let Some(why) = obstacle {
                return Err(Code::Conflict.error(format!("{} was left running: {why}", record.name)));
            }
            liveness::check_live(state, record)?;
            if let Some(why) = state.storage.failure() {
                return Err(Code::Failed.error(format!("{why}. Nothing was ended")));
            }
            let is_sleep: bool = self.is_sleep;
            on_behalf_of(state, self.by.as_ref(), |state| {
                stops::begin_stop(state, found.id, is_sleep, Reason::Requested)
            });
        }
        Ok(Stage::Store(found.id, state.storage.demand_commit()))
    }
}

fn watch_agent(state: &mut State, found: Found) -> Stage {
    Stage::WatchAgent(found, state.probe(Probe::WatchAgents(vec![found.id])))
}

impl Job for Stopping {
    type Output = Result<SessionId, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            if let Some(id) = state.receipts.session(self.key.as_ref()) {
                return Poll::Ready(Ok(id));
            }
            self.stage = match &mut self.stage {
                Stage::FindHost(serving) => {
                    ready!(serving.poll(state, observer))?;
                    Stage::Find(Find::verified(self.which.clone()))
                }
                Stage::Find(find) => {
                    let found: Found = ready!(find.poll(state, observer))?;
                    watch_agent(state, found)
                }
                &mut Stage::WatchAgent(found, watching) => {
                    ready!(state.answer(watching));
                    self.decide(state, found)?
                }
                &mut Stage::Pause(found, until) if state.has_passed(until) => watch_agent(state, found),
                Stage::Pause(..) => return Poll::Pending,
                &mut Stage::Store(id, commit) => {
                    ready!(state.stored(commit))?;
                    Stage::AwaitKilled(id, AwaitKilled::new(state, id))
                }
                Stage::AwaitKilled(id, _) if !stops::is_stopping(state, *id) => return Poll::Ready(Ok(*id)),
                Stage::AwaitKilled(id, killed) => return killed.poll(state, observer).map_ok(|()| *id),
            };
        }
    }
}
