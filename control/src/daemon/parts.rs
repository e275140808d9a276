//! What the loop owns.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use ptykeep_api::{Destination, Warning};
use ptykeep_engine::effect::JobId;
use ptykeep_engine::engine::{Engine, Input};
use ptykeep_engine::state::State;
use ptykeep_engine::state::waits::Topic;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{ClientId, HostId, Incarnation, SessionId};
use ptykeep_shared::sys::{ProcessId, awake_ms};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;

use crate::config::Config;
use crate::daemon::links::Links;
use crate::daemon::mailbox::Mailbox;
use crate::installation::Generation;
use crate::store::Store;
use crate::terminals::table::Terminals;
use crate::terminals::terminal::Terminal;
use crate::timers::Timers;
use crate::{context, time};

/// A task's way to the loop.
pub type Handle = Mailbox<Daemon>;

/// The shell's own chores. The terminals and the engine keep their own times.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Timer {
    Connect(HostId),
    /// Look at its agent.
    Agent(SessionId),
    /// Fsync the commits, or try a failed one again.
    Store,
    /// Take what has been deleted out of the store's files.
    Scrub,
    /// Give freed memory back.
    Memory,
    /// Go on making room.
    Disk,
}

/// The looks at agents that are under way.
#[derive(Default)]
pub struct AgentLooks {
    /// The sessions whose agents' files are being read.
    pub reading: HashSet<SessionId>,
    /// The sessions about whose conversations the agent's store is being asked.
    pub asking: HashSet<SessionId>,
    /// The bound agents whose ends are waited for.
    pub awaited: HashSet<ProcessId>,
}

pub struct Daemon {
    pub engine: Engine,
    pub store: Store,
    pub terminals: Terminals,
    pub links: Links,
    pub handle: Handle,
    pub dir: Dir,
    pub generation: Generation,
    /// Set in the handler of SIGTERM, before the loop hears of it.
    pub is_signalled: Arc<std::sync::atomic::AtomicBool>,
    pub config: Arc<Config>,
    /// What was wrong at the start.
    pub warnings: Vec<Warning>,
    pub timers: Timers<Timer>,
    /// Where the output of each submitted job goes.
    pub replies: HashMap<JobId, oneshot::Sender<Box<dyn Any>>>,
    /// The long reads, by what they wait for. Dropping a sender wakes them.
    pub waiters: HashMap<Topic, watch::Sender<()>>,
    /// The clients that wait to be moved, each with whether it has been in another session.
    pub switches: HashMap<ClientId, (bool, oneshot::Sender<Destination>)>,
    pub agent_looks: AgentLooks,
    /// The sessions that may still be in their host's scope, each with its leader.
    pub unscoped: Vec<(Incarnation, ProcessId)>,
    /// The store's job on another thread.
    pub upkeep: Option<JoinHandle<()>>,
    /// For output on its way from a ring.
    pub buffer: Vec<u8>,
}

impl Daemon {
    pub fn state(&self) -> &State {
        self.engine.state()
    }

    /// Gives the engine an input. What follows from it is committed at the end of this turn.
    pub fn tell(&mut self, input: Input) {
        self.engine.handle(input, time::now(), &mut self.terminals);
    }

    pub fn terminal(&mut self, incarnation: Incarnation) -> &mut Terminal {
        self.terminals.open(self.engine.state(), incarnation)
    }

    pub fn context_of(&self, pid: Option<u32>) -> String {
        context::of(pid, self.state().hosts.all())
    }

    /// A new name for a folder that the next control removes.
    pub fn scratch(&self) -> PathBuf {
        self.dir.path().join("scratch").join(ClientId::random().to_string())
    }

    pub fn release_memory_after(&mut self, milliseconds: u64) {
        self.timers.no_later_than(Timer::Memory, awake_ms() + milliseconds);
    }
}
