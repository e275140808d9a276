//! Ending a killed session's whole process session: HUP, after two seconds TERM, and after two more KILL.
//!
//! An agent runs each tool call in a process session of its own. Those that it still has are ended with it.

use std::collections::BTreeMap;

use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::sys::ProcessId;

use crate::effect::{KillStage, ProcessListing, ProcessQuery};
use crate::record::is_being_killed;

const STAGE_MS: u64 = 2000;
/// For processes that outlast KILL, because they are another user's or are stuck in the kernel.
const RETRY_MS: u64 = 10_000;

/// It names for a signal only processes that are proven to be the session's.
pub struct Sweep {
    stage: KillStage,
    /// When this stage began, in milliseconds awake.
    since: u64,
    /// This stage's signals have been sent.
    is_signalled: bool,
    /// The processes that are proven to be the session's.
    known: Vec<ProcessId>,
    /// The process sessions of its agents' tool calls, each by its leader.
    tool_calls: Vec<ProcessId>,
}

/// What follows from one look at a session's processes.
pub struct Swept {
    pub to_signal: Vec<ProcessId>,
    pub stage: KillStage,
    /// When to look again, unless no process is left.
    pub next: Option<u64>,
}

impl Sweep {
    fn is_stage_over(&self, now: u64) -> bool {
        now >= self.since + STAGE_MS
    }

    /// The pids of the processes that are left when even KILL has had its time.
    pub fn survivors(&self, now: u64) -> Vec<u32> {
        if self.stage != KillStage::Kill || !self.is_stage_over(now) {
            return Vec::new();
        }
        self.known.iter().map(|process| process.pid).collect()
    }

    /// Tool calls are looked for before each stage's signals, since after an agent's end nothing shows whose they were.
    pub fn query(&self, leader: Option<ProcessId>, now: u64) -> ProcessQuery {
        ProcessQuery {
            leader,
            tool_calls: self.tool_calls.clone(),
            finds_tool_calls: !self.is_signalled || self.is_stage_over(now),
        }
    }

    /// A process session's number is its leader's pid, and cannot go to another while any member is left. So one member that is
    /// known to be ours vouches for all: the leader, one seen before, or one that began before the leader ended.
    fn members(&self, leader: ProcessId, ended_at: Option<u64>, listing: &ProcessListing) -> Vec<ProcessId> {
        let found = || listing.processes.iter().filter(|info| info.session == leader.pid);
        let is_older = |id: ProcessId| {
            id.pid != leader.pid && ended_at.is_some_and(|end| (leader.started..=end).contains(&id.started))
        };
        if !found().any(|info| info.id == leader || self.known.contains(&info.id) || is_older(info.id)) {
            return Vec::new();
        }
        found().filter(|info| !info.ended).map(|info| info.id).collect()
    }

    /// `ended_at` is when the leader ended, and `asked_at` when `query` was made.
    pub(crate) fn handle_listing(
        &mut self,
        query: &ProcessQuery,
        listing: &ProcessListing,
        ended_at: Option<u64>,
        asked_at: u64,
        now: u64,
    ) -> Swept {
        let mut members: Vec<ProcessId> =
            query.leader.map(|leader| self.members(leader, ended_at, listing)).unwrap_or_default();
        for leader in &listing.tool_calls {
            if !members.is_empty() && !self.tool_calls.contains(leader) {
                self.tool_calls.push(*leader);
            }
        }
        for &leader in &self.tool_calls {
            members.extend(self.members(leader, None, listing));
        }
        if self.stage != KillStage::Kill && self.is_stage_over(asked_at) {
            let stage: KillStage = if self.stage == KillStage::Hangup { KillStage::Terminate } else { KillStage::Kill };
            (self.stage, self.since, self.is_signalled) = (stage, now, false);
        }
        // What a handler starts in order to clean up has until the next stage.
        let is_due: bool = !self.is_signalled || self.stage == KillStage::Kill;
        self.is_signalled |= !members.is_empty();
        // A member may have forked and left between the list and the look at it, so only a second look is final.
        let is_over: bool = self.known.is_empty() && members.is_empty();
        self.known = members;
        let pause: u64 = match now.saturating_sub(self.since) {
            waited if waited > 2 * STAGE_MS => RETRY_MS,
            waited => (waited / 4).clamp(1, 50),
        };
        Swept {
            to_signal: if is_due { self.known.clone() } else { Vec::new() },
            stage: self.stage,
            next: (!is_over).then_some(now + pause),
        }
    }
}

/// The sweeps under way. Only [`Sweeps::begin`] adds one, for a session whose kill is decided.
#[derive(Default)]
pub struct Sweeps {
    all: BTreeMap<Incarnation, Sweep>,
    has_new: bool,
}

impl Sweeps {
    pub fn get(&self, incarnation: Incarnation) -> Option<&Sweep> {
        self.all.get(&incarnation)
    }

    pub fn all(&self) -> impl Iterator<Item = (Incarnation, &Sweep)> {
        self.all.iter().map(|(incarnation, sweep)| (*incarnation, sweep))
    }

    pub(crate) fn get_mut(&mut self, incarnation: Incarnation) -> Option<&mut Sweep> {
        self.all.get_mut(&incarnation)
    }

    pub(crate) fn begin(&mut self, record: &SessionRecord, now: u64) {
        if is_being_killed(record) {
            let sweep = Sweep {
                stage: KillStage::Hangup,
                since: now,
                is_signalled: false,
                known: Vec::new(),
                tool_calls: Vec::new(),
            };
            self.all.entry(record.run.incarnation).or_insert(sweep);
            self.has_new = true;
        }
    }

    /// Whether a sweep has been asked for since the last call.
    pub(crate) fn take_has_new(&mut self) -> bool {
        std::mem::take(&mut self.has_new)
    }

    pub(crate) fn end(&mut self, incarnation: Incarnation) {
        self.all.remove(&incarnation);
    }
}
