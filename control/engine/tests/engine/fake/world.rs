//! The fake machine with its processes. Its user says which of them takes the next step, and what goes wrong.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use ptykeep_engine::agents::kind::AgentKind;
use ptykeep_engine::effect::Answer;
use ptykeep_engine::engine::{Engine, Input};
use ptykeep_engine::settings::Settings;
use ptykeep_engine::state::State;
use ptykeep_migration::record::Boot;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::status::Status;
use ptykeep_shared::wire::control::Notice;

use super::machine::BOTH_FILES;
use super::shell::{Outside, Shell};

pub const MINUTE: u64 = 60_000;
/// The default undo window and grace.
pub const WINDOW: u64 = 65 * MINUTE;
/// The one kind of agent.
pub const AGENT: &str = "agent";

/// Something that a process could do now.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    StartControl,
    Round,
    ServeLink(HostId),
    /// As `ServeLink`, but the notice will come again.
    HearTwice(HostId),
    ReadRing(Incarnation),
    /// A probe comes back.
    Answer(usize),
    /// It times out, and its true answer comes later all the same.
    TimeOut(usize),
    Accept(HostId),
    Obey(HostId),
    Watch(HostId),
    MakeFiles(HostId),
    Execute(Incarnation),
}

fn settings() -> Settings {
    let template = |words: &[&str]| Vec::from_iter(words.iter().map(|word| word.to_string())).try_into().unwrap();
    let kind = AgentKind {
        tried: None,
        signals: Default::default(),
        start: template(&[AGENT, "--id", "{conversation}"]),
        resume: Some(template(&[AGENT, "--resume", "{conversation}"])),
        prompt: None,
        start_takes_prompt: true,
        resume_takes_prompt: true,
        has_store: true,
    };
    Settings { agents: BTreeMap::from([(AGENT.to_owned(), kind)]), ..Settings::default() }
}

#[derive(Default)]
pub struct World {
    pub outside: Outside,
    pub control: Option<Shell>,
    /// How many controls have died, and how many of them with changes that were not stored.
    pub deaths: usize,
    pub lossy_deaths: usize,
    pub boots: u32,
    last_id: Rc<Cell<u64>>,
}

impl World {
    pub fn state(&self) -> &State {
        self.control.as_ref().unwrap().engine.state()
    }

    pub fn serving(&mut self) -> Option<&mut Shell> {
        self.control.as_mut().filter(|control| control.is_serving())
    }

    pub fn tell(&mut self, input: Input) {
        if let Some(control) = &mut self.control {
            control.tell(&self.outside, input);
        }
    }

    /// All that could happen next without any time passing. The engine's own round comes first.
    pub fn steps(&self) -> Vec<Step> {
        let (outside, mut steps) = (&self.outside, Vec::new());
        if let Some(control) = &self.control {
            steps.extend(control.has_round(outside.now).then_some(Step::Round));
            steps.extend(control.links_with_work(outside).map(Step::ServeLink));
            steps.extend(control.rings_to_read(outside).map(Step::ReadRing));
            steps.extend((0..control.answers.len()).map(Step::Answer));
        }
        for (&id, host) in outside.hosts.iter().filter(|(_, host)| !host.is_stopped) {
            steps.extend((!host.backlog.is_empty()).then_some(Step::Accept(id)));
            steps.extend(host.has_request(&outside.machine).then_some(Step::Obey(id)));
            steps.extend(host.has_news(&outside.machine).then_some(Step::Watch(id)));
            let lacks_files = outside.machine.files.get(&id) != Some(&BOTH_FILES);
            let is_nudged = self.control.as_ref().is_some_and(|control| control.nudges(id));
            steps.extend((is_nudged && lacks_files).then_some(Step::MakeFiles(id)));
        }
        let at_open_gate = outside.machine.terminals.iter().filter(|(_, terminal)| terminal.may_execute());
        steps.extend(at_open_gate.map(|(incarnation, _)| Step::Execute(*incarnation)));
        steps.extend(self.control.is_none().then_some(Step::StartControl));
        steps
    }

