//! One history: what its seed makes the callers do, and what it makes go wrong.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use ptykeep_engine::engine::Input;
use ptykeep_engine::policy::{liveness, retention, routing};
use ptykeep_engine::record::{agent_of, is_killed};
use ptykeep_engine::state::pins::RequestId;
use ptykeep_migration::record::HostRecord;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::status::Status;
use serde_json::json;

use super::calls::{Call, pick};
use super::invariants::{Checker, Tally};
use crate::fake::machine::Files;
use crate::fake::shell::Act;
use crate::fake::world::{MINUTE, Step, WINDOW, World};

const ACTIONS: usize = 24;
/// Longer than any request waits for a host, or a kill takes.
const LONGEST_WAIT: u64 = 20_000;
/// No history comes near this, unless something goes round in a circle.
const MOST_STEPS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// The next action may come after any step.
    Racing,
    /// Each action is over before the next, no host is silent, and no commit fails.
    Calm,
    /// As `Calm`, and control is killed between some of the actions.
    CalmWithRestarts,
}

#[derive(Debug)]
enum Action {
    Call(Call),
    /// The call with this number is made again, with the same key.
    Repeat(usize),
    /// A caller goes away without its answer.
    Abandon(RequestId),
    Exit(Incarnation, Status),
    SetClients(Incarnation, usize),
    /// Control is killed at one of the next points before or after a commit or an effect.
    KillControlSoon(usize),
    KillControl,
    KillHost(HostId),
    KillAllDaemons,
    Reboot,
    StopHost(HostId),
    ContinueHosts,
    /// As at an upgrade in place.
    HangUp(HostId),
    RemoveFiles(HostId, Files),
    SetDiskFull(bool),
    FailHostStarts(usize),
    /// Time passes while no process gets to run, so all answers that are under way come late.
    Stall(u64),
    Pass(u64),
}

pub struct History {
    world: World,
    checker: Checker,
    random: Rng,
    pace: Pace,
    is_traced: bool,
    /// A call's key is its number here.
    calls: Vec<Call>,
    /// The calls that wait for a control to serve them.
    unsent: VecDeque<usize>,
    unanswered: BTreeMap<RequestId, usize>,
    last_request: u64,
    deaths_seen: usize,
    steps: usize,
}

fn key_of(number: usize) -> String {
    format!("k{number}")
}

impl History {
    pub fn run(seed: u64, pace: Pace, is_traced: bool) -> History {
        let (world, checker, calls, unsent, unanswered) = Default::default();
        let random = Rng::with_seed(seed);
        let mut history = History {
            world,
            checker,
            random,
            pace,
            is_traced,
            calls,
            unsent,
            unanswered,
            last_request: 0,
            deaths_seen: 0,
            steps: 0,
        };
        let mut restarts = Rng::with_seed(!seed);
        history.pass(0);
        for _ in 0..ACTIONS {
            let action = history.choose_action();
            history.act(action);
            if pace == Pace::Racing {
                let count = pick(&mut history.random, &[0, 1, 2, 4, 8, 12, 16, 24, 40, usize::MAX, usize::MAX]);
                (0..count).find(|_| !history.step());
            } else {
                history.pass(LONGEST_WAIT);
            }
            if pace == Pace::CalmWithRestarts && restarts.usize(..4) == 0 {
                history.act(Action::KillControl);
                history.pass(0);
            }
        }
        history.heal();
        history
    }

    pub fn tally(&self) -> Tally {
        self.checker.tally.clone()
    }

    /// All that a user could see of it.
    pub fn seen(&self) -> String {
        let state = self.world.state();
        let sessions = state.sessions.all().map(|it| {
            json!([it.id, it.name, it.labels, liveness::of(state, it).0, retention::explain(state, it), agent_of(it)])
        });
        let workspaces =
            routing::workspace_names(state).into_iter().map(|name| routing::workspace(state, &name).unwrap());
        let typed = self.world.outside.machine.terminals.values().map(|terminal| &terminal.typed);
        let events = &self.world.outside.store.events;
        json!([Vec::from_iter(sessions), Vec::from_iter(workspaces), Vec::from_iter(typed), events]).to_string()
    }

