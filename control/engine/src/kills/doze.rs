//! `sleep_after`: puts agents to sleep that have been at rest, and left alone, for that long.

use std::collections::BTreeMap;
use std::task::{Poll, ready};

use ptykeep_api::reason::Reason;
use ptykeep_migration::record::{SessionRecord, WorkCounts};
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::sys::{ProcessId, ticks_per_second};

use crate::activity::Tracker;
use crate::effect::{Answer, Probe, ProbeId, ProcessListing, ProcessQuery};
use crate::input::prompt;
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::{foreground, queue, signs, stops};
use crate::state::{Phase, State};

const LONGEST_PAUSE_MS: u64 = 30_000;
/// An agent starts its own helpers and servers within this time.
const STARTUP_SECONDS: u64 = 5;

/// Differs after any work, and after any input.
type Stamp = (WorkCounts, Option<u64>);

/// There is none unless the session's agent could sleep, and nobody is attached to it or has queued input for it.
fn stamp_of(state: &State, observer: &dyn Observer, record: &SessionRecord) -> Option<Stamp> {
    let incarnation: Incarnation = record.run.incarnation;
    let is_left_alone: bool = record.agent.is_some()
        && record.run.stop.is_none()
        && state.terminals.clients(incarnation) == Some(0)
        && queue::next_input(state, record.id).is_none()
        && !observer.is_behind(incarnation)
        && stops::check_can_sleep(state, record).is_ok();
    let last_input = || prompt::last_input(state, observer, incarnation).map(|input| input.at);
    is_left_alone.then(|| (state.with_tracker(record, Tracker::counts), last_input()))
}

fn has_draft(state: &State, observer: &mut dyn Observer, incarnation: Incarnation) -> bool {
    if foreground::signals_of(state, observer, incarnation).is_some_and(|signals| signals.has_input_line()) {
        return !signs::shows_empty_input(state, observer, incarnation);
    }
    prompt::last_input(state, observer, incarnation).is_some_and(prompt::leaves_line_open)
}

/// A tool call, a job of the shell that the agent was typed into, or any process that did not start along with the agent.
fn has_job(observer: &dyn Observer, record: &SessionRecord, listing: &ProcessListing) -> bool {
    let groups = [record.run.leader.map(|leader| leader.pid), observer.foreground_group(record.run.incarnation)];
    let running = || listing.processes.iter().filter(|process| !process.ended).map(|process| process.id);
    let came_with = |process: ProcessId, group: u32| {
        let is_recent = |first: ProcessId| process.started <= first.started + STARTUP_SECONDS * ticks_per_second();
        observer.is_in_group(process.pid, group) && running().find(|first| first.pid == group).is_some_and(is_recent)
    };
    !listing.tool_calls.is_empty()
        || running().any(|process| !groups.into_iter().flatten().any(|group| came_with(process, group)))
}

/// It runs for as long as control does. A new control begins each wait again.
#[derive(Default)]
pub struct Dozer {
    /// Since when each has had its stamp, in milliseconds awake.
    resting: BTreeMap<Incarnation, (Stamp, u64)>,
    next_look: u64,
    listing: Option<(Vec<Incarnation>, ProbeId)>,
}

impl Dozer {
    fn look(&mut self, state: &mut State, observer: &dyn Observer, sleep_after: u64) {
        let (now, before) = (state.now.awake, std::mem::take(&mut self.resting));
        let (mut due, mut queries): (Vec<Incarnation>, Vec<ProcessQuery>) = Default::default();
        for record in state.sessions.all() {
            let Some(stamp) = stamp_of(state, observer, record) else { continue };
            let since: u64 = before.get(&record.run.incarnation).filter(|it| it.0 == stamp).map_or(now, |it| it.1);
            self.resting.insert(record.run.incarnation, (stamp, since));
            if now >= since.saturating_add(sleep_after) {
                due.push(record.run.incarnation);
                queries.push(ProcessQuery {
                    leader: record.run.leader,
                    tool_calls: Vec::new(),
                    finds_tool_calls: true,
                });
            }
        }
        self.listing = (!due.is_empty()).then(|| (due, state.probe(Probe::Processes(queries))));
    }

    fn put_to_sleep(
        &mut self,
        state: &mut State,
        observer: &mut dyn Observer,
        it: Incarnation,
        listing: &ProcessListing,
    ) {
        let (Some(record), Some((stamp, _))) = (state.sessions.of_incarnation(it), self.resting.remove(&it)) else {
            return;
        };
        let may_act: bool = state.phase == Phase::Serving && state.storage.failure().is_none();
        if may_act
            && stamp_of(state, observer, record) == Some(stamp)
            && foreground::recipient(state, observer, it).is_some()
            && !has_job(observer, record, listing)
            && !has_draft(state, observer, it)
        {
            stops::begin_stop(state, record.id, true, Reason::RestedLongEnough);
        }
    }
}

impl Job for Dozer {
    type Output = ();

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        let Some(sleep_after) = state.settings.sleep_after.map(|time| time.as_millis() as u64) else {
            return Poll::Ready(());
        };
        loop {
            if let Some((_, probe)) = self.listing {
                let answer: Answer = ready!(state.answer(probe));
                if let (Some((due, _)), Answer::Processes(listings)) = (self.listing.take(), answer) {
                    for (incarnation, listing) in due.into_iter().zip(&listings) {
                        self.put_to_sleep(state, observer, incarnation, listing);
                    }
                }
            }
            if !state.has_passed(self.next_look) {
                return Poll::Pending;
            }
            self.next_look = state.now.awake + (sleep_after / 4).clamp(100, LONGEST_PAUSE_MS);
            self.look(state, observer, sleep_after);
        }
    }
}
