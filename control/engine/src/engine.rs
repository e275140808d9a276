//! The engine itself: inputs in, then a commit, then effects out.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::task::Poll;

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_migration::record::Boot;
use ptykeep_migration::store::{Contents, Unusable};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};

use crate::Submit;
use crate::effect::{Answer, Changes, Effect, JobId, ProbeId, TmuxAnswer, TmuxQuestion};
use crate::hosts::contact::{HostFiles, HostNews};
use crate::hosts::contexts::RetireIdleHosts;
use crate::hosts::fallback::FallBack;
use crate::hosts::recovery::Recovery;
use crate::hosts::rings::RingNews;
use crate::hosts::{contact, rings, tmux};
use crate::input::delivery::QueueDelivery;
use crate::job::Job;
use crate::kills::clock::Clock;
use crate::kills::doze::Dozer;
use crate::kills::sweeper;
use crate::kills::sweeper::Sweeper;
use crate::observer::Observer;
use crate::policy::conversations;
use crate::policy::conversations::AgentNews;
use crate::requests::{shutdown, startup};
use crate::settings::Settings;
use crate::state::ids::Random;
use crate::state::outbox::Task;
use crate::state::pins::RequestId;
use crate::state::waits::Topic;
use crate::state::{Phase, State};
use crate::time::Now;

/// Something that has happened outside.
pub enum Input {
    /// These hosts have files in the installation's directory.
    HostFiles(Vec<HostFiles>),
    Host(HostId, HostNews),
    Ring(Incarnation, RingNews),
    Agent(SessionId, AgentNews),
    Tmux(TmuxQuestion, TmuxAnswer),
    Answer(ProbeId, Answer),
    /// The request has been answered, or its caller has gone.
    RequestEnded(RequestId),
    /// The start is over, and no earlier control can come back.
    Serve,
    /// Control is to exit. Without a goodbye, the host starts another.
    Stop {
        goodbye: bool,
    },
    /// Somebody has removed the installation's directory.
    DirectoryRemoved,
    /// The hosts' executable has been rolled back, as this notice says. `keeps_standby` is as for an upgrade to it.
    RolledBack {
        notice: String,
        executable: Bytes,
        keeps_standby: bool,
    },
    /// Try again to store what a commit has failed to.
    RetryCommit,
}

trait AnyJob {
    fn poll_any(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Box<dyn Any>>;
    fn may_be_dropped(&self) -> bool;
}

impl<J: Job> AnyJob for J {
    fn poll_any(&mut self, state: &mut State, observer: &mut dyn Observer) -> Poll<Box<dyn Any>> {
        self.poll(state, observer).map(|output| Box::new(output) as Box<dyn Any>)
    }

    fn may_be_dropped(&self) -> bool {
        self.ends_with_request()
    }
}

struct RunningJob {
    job: Box<dyn AnyJob>,
    /// There is none for the engine's own jobs, whose output goes nowhere.
    request: Option<RequestId>,
}

/// The shell gives it inputs with [`Engine::handle`] and jobs with [`Engine::submit`]. Then, for as long as
/// [`Engine::has_work`] or once [`Engine::next_timeout`] has come, it calls in this order:
///
/// 1. [`Engine::run`], which lets the jobs take their steps.
/// 2. [`Engine::poll_changes`]. If that gives any, it commits them and calls [`Engine::handle_commit`].
/// 3. [`Engine::poll_effects`], and carries those out.
///
/// A restart at any point thus finds all of a step or none of it, and nothing has been done or answered for a step that it lacks.
pub struct Engine {
    state: State,
    jobs: BTreeMap<JobId, RunningJob>,
    by_request: BTreeSet<(RequestId, JobId)>,
    /// An input has come since the changes were last taken.
    has_input: bool,
}

impl Engine {
    /// Whether every record is one that this build can read.
    pub fn can_load(contents: &Contents) -> Result<(), Unusable> {
        State::of_records(contents).map(drop)
    }