    fn choose_action(&mut self) -> Action {
        let (random, outside) = (&mut self.random, &self.world.outside);
        let hosts = Vec::from_iter(outside.hosts.keys().copied());
        // The youngest is the one that takes new sessions and orphans.
        let host = if random.bool() { hosts.last().copied() } else { random.choice(hosts) };
        let running = outside.machine.terminals.iter().filter(|(_, terminal)| terminal.is_running());
        let terminal = random.choice(Vec::from_iter(running.map(|(incarnation, _)| *incarnation)));
        let kinds = if self.pace == Pace::Racing { 100 } else { 66 };
        match (random.usize(..kinds), host, terminal) {
            (0..4, ..) if !self.calls.is_empty() => Action::Repeat(self.calls.len() - 1),
            (4..6, ..) if !self.calls.is_empty() => Action::Repeat(random.usize(..self.calls.len())),
            (6..9, _, Some(it)) => {
                Action::Exit(it, pick(random, &[Status::Code(0), Status::Code(1), Status::Signal(15)]))
            }
            (9..12, _, Some(it)) => Action::SetClients(it, random.usize(..2)),
            (12..18, Some(host), _) => Action::KillHost(host),
            (18, ..) => Action::KillAllDaemons,
            (19, ..) => Action::Reboot,
            (20..26, ..) => Action::Pass(pick(random, &[3000, MINUTE, WINDOW - 1, WINDOW, 30 * WINDOW])),
            (66..72, ..) => Action::KillControlSoon(random.usize(..16)),
            (72..76, ..) => Action::KillControl,
            (76..81, Some(host), _) => Action::StopHost(host),
            (81..84, ..) => Action::ContinueHosts,
            (84, ..) => Action::FailHostStarts(random.usize(1..8)),
            (85..87, Some(host), _) => Action::HangUp(host),
            (87..89, Some(host), _) => {
                // With neither a file nor a stored process, nothing on the machine would show that the host is there.
                let is_recorded = outside.store.get::<HostRecord>(host).is_some_and(|record| record.process.is_some());
                Action::RemoveFiles(host, Files { socket: false, lock: !is_recorded || random.bool() })
            }
            (89..91, ..) => Action::SetDiskFull(true),
            (91..95, ..) if outside.store.is_full => Action::SetDiskFull(false),
            (95..99, ..) => Action::Stall(pick(random, &[250, 2000, 5000, 2 * MINUTE])),
            (99, ..) if !self.unanswered.is_empty() => Action::Abandon(*random.choice(self.unanswered.keys()).unwrap()),
            _ => Action::Call(Call::random(random, outside.store.contents.manifest.seq)),
        }
    }

    fn act(&mut self, action: Action) {
        if self.is_traced {
            println!("{} ms: {action:?}", self.world.outside.now.awake);
        }
        let world = &mut self.world;
        match action {
            Action::Call(call) => {
                self.unsent.push_back(self.calls.len());
                self.calls.push(call);
            }
            Action::Repeat(number) => self.unsent.push_back(number),
            Action::Abandon(request) => {
                self.unanswered.remove(&request);
                world.tell(Input::RequestEnded(request));
            }
            Action::Exit(incarnation, status) => world.outside.machine.terminal(incarnation).end(status),
            Action::SetClients(incarnation, clients) => {
                let record = world.serving().and_then(|it| it.engine.state().sessions.of_incarnation(incarnation));
                if clients == 0 || record.is_some_and(|record| record.starting.is_none() && !is_killed(record)) {
                    world.set_clients(incarnation, clients);
                }
            }
            Action::KillControlSoon(points) => world.kill_control_after(Some(points)),
            Action::KillControl => world.kill_control(),
            Action::KillHost(host) => world.kill_host(host),
            Action::KillAllDaemons => world.kill_all_daemons(),
            Action::Reboot => world.reboot(),
            Action::StopHost(host) => world.outside.hosts.get_mut(&host).unwrap().is_stopped = true,
            Action::ContinueHosts => world.set_hosts_stopped(false),
            Action::HangUp(host) => world.outside.hosts.get_mut(&host).unwrap().hang_up(&mut world.outside.machine),
            Action::RemoveFiles(host, left) => _ = world.outside.machine.files.insert(host, left),
            Action::SetDiskFull(is_full) => world.set_disk_full(is_full),
            Action::FailHostStarts(count) => world.outside.failing_starts = count,
            Action::Stall(milliseconds) => world.advance(milliseconds),
            Action::Pass(milliseconds) => self.pass(milliseconds),
        }
        self.follow_up();
    }

