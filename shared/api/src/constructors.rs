//! How a program makes requests without naming every field, so that a request can gain one.
//!
//! A released `new` never gains an argument: a new field is optional, and gets a line in its type's list.

use std::collections::BTreeMap;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{ClientId, HostId, Incarnation, Offset, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::version::Range;
use serde_json::Value;

use super::*;
use crate::name::{Name, Target};

/// One chained setter for each field. Plain values are taken as they are, so that a number needs no suffix.
macro_rules! setter {
    ($field:ident: into $type:ty) => {
        #[doc = concat!("Sets `", stringify!($field), "`.")]
        #[must_use]
        pub fn $field(self, $field: impl Into<$type>) -> Self {
            let $field: $type = $field.into();
            Self { $field: $field.into(), ..self }
        }
    };
    ($field:ident: plain $type:ty) => {
        #[doc = concat!("Sets `", stringify!($field), "`.")]
        #[must_use]
        pub fn $field(self, $field: $type) -> Self {
            Self { $field: $field.into(), ..self }
        }
    };
}

/// For types that have a `Default`, or a constructor of their own.
macro_rules! setters {
    ($($name:ident { $($field:ident: $how:ident $type:ty),* })*) => {
        $(#[allow(clippy::needless_update, reason = "a type may have only the one field so far")]
        impl $name {
            $(setter!($field: $how $type);)*
        })*
    };
}

/// The required fields in parentheses, and the optional ones in braces.
macro_rules! constructors {
    ($($name:ident($($given:ident: $argument:ty),*) { $($field:ident: $how:ident $type:ty),* })*) => {
        $(impl $name {
            /// Takes what is required, and leaves the rest at its default.
            #[allow(clippy::self_named_constructors, reason = "one request is called `New`")]
            pub fn new($($given: $argument),*) -> $name {
                $name { $($given: $given.into(),)* $($field: Default::default(),)* }
            }
        }

        setters!($name { $($field: $how $type),* });)*
    };
}

type Labels = BTreeMap<String, String>;
type Env = BTreeMap<String, Bytes>;

constructors! {
    Apply(inventory: impl Into<Value>) { dry_run: plain bool, force: plain bool }
    AwaitSwitch(client: ClientId) { has_previous: plain bool }
    BeginBarrier(app: impl Into<String>) { timeout_ms: plain u64 }
    Close(which: impl Into<Which>) { caller: plain Caller, discard: plain bool }
    Detach(which: impl Into<Which>) {}
    EndBarrier(app: impl Into<String>) {}
    Export(app: impl Into<String>) {}
    Focus(which: impl Into<Which>) { caller: plain Caller }
    Get(which: impl Into<Which>) {}
    GetDriverEnv(which: impl Into<Which>) {}
    GetOutput(which: impl Into<Which>) { since: plain Offset, wait: plain bool, times: plain bool }
    GetSnapshot(which: impl Into<Which>) { scrollback: plain bool }
    GetWorkspace(workspace: impl Into<String>) {}
    Grep(pattern: impl Into<String>) {
        sessions: plain Vec<Target>, ignore_case: plain bool, fixed: plain bool, context: plain u32, all: plain bool
    }
    Hello(protocol: Range, version: impl Into<String>) {}
    Import(path: impl Into<Bytes>) {
        from: plain ImportFormat, tmux_socket: into Bytes, app: into String, dry_run: plain bool, env: into Env
    }
    Inventory(app: impl Into<String>, workspaces: Vec<ListedWorkspace>) { complete: plain bool, as_of: plain u64 }
    GetRows(which: impl Into<Which>) { first: plain i32, last: plain i32, ansi: plain bool }
    Kill(which: impl Into<Which>) {}
    Label(which: impl Into<Which>, labels: impl Into<Labels>) {}
    ListPending(which: impl Into<Which>) { cancel: into String, requeue: into String }
    ListedView(key: impl Into<String>) {
        session: into String, project: into String, agent_name: into String, window: into String, data: into Value
    }
    ListedWorkspace(name: impl Into<String>, views: Vec<ListedView>) { project: into String, root: into String }
    LoadBackup(path: impl Into<Bytes>) {}
    New(launch: Launch) { name: plain Name }
    Open(which: impl Into<Which>, launch: Launch) {}
    Queue(input: Send, idle_ms: u64) {}
    Read(which: impl Into<Which>) {
        scrollback: plain bool, ansi: plain bool, join: plain bool, tail: plain u32, since: plain Offset
    }
    Rename(which: impl Into<Which>, name: Name) {}
    Reparent(which: impl Into<Which>, parent: Option<Target>) {}
    Report(session: SessionId, pid: u32, conversation: impl Into<String>) { kind: into String, likely_kind: into String }
    ReportState(session: SessionId, pid: u32, state: ActivityState) { message: into String }
    Resize(which: impl Into<Which>, size: Size) {}
    ResizeWorkspace(workspace: impl Into<String>, size: Size) {}
    RestartSession(which: impl Into<Which>) { process: plain Process }
    Run(which: impl Into<Which>) { text: into Bytes, open: plain Launch, id: into String, timeout_ms: plain u64 }
    SaveBackup(path: impl Into<Bytes>) { force: plain bool }
    Seen(which: impl Into<Which>) {}
    Send(which: impl Into<Which>) {
        text: into Bytes, paste: plain bool, keys: plain Vec<String>, id: into String, now: plain bool, command: plain bool
    }
    SetColors(which: impl Into<Which>, colors: impl Into<Colors>) {}
    Shown(incarnation: Incarnation, offset: Offset) {}
    Signal(which: impl Into<Which>, signal: impl Into<String>) {}
    Sleep(which: impl Into<Which>) {}
    Switch(which: impl Into<Which>, to: Destination) { tty: into Bytes }
    Wait(which: impl Into<Which>, until: Until) { since: plain Offset, screen: plain bool, timeout_ms: plain u64 }
    WaitMany(until: Until) {
        sessions: plain Vec<WaitTarget>, children_of: into Target, any: plain bool, screen: plain bool, timeout_ms: plain u64
    }
    WaitTarget(which: impl Into<Which>) { since: plain Offset }
}

setters! {
    Attach {
        open: plain Launch, read_only: plain bool, size: plain Size, tty: into Bytes, inside: plain SessionId,
        ssh_auth_sock: into Bytes, driver_env: plain Labels, shown_to: plain Shown
    }
    Caller { app: into String, inside: plain SessionId }
    FindConversations { kind: into String, cwd: into String, text: into String, env: into Env }
    Launch {
        cwd: into Bytes, process: plain Process, stored_env: into Env, size: plain Size, colors: into Colors,
        labels: into Labels, caller: plain Caller, workspace: into String, project: into String, view_key: into String,
        focus: plain bool, keep_exited: plain bool, parent: into Target, agent: into String, conversation: into String,
        prompt: into Bytes, discard: plain bool
    }
    List { workspace: into String, app: into String, labels: into Labels, all: plain bool }
    ListEvents { since: plain u64, app: into String, session: into Target, types: plain Vec<String>, wait: plain bool }
    Process { env: into Env, umask: plain u32, limits: into BTreeMap<String, Option<u64>>, erase: plain u8 }
    Restore {
        sessions: plain Vec<Target>, workspace: into String, caller: plain Caller, all_apps: plain bool,
        dry_run: plain bool, assume_stopped: plain bool, process: plain Process
    }
    Resync { workspace: into String }
    Shutdown { kill: plain bool }
    SyncAgents { caller: plain Caller, all_apps: plain bool }
    Undo { session: into Target, caller: plain Caller }
    Which { incarnation: plain Incarnation }
}

impl ListEvents {
    /// Begins after the log's last event.
    pub fn from_now() -> ListEvents {
        ListEvents::default().since(u64::MAX)
    }
}

#[doc(hidden)]
impl HostStatus {
    /// A host of which nothing more is known.
    pub fn new(incarnation: HostId) -> HostStatus {
        HostStatus { pid: None, version: None, incarnation, sessions: None, answering: false, standby: None }
    }
}

impl Standby {
    /// The standby with this pid.
    pub fn new(pid: u32) -> Standby {
        Standby { pid }
    }
}
