//! One life of control: the real engine, in a shell that does on the fake machine what the real one does on a real one.

use std::any::Any;
use std::collections::BTreeMap;

use ptykeep_api::Code;
use ptykeep_engine::Submit;
use ptykeep_engine::effect::{
    Answer, Effect, HoldingProcess, JobId, KillStage, Presence, Probe, ProbeId, ProcessListing, ProcessQuery,
    SpawnOrder, TmuxQuestion,
};
use ptykeep_engine::engine::{Engine, Input};
use ptykeep_engine::hosts::contact::{HostFiles, HostNews};
use ptykeep_engine::hosts::deaths::SignsOfLife;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::record::conversation_of;
use ptykeep_engine::requests::startup::AskHosts;
use ptykeep_engine::state::Phase;
use ptykeep_engine::state::hosts::Silence;
use ptykeep_engine::state::pins::RequestId;
use ptykeep_engine::time::Now;
use ptykeep_shared::ids::{HostId, Incarnation, Offset};
use ptykeep_shared::ring::Mark;
use ptykeep_shared::size::Size;
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use ptykeep_shared::version::Range;
use ptykeep_shared::wire::control::{Notice, Request};
use ptykeep_shared::wire::handshake::{CAN_ADOPT, Welcome};

use super::host::Host;
use super::machine::{BOTH_FILES, Files, IGNORES_HANGUP, Machine, NOT_EXECUTABLE, Program, Socket, ToControl, ToHost};
use super::rings::{NextRead, Rings};
use super::store::Store;

/// What control has done to the outside, for the invariants to judge.
pub enum Act {
    Spawned(Incarnation),
    Signalled(Incarnation),
    DeletedHistory(Incarnation),
    Replied(RequestId, Box<dyn Any>),
}

/// All that outlives a control.
#[derive(Default)]
pub struct Outside {
    pub now: Now,
    pub machine: Machine,
    /// Those that live.
    pub hosts: BTreeMap<HostId, Host>,
    pub store: Store,
    pub acts: Vec<Act>,
    /// So many of the next hosts cannot be started.
    pub failing_starts: usize,
}

impl Outside {
    pub fn kill_host(&mut self, id: HostId) {
        if let Some(host) = self.hosts.remove(&id) {
            host.die(&mut self.machine);
        }
    }

    /// All that an attempt to connect depends on.
    fn reachability(&self, host: HostId) -> (bool, Option<Files>) {
        (self.hosts.contains_key(&host), self.machine.files.get(&host).copied())
    }
}

#[derive(Default)]
struct Link {
    socket: Option<usize>,
    is_welcomed: bool,
    is_child: bool,
    /// Further attempts would find the same until this changes.
    refused_while: Option<(bool, Option<Files>)>,
}

/// Control has been killed in the middle of a round.
pub struct Killed;

const STARTUP: RequestId = RequestId(0);

pub struct Shell {
    pub engine: Engine,
    pub held: BTreeMap<Incarnation, NextRead>,
    /// The answers of probes that have run on other threads, and have not come back.
    pub answers: Vec<(ProbeId, Answer)>,
    pub tmux_questions: Vec<TmuxQuestion>,
    /// It is killed once it has passed so many more of the points before and after each commit and each effect.
    pub dies_after: Option<usize>,
    links: BTreeMap<HostId, Link>,
    requests: BTreeMap<JobId, RequestId>,
}

impl Shell {
    pub fn start(engine: Engine, outside: &Outside) -> Shell {
        let (held, answers, tmux_questions, links, requests) = Default::default();
        let mut shell = Shell { engine, held, answers, tmux_questions, dies_after: None, links, requests };
        let files = outside.machine.files.iter().filter(|(_, files)| files.socket || files.lock);
        let files = files.map(|(&host, files)| HostFiles { host, has_socket: files.socket });
        shell.tell(outside, Input::HostFiles(files.collect()));
        shell.submit(STARTUP, AskHosts::new(None));
        shell
    }

    pub fn die(self, outside: &mut Outside) {
        for socket in self.links.values().filter_map(|link| link.socket) {
            outside.machine.sockets[socket].close_controls_end();
        }
    }

    pub fn is_serving(&self) -> bool {
        self.engine.state().phase == Phase::Serving
    }

    pub fn tell(&mut self, outside: &Outside, input: Input) {
        self.engine.handle(input, outside.now, &mut Rings { machine: &outside.machine, held: &self.held });
    }

    pub fn submit(&mut self, request: RequestId, job: impl Submit) {
        self.requests.insert(self.engine.submit(request, job), request);
    }

    fn survive(&mut self) -> Result<(), Killed> {
        if let Some(left) = &mut self.dies_after {
            *left = left.checked_sub(1).ok_or(Killed)?;
        }
        Ok(())
    }

