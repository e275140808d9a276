//! The requests that change one session, and are answered with it.

use std::collections::BTreeMap;
use std::task::{Poll, ready};

use ptykeep_api::event_data::EventData;
use ptykeep_api::name::{Name, Target};
use ptykeep_api::reason::Reason;
use ptykeep_api::signal::signal_name;
use ptykeep_api::{Caller, Code, Error, Queue, Which};
use ptykeep_migration::record::{SessionRecord, Status};
use ptykeep_shared::ids::{HostId, SessionId};
use ptykeep_shared::step;
use ptykeep_shared::sys::ProcessId;
use ptykeep_shared::wire::control::Request;

use crate::hosts::find::Find;
use crate::input::{courier, encode};
use crate::job::Job;
use crate::kills::sweeper;
use crate::kills::sweeper::AwaitKilled;
use crate::observer::Observer;
use crate::policy::{checks, edits, foreground, lineage, liveness, queue, retention, routing, tracking, views};
use crate::record::Found;
use crate::state::State;
use crate::state::log::AskedBy;
use crate::state::receipts::Remembered;
use crate::state::sends::key_of_id;
use crate::state::storage::Commit;

/// The program at the other end of a request, or the one that ran our command line to make it.
#[derive(Clone, Debug)]
pub struct Requester {
    pub pid: u32,
    pub program: String,
    /// The leader of its process session.
    pub leader: Option<ProcessId>,
}

/// Takes a step whose events say who asked for it, if that is known.
pub(crate) fn on_behalf_of<T>(
    state: &mut State,
    requester: Option<&Requester>,
    step: impl FnOnce(&mut State) -> T,
) -> T {
    let (seq, result) = (state.log.seq(), step(state));
    if let Some(Requester { pid, program, leader }) = requester {
        let inside: Option<&SessionRecord> =
            state.sessions.all().find(|record| leader.is_some() && record.run.leader == *leader);
        let (session, name) = inside.map(|record| (record.id, record.name.clone())).unzip();
        state.log.attribute(seq, &AskedBy { pid: *pid, program: program.clone(), session, name });
    }
    result
}

/// Where the hook that reports runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookOrigin {
    /// It does not descend from the session's leader.
    Outside,
    /// Its agent was started by another, and that one is the session's.
    Nested,
    Own,
}

pub fn outside_error(record: &SessionRecord) -> Error {
    Code::Conflict.error(format!("this process is not inside {}, so its report was not taken", record.name))
}

pub enum Change {
    Rename(Name),
    Label(BTreeMap<String, String>),
    Reparent(Option<Target>),
    Focus(Caller),
    Seen,
    ReportState(Status, HookOrigin),
    Queue { id: String, request: Box<Queue> },
    EditQueue { cancel: Option<String>, requeue: Option<String> },
    Close { caller: Caller, discard: bool, by: Option<Requester> },
    Detach,
    Signal { number: u8, by: Option<Requester> },
    Kill { by: Option<Requester> },
}

fn report_state(
    state: &mut State,
    observer: &mut dyn Observer,
    found: Found,
    status: Status,
    origin: HookOrigin,
) -> Result<(), Error> {
    let record: &SessionRecord = state.find_id(found.id)?;
    if origin == HookOrigin::Outside || record.run.ended.is_some() {
        return Err(outside_error(record));
    }
    let occupant =
        foreground::reporting_occupant(state, observer, found.incarnation).ok_or_else(|| outside_error(record))?;
    if origin == HookOrigin::Own {
        let (signals, head, now) =
            (occupant.signals(state).cloned(), courier::output_end(state, observer, found)?, state.now);
        tracking::track(state, found.id, |tracker| {
            tracker.handle_hook(status, head, occupant.with(signals.as_ref()), now)
        });
        state.read_ring_soon(found.incarnation);
    }
    Ok(())
}

fn enqueue(
    state: &mut State,
    observer: &mut dyn Observer,
    found: Found,
    id: &str,
    request: &Queue,
) -> Result<(), Error> {
    let input = &request.input;
    if encode::is_message(&input.text, &input.keys)
        && foreground::recipient(state, observer, found.incarnation).is_some()
    {
        queue::check_not_blank(input)?;
    }
    queue::add(state, found.id, id.to_owned(), input, request.idle_ms)?;
    courier::address_to_agent(state, observer, found, &key_of_id(found.id, id));
    Ok(())
}

