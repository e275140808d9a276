//! `session.restore`: carries out the [plan](super::plan), a few sessions at a time.

use std::collections::HashSet;
use std::rc::Rc;
use std::task::{Poll, ready};

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Action, Code, Error, Launch, Restore, Restored};
use ptykeep_migration::record::Run;
use ptykeep_shared::ids::{Offset, SessionId};
use ptykeep_shared::step;
use ptykeep_shared::sys::ProcessId;

use crate::hosts::verify::{Scope, Verify};
use crate::job::Job;
use crate::launches::decision::Intent;
use crate::launches::launch::{Launching, Opened, Opening, Order};
use crate::launches::plan;
use crate::launches::plan::Planned;
use crate::launches::program::Account;
use crate::observer::{Observer, RingState};
use crate::record::agent_of;
use crate::shell::is_shell;
use crate::state::State;
use crate::state::receipts::Key;
use crate::state::waits::Topic;

/// A launch that neither prints nor ends gives up its slot after this.
const SLOT_MS: u64 = 5000;
/// An agent that cannot find its conversation says so, and then ends.
const LAST_LOOK_MS: u64 = 250;

/// The leader of a session that is not known to have ended, if it runs.
fn visible_process(state: &State, observer: &dyn Observer, id: SessionId) -> Option<ProcessId> {
    let run: &Run =
        Some(&state.sessions.get(id)?.run).filter(|run| run.ended.is_none() && state.is_this_boot(&run.boot))?;
    run.leader.or(run.pane().and_then(|pane| pane.process)).filter(|&process| observer.is_running(process))
}

fn key_of_session(request: Key<'_>, id: SessionId) -> Option<String> {
    request.map(|key| format!("{key}/{id}"))
}

/// What becomes of a line whose launch has started nothing.
fn judge_failure(state: &mut State, line: &mut Restored, result: Result<Opened, Error>) {
    (line.action, line.reason) = match result {
        Ok(opened) if opened.id == line.id => (Action::Kept, "it is live".to_owned()),
        Ok(opened) => {
            let holder: Option<String> = state.sessions.get(opened.id).map(|record| record.name.to_string());
            (Action::Kept, format!("{} runs its conversation", holder.unwrap_or_default()))
        }
        Err(error) if matches!(error.code, Code::Conflict | Code::Unverifiable) => (Action::Skipped, error.message),
        Err(error) if error.field.as_deref() == Some("cwd") => {
            let is_shell: bool = state.sessions.get(line.id).is_some_and(|it| it.agent.is_none() && is_shell(&it.run));
            let other_way: &str = if is_shell { ", or `open` the shell, which then starts in another" } else { "" };
            (Action::Failed, format!("{}. Bring that directory back{other_way}", error.message))
        }
        Err(error) => (Action::Failed, error.message),
    };
    if line.action != Action::Kept {
        state.emit(Some(line.id), EventData::NotRestored { reason: Reason::Failure(line.reason.clone()) });
    }
}

/// What came of a launch, by what its session is now.
fn conclude(state: &State, observer: &mut dyn Observer, line: &mut Restored) {
    let Some(record) = state.sessions.get(line.id) else { return };
    if let Some(code) = record.run.ended.as_ref().filter(|ended| ended.lost).and_then(|ended| ended.exit.code) {
        let last_line: String = observer.last_line(record.run.incarnation);
        (line.action, line.reason) =
            (Action::Failed, format!("its agent ended at once, with status {code}: {}", last_line.trim()));
    } else if line.action == Action::Resumed && agent_of(record).is_none() {
        (line.action, line.reason) =
            (Action::Started, "its shell runs again; another session runs its agent's conversation".to_owned());
    }
}

/// One session holds a slot from its launch until its first output, its exit or [`SLOT_MS`].
enum Slot {
    Launch(Box<Launching>),
    AwaitOutput(u64),
}

impl Slot {
    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer, line: &mut Restored) -> Poll<()> {
        if let Slot::Launch(launching) = self {
            match ready!(launching.poll(state, observer)) {
                Ok(Opened { how: Opening::Started | Opening::Restored, .. }) => {
                    *self = Slot::AwaitOutput(state.now.awake + SLOT_MS)
                }
                Ok(Opened { how: Opening::Repeated, id }) if id == line.id => {}
                result => judge_failure(state, line, result),
            }
        }
        let Slot::AwaitOutput(deadline) = *self else { return Poll::Ready(()) };
        let ring: Option<RingState> =
            state.sessions.get(line.id).and_then(|record| observer.ring(record.run.incarnation));
        if ring.is_some_and(|ring| ring.head == Offset(0) && !ring.has_status) && !state.has_passed(deadline) {
            return state.wait_for(Topic::Session(line.id));
        }
        Poll::Ready(())
    }
}

enum Stage {
    Verify(Verify),
    Launch,
    /// Until this time, for an agent that fails at once.
    LastLook(u64),
}

pub struct Restoring {
    request: Restore,
    launch: Rc<Launch>,
    context: String,
    key: Option<String>,
    plan: Vec<Planned>,
    /// The indexes in the plan of the sessions that have yet to be launched.
    waiting: Vec<usize>,
    /// The sessions that are waiting or have a slot. Their children wait for them.
    unfinished: HashSet<SessionId>,
    slots: Vec<(usize, Slot)>,
    stage: Stage,
}

