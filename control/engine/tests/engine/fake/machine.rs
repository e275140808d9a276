//! What the kernel knows: processes, terminals and sockets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ptykeep_engine::observer::InputCount;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::ring::Launch;
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::ProcessId;
use ptykeep_shared::wire::control::{Notice, Request};

/// A program with one of these arguments does not end at a hang-up, or cannot be executed.
pub const IGNORES_HANGUP: &str = "ignores-hangup";
pub const NOT_EXECUTABLE: &str = "not-executable";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Closed,
    /// Its `Held` has been sent.
    Due,
    Open,
}

/// What a host is asked to run.
#[derive(Clone, Debug)]
pub struct Program {
    pub ignores_hangup: bool,
    pub is_executable: bool,
    pub conversation: Option<String>,
    /// The key of the request that it is for.
    pub key: Option<String>,
    pub note: SessionRecord,
}

/// A PTY, its ring and its leader.
pub struct Terminal {
    pub program: Program,
    pub leader: ProcessId,
    pub gate: Gate,
    pub launch: Launch,
    /// Its host has said that the launch is over.
    pub is_announced: bool,
    pub status: Option<Status>,
    /// Its host has written the exit mark.
    pub has_ended: bool,
    /// Nobody has its master any more.
    pub is_hung_up: bool,
    /// Control has let go of it on purpose.
    pub is_released: bool,
    pub clients: usize,
    pub slot: Option<InputCount>,
    pub typed: Vec<String>,
}

impl Terminal {
    pub fn has_run(&self) -> bool {
        self.launch == Launch::Executing
    }

    pub fn is_running(&self) -> bool {
        self.has_run() && self.status.is_none()
    }

    /// Whether its last holder died, as opposed to letting go of it.
    pub fn was_lost(&self) -> bool {
        self.is_hung_up && !self.is_released
    }

    pub fn end(&mut self, status: Status) {
        self.status.get_or_insert(status);
    }

    /// The process goes through its open gate.
    pub fn execute(&mut self) {
        if self.program.is_executable {
            self.launch = Launch::Executing;
        } else {
            self.launch = Launch::BadCommand(2);
            self.end(Status::Code(127));
        }
    }

    pub fn may_execute(&self) -> bool {
        self.gate == Gate::Open && self.launch == Launch::Gated && self.status.is_none()
    }

    pub fn hang_up(&mut self) {
        self.is_hung_up = true;
        if !self.program.ignores_hangup || !self.has_run() {
            self.end(Status::Signal(1));
        }
    }
}

#[derive(Debug)]
pub enum ToHost {
    Spawn(Incarnation, Box<Program>),
    Request(Request),
}

#[derive(Clone, Debug)]
pub enum ToControl {
    Welcome,
    Notice(Notice),
}

/// One connection. What has been sent can be read after its sender has died.
#[derive(Default)]
pub struct Socket {
    pub to_host: VecDeque<ToHost>,
    pub to_control: VecDeque<ToControl>,
    pub is_closed_by_host: bool,
    pub is_closed_by_control: bool,
}

impl Socket {
    pub fn close_hosts_end(&mut self) {
        self.is_closed_by_host = true;
        self.to_host.clear();
    }

    pub fn close_controls_end(&mut self) {
        self.is_closed_by_control = true;
        self.to_control.clear();
    }

    /// Descriptors that are on their way keep a terminal open too.
    pub fn carries(&self, terminal: Incarnation) -> bool {
        self.to_host.iter().any(|it| matches!(it, ToHost::Request(Request::Adopt(it)) if *it == terminal))
            || self.to_control.iter().any(|it| matches!(it, ToControl::Notice(Notice::Held(it)) if *it == terminal))
    }
}

/// Which of a host's two files are in the installation's directory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Files {
    pub socket: bool,
    pub lock: bool,
}

pub const BOTH_FILES: Files = Files { socket: true, lock: true };

#[derive(Default)]
pub struct Machine {
    pub terminals: BTreeMap<Incarnation, Terminal>,
    pub sockets: Vec<Socket>,
    pub files: BTreeMap<HostId, Files>,
    /// The processes of the hosts that live.
    pub daemons: BTreeSet<u32>,
    last_pid: u32,
}

impl Machine {
    pub fn new_process(&mut self) -> ProcessId {
        self.last_pid += 1;
        ProcessId { pid: self.last_pid, started: self.last_pid.into() }
    }

    pub fn terminal(&mut self, incarnation: Incarnation) -> &mut Terminal {
        self.terminals.get_mut(&incarnation).unwrap()
    }

    pub fn fork(&mut self, incarnation: Incarnation, program: Program) {
        let terminal = Terminal {
            program,
            leader: self.new_process(),
            gate: Gate::Closed,
            launch: Launch::Gated,
            is_announced: false,
            status: None,
            has_ended: false,
            is_hung_up: false,
            is_released: false,
            clients: 0,
            slot: None,
            typed: Vec::new(),
        };
        assert!(self.terminals.insert(incarnation, terminal).is_none(), "an incarnation is spawned twice");
    }

    pub fn is_running(&self, process: ProcessId) -> bool {
        self.daemons.contains(&process.pid)
            || self.terminals.values().any(|terminal| terminal.leader == process && terminal.status.is_none())
    }
}
