//! A host, as docs/protocol.md describes it. Each method is one step, between any two of which it can stop or die.

use std::collections::{BTreeSet, VecDeque};

use ptykeep_engine::observer::InputCount;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::ring::Launch;
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::ProcessId;
use ptykeep_shared::wire::control::{Notice, Request, Write};

use super::machine::{Gate, Machine, Terminal, ToControl, ToHost};

pub struct Host {
    pub process: ProcessId,
    pub terminals: BTreeSet<Incarnation>,
    pub is_stopped: bool,
    /// The connections that it has not accepted.
    pub backlog: VecDeque<usize>,
    socket: Option<usize>,
    is_retiring: bool,
}

fn has_news(terminal: &Terminal) -> bool {
    let is_launch_over = terminal.launch != Launch::Gated || terminal.status.is_some();
    terminal.gate == Gate::Due
        || (is_launch_over && !terminal.is_announced)
        || (terminal.status.is_some() && !terminal.has_ended)
}

impl Host {
    pub fn start(machine: &mut Machine) -> Host {
        let process = machine.new_process();
        machine.daemons.insert(process.pid);
        let (terminals, backlog) = Default::default();
        Host { process, terminals, is_stopped: false, backlog, socket: None, is_retiring: false }
    }

    pub fn die(mut self, machine: &mut Machine) {
        machine.daemons.remove(&self.process.pid);
        self.hang_up(machine);
        for socket in self.backlog {
            machine.sockets[socket].close_hosts_end();
        }
        for incarnation in self.terminals {
            let terminal = machine.terminal(incarnation);
            terminal.is_announced = true;
            if terminal.gate != Gate::Open {
                terminal.gate = Gate::Closed;
                terminal.end(Status::Code(127));
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.is_retiring && self.terminals.is_empty()
    }

    pub fn hang_up(&mut self, machine: &mut Machine) {
        if let Some(socket) = self.socket.take() {
            machine.sockets[socket].close_hosts_end();
        }
    }

    /// Gives whether control was there to send it to.
    fn send(&self, machine: &mut Machine, message: ToControl) -> bool {
        let socket = self.socket.map(|socket| &mut machine.sockets[socket]).filter(|it| !it.is_closed_by_control);
        socket.map(|socket| socket.to_control.push_back(message)).is_some()
    }

    pub fn notify(&self, machine: &mut Machine, notice: Notice) {
        self.send(machine, ToControl::Notice(notice));
    }

    fn pass_descriptors(&self, machine: &mut Machine, incarnation: Incarnation) {
        let is_sent = self.send(machine, ToControl::Notice(Notice::Held(incarnation)));
        let terminal = machine.terminal(incarnation);
        if is_sent && terminal.gate == Gate::Closed && terminal.status.is_none() {
            terminal.gate = Gate::Due;
        }
    }

    /// What the last connection has sent and the host has not read is never acted on.
    pub fn accept(&mut self, machine: &mut Machine) {
        self.hang_up(machine);
        self.socket = self.backlog.pop_front();
        self.send(machine, ToControl::Welcome);
        for &incarnation in &self.terminals {
            self.pass_descriptors(machine, incarnation);
        }
    }

    pub fn has_request(&self, machine: &Machine) -> bool {
        self.socket.is_some_and(|socket| !machine.sockets[socket].to_host.is_empty())
    }

    pub fn obey(&mut self, machine: &mut Machine) {
        match machine.sockets[self.socket.unwrap()].to_host.pop_front().unwrap() {
            ToHost::Spawn(incarnation, _) | ToHost::Request(Request::Adopt(incarnation))
                if self.is_retiring && !self.terminals.contains(&incarnation) =>
            {
                self.notify(machine, Notice::Refused((incarnation, "the host is retiring".to_owned())));
            }
            ToHost::Spawn(incarnation, program) => {
                machine.fork(incarnation, *program);
                self.terminals.insert(incarnation);
                self.pass_descriptors(machine, incarnation);
            }
            ToHost::Request(Request::Adopt(incarnation)) => {
                self.terminals.insert(incarnation);
                self.pass_descriptors(machine, incarnation);
            }
            ToHost::Request(Request::Sync(token)) => self.notify(machine, Notice::Synced(token)),
            ToHost::Request(Request::Write(write)) if self.terminals.contains(&write.incarnation) => {
                take_input(machine.terminal(write.incarnation), &write);
                self.notify(machine, Notice::Written(write.incarnation));
            }
            ToHost::Request(Request::Detach(incarnation)) if self.terminals.contains(&incarnation) => {
                machine.terminal(incarnation).clients = 0;
                self.notify(machine, Notice::Changed(incarnation));
            }
            ToHost::Request(Request::Release(incarnation)) if machine.terminals[&incarnation].has_ended => {
                self.terminals.remove(&incarnation);
            }
            ToHost::Request(Request::Retire(())) => self.is_retiring = true,
            ToHost::Request(_) => {}
        }
    }

    pub fn has_news(&self, machine: &Machine) -> bool {
        self.terminals.iter().any(|incarnation| has_news(&machine.terminals[incarnation]))
    }

    /// Opens one gate, or announces one launch or exit.
    pub fn watch(&mut self, machine: &mut Machine) {
        let incarnation = *self.terminals.iter().find(|it| has_news(&machine.terminals[it])).unwrap();
        let terminal = machine.terminal(incarnation);
        if terminal.gate == Gate::Due {
            terminal.gate = Gate::Open;
        } else if !std::mem::replace(&mut terminal.is_announced, true) {
            self.notify(machine, Notice::Launched(incarnation));
        } else {
            (terminal.has_ended, terminal.clients) = (true, 0);
            self.notify(machine, Notice::Changed(incarnation));
        }
    }
}

fn take_input(terminal: &mut Terminal, write: &Write) {
    let own = terminal.slot.filter(|slot| slot.writer == write.writer);
    let slot =
        terminal.slot.insert(own.unwrap_or(InputCount { writer: write.writer, taken: write.position, doubtful: 0 }));
    let end = write.position + write.bytes.0.len() as u64;
    if slot.taken < end && !terminal.has_ended {
        slot.taken = end;
        terminal.typed.push(write.bytes.lossy());
    }
}