impl Restoring {
    pub fn new(mut request: Restore, context: String, key: Option<String>) -> Restoring {
        let launch: Rc<Launch> = Rc::new(Launch { process: std::mem::take(&mut request.process), ..Launch::default() });
        let (plan, waiting, unfinished, slots) = Default::default();
        Restoring {
            request,
            launch,
            context,
            key,
            plan,
            waiting,
            unfinished,
            slots,
            stage: Stage::Verify(Verify::new(Scope::AllOwners)),
        }
    }

    fn make_plan(&mut self, state: &State, observer: &dyn Observer) -> Result<(), Error> {
        self.plan = plan::plan_restore(state, &self.request)?;
        for Planned { line, .. } in self.plan.iter_mut().filter(|planned| planned.starts()) {
            // No caller's word outweighs a process that can be seen.
            if let Some(process) = visible_process(state, observer, line.id) {
                (line.action, line.reason) =
                    (Action::Skipped, format!("it has not stopped: its process {} runs", process.pid));
            }
        }
        Ok(())
    }

    fn begin(&mut self, state: &mut State, observer: &dyn Observer) {
        self.waiting = (0..self.plan.len()).filter(|&index| self.plan[index].starts()).collect();
        self.unfinished = self.waiting.iter().map(|&index| self.plan[index].line.id).collect();
        for Planned { line, .. } in &mut self.plan {
            let Some(record) = state.sessions.get(line.id) else { continue };
            // A control before this one did it, for this same request.
            if line.action == Action::Kept
                && state.receipts.session(key_of_session(self.key.as_ref(), line.id).as_ref()).is_some()
            {
                line.action = if agent_of(record).is_some() { Action::Resumed } else { Action::Started };
                line.reason = "it has been restored".to_owned();
            }
            // Nothing else will ever end a foreign owner's hold, so the caller's word counts also for what is not started now.
            if self.request.assume_stopped
                && record.run.foreign().is_some()
                && visible_process(state, observer, line.id).is_none()
            {
                plan::assume_stopped(state, line.id);
            }
        }
    }

    /// Gives a slot to the first session that waits for no parent. Gives whether there was a slot and such a session.
    fn launch_next(&mut self, state: &mut State) -> bool {
        if self.slots.len() >= state.settings.restore_concurrency {
            return false;
        }
        let is_free = |index: &usize| self.plan[*index].after.is_none_or(|parent| !self.unfinished.contains(&parent));
        let Some(next) = self.waiting.iter().position(is_free) else { return false };
        let index: usize = self.waiting.remove(next);
        let id: SessionId = self.plan[index].line.id;
        if self.request.assume_stopped {
            plan::assume_stopped(state, id);
        }
        let key: Option<String> = key_of_session(self.key.as_ref(), id);
        let order: Order = Order {
            intent: Intent::Restore(id),
            launch: Rc::clone(&self.launch),
            account: Account::default(),
            context: self.context.clone(),
            driver: None,
            key,
        };
        self.slots.push((index, Slot::Launch(Box::new(Launching::new(order)))));
        true
    }

    fn poll_slots(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<()> {
        while self.launch_next(state) {}
        let before: usize = self.slots.len();
        self.slots.retain_mut(|(index, slot)| {
            let line: &mut Restored = &mut self.plan[*index].line;
            slot.poll(state, observer, line).is_pending() || !self.unfinished.remove(&line.id)
        });
        if self.slots.len() < before {
            step!("restore-midway");
            state.waits.wake_job(state.waits.current());
        }
        if before == 0 { Poll::Ready(()) } else { Poll::Pending }
    }

    fn take_lines(&mut self) -> Vec<Restored> {
        self.plan.drain(..).map(|planned| planned.line).collect()
    }
}

impl Job for Restoring {
    type Output = Result<Vec<Restored>, Error>;

    fn poll(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Self::Output> {
        loop {
            self.stage = match &mut self.stage {
                Stage::Verify(verify) => {
                    ready!(verify.poll(state, observer));
                    self.make_plan(state, observer)?;
                    if self.request.dry_run {
                        return Poll::Ready(Ok(self.take_lines()));
                    }
                    let has_host: bool =
                        self.context == state.settings.context || state.hosts.serving(&self.context).is_some();
                    if !has_host && self.plan.iter().any(Planned::starts) {
                        return Poll::Ready(Err(Error::no_host_for_context()));
                    }
                    self.begin(state, observer);
                    Stage::Launch
                }
                Stage::Launch => {
                    ready!(self.poll_slots(state, observer));
                    let has_agents: bool = self.plan.iter().any(|planned| planned.line.action == Action::Resumed);
                    Stage::LastLook(state.now.awake + if has_agents { LAST_LOOK_MS } else { 0 })
                }
                Stage::LastLook(until) if !state.has_passed(*until) => return Poll::Pending,
                Stage::LastLook(_) => {
                    for planned in self.plan.iter_mut().filter(|planned| planned.starts()) {
                        conclude(state, observer, &mut planned.line);
                    }
                    return Poll::Ready(Ok(self.take_lines()));
                }
            };
        }
    }

    fn ends_with_request(&self) -> bool {
        !self.slots.iter().any(|(_, slot)| matches!(slot, Slot::Launch(launching) if launching.is_claiming()))
    }
}