    /// Lets one process take one step. Gives whether any could.
    fn step(&mut self) -> bool {
        let steps = self.world.steps();
        let Some(&first) = steps.first() else { return false };
        let step = match self.pace {
            Pace::Calm | Pace::CalmWithRestarts => first,
            Pace::Racing => match (pick(&mut self.random, &steps), self.random.usize(..20)) {
                (Step::ServeLink(host), 0) => Step::HearTwice(host),
                (Step::Answer(index), 0) => Step::TimeOut(index),
                (step, _) => step,
            },
        };
        self.steps += 1;
        assert!(self.steps < MOST_STEPS, "control never comes to rest");
        if self.is_traced {
            println!("    {step:?}");
        }
        let logged = self.world.outside.store.events.len();
        self.world.take(step);
        if self.is_traced {
            for event in &self.world.outside.store.events[logged..] {
                println!("        {}", serde_json::to_string(event).unwrap());
            }
        }
        self.checker.tally.count("steps");
        self.follow_up();
        true
    }

    /// Checks the invariants, and does what callers do: they send again what a dead control has not answered.
    fn follow_up(&mut self) {
        for act in std::mem::take(&mut self.world.outside.acts) {
            match act {
                Act::Replied(request, reply) => {
                    self.unanswered.remove(&request);
                    self.checker.check_reply(&self.world, request, reply);
                }
                act => self.checker.check_act(&self.world, &act),
            }
        }
        self.checker.check_state(&self.world);
        if std::mem::replace(&mut self.deaths_seen, self.world.deaths) != self.world.deaths {
            self.checker.handle_death_of_control();
            self.unsent.extend(std::mem::take(&mut self.unanswered).into_values());
        }
        while let Some(control) = self.world.serving()
            && let Some(number) = self.unsent.pop_front()
        {
            self.last_request += 1;
            self.unanswered.insert(RequestId(self.last_request), number);
            self.calls[number].submit(control, RequestId(self.last_request), &key_of(number));
            self.checker.handle_request(
                &self.world,
                RequestId(self.last_request),
                &key_of(number),
                &self.calls[number],
            );
        }
    }

    /// Lets time pass, and every process take its steps as they fall due.
    fn pass(&mut self, mut milliseconds: u64) {
        loop {
            while self.step() {}
            let Some(wait) = self.world.time_to_deadline().filter(|&wait| wait <= milliseconds) else { break };
            self.world.advance(wait);
            milliseconds -= wait;
        }
        self.world.advance(milliseconds);
    }

    /// Ends all faults, after which everything must come right by itself.
    fn heal(&mut self) {
        self.act(Action::ContinueHosts);
        self.act(Action::SetDiskFull(false));
        self.act(Action::FailHostStarts(0));
        self.world.kill_control_after(None);
        self.act(Action::Pass(LONGEST_WAIT));
        self.act(Action::Call(Call::List));
        self.act(Action::Pass(0));
        assert!(self.unsent.is_empty() && self.unanswered.is_empty(), "no answer to {:?}", self.unanswered);
        self.checker.check_at_rest(&self.world);
    }
}
