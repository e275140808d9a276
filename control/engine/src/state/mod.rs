//! All that the engine remembers, in parts. [`State`] holds them, and has the few helpers that need several.

pub mod connection;
pub mod hosts;
pub mod ids;
pub mod index;
pub mod log;
pub mod outbox;
pub mod pins;
pub mod queues;
pub mod receipts;
pub mod sends;
pub mod sessions;
pub mod storage;
pub mod sweeps;
pub mod table;
pub mod terminals;
pub mod tmux_servers;
pub mod trackers;
pub mod waits;
pub mod writers;

use std::task::Poll;
use std::time::Duration;

use ptykeep_api::event_data::EventData;
use ptykeep_api::name::{Name, Target};
use ptykeep_api::{Code, Error, Which};
use ptykeep_migration::record::{AppRecord, Boot, Deadline, SessionRecord, WorkspaceRecord};
use ptykeep_migration::store::{Contents, Unusable};
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};
use ptykeep_shared::wire::control::Request;

use crate::activity::Tracker;
use crate::effect::{Answer, Changes, Effect, JobId, Probe, ProbeId};
use crate::record::highest_order;
use crate::settings::Settings;
use crate::state::hosts::Hosts;
use crate::state::ids::{Ids, Random};
use crate::state::log::Log;
use crate::state::outbox::Outbox;
use crate::state::pins::Pins;
use crate::state::queues::Queues;
use crate::state::receipts::Receipts;
use crate::state::sends::Sends;
use crate::state::sessions::Sessions;
use crate::state::storage::{Commit, Storage};
use crate::state::sweeps::Sweeps;
use crate::state::table::Table;
use crate::state::terminals::HeldTerminals;
use crate::state::tmux_servers::TmuxServers;
use crate::state::trackers::Trackers;
use crate::state::waits::{Topic, Waits};
use crate::state::writers::Writers;
use crate::time::Now;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Asking the hosts. Nothing is acknowledged, journaled or released, so the control before this one can come back.
    Starting,
    Serving,
    /// Killing sessions and retiring hosts. Nothing new is started.
    ShuttingDown,
    /// About to exit. Without a goodbye, the host starts another control.
    Stopping {
        goodbye: bool,
    },
}

/// The shell may read this, and never change it.
pub struct State {
    /// The time of the latest input or step.
    pub now: Now,
    pub boot: Boot,
    pub settings: Settings,
    pub phase: Phase,
    pub sessions: Sessions,
    pub workspaces: Table<WorkspaceRecord>,
    pub apps: Table<AppRecord>,
    pub hosts: Hosts,
    pub terminals: HeldTerminals,
    pub tmux: TmuxServers,
    pub receipts: Receipts,
    pub sends: Sends,
    pub queues: Queues,
    pub writers: Writers,
    pub trackers: Trackers,
    pub sweeps: Sweeps,
    pub pins: Pins,
    pub log: Log,
    pub storage: Storage,
    pub(crate) ids: Ids,
    pub(crate) outbox: Outbox,
    pub(crate) waits: Waits,
}

impl State {
    /// `random` gives new ids. A simulation seeds it.
    pub(crate) fn load(boot: Boot, settings: Settings, contents: &Contents, random: Random) -> Result<State, Unusable> {
        let (sessions, hosts) = (Sessions::new(Table::load(contents)?), Hosts::new(Table::load(contents)?));
        let (receipts, sends) = (Receipts::new(Table::load(contents)?), Sends::new(Table::load(contents)?));
        let (queues, workspaces) = (Queues::new(Table::load(contents)?), Table::<WorkspaceRecord>::load(contents)?);
        let orders = (sessions.all().map(highest_order))
            .chain(hosts.all().map(|row| row.rank()))
            .chain(receipts.all().map(|row| row.order))
            .chain(sends.all().map(|row| row.order))
            .chain(queues.all().map(|row| row.order))
            .chain(workspaces.rows().flat_map(|row| row.apps.values()).map(|row| row.order));
        Ok(State {
            ids: Ids::new(random, orders.max().unwrap_or(0)),
            now: Now::default(),
            boot,
            settings,
            phase: Phase::Starting,
            sessions,
            workspaces,
            apps: Table::load(contents)?,
            hosts,
            terminals: HeldTerminals::default(),
            tmux: TmuxServers::default(),
            receipts,
            sends,
            queues,
            writers: Writers::default(),
            trackers: Trackers::default(),
            sweeps: Sweeps::default(),
            pins: Pins::default(),
            log: Log::after(contents.manifest.seq),
            storage: Storage::default(),
            outbox: Outbox::default(),
            waits: Waits::default(),
        })
    }