    pub fn has_round(&self, now: Now) -> bool {
        self.engine.has_work() || self.engine.next_timeout().is_some_and(|due| due <= now.awake)
    }

    /// The order of calls that [`Engine`] asks for.
    pub fn round(&mut self, outside: &mut Outside) -> Result<(), Killed> {
        self.engine.run(outside.now, &mut Rings { machine: &outside.machine, held: &self.held });
        if let Some(changes) = self.engine.poll_changes() {
            if changes.records.iter().any(|(key, _)| key.starts_with("session/")) {
                self.write_notes(outside);
            }
            self.survive()?;
            let stored = outside.store.commit(changes);
            self.engine.handle_commit(stored, 0);
            self.survive()?;
        }
        for effect in self.engine.poll_effects() {
            self.carry_out(outside, effect);
            self.survive()?;
        }
        self.engine.poll_topics();
        Ok(())
    }

    fn write_notes(&self, outside: &mut Outside) {
        if !self.is_serving() {
            return;
        }
        for &incarnation in self.held.keys() {
            let note = &mut outside.machine.terminal(incarnation).program.note;
            if let Some(record) = self.engine.state().sessions.of_incarnation(incarnation).filter(|it| *it != note) {
                note.clone_from(record);
            }
        }
    }

    fn carry_out(&mut self, outside: &mut Outside, effect: Effect) {
        match effect {
            Effect::Reply(job, output) => self.reply(outside, job, output),
            Effect::Probe(id, probe) => self.probe(outside, id, probe),
            Effect::Connect(host) => _ = self.links.insert(host, Link::default()),
            Effect::Ask(_, Request::Adopt(incarnation)) if !self.held.contains_key(&incarnation) => {}
            Effect::Ask(host, request) => self.send(outside, host, ToHost::Request(request)),
            Effect::WriteUnlessPrinted { host, write, .. } => {
                self.send(outside, host, ToHost::Request(Request::Write(write)))
            }
            Effect::Spawn(order) => self.spawn(outside, &order),
            Effect::ForgetHost { host, .. } => {
                self.disconnect(outside, host);
                self.links.remove(&host);
                outside.machine.files.remove(&host);
            }
            Effect::KillNewHost(host) if self.links.get(&host).is_some_and(|it| it.is_child) => outside.kill_host(host),
            Effect::KillHungHost(host) | Effect::KillWithStandby(host) => outside.kill_host(host),
            Effect::NudgeStandby(_) => {}
            Effect::AskTmux(question) => self.tmux_questions.push(question),
            Effect::ReadRing(incarnation, at) => {
                if let Some(next) = self.held.get_mut(&incarnation).filter(|next| **next != NextRead::Now) {
                    let terminal = &outside.machine.terminals[&incarnation];
                    let polled = NextRead::OnceOtherThan(terminal.launch, terminal.has_ended);
                    *next = if at <= outside.now.awake { NextRead::Now } else { polled };
                }
            }
            Effect::Signal(process, stage) => {
                let (incarnation, terminal) = outside
                    .machine
                    .terminals
                    .iter_mut()
                    .find(|(_, it)| it.leader == process)
                    .expect("a stranger is signalled");
                outside.acts.push(Act::Signalled(*incarnation));
                match stage {
                    KillStage::Hangup if terminal.program.ignores_hangup => {}
                    KillStage::Hangup => terminal.end(Status::Signal(1)),
                    KillStage::Terminate => terminal.end(Status::Signal(15)),
                    KillStage::Kill => terminal.end(Status::Signal(9)),
                }
            }
            Effect::Abandon(incarnation) | Effect::Release(incarnation) | Effect::Retire(incarnation) => {
                self.release(outside, incarnation);
            }
            Effect::DeleteHistory(incarnation) => {
                outside.acts.push(Act::DeletedHistory(incarnation));
                self.release(outside, incarnation);
            }
            Effect::DiscardScreen(incarnation) => outside.acts.push(Act::DeletedHistory(incarnation)),
            Effect::KillNewHost(_)
            | Effect::FallBackToPreviousHost
            | Effect::MarkStopped
            | Effect::TypedSuspend(_)
            | Effect::WatchAgent(_)
            | Effect::Deleted(_) => {}
        }
    }

    fn reply(&mut self, outside: &mut Outside, job: JobId, output: Box<dyn Any>) {
        let request = self.requests.remove(&job).unwrap();
        self.tell(outside, Input::RequestEnded(request));
        if request == STARTUP {
            self.tell(outside, Input::Serve);
            self.held.values_mut().for_each(|next| *next = NextRead::Now);
            self.write_notes(outside);
        } else {
            outside.acts.push(Act::Replied(request, output));
        }
    }

