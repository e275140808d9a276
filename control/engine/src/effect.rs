//! What the engine has the shell do, and the shell's answers to its probes.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use ptykeep_api::{Code, Error, Event, Exit, Launch};
use ptykeep_migration::migrations::Format;
use ptykeep_migration::record::Server;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, HostId, Incarnation, Offset, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use ptykeep_shared::wire::control::{Request, Write};

/// Names a job while it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub(crate) u64);

/// Names a probe until it is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProbeId {
    pub(crate) job: JobId,
    pub(crate) serial: u64,
}

/// What has to be stored, in one commit.
#[derive(Default)]
pub struct Changes {
    /// JSON by key; `None` removes.
    pub records: Vec<(String, Option<Vec<u8>>)>,
    pub events: Vec<Event>,
    /// Set with records from a backup: no build that could not use those may use the store.
    pub requires: Option<Format>,
}

#[derive(Debug)]
pub enum Effect {
    /// A submitted job has ended, with this [`Submit::Output`](crate::Submit).
    Reply(JobId, Box<dyn Any>),
    Probe(ProbeId, Probe),

    /// Keep a connection to this host.
    Connect(HostId),
    /// Send this to a host, if it is connected.
    Ask(HostId, Request),
    /// Send this at once, if the ring's output still ends at `seen`. If not, say [`RingNews::NotWritten`](crate::hosts::rings::RingNews).
    WriteUnlessPrinted {
        host: HostId,
        write: Write,
        seen: Offset,
    },
    Spawn(Box<SpawnOrder>),
    /// It is proven dead: stop connecting, and remove its socket. `has_crashed` says that it was still wanted.
    ForgetHost {
        host: HostId,
        has_crashed: bool,
    },
    /// Kill a host that this control has started, and that has never answered and so holds nothing.
    KillNewHost(HostId),
    /// Kill a host that hangs in an upgrade. Control holds all its terminals.
    KillHungHost(HostId),
    /// Kill a host and its standby with one signal. Control holds all their terminals.
    KillWithStandby(HostId),
    /// Has a standby that has given up try to start its host again.
    NudgeStandby(HostId),
    /// Hosts keep crashing: go back to the executable before this one, if there is one.
    FallBackToPreviousHost,
    AskTmux(TmuxQuestion),
    /// Control is about to stop for good, so no host may start another.
    MarkStopped,

    /// Read a ring no later than this, in milliseconds awake.
    ReadRing(Incarnation, u64),
    /// Control is typing Ctrl-Z into this terminal.
    TypedSuspend(Incarnation),
    /// Look at a session's agent.
    WatchAgent(SessionId),
    /// Send this stage's signals to a process that is proven to be a killed session's.
    Signal(ProcessId, KillStage),

    /// Let go of a terminal if it has ended, without waiting for its output to be saved.
    Abandon(Incarnation),
    /// Its end is recorded, so let go of it once its output is saved.
    Release(Incarnation),
    /// No record names it any more.
    DeleteHistory(Incarnation),
    /// Save the history of an incarnation that has been followed by another, and let go of all else of it.
    Retire(Incarnation),
    /// It never ran, and may have been given a lost session's screen to begin with.
    DiscardScreen(Incarnation),
    /// Its record has gone, and so must its files.
    Deleted(SessionId),
}

impl Effect {
    /// Whether it destroys something that the stored records may still need. It then waits for a commit that succeeds.
    pub fn needs_commit(&self) -> bool {
        matches!(
            self,
            Effect::Release(_)
                | Effect::DeleteHistory(_)
                | Effect::Retire(_)
                | Effect::DiscardScreen(_)
                | Effect::Deleted(_)
        )
    }
}

/// Have a host run the program of a session whose start is stored.
#[derive(Debug)]
pub struct SpawnOrder {
    pub host: HostId,
    pub incarnation: Incarnation,
    pub launch: Rc<Launch>,
    /// What runs, if that is more than is stored: an agent's command with its prompt.
    pub with_prompt: Option<Vec<Bytes>>,
    pub driver: Option<ClientId>,
    /// The caller attaches, and needs the screen as it is before the first byte.
    pub keeps_first_screen: bool,
    /// The terminal's erase character, if the caller has one and the host can set it.
    pub erase: Option<u8>,
}

/// The signals that end a killed session's processes, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillStage {
    Hangup,
    Terminate,
    Kill,
}

/// Ask a tmux server for its panes. The answer comes back with this.
#[derive(Clone, Debug)]
pub struct TmuxQuestion {
    pub server: Server,
    pub(crate) number: u64,
    /// What it was recorded to hold before the question. A pane that is younger may be missing from the answer.
    pub(crate) asked: Vec<Incarnation>,
}

