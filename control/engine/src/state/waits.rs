//! What each job waits for, so that a change wakes only the jobs that it concerns.

use std::collections::{BTreeMap, BTreeSet};

use ptykeep_shared::ids::SessionId;

use crate::effect::{Answer, JobId, ProbeId};
use crate::state::pins::RequestId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// A session's output, its record, its queue and its events.
    Session(SessionId),
    /// The event log.
    Events,
    /// Word from any host or tmux server, who holds which terminal, and control's own phase.
    Owners,
    /// A commit has been tried.
    Commit,
    /// Anything that may move a deadline, or allow an overdue one to be acted on.
    Deadlines,
    /// A sweep has been asked for.
    Sweeps,
}

#[derive(Default)]
struct Waiting {
    request: Option<RequestId>,
    topics: Vec<Topic>,
    /// In milliseconds awake.
    time: Option<u64>,
    answers: Vec<(u64, Answer)>,
}

/// A job's waits last from one of its polls to the next.
#[derive(Default)]
pub struct Waits {
    jobs: BTreeMap<JobId, Waiting>,
    by_topic: BTreeSet<(Topic, JobId)>,
    by_time: BTreeSet<(u64, JobId)>,
    ready: BTreeSet<JobId>,
    /// The job that is being polled.
    current: JobId,
    serial: u64,
    /// The topics that have changed since the shell last asked. Its long reads wait for them too.
    changed: BTreeSet<Topic>,
}

impl Waits {
    pub fn current(&self) -> JobId {
        self.current
    }

    pub fn current_request(&self) -> Option<RequestId> {
        self.jobs.get(&self.current)?.request
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn next_time(&self) -> Option<u64> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub(crate) fn add_job(&mut self, request: Option<RequestId>) -> JobId {
        self.serial += 1;
        let job: JobId = JobId(self.serial);
        self.jobs.insert(job, Waiting { request, ..Waiting::default() });
        self.ready.insert(job);
        job
    }

    pub(crate) fn remove_job(&mut self, job: JobId) {
        self.clear(job);
        self.jobs.remove(&job);
    }

    fn clear(&mut self, job: JobId) {
        self.ready.remove(&job);
        let Some(waiting) = self.jobs.get_mut(&job) else { return };
        for topic in waiting.topics.drain(..) {
            self.by_topic.remove(&(topic, job));
        }
        if let Some(at) = waiting.time.take() {
            self.by_time.remove(&(at, job));
        }
    }

    /// The jobs to poll, oldest first.
    pub(crate) fn take_ready(&mut self, now: u64) -> BTreeSet<JobId> {
        self.ready.extend(self.by_time.iter().take_while(|(at, _)| *at <= now).map(|(_, job)| *job));
        std::mem::take(&mut self.ready)
    }

    pub(crate) fn begin_poll(&mut self, job: JobId) {
        self.clear(job);
        self.current = job;
    }

    pub(crate) fn add_topic(&mut self, topic: Topic) {
        if let Some(waiting) = self.jobs.get_mut(&self.current)
            && self.by_topic.insert((topic, self.current))
        {
            waiting.topics.push(topic);
        }
    }

    pub(crate) fn add_time(&mut self, at: u64) {
        let Some(waiting) = self.jobs.get_mut(&self.current).filter(|it| it.time.is_none_or(|time| at < time)) else {
            return;
        };
        if let Some(later) = waiting.time.replace(at) {
            self.by_time.remove(&(later, self.current));
        }
        self.by_time.insert((at, self.current));
    }

    pub(crate) fn wake(&mut self, topic: Topic) {
        self.ready.extend(self.by_topic.range((topic, JobId(0))..=(topic, JobId(u64::MAX))).map(|(_, job)| *job));
        if matches!(topic, Topic::Session(_) | Topic::Events) {
            self.changed.insert(topic);
        }
    }

    pub(crate) fn wake_job(&mut self, job: JobId) {
        self.ready.insert(job);
    }

    pub(crate) fn take_changed(&mut self) -> BTreeSet<Topic> {
        std::mem::take(&mut self.changed)
    }

    pub(crate) fn new_probe(&mut self) -> ProbeId {
        self.serial += 1;
        ProbeId { job: self.current, serial: self.serial }
    }

    /// An answer for a job that has ended is dropped.
    pub(crate) fn handle_answer(&mut self, probe: ProbeId, answer: Answer) {
        if let Some(waiting) = self.jobs.get_mut(&probe.job) {
            waiting.answers.push((probe.serial, answer));
            self.ready.insert(probe.job);
        }
    }

    pub(crate) fn take_answer(&mut self, probe: ProbeId) -> Option<Answer> {
        let answers: &mut Vec<(u64, Answer)> = &mut self.jobs.get_mut(&probe.job)?.answers;
        let at: usize = answers.iter().position(|(serial, _)| *serial == probe.serial)?;
        Some(answers.swap_remove(at).1)
    }
}
