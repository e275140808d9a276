use std::cell::Cell;
use std::collections::BTreeMap;

use ptykeep_api::name::Target;
use ptykeep_api::{Applied, Caller, Cause, Error, Event, Exit, Launch};
use ptykeep_migration::record::{AgentRecord, Boot, SessionRecord};
use ptykeep_migration::store::Contents;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::ProcessId;
use serde_json::Value;

use crate::config::Config;
use crate::core::{Comeback, Core, Decision, Effect, Intent, Program};
use crate::time::Now;

pub const MINUTE: u64 = 60_000;
/// The default undo window and grace.
pub const WINDOW: u64 = 65 * MINUTE;
pub const LEADER: ProcessId = ProcessId { pid: 7, started: 7 };

thread_local!(static LAST_ID: Cell<u64> = const { Cell::new(0) });

/// A terminal as the host has it.
#[derive(Default)]
pub struct Process {
    pub clients: usize,
    pub conversation: Option<String>,
}

pub struct World {
    pub core: Core,
    pub now: Now,
    pub host: HostId,
    pub silent: bool,
    pub running: BTreeMap<Incarnation, Process>,
    pub events: Vec<Event>,
    /// Every reap that was ordered.
    pub reaps: Vec<Incarnation>,
    /// How many records have really changed.
    pub writes: usize,
    contents: Contents,
    boots: u32,
}

pub fn target(name: &str) -> Target {
    name.parse().unwrap()
}

pub fn app(name: &str) -> Caller {
    Caller { app: Some(name.to_owned()), inside: None }
}

fn core(boots: u32, contents: &Contents) -> Core {
    let boot = Boot { machine: "m".to_owned(), id: Some(boots.to_string()) };
    let mut core = Core::new(boot, Config::default(), contents).unwrap();
    core.random = || {
        LAST_ID.set(LAST_ID.get() + 1);
        LAST_ID.get()
    };
    core
}

impl World {
    pub fn new() -> World {
        LAST_ID.set(0);
        let (running, events, reaps, contents) = Default::default();
        let (core, now) = (core(0, &contents), Now { wall: 0, awake: 1 });
        let mut world =
            World { core, now, host: HostId(0), silent: false, running, events, reaps, writes: 0, contents, boots: 0 };
        world.new_host();
        world
    }

    fn new_host(&mut self) {
        (self.host, self.silent) = (self.core.begin_host(), false);
        self.list();
    }

    fn list(&mut self) {
        for (&incarnation, process) in &self.running {
            self.core.handle_held(self.host, incarnation);
            self.core.handle_clients(incarnation, process.clients, self.now);
        }
        let missing =
            self.core.owned_by(self.host).filter(|record| !self.running.contains_key(&record.run.incarnation));
        let missing: Vec<(SessionId, bool)> = missing.map(|record| (record.id, true)).collect();
        self.core.handle_listed(self.host, &missing, self.now);
        self.commit();
    }

    pub fn commit(&mut self) {
        let changes = self.core.poll_changes();
        for (key, json) in changes.records {
            self.writes += usize::from(self.contents.set(&key, json));
        }
        self.events.extend(changes.events);
        self.contents.manifest.seq = self.events.last().map_or(0, |event| event.seq);
        for effect in self.core.poll_effects() {
            match effect {
                Effect::Reap(reap) => self.reaps.push(reap.incarnation()),
                Effect::Release(incarnation) => self.core.handle_dropped(incarnation),
                _ => {}
            }
        }
    }

    fn new_control(&mut self) {
        self.commit();
        self.core = core(self.boots, &self.contents);
        self.core.handle_start(false, self.now);
    }

    /// Control is killed, and starts again from the store.
    pub fn restart(&mut self) {
        self.new_control();
        self.set_silent(self.silent);
    }

    pub fn set_silent(&mut self, silent: bool) {
        self.silent = silent;
        if silent { self.core.handle_silent(self.host, "is silent".to_owned()) } else { self.list() }
    }

    pub fn crash_host(&mut self) {
        self.core.handle_host_dead(self.host, Cause::HostLost, self.now);
        self.new_host();
    }

    pub fn lose_both_daemons(&mut self) {
        self.running.clear();
        self.new_control();
        self.crash_host();
    }

    pub fn reboot(&mut self) {
        self.running.clear();
        (self.boots, self.now.awake) = (self.boots + 1, 1);
        self.new_control();
        self.new_host();
    }

