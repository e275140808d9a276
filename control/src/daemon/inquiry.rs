//! What an agent's own store is asked before its conversation is resumed. It is put together from the records, and
//! answered on another thread.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ptykeep_api::{Conversation, Error, Launch};
use ptykeep_migration::record::{AgentRecord, SessionRecord};

use crate::agents::Environment;
use crate::agents::stores::{Presence, Store};
use crate::core::{Comeback, Core, Decision};
use crate::time::rfc3339_seconds;

pub struct Inquiry {
    agent: AgentRecord,
    store: Store,
    env: Environment,
    /// Where the agent ran.
    cwd: PathBuf,
    /// The conversations of other sessions, if the agent's own is not known.
    taken: HashSet<String>,
}

impl Inquiry {
    /// There is none if the start resumes nothing, or if the kind's store is not described.
    pub fn about(core: &Core, decision: &Decision, launch: &Launch) -> Option<Inquiry> {
        let (agent, record): (AgentRecord, Option<&SessionRecord>) = match decision {
            Decision::Restore(id) => (Core::bound_agent(core.session(*id)?)?.clone(), core.session(*id)),
            _ => {
                let (kind, id) = core.resumed_by(decision, launch)?;
                let earlier = core.with_conversation((kind.clone(), id.clone())).next();
                (AgentRecord { kind, conversation: Some(id), ..AgentRecord::default() }, earlier)
            }
        };
        let kind = core.config().agents.get(&agent.kind)?;
        let (store, mut env): (Store, Environment) = (kind.store()?.clone(), launch.process.env.clone());
        env.extend(kind.env());
        env.extend(record.into_iter().flat_map(|record| record.run.env.clone()).chain(launch.stored_env.clone()));
        let cwd = record.map(|it| Core::binding(it).and_then(|binding| binding.cwd.as_ref()).unwrap_or(&it.run.cwd));
        let taken: HashSet<String> = match agent.conversation {
            None => core.sessions().filter_map(Core::conversation).map(|(_, id)| id).collect(),
            Some(_) => HashSet::new(),
        };
        Some(Inquiry { agent, store, env, cwd: cwd.map(|cwd| cwd.as_os_str().into()).unwrap_or_default(), taken })
    }

    pub fn answer(self) -> Result<Comeback, Error> {
        let presence = match (&self.agent.conversation, self.agent.unused_since) {
            (Some(id), Some(_)) => self.store.glance(&self.env, id),
            (Some(id), None) => self.store.search(&self.env, id),
            // It has said itself that it is in no conversation.
            (None, Some(_)) if self.agent.reported => Presence::Absent,
            (None, Some(since)) => self.unclaimed_since(since),
            (None, None) => Presence::Unknown,
        };
        Comeback::of(&self.agent, presence)
    }

    /// Whether a conversation that no session has was active in the agent's directory, and so may be the agent's.
    fn unclaimed_since(&self, since: u64) -> Presence {
        let (since, cwd) = (rfc3339_seconds(since), self.cwd.canonicalize().unwrap_or_else(|_| self.cwd.clone()));
        self.store.presence_of(&self.env, |it: &Conversation| {
            let is_here = it.cwd.as_ref().is_none_or(|own| Path::new(own) == cwd || Path::new(own) == self.cwd);
            let is_recent = it.time.as_ref().is_none_or(|time| *time >= since);
            is_here && is_recent && it.parent.is_none() && !self.taken.contains(&it.conversation)
        })
    }
}