    /// `damage` says what was wrong with the store, if `contents` had to be recovered.
    pub fn new(
        boot: Boot,
        settings: Settings,
        contents: &Contents,
        damage: Option<String>,
        random: Random,
        now: Now,
    ) -> Result<Engine, Unusable> {
        let mut state: State = State::load(boot, settings, contents, random)?;
        state.now = now;
        startup::review_records(&mut state, damage);
        let mut engine: Engine = Engine { state, jobs: BTreeMap::new(), by_request: BTreeSet::new(), has_input: true };
        engine.start(Clock::default(), None);
        engine.start(Recovery::default(), None);
        engine.start(Sweeper::default(), None);
        engine.start(Dozer::default(), None);
        engine.start(RetireIdleHosts::default(), None);
        Ok(engine)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn set_time(&mut self, now: Now) {
        self.state.now = now;
    }

    fn start(&mut self, job: impl Job, request: Option<RequestId>) -> JobId {
        let id: JobId = self.state.waits.add_job(request);
        self.jobs.insert(id, RunningJob { job: Box::new(job), request });
        self.by_request.extend(request.map(|request| (request, id)));
        id
    }

    /// Its output comes as an [`Effect::Reply`]. The shell must say when the request has ended.
    pub fn submit(&mut self, request: RequestId, job: impl Submit) -> JobId {
        self.state.pins.begin_request(request);
        self.start(job, Some(request))
    }

    fn end(&mut self, id: JobId) {
        if let Some(RunningJob { request: Some(request), .. }) = self.jobs.remove(&id) {
            self.by_request.remove(&(request, id));
        }
        self.state.waits.remove_job(id);
        self.state.leave_writers(id);
    }

    fn end_request(&mut self, request: RequestId) {
        let own = self.by_request.range((request, JobId(0))..=(request, JobId(u64::MAX))).map(|(_, id)| *id);
        for id in own.filter(|id| self.jobs[id].job.may_be_dropped()).collect::<Vec<JobId>>() {
            self.end(id);
        }
        self.state.pins.end_request(request);
    }

    pub fn handle(&mut self, input: Input, now: Now, observer: &mut dyn Observer) {
        self.state.now = now;
        self.has_input = true;
        // Output comes all the time, and moves a deadline only by changing a record, which a commit follows.
        let is_output: bool = matches!(&input, Input::Ring(_, news) if !matches!(news, RingNews::Released));
        if !is_output {
            self.state.waits.wake(Topic::Deadlines);
        }
        let state: &mut State = &mut self.state;
        match input {
            Input::HostFiles(hosts) => contact::handle_files(state, &hosts),
            Input::Host(host, news) => contact::handle_news(state, observer, host, news),
            Input::Ring(incarnation, news) => rings::handle_news(state, observer, incarnation, news),
            Input::Agent(id, news) => conversations::handle_news(state, id, news),
            Input::Tmux(question, answer) => tmux::handle_answer(state, question, answer),
            Input::Answer(probe, answer) => state.waits.handle_answer(probe, answer),
            Input::RequestEnded(request) => self.end_request(request),
            Input::Serve => startup::begin_serving(state),
            Input::Stop { goodbye } => state.set_phase(Phase::Stopping { goodbye }),
            Input::DirectoryRemoved => shutdown::leave_if_empty(state),
            Input::RolledBack { notice, executable, keeps_standby } => {
                state.emit(None, EventData::RolledBack { reason: Reason::Failure(notice) });
                for host in state.hosts.connected() {
                    self.start(FallBack::new(host, executable.clone(), keeps_standby), None);
                }
            }
            Input::RetryCommit => _ = state.storage.demand_commit(),
        }
    }

    /// Polls, once, each job that has something to go on with.
    pub fn run(&mut self, now: Now, observer: &mut dyn Observer) {
        self.state.now = now;
        for task in self.state.outbox.take_tasks() {
            match task {
                Task::Reap(incarnation) => sweeper::begin_reap(&mut self.state, incarnation),
                Task::Deliver(id) if self.state.queues.begin_delivery(id) => {
                    _ = self.start(QueueDelivery::new(id), None)
                }
                Task::Deliver(_) => {}
            }
        }
        for id in self.state.waits.take_ready(now.awake) {
            let Some(running) = self.jobs.get_mut(&id) else { continue };
            self.state.waits.begin_poll(id);
            if let Poll::Ready(output) = running.job.poll_any(&mut self.state, observer) {
                if running.request.is_some() {
                    self.state.outbox.push(Effect::Reply(id, output));
                }
                self.end(id);
            }
        }
    }

    /// What has to be committed now, if anything.
    pub fn poll_changes(&mut self) -> Option<Changes> {
        self.has_input = false;
        let changes: Option<Changes> = self.state.take_changes();
        if changes.is_none() {
            self.release_effects();
        }
        changes
    }

    /// `record_bytes` is what counts against the limit `records_size`.
    pub fn handle_commit(&mut self, result: Result<(), String>, record_bytes: usize) {
        self.state.storage.handle_commit(result, record_bytes);
        self.state.waits.wake(Topic::Commit);
        self.state.waits.wake(Topic::Deadlines);
        self.release_effects();
    }

    fn release_effects(&mut self) {
        self.state.outbox.release(self.state.storage.failure().is_none() && self.state.phase != Phase::Starting);
    }

    pub fn poll_effects(&mut self) -> Vec<Effect> {
        self.state.outbox.take_effects()
    }

    /// The sessions, and the log, that have changed since the last call.
    pub fn poll_topics(&mut self) -> BTreeSet<Topic> {
        self.state.waits.take_changed()
    }

    /// Whether a further round is needed at once.
    pub fn has_work(&self) -> bool {
        self.has_input || self.state.waits.has_ready() || self.state.outbox.has_work()
    }

    /// When a round is needed at the latest, in milliseconds awake.
    pub fn next_timeout(&self) -> Option<u64> {
        self.state.waits.next_time()
    }
}
