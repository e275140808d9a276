//! Ends a killed session's whole process session: HUP, after two seconds TERM, and after two more KILL.
//!
//! An agent runs each tool call in a process session of its own. Those that it still has are ended with it.

use std::collections::{HashMap, HashSet};

use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::sys::{ProcessId, ProcessInfo, open_process};

use super::timers::Timer;
use super::{Daemon, Phase};
use crate::agents::{Kinds, processes};
use crate::time::Now;

/// A stopped process acts on neither HUP nor TERM until it goes on.
const STAGES: [&[i32]; 3] = [&[libc::SIGHUP, libc::SIGCONT], &[libc::SIGTERM, libc::SIGCONT], &[libc::SIGKILL]];
const STAGE_MS: u64 = 2000;
/// For processes that outlast KILL, because they are another user's or are stuck in the kernel.
const RETRY_MS: u64 = 10_000;

/// All pids, by the leaders of their process sessions.
type BySession = HashMap<u32, Vec<u32>>;

pub struct Sweep {
    stage: usize,
    /// When this stage began, in milliseconds awake.
    since: u64,
    /// This stage's signals have been sent.
    signalled: bool,
    /// The processes that are proven to be the session's.
    known: HashSet<ProcessId>,
    /// The process sessions of its agents' tool calls, each by its leader.
    tool_calls: HashSet<ProcessId>,
}

impl Sweep {
    /// The processes that are left when even KILL has had its time.
    pub fn survivors(&self, now: Now) -> Vec<u32> {
        let is_over = self.stage + 1 == STAGES.len() && now.awake >= self.since + STAGE_MS;
        self.known.iter().filter(|_| is_over).map(|process| process.pid).collect()
    }

    /// A session's number is its leader's pid, and cannot go to another while any member is left. So one member that
    /// is known to be ours vouches for all: the leader, one seen before, or one that began before the leader ended.
    fn members(&self, leader: ProcessId, ended_at: Option<u64>, pids: &[u32]) -> Vec<ProcessId> {
        let found: Vec<ProcessInfo> =
            pids.iter().filter_map(|&pid| ProcessInfo::of(pid)).filter(|info| info.session == leader.pid).collect();
        let is_older = |id: ProcessId| {
            id.pid != leader.pid && ended_at.is_some_and(|end| (leader.started..=end).contains(&id.started))
        };
        let vouched = found.iter().any(|info| info.id == leader || self.known.contains(&info.id) || is_older(info.id));
        found.iter().filter(|info| vouched && !info.ended).map(|info| info.id).collect()
    }

    /// Adds the processes of tool calls to `members`. They are looked for before each stage's signals, since after an
    /// agent's end nothing shows whose they were.
    fn add_tool_calls(&mut self, members: &mut Vec<ProcessId>, kinds: &Kinds, by_session: &BySession, now: Now) {
        if !self.signalled || now.awake >= self.since + STAGE_MS {
            self.tool_calls.extend(processes::tool_calls_of(members, kinds));
        }
        for &leader in &self.tool_calls {
            let pids = by_session.get(&leader.pid).map_or(std::slice::from_ref(&leader.pid), Vec::as_slice);
            members.extend(self.members(leader, None, pids));
        }
    }

    fn signal(&mut self, members: Vec<ProcessId>, now: Now) {
        if self.stage + 1 < STAGES.len() && now.awake >= self.since + STAGE_MS {
            (self.stage, self.since, self.signalled) = (self.stage + 1, now.awake, false);
        }
        // What a handler starts in order to clean up has until the next stage.
        let is_due = !self.signalled || self.stage + 1 == STAGES.len();
        self.signalled |= !members.is_empty();
        for &member in members.iter().filter(|_| is_due) {
            if let Some(handle) = open_process(member) {
                STAGES[self.stage].iter().for_each(|&signal| drop(handle.signal(signal)));
            }
        }
        self.known = members.into_iter().collect();
    }

    fn pause(&self, now: Now) -> u64 {
        match now.awake.saturating_sub(self.since) {
            waited if waited > 2 * STAGE_MS => RETRY_MS,
            waited => (waited / 4).clamp(1, 50),
        }
    }
}

impl Daemon {
    pub(super) fn begin_sweep(&mut self, id: SessionId) {
        let now = Now::read().awake;
        if let Some(record) = self.core.session(id).filter(|record| crate::core::Core::is_being_killed(record)) {
            self.sweeps.entry(record.run.incarnation).or_insert(Sweep {
                stage: 0,
                since: now,
                signalled: false,
                known: HashSet::new(),
                tool_calls: HashSet::new(),
            });
            self.timers.no_later_than(Timer::Sweep, now);
        }
    }

    /// One look at all processes serves every sweep.
    pub(super) fn sweep(&mut self, now: Now) {
        if self.sweeps.is_empty() || matches!(self.phase, Phase::Stopping { .. }) {
            return;
        }
        let mut by_session: BySession = HashMap::new();
        crate::sys::processes().into_iter().for_each(|(pid, session)| by_session.entry(session).or_default().push(pid));
        let mut done: Vec<(Incarnation, Option<SessionId>)> = Vec::new();
        for (&incarnation, sweep) in &mut self.sweeps {
            let record = self.core.session_of(incarnation);
            let run = record
                .map(|record| &record.run)
                .filter(|run| run.host().is_some() && self.core.is_this_boot(&run.boot));
            let ring = self.terminals.get(&incarnation).and_then(|terminal| terminal.ring());
            let ended_at = run.and_then(|run| run.ended.as_ref()?.ticks).or(ring.map(|ring| ring.ended_at()));
            let pids = |leader: ProcessId| by_session.get(&leader.pid).map_or(&[][..], Vec::as_slice);
            let members = run.and_then(|run| run.leader).map(|leader| sweep.members(leader, ended_at, pids(leader)));
            // A member may have forked and left between the list and the look at it, so only a second look is final.
            let was_empty = sweep.known.is_empty();
            let mut members: Vec<ProcessId> = members.unwrap_or_default();
            sweep.add_tool_calls(&mut members, &self.core.config().agents, &by_session, now);
            sweep.signal(members, now);
            if was_empty && sweep.known.is_empty() {
                done.push((incarnation, record.map(|record| record.id)));
            } else {
                self.timers.no_later_than(Timer::Sweep, now.awake + sweep.pause(now));
            }
        }
        for (incarnation, id) in done {
            self.sweeps.remove(&incarnation);
            id.into_iter().for_each(|id| self.core.handle_swept(id));
        }
    }
}