    pub fn take(&mut self, step: Step) {
        let (outside, control) = (&mut self.outside, self.control.as_mut());
        match step {
            Step::StartControl => self.start_control(),
            Step::Round => {
                if control.unwrap().round(outside).is_err() {
                    self.kill_control();
                }
            }
            Step::ServeLink(host) => control.unwrap().serve_link(outside, host, false),
            Step::HearTwice(host) => control.unwrap().serve_link(outside, host, true),
            Step::ReadRing(incarnation) => control.unwrap().read_ring(outside, incarnation),
            Step::Answer(index) => {
                let (probe, answer) = control.unwrap().answers.remove(index);
                self.tell(Input::Answer(probe, answer));
            }
            Step::TimeOut(index) => {
                let probe = control.unwrap().answers[index].0;
                self.tell(Input::Answer(probe, Answer::TimedOut));
            }
            Step::Accept(host) => outside.hosts.get_mut(&host).unwrap().accept(&mut outside.machine),
            Step::Obey(id) => {
                let host = outside.hosts.get_mut(&id).unwrap();
                host.obey(&mut outside.machine);
                if host.is_done() {
                    outside.kill_host(id);
                }
            }
            Step::Watch(host) => outside.hosts.get_mut(&host).unwrap().watch(&mut outside.machine),
            Step::MakeFiles(host) => _ = outside.machine.files.insert(host, BOTH_FILES),
            Step::Execute(incarnation) => outside.machine.terminal(incarnation).execute(),
        }
        self.hang_up_what_nobody_holds();
    }

    fn start_control(&mut self) {
        let (boot, last_id) =
            (Boot { machine: "m".to_owned(), id: Some(self.boots.to_string()) }, self.last_id.clone());
        let random = Box::new(move || last_id.replace(last_id.get() + 1) + 1);
        let engine = Engine::new(boot, settings(), &self.outside.store.contents, None, random, self.outside.now);
        self.control = Some(Shell::start(engine.unwrap(), &self.outside));
    }

    fn hang_up_what_nobody_holds(&mut self) {
        let Outside { machine, hosts, .. } = &mut self.outside;
        for (incarnation, terminal) in machine.terminals.iter_mut().filter(|(_, terminal)| !terminal.is_hung_up) {
            let is_held = hosts.values().any(|host| host.terminals.contains(incarnation))
                || self.control.as_ref().is_some_and(|control| control.held.contains_key(incarnation))
                || machine.sockets.iter().any(|socket| socket.carries(*incarnation));
            if !is_held {
                terminal.hang_up();
            }
        }
    }

    /// The time until the engine's next deadline.
    pub fn time_to_deadline(&self) -> Option<u64> {
        Some(self.control.as_ref()?.engine.next_timeout()?.saturating_sub(self.outside.now.awake))
    }

    /// Moves the clocks, and lets nobody take a step.
    pub fn advance(&mut self, milliseconds: u64) {
        self.outside.now.awake += milliseconds;
        self.outside.now.wall += milliseconds;
    }

    pub fn kill_control(&mut self) {
        if let Some(control) = self.control.take() {
            control.die(&mut self.outside);
            self.deaths += 1;
            self.lossy_deaths += usize::from(self.outside.store.forget_unstored());
            self.hang_up_what_nobody_holds();
        }
    }

    /// See [`Shell::dies_after`].
    pub fn kill_control_after(&mut self, points: Option<usize>) {
        if let Some(control) = &mut self.control {
            control.dies_after = points;
        }
    }

    pub fn kill_host(&mut self, host: HostId) {
        self.outside.kill_host(host);
        self.hang_up_what_nobody_holds();
    }

    pub fn kill_all_daemons(&mut self) {
        self.kill_control();
        while let Some(&host) = self.outside.hosts.keys().next() {
            self.kill_host(host);
        }
    }

    pub fn reboot(&mut self) {
        self.kill_all_daemons();
        self.outside.machine.terminals.values_mut().for_each(|terminal| terminal.end(Status::Signal(9)));
        (self.boots, self.outside.now.awake) = (self.boots + 1, 0);
    }

    pub fn set_hosts_stopped(&mut self, is_stopped: bool) {
        self.outside.hosts.values_mut().for_each(|host| host.is_stopped = is_stopped);
    }

    /// Clients attach to a host, and leave it, without control.
    pub fn set_clients(&mut self, incarnation: Incarnation, clients: usize) {
        let Outside { machine, hosts, .. } = &mut self.outside;
        if let Some(host) = hosts.values().find(|host| !host.is_stopped && host.terminals.contains(&incarnation))
            && !machine.terminals[&incarnation].has_ended
        {
            machine.terminal(incarnation).clients = clients;
            host.notify(machine, Notice::Changed(incarnation));
        }
    }

    pub fn set_disk_full(&mut self, is_full: bool) {
        self.outside.store.is_full = is_full;
        if !is_full {
            self.tell(Input::RetryCommit);
        }
    }
}