    /// The records alone, for a check or a transfer.
    pub(crate) fn of_records(contents: &Contents) -> Result<State, Unusable> {
        State::load(Boot { machine: String::new(), id: None }, Settings::default(), contents, Box::new(|| 1))
    }

    /// Whether pids and times from that boot mean anything now.
    pub fn is_this_boot(&self, boot: &Boot) -> bool {
        boot.id == self.boot.id || boot.id.is_none() || self.boot.id.is_none()
    }

    /// A deadline for a record.
    pub fn after(&self, time: Duration) -> Deadline {
        Deadline { at: self.now.awake.saturating_add(time.as_millis() as u64), boot: self.boot.id.clone() }
    }

    /// "No such session" cannot be said while a silent host may hold sessions that the store has lost.
    pub fn check_nothing_unlisted(&self, target: &Target) -> Result<(), Error> {
        match self.hosts.unlisted() {
            Some(host) => Err(Code::Unverifiable.error(format!(
                "the host {host} does not answer and may hold {target}, which the store has lost. Nothing was done"
            ))),
            None => Ok(()),
        }
    }

    pub fn find(&self, which: &Which) -> Result<&SessionRecord, Error> {
        let Some(record) = self.sessions.lookup(&which.session) else {
            self.check_nothing_unlisted(&which.session)?;
            let name: String = which.session.to_string();
            let similar: Option<String> = self.sessions.most_similar(&name).map(Name::to_string);
            let hint: String =
                similar.as_ref().map(|similar| format!(". Did you mean {similar:?}?")).unwrap_or_default();
            return Err(Error { similar, ..Code::NotFound.error(format!("there is no session {name:?}{hint}")) });
        };
        match which.incarnation {
            Some(wanted) if wanted != record.run.incarnation => Err(Code::Conflict.error(format!(
                "{} has moved on from the incarnation {wanted} to {}",
                record.name, record.run.incarnation
            ))),
            _ => Ok(record),
        }
    }

    pub fn find_id(&self, id: SessionId) -> Result<&SessionRecord, Error> {
        self.find(&id.into())
    }

    /// Whether a session has ever given a sign of activity.
    pub fn is_tracked(&self, id: SessionId) -> bool {
        self.sessions.get(id).is_some_and(|record| self.trackers.has_signs(record))
    }

    /// Looks at a session's tracker, which may be ahead of its record.
    pub fn with_tracker<T>(&self, record: &SessionRecord, look: impl FnOnce(&Tracker) -> T) -> T {
        self.trackers.look(record, self.now, look)
    }

    /// How many sessions take descriptors, or are about to.
    pub fn running(&self) -> usize {
        let starting = self.sessions.starting().filter(|record| !self.terminals.is_held(record.run.incarnation));
        self.terminals.count() + starting.count()
    }

    pub(crate) fn set_phase(&mut self, phase: Phase) {
        self.phase = phase;
        self.waits.wake(Topic::Owners);
        self.waits.wake(Topic::Deadlines);
    }

