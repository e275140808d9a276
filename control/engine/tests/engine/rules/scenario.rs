//! A world in which each request is over before the next.

use std::rc::Rc;

use ptykeep_api::name::Target;
use ptykeep_api::{Applied, Apply, Caller, Error, Launch, Undo};
use ptykeep_engine::Submit;
use ptykeep_engine::launches::decision::Intent;
use ptykeep_engine::launches::launch::{Launching, Opened, Order};
use ptykeep_engine::policy::retention;
use ptykeep_engine::requests::change::{Change, ChangeSession};
use ptykeep_engine::requests::commands::{Command, RunCommand};
use ptykeep_engine::requests::list::ListSessions;
use ptykeep_engine::state::State;
use ptykeep_engine::state::pins::RequestId;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::status::Status;
use serde_json::Value;

use crate::fake::shell::Act;
use crate::fake::world::World;

pub fn target(name: &str) -> Target {
    name.parse().unwrap()
}

pub fn app(name: &str) -> Caller {
    Caller { app: Some(name.to_owned()), inside: None }
}

pub struct Scenario {
    pub world: World,
    last_request: u64,
}

impl Scenario {
    pub fn new() -> Scenario {
        let mut scenario = Scenario { world: World::default(), last_request: 0 };
        scenario.settle();
        scenario
    }

    pub fn state(&self) -> &State {
        self.world.state()
    }

    pub fn settle(&mut self) {
        while let Some(&step) = self.world.steps().first() {
            self.world.take(step);
        }
    }

    /// Lets time pass, and stops at each deadline on the way.
    pub fn pass(&mut self, mut milliseconds: u64) {
        self.settle();
        while let Some(wait) = self.world.time_to_deadline().filter(|&wait| wait <= milliseconds) {
            self.world.advance(wait);
            milliseconds -= wait;
            self.settle();
        }
        self.world.advance(milliseconds);
        self.world.control.as_mut().unwrap().engine.set_time(self.world.outside.now);
    }

    pub fn submit(&mut self, job: impl Submit) -> RequestId {
        self.last_request += 1;
        self.world.serving().unwrap().submit(RequestId(self.last_request), job);
        RequestId(self.last_request)
    }

    /// Time passes only if the job waits for it.
    pub fn run<J: Submit>(&mut self, job: J) -> J::Output {
        let request = self.submit(job);
        loop {
            self.settle();
            let is_its = |act: &mut Act| matches!(act, Act::Replied(id, _) if *id == request);
            if let Some(Act::Replied(_, output)) = self.world.outside.acts.extract_if(.., is_its).next() {
                return *output.downcast().unwrap();
            }
            self.world.advance(self.world.time_to_deadline().expect("the job waits for ever"));
        }
    }

    pub fn command<C: Command>(&mut self, command: C) -> Result<C::Reply, Error> {
        self.run(RunCommand::new(command, None))
    }

    pub fn change(&mut self, id: SessionId, change: Change) {
        self.run(ChangeSession::new(id.into(), change, None)).unwrap();
    }

    pub fn restart(&mut self) {
        self.world.kill_control();
        self.settle();
    }

    pub fn lose_both_daemons(&mut self) {
        self.world.kill_all_daemons();
        self.settle();
    }

    pub fn reboot(&mut self) {
        self.world.reboot();
        self.settle();
    }

    /// Stops or continues the hosts, and lets control find that out.
    pub fn set_silent(&mut self, is_silent: bool) {
        self.world.set_hosts_stopped(is_silent);
        self.run(ListSessions::new(Default::default()));
    }

    pub fn launching(name: &str, launch: &Launch) -> Launching {
        let (intent, launch) = (Intent::Open(target(name).into()), Rc::new(launch.clone()));
        Launching::new(Order {
            intent,
            launch,
            account: Default::default(),
            context: String::new(),
            driver: None,
            key: None,
        })
    }

    pub fn try_open(&mut self, name: &str, launch: &Launch) -> Result<Opened, Error> {
        self.run(Scenario::launching(name, launch))
    }

    pub fn open_with(&mut self, name: &str, launch: &Launch) -> SessionId {
        self.try_open(name, launch).unwrap().id
    }

    pub fn open(&mut self, name: &str, by: &str) -> SessionId {
        self.open_with(name, &Launch { caller: app(by), ..Launch::default() })
    }

    pub fn close(&mut self, id: SessionId, caller: &Caller) {
        self.change(id, Change::Close { caller: caller.clone(), discard: false, by: None });
    }

    pub fn undo(&mut self, session: Option<&Target>, caller: &Caller) -> Result<SessionId, Error> {
        self.command(Undo { session: session.cloned(), caller: caller.clone() })
    }

    pub fn apply(&mut self, inventory: Value) -> Result<Applied, Error> {
        self.command(Apply { inventory, dry_run: false, force: false })
    }

    pub fn set_clients(&mut self, id: SessionId, clients: usize) {
        self.world.set_clients(self.record(id).run.incarnation, clients);
        self.settle();
    }

    pub fn exit(&mut self, id: SessionId, status: Status) {
        let incarnation = self.record(id).run.incarnation;
        self.world.outside.machine.terminal(incarnation).end(status);
        self.settle();
    }

    pub fn record(&self, id: SessionId) -> &SessionRecord {
        self.state().sessions.get(id).unwrap()
    }

    /// The incarnation of each signal that has been sent.
    pub fn signalled(&self) -> Vec<Incarnation> {
        let signalled = |act: &Act| if let Act::Signalled(incarnation) = act { Some(*incarnation) } else { None };
        self.world.outside.acts.iter().filter_map(signalled).collect()
    }

    pub fn seq(&self) -> u64 {
        self.world.outside.store.contents.manifest.seq
    }

    pub fn writes(&self) -> usize {
        self.world.outside.store.writes
    }

    pub fn left(&self, id: SessionId) -> Option<u64> {
        retention::reap_in_ms(self.state(), self.record(id))
    }

    pub fn is_lost(&self, id: SessionId) -> bool {
        self.record(id).run.ended.as_ref().is_some_and(|ended| ended.lost)
    }
}