    fn spawn(&mut self, outside: &mut Outside, order: &SpawnOrder) {
        let Some(record) = self.engine.state().sessions.of_incarnation(order.incarnation) else { return };
        let program = Program {
            ignores_hangup: record.run.command.contains(&IGNORES_HANGUP.into()),
            is_executable: !record.run.command.contains(&NOT_EXECUTABLE.into()),
            conversation: conversation_of(record).map(|(_, conversation)| conversation),
            key: record.starting.as_ref().and_then(|starting| starting.key.clone()),
            note: record.clone(),
        };
        outside.acts.push(Act::Spawned(order.incarnation));
        self.send(outside, order.host, ToHost::Spawn(order.incarnation, Box::new(program)));
    }

    fn probe(&mut self, outside: &mut Outside, id: ProbeId, probe: Probe) {
        let answer = match probe {
            Probe::ReadRings(incarnations) => {
                for incarnation in incarnations {
                    self.take_output(outside, incarnation);
                }
                Answer::Done
            }
            Probe::StartHost(host) if outside.failing_starts > 0 => {
                outside.failing_starts -= 1;
                self.links.insert(host, Link::default());
                Answer::Checked(Err(Code::Failed.error("cannot start a host")))
            }
            Probe::StartHost(host) => {
                outside.hosts.insert(host, Host::start(&mut outside.machine));
                outside.machine.files.insert(host, BOTH_FILES);
                self.links.insert(host, Link { is_child: true, ..Link::default() });
                Answer::Checked(Ok(()))
            }
            Probe::DiskRoom | Probe::OutputSaved(_) => Answer::Checked(Ok(())),
            Probe::ResumeVariables { .. } => Answer::Variables(BTreeMap::new()),
            Probe::WatchAgents(_) => Answer::Done,
            Probe::Directory { .. } => return self.answers.push((id, Answer::Directory(None))),
            Probe::AgentStore(_) => return self.answers.push((id, Answer::Presence(Presence::Present))),
            Probe::Holders { conversation, .. } => {
                return self.answers.push((id, Answer::Holders(Ok(holders(&outside.machine, &conversation)))));
            }
            Probe::Processes(queries) => {
                let listings = queries.iter().map(|query| list_processes(&outside.machine, query));
                return self.answers.push((id, Answer::Processes(listings.collect())));
            }
        };
        self.tell(outside, Input::Answer(id, answer));
    }

    fn release(&mut self, outside: &mut Outside, incarnation: Incarnation) {
        if self.held.contains_key(&incarnation) && outside.machine.terminals[&incarnation].has_ended {
            self.held.remove(&incarnation);
            outside.machine.terminal(incarnation).is_released = true;
            self.tell(outside, Input::Ring(incarnation, RingNews::Released));
        }
    }