    /// Takes what has to be committed, if there is anything or a commit is demanded, and wakes whoever the changes concern.
    pub(crate) fn take_changes(&mut self) -> Option<Changes> {
        let (mut changes, is_demanded): (Changes, bool) = self.storage.begin_commit();
        self.sessions.take_changes(&mut changes);
        self.hosts.take_changes(&mut changes);
        self.sends.take_changes(&mut changes);
        self.queues.take_changes(&mut changes);
        self.workspaces.take_changes(&mut changes);
        self.apps.take_changes(&mut changes);
        changes.events = self.log.take_events();
        self.receipts.take_changes(&mut changes);
        // After its table's name, the key of a session, of its queue and of its input has the session's id.
        let changed = changes.records.iter().filter_map(|(key, _)| key.split('/').nth(1)?.parse::<SessionId>().ok());
        for id in changed.chain(changes.events.iter().filter_map(|event| event.session)) {
            self.waits.wake(Topic::Session(id));
        }
        if !changes.events.is_empty() {
            self.waits.wake(Topic::Events);
        }
        (is_demanded || !changes.records.is_empty() || !changes.events.is_empty()).then_some(changes)
    }

    /// Ends a job's turn to write, or its wait for one.
    pub(crate) fn leave_writers(&mut self, job: JobId) {
        for next in self.writers.leave(job) {
            self.waits.wake_job(next);
        }
    }

    /// Logs an event, and gives its `seq`.
    pub(crate) fn emit(&mut self, session: Option<SessionId>, data: EventData) -> u64 {
        self.log.add(&data, session.and_then(|id| self.sessions.get(id)), self.now).seq
    }

    pub(crate) fn emit_about_app(&mut self, app: &str, data: EventData) {
        self.log.add(&data, None, self.now).app = Some(app.to_owned());
    }

    /// Logs an event that concerns the view's app, and not the session's. Gives its `seq`.
    pub(crate) fn emit_about_view(&mut self, id: SessionId, app: &str, data: EventData) -> u64 {
        self.log.add_about_view(&data, self.sessions.get(id), app, self.now)
    }

    /// Has a request sent to a host, if that is connected. Whoever needs it done watches the connection's epoch.
    pub(crate) fn ask(&mut self, host: HostId, request: Request) {
        if self.hosts.connection(host).is_some_and(|connection| connection.welcome().is_some()) {
            self.outbox.push(Effect::Ask(host, request));
        }
    }

    /// Has a terminal's ring read at once.
    pub(crate) fn read_ring_soon(&mut self, incarnation: Incarnation) {
        self.outbox.push(Effect::ReadRing(incarnation, self.now.awake));
    }

    /// Keeps a session's record until the request of the running job has been answered.
    pub(crate) fn pin(&mut self, id: SessionId) {
        if let Some(request) = self.waits.current_request() {
            self.pins.add(request, id);
        }
    }

    /// Has the running job polled again at the next change in `topic`.
    pub(crate) fn wait_for<T>(&mut self, topic: Topic) -> Poll<T> {
        self.waits.add_topic(topic);
        Poll::Pending
    }

    /// Whether this time awake has come. If not, the running job is polled again when it does.
    pub(crate) fn has_passed(&mut self, at: u64) -> bool {
        if self.now.awake < at {
            self.waits.add_time(at);
        }
        self.now.awake >= at
    }

    /// Has the shell answer a probe for the running job.
    pub(crate) fn probe(&mut self, probe: Probe) -> ProbeId {
        let id: ProbeId = self.waits.new_probe();
        self.outbox.push(Effect::Probe(id, probe));
        id
    }

    /// A probe's answer, which is given once.
    pub(crate) fn answer(&mut self, id: ProbeId) -> Poll<Answer> {
        self.waits.take_answer(id).map_or(Poll::Pending, Poll::Ready)
    }

    /// Whether all changes up to [`Storage::demand_commit`] are stored. If not, they go with a later commit.
    pub(crate) fn stored(&mut self, commit: Commit) -> Poll<Result<(), Error>> {
        if !self.storage.has_tried(commit) {
            return self.wait_for(Topic::Commit);
        }
        Poll::Ready(match self.storage.failure() {
            Some(why) => Err(Code::OutcomeUnknown
                .error(format!("{why}. The change holds only while control runs, until there is room"))),
            None => Ok(()),
        })
    }
}