impl Change {
    /// Checks and makes the change, in one step.
    fn apply(&self, state: &mut State, observer: &mut dyn Observer, found: Found, named: &Target) -> Result<(), Error> {
        let id: SessionId = found.id;
        match self {
            Change::Rename(name) => edits::rename(state, id, name.clone())?,
            Change::Label(labels) => edits::label(state, id, labels.clone())?,
            Change::Reparent(parent) => lineage::reparent(state, id, parent.as_ref())?,
            Change::Focus(caller) => {
                let app: String = checks::app_of(state, caller)?;
                routing::view(state, id, &app)
                    .ok_or_else(|| Code::NotFound.error(format!("the app {app:?} has no view of {named}")))?;
                routing::focus(state, id, &app);
            }
            Change::Seen => tracking::handle_attention_seen(state, id),
            Change::ReportState(status, origin) => report_state(state, observer, found, status.clone(), *origin)?,
            Change::Queue { id, request } => enqueue(state, observer, found, id, request)?,
            Change::EditQueue { cancel, requeue } => {
                cancel.iter().try_for_each(|input| queue::cancel_input(state, id, input))?;
                requeue.iter().try_for_each(|input| queue::requeue_input(state, id, input))?;
            }
            Change::Close { caller, discard, by } => {
                on_behalf_of(state, by.as_ref(), |state| views::close_for(state, id, caller))?;
                if *discard {
                    retention::discard(state, id);
                }
            }
            Change::Detach => match liveness::live_host(state, found) {
                Ok(host) => state.ask(host, Request::Detach(found.incarnation)),
                Err(error) if error.code == Code::Ended => {}
                Err(error) => return Err(error),
            },
            // The receipt is committed before the host is asked: a signal is better lost than doubled.
            Change::Signal { number, by } => {
                let host: HostId = liveness::live_host(state, found)?;
                on_behalf_of(state, by.as_ref(), |state| {
                    state.emit(Some(id), EventData::Signalled { signal: signal_name(*number) })
                });
                state.ask(host, Request::Signal((found.incarnation, *number)));
            }
            Change::Kill { by } => {
                on_behalf_of(state, by.as_ref(), |state| retention::begin_kill(state, id, Reason::Requested))?
            }
        }
        Ok(())
    }

    /// What follows the commit. It is done for a repeat too, as the last control may have died before it got that far.
    fn follow_up(&self, state: &mut State, id: SessionId, stored: Result<(), Error>) -> Result<Option<Stage>, Error> {
        if let Change::Kill { .. } = self {
            // The program may be the very one that has filled the disk, so it is ended even if that cannot be stored.
            step!("kill-recorded");
            sweeper::begin_sweep(state, id);
            return Ok(Some(Stage::AwaitKilled(id, AwaitKilled::new(state, id))));
        }
        stored?;
        if let Change::Close { caller, .. } = self {
            step!("close-recorded");
            if caller.app.is_none()
                && let Some(record) = state.sessions.get(id).filter(|record| record.closed.is_some())
                && let Some(host) = record.run.host()
            {
                state.ask(host, Request::Detach(record.run.incarnation));
            }
        }
        let has_asked_host: bool = matches!(self, Change::Close { .. } | Change::Detach | Change::Signal { .. });
        Ok(has_asked_host.then(|| Stage::AwaitHost(Find::verified(id.into()))))
    }
}

enum Stage {
    Begin,
    Find(Find),
    Store(SessionId, Commit),
    /// Until the host has dealt with all that it was asked.
    AwaitHost(Find),
    AwaitKilled(SessionId, AwaitKilled),
}

/// Makes a change once. A repeat of the request finds the session that it was made to, by its id.
pub struct ChangeSession {
    which: Which,
    change: Change,
    key: Option<String>,
    stage: Stage,
}

impl ChangeSession {
    pub fn new(which: Which, change: Change, key: Option<String>) -> ChangeSession {
        ChangeSession { which, change, key, stage: Stage::Begin }
    }
}

impl Job for ChangeSession {
    type Output = Result<SessionId, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            let earlier: Option<SessionId> = state.receipts.session(self.key.as_ref());
            self.stage = match (&mut self.stage, earlier) {
                (Stage::Begin | Stage::Find(_), Some(id)) => {
                    state.pin(id);
                    Stage::Store(id, state.storage.demand_commit())
                }
                (Stage::Begin, None) => Stage::Find(Find::verified(self.which.clone())),
                (Stage::Find(find), None) => {
                    let found: Found = ready!(find.poll(state, observer))?;
                    self.change.apply(state, observer, found, &self.which.session)?;
                    state.receipts.remember_at_once(self.key.as_ref(), Remembered::Session(found.id), &mut state.ids);
                    Stage::Store(found.id, state.storage.demand_commit())
                }
                (&mut Stage::Store(id, commit), _) => {
                    let stored: Result<(), Error> = ready!(state.stored(commit));
                    let Some(next) = self.change.follow_up(state, id, stored)? else { return Poll::Ready(Ok(id)) };
                    next
                }
                (Stage::AwaitHost(find), _) => return find.poll(state, observer).map_ok(|found| found.id),
                (Stage::AwaitKilled(id, killed), _) => return killed.poll(state, observer).map_ok(|()| *id),
            };
        }
    }
}