    /// Lets time pass, and stops at each deadline on the way.
    pub fn pass(&mut self, milliseconds: u64) {
        let end = self.now.awake + milliseconds;
        for _ in 0..1000 {
            let Some(due) = self.core.next_due(self.now).filter(|&due| due <= end) else { return self.now.awake = end };
            self.now.awake = self.now.awake.max(due);
            self.core.handle_time(self.now);
            self.commit();
        }
        panic!("a deadline is due for ever");
    }

    /// Stores the intent and asks the host, as the shell does. The start is not yet confirmed.
    pub fn begin(&mut self, intent: &Intent, launch: &Launch) -> Result<Decision, Error> {
        let decision = self.core.decide(intent, launch, None)?;
        let program = match &decision {
            Decision::Existing(id) if !matches!(intent, Intent::Restore(_)) => {
                self.core.open_existing(*id, &self.core.wanted_view(launch)?, false, self.now);
                None
            }
            Decision::Done(_) | Decision::Existing(_) | Decision::Starting(_) => None,
            Decision::Restore(id) => {
                let is_free = self.core.resumed_by(&decision, launch).is_none_or(|it| self.core.holder(it) == Ok(None));
                let comeback = if is_free { Comeback::Resume } else { Comeback::WithoutAgent };
                Some(self.core.program_to_restore(self.core.find_id(*id)?, comeback, self.now)?)
            }
            Decision::Create { .. } | Decision::Restart(_) => {
                let agent =
                    |kind| AgentRecord { kind, conversation: launch.conversation.clone(), ..AgentRecord::default() };
                Some(Program {
                    command: vec!["sh".into()],
                    agent: launch.agent.clone().map(agent),
                    ..Program::default()
                })
            }
        };
        let Some(program) = program.filter(|_| !self.silent) else { return Ok(decision).inspect(|_| self.commit()) };
        let record = self.core.begin_launch((intent, decision), (launch, &program), self.host, None, self.now)?;
        let conversation = program.agent.and_then(|agent| agent.conversation);
        self.running.insert(record.run.incarnation, Process { clients: 0, conversation });
        self.core.handle_held(self.host, record.run.incarnation);
        self.core.handle_clients(record.run.incarnation, 0, self.now);
        self.commit();
        Ok(Decision::Starting(record.id))
    }

    pub fn open_with(&mut self, name: &str, launch: &Launch) -> SessionId {
        match self.begin(&Intent::Open(target(name).into()), launch).unwrap() {
            Decision::Starting(id) => {
                self.core.handle_launched(self.record(id).run.incarnation, LEADER, self.now);
                self.commit();
                id
            }
            Decision::Existing(id) => id,
            other => panic!("{other:?}"),
        }
    }

    pub fn open(&mut self, name: &str, by: &str) -> SessionId {
        self.open_with(name, &Launch { caller: app(by), ..Launch::default() })
    }

    pub fn record(&self, id: SessionId) -> &SessionRecord {
        self.core.session(id).unwrap()
    }

    pub fn close(&mut self, id: SessionId, caller: &Caller) {
        self.core.close_for(id, caller, self.now).unwrap();
        self.commit();
    }

    pub fn undo(&mut self, target: Option<&Target>, caller: &Caller) -> Result<SessionId, Error> {
        let id = self.core.undo_target(target, caller)?.id;
        self.core.undo(id, caller, self.now).map(|()| id).inspect(|_| self.commit())
    }

    pub fn set_clients(&mut self, id: SessionId, clients: usize) {
        let incarnation = self.record(id).run.incarnation;
        self.running.get_mut(&incarnation).unwrap().clients = clients;
        self.core.handle_clients(incarnation, clients, self.now);
        self.commit();
    }

    pub fn exit(&mut self, id: SessionId, status: Status) {
        let incarnation = self.record(id).run.incarnation;
        self.running.remove(&incarnation);
        self.core.handle_exit(incarnation, Exit::reported(status), None, self.now);
        self.commit();
    }

    /// The signals of a kill have worked.
    pub fn finish_kill(&mut self, id: SessionId) {
        self.exit(id, Status::Signal(1));
        self.core.handle_swept(id);
        self.commit();
    }

    pub fn seq(&self) -> u64 {
        self.contents.manifest.seq
    }

    pub fn apply(&mut self, inventory: Value) -> Result<Applied, Error> {
        self.core
            .apply(&serde_json::from_value(inventory).unwrap(), (false, false), self.now)
            .inspect(|_| self.commit())
    }

    pub fn left(&self, id: SessionId) -> Option<u64> {
        self.core.reap_in_ms(self.record(id), self.now)
    }

    pub fn is_lost(&self, id: SessionId) -> bool {
        self.record(id).run.ended.as_ref().is_some_and(|ended| ended.lost)
    }
}