    pub fn rings_to_read<'a>(&'a self, outside: &'a Outside) -> impl Iterator<Item = Incarnation> {
        let is_due = |(incarnation, next): &(&Incarnation, &NextRead)| match **next {
            NextRead::AtNotice => false,
            NextRead::Now => true,
            NextRead::OnceOtherThan(launch, has_ended) => {
                let terminal = &outside.machine.terminals[incarnation];
                (terminal.launch, terminal.has_ended) != (launch, has_ended)
            }
        };
        self.held.iter().filter(move |ring| self.is_serving() && is_due(ring)).map(|(incarnation, _)| *incarnation)
    }

    pub fn read_ring(&mut self, outside: &Outside, incarnation: Incarnation) {
        self.held.insert(incarnation, NextRead::AtNotice);
        self.take_output(outside, incarnation);
        let clients = outside.machine.terminals[&incarnation].clients;
        self.tell(outside, Input::Ring(incarnation, RingNews::Clients(clients)));
    }

    fn take_output(&mut self, outside: &Outside, incarnation: Incarnation) {
        if !self.is_serving() || !self.held.contains_key(&incarnation) {
            return;
        }
        self.tell(outside, Input::Ring(incarnation, RingNews::Changed));
        if self.engine.state().sessions.of_incarnation(incarnation).is_none_or(|record| record.starting.is_some()) {
            return;
        }
        let terminal = &outside.machine.terminals[&incarnation];
        self.tell(outside, Input::Ring(incarnation, RingNews::Read { clients: terminal.clients, has_output: false }));
        if let Some(status) = terminal.status
            && terminal.has_ended
        {
            let mark = Mark { offset: Offset(1), size: Size::DEFAULT, driver: None, exit: Some(status) };
            self.tell(outside, Input::Ring(incarnation, RingNews::Exit { mark, status, ended_at: 0 }));
        }
    }

    fn send(&self, outside: &mut Outside, host: HostId, message: ToHost) {
        if let Some(socket) = self.links.get(&host).filter(|link| link.is_welcomed).and_then(|link| link.socket)
            && !outside.machine.sockets[socket].is_closed_by_host
        {
            outside.machine.sockets[socket].to_host.push_back(message);
        }
    }

    fn disconnect(&mut self, outside: &mut Outside, host: HostId) {
        let link = self.links.entry(host).or_default();
        link.is_welcomed = false;
        if let Some(socket) = link.socket.take() {
            outside.machine.sockets[socket].close_controls_end();
        }
    }

    /// The hosts that have sent something, have hung up, or are worth an attempt to connect.
    pub fn links_with_work<'a>(&'a self, outside: &'a Outside) -> impl Iterator<Item = HostId> {
        let has_work = |(host, link): &(&HostId, &Link)| match link.socket.map(|it| &outside.machine.sockets[it]) {
            Some(socket) => !socket.to_control.is_empty() || socket.is_closed_by_host,
            None => link.refused_while != Some(outside.reachability(**host)),
        };
        self.links.iter().filter(has_work).map(|(host, _)| *host)
    }

    /// Whether it keeps asking a host to make its files again.
    pub fn nudges(&self, host: HostId) -> bool {
        self.links.get(&host).is_some_and(|link| link.refused_while.is_some())
    }

    /// With `is_repeated`, a notice is heard a second time later.
    pub fn serve_link(&mut self, outside: &mut Outside, host: HostId, is_repeated: bool) {
        let Some(socket) = self.links[&host].socket else { return self.connect(outside, host) };
        let messages = &mut outside.machine.sockets[socket].to_control;
        let news = match messages.pop_front() {
            Some(ToControl::Welcome) => {
                self.links.get_mut(&host).unwrap().is_welcomed = true;
                let has_lock = outside.machine.files.get(&host).is_some_and(|files| files.lock);
                let process = if has_lock { outside.hosts.get(&host).map(|host| host.process) } else { None };
                let (range, version) = (Range::HOST, "1.0.0".to_owned());
                let welcome = Welcome { range, capabilities: CAN_ADOPT, host, pid: 0, sessions: 0, version };
                HostNews::Welcome { welcome, process, standby: None, context: Some(String::new()) }
            }
            Some(ToControl::Notice(notice)) => {
                if is_repeated {
                    messages.push_front(ToControl::Notice(notice.clone()));
                }
                match notice {
                    Notice::Held(incarnation) => {
                        self.held.entry(incarnation).or_insert(NextRead::AtNotice);
                        let clients = outside.machine.terminals[&incarnation].clients;
                        HostNews::Held { incarnation, clients, missed_signs: None }
                    }
                    notice => HostNews::Notice(notice),
                }
            }
            None => {
                self.disconnect(outside, host);
                HostNews::Disconnected(Silence::HungUp)
            }
        };
        self.tell(outside, Input::Host(host, news));
    }

    fn connect(&mut self, outside: &mut Outside, id: HostId) {
        let (is_alive, files) = outside.reachability(id);
        let link = self.links.get_mut(&id).unwrap();
        if is_alive && files.is_some_and(|files| files.socket) {
            (link.socket, link.refused_while) = (Some(outside.machine.sockets.len()), None);
            outside.hosts.get_mut(&id).unwrap().backlog.push_back(outside.machine.sockets.len());
            return outside.machine.sockets.push(Socket::default());
        }
        link.refused_while = Some((is_alive, files));
        let may_be_locked = is_alive && files.is_some_and(|files| files.lock);
        let signs =
            SignsOfLife { child_runs: is_alive && link.is_child, may_be_locked, has_standby: false, standby: None };
        self.tell(outside, Input::Host(id, HostNews::Refused(signs)));
    }
}

fn holders(machine: &Machine, conversation: &str) -> Vec<HoldingProcess> {
    let running = machine.terminals.values().filter(|terminal| terminal.is_running());
    let holding = running.filter(|terminal| terminal.program.conversation.as_deref() == Some(conversation));
    holding.map(|it| HoldingProcess { process: it.leader, parent: None, leader: it.leader.pid }).collect()
}

/// The pid of a leader that has ended goes to a stranger at once, who has a process session and a child.
fn list_processes(machine: &Machine, query: &ProcessQuery) -> ProcessListing {
    let Some(leader) = query.leader else { return ProcessListing::default() };
    let info = |id| ProcessInfo {
        id,
        name: String::new(),
        ended: false,
        session: leader.pid,
        foreground: None,
        wait_status: None,
    };
    let strangers = [leader.pid, leader.pid + 10_000].map(|pid| ProcessId { pid, started: 10_000 });
    let members = if machine.is_running(leader) { vec![leader] } else { strangers.to_vec() };
    ProcessListing { tool_calls: Vec::new(), processes: members.into_iter().map(info).collect() }
}