/// What a tmux server says of a pane now.
#[derive(Clone, Debug)]
pub struct PaneState {
    pub size: Size,
    pub cwd: Option<Bytes>,
    /// Set if its program has ended, and tmux keeps the pane on show.
    pub exit: Option<Exit>,
}

/// What came of a question to a tmux server.
#[derive(Debug)]
pub enum TmuxAnswer {
    /// That very server has listed all its panes, by their ids.
    Panes(HashMap<u32, PaneState>),
    /// It has not, for this reason.
    Silent(String),
    /// Its process is gone.
    Dead,
}

/// An effect with an [`Answer`]. The shell always gives one: a probe that may block has a deadline.
#[derive(Debug)]
pub enum Probe {
    /// Take all that these rings have. Gives `Done`.
    ReadRings(Vec<Incarnation>),
    /// Look at these sessions' agents. Gives `Done`.
    WatchAgents(Vec<SessionId>),
    /// Start this host, and connect to it. Gives `Checked`.
    StartHost(HostId),
    /// Whether `disk_size` leaves room for another session. Gives `Checked`.
    DiskRoom,
    /// Whether all of this incarnation's output is on disk, and not only in its ring. Gives `Checked`.
    OutputSaved(Incarnation),
    /// For a shell whose last directory is gone: the one that it started in, or the nearest above. Gives `Directory`.
    Directory { last: Bytes, first: Bytes },
    /// What an agent's own store says. Gives `Presence`.
    AgentStore(Box<Inquiry>),
    /// The processes that run a kind's conversation. Gives `Holders`.
    Holders { kind: String, conversation: String },
    /// What a typed resume command must set to be safe, given the session's own variables. Gives `Variables`.
    ResumeVariables { kind: String, launch: Rc<Launch>, env: BTreeMap<String, Bytes> },
    /// The processes of killed sessions. Gives `Processes`.
    Processes(Vec<ProcessQuery>),
}

#[derive(Debug)]
pub enum Answer {
    Done,
    Checked(Result<(), Error>),
    /// There is none if the last directory is still there, or does not answer.
    Directory(Option<Bytes>),
    Presence(Presence),
    Holders(Result<Vec<HoldingProcess>, String>),
    Variables(BTreeMap<String, Bytes>),
    /// One for each query.
    Processes(Vec<ProcessListing>),
    /// The probe has not returned by its deadline.
    TimedOut,
}

impl Answer {
    /// The result of a probe that gives `Checked`.
    pub fn checked(self) -> Result<(), Error> {
        match self {
            Answer::Checked(result) => result,
            _ => Err(Code::Failed.error("control's own files do not answer")),
        }
    }
}

/// A question to an agent's store.
#[derive(Debug)]
pub struct Inquiry {
    pub kind: String,
    pub launch: Rc<Launch>,
    /// The session's own variables, which may move the store.
    pub env: BTreeMap<String, Bytes>,
    pub query: StoreQuery,
}

#[derive(Debug)]
pub enum StoreQuery {
    /// Look for a conversation where its id says that it is.
    Glance(String),
    /// Look through the whole store if need be.
    Search(String),
    /// Look for any conversation but those `taken` that was active in `cwd` since then, in milliseconds since 1970.
    Unclaimed { since: u64, cwd: Bytes, taken: BTreeSet<String> },
}

/// What an agent's store says about a conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    /// Its id is taken, but it has no message, and so cannot be resumed.
    Empty,
    Absent,
    /// The store itself is not there: the agent has saved nothing yet, or keeps it elsewhere.
    NoStore,
    /// The store cannot be read.
    Unknown,
}

/// A process that shows a conversation, or whose command line runs it.
#[derive(Clone, Copy, Debug)]
pub struct HoldingProcess {
    pub process: ProcessId,
    pub parent: Option<u32>,
    /// The pid of its process session's leader.
    pub leader: u32,
}

/// The processes to list for one killed session.
#[derive(Clone, Debug)]
pub struct ProcessQuery {
    pub leader: Option<ProcessId>,
    /// The leaders of the tool calls that are known to be its agents'.
    pub tool_calls: Vec<ProcessId>,
    /// Look for further tool calls.
    pub finds_tool_calls: bool,
}

#[derive(Debug, Default)]
pub struct ProcessListing {
    /// The further tool calls of any agent in the leader's process session, each by its own leader.
    pub tool_calls: Vec<ProcessId>,
    /// The members of the process sessions of the leader and of all those tool calls.
    pub processes: Vec<ProcessInfo>,
}
