//! Carries out the [`Sweep`]s, and waits for their end.

use std::task::{Poll, ready};

use ptykeep_api::{Code, Error};
use ptykeep_migration::record::{Run, SessionRecord};
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::step;

use crate::effect::{Answer, Effect, Probe, ProbeId, ProcessListing, ProcessQuery};
use crate::job::Job;
use crate::observer::Observer;
use crate::policy::retention;
use crate::record::{is_being_killed, is_killed};
use crate::state::sweeps::{Sweep, Swept};
use crate::state::waits::Topic;
use crate::state::{Phase, State};

/// The three signals, their pauses, and a reader that holds up the last output.
const KILL_TIMEOUT_MS: u64 = 10_000;

/// Begins to end the processes of a session whose kill is decided.
pub(crate) fn begin_sweep(state: &mut State, id: SessionId) {
    if let Some(record) = state.sessions.get(id) {
        state.sweeps.begin(record, state.now.awake);
        state.waits.wake(Topic::Sweeps);
    }
}

/// For a kill that nobody has asked for, once that is stored.
pub(crate) fn begin_reap(state: &mut State, incarnation: Incarnation) {
    step!("reap-recorded");
    if let Some(record) = state.sessions.of_incarnation(incarnation) {
        begin_sweep(state, record.id);
    }
}

struct Listing {
    probe: ProbeId,
    queries: Vec<(Incarnation, ProcessQuery)>,
    asked_at: u64,
}

/// One look at all processes serves every sweep. It runs for as long as control does.
#[derive(Default)]
pub struct Sweeper {
    listing: Option<Listing>,
    /// When the next look is due, in milliseconds awake.
    next: Option<u64>,
    /// The last look has hung, which only the search for tool calls can.
    has_timed_out: bool,
}

impl Sweeper {
    fn begin_listing(&self, state: &mut State) -> Listing {
        let query = |(incarnation, sweep): (Incarnation, &Sweep)| {
            let run: Option<&Run> = state.sessions.of_incarnation(incarnation).map(|record| &record.run);
            let leader =
                run.filter(|run| run.host().is_some() && state.is_this_boot(&run.boot)).and_then(|run| run.leader);
            let mut query: ProcessQuery = sweep.query(leader, state.now.awake);
            query.finds_tool_calls &= !self.has_timed_out;
            (incarnation, query)
        };
        let queries: Vec<(Incarnation, ProcessQuery)> = state.sweeps.all().map(query).collect();
        let probe: ProbeId = state.probe(Probe::Processes(queries.iter().map(|(_, query)| query.clone()).collect()));
        Listing { probe, queries, asked_at: state.now.awake }
    }

    fn signal(&mut self, state: &mut State, observer: &dyn Observer, asked: Listing, listings: Vec<ProcessListing>) {
        for ((incarnation, query), listing) in asked.queries.into_iter().zip(listings) {
            let record: Option<&SessionRecord> = state.sessions.of_incarnation(incarnation);
            let recorded_end: Option<u64> = record.and_then(|record| record.run.ended.as_ref()?.ticks);
            let (id, ended_at) =
                (record.map(|record| record.id), recorded_end.or(observer.ring(incarnation).map(|ring| ring.ended_at)));
            let Some(sweep) = state.sweeps.get_mut(incarnation) else { continue };
            let swept: Swept = sweep.handle_listing(&query, &listing, ended_at, asked.asked_at, state.now.awake);
            state.outbox.extend(swept.to_signal.into_iter().map(|process| Effect::Signal(process, swept.stage)));
            self.next = self.next.into_iter().chain(swept.next).min();
            if swept.next.is_none() {
                state.sweeps.end(incarnation);
            }
            if let Some(id) = id {
                state.waits.wake(Topic::Session(id));
                if swept.next.is_none() {
                    retention::handle_swept(state, id);
                }
            }
        }
    }
}

impl Job for Sweeper {
    type Output = ();

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        if let Some(listing) = &self.listing {
            let answer: Answer = ready!(state.answer(listing.probe));
            self.has_timed_out = !matches!(answer, Answer::Processes(_));
            match (self.listing.take(), answer) {
                (Some(asked), Answer::Processes(listings)) => self.signal(state, observer, asked, listings),
                _ => self.next = Some(state.now.awake),
            }
        }
        let is_due: bool = state.sweeps.take_has_new() || self.next.is_some_and(|next| state.has_passed(next));
        if !is_due || matches!(state.phase, Phase::Stopping { .. }) {
            return state.wait_for(Topic::Sweeps);
        }
        (self.listing, self.next) = (Some(self.begin_listing(state)), None);
        Poll::Pending
    }
}

/// Waits until a killed session's processes are gone and its end is recorded.
pub struct AwaitKilled {
    id: SessionId,
    deadline: u64,
}

impl AwaitKilled {
    pub fn new(state: &State, id: SessionId) -> AwaitKilled {
        AwaitKilled { id, deadline: state.now.awake + KILL_TIMEOUT_MS }
    }

    pub(crate) fn restart_deadline(&mut self, state: &State) {
        *self = AwaitKilled::new(state, self.id);
    }
}

impl Job for AwaitKilled {
    type Output = Result<(), Error>;

    fn poll(&mut self, state: &mut State, _: &mut dyn Observer) -> Poll<Self::Output> {
        let id: SessionId = self.id;
        let Some(record) = state.sessions.get(id) else { return Poll::Ready(Ok(())) };
        let survivors: Vec<u32> =
            state.sweeps.get(record.run.incarnation).map(|sweep| sweep.survivors(state.now.awake)).unwrap_or_default();
        if !survivors.is_empty() {
            let message: String =
                format!("the processes {survivors:?} of {} could not be ended; control goes on trying", record.name);
            return Poll::Ready(Err(Code::Failed.error(message)));
        }
        // After a stop, another caller may have started it again already.
        let has_moved_on: bool = record.run.stop.is_none() && !is_killed(record);
        if has_moved_on || (record.run.ended.is_some() && !is_being_killed(record)) {
            return Poll::Ready(Ok(()));
        }
        if !state.has_passed(self.deadline) {
            return state.wait_for(Topic::Session(id));
        }
        Poll::Ready(Err(
            Code::OutcomeUnknown.error(format!("{id} has been signalled, and its host has not reported its end"))
        ))
    }
}
