//! The types of control's API: JSON-RPC 2.0, one message a line.
//!
//! Readers ignore fields that they do not know, and every enumeration but [`Liveness`] may grow. So no type here but that
//! one can be written out or matched in full: make a request with its `new` or `default`, and set the rest by
//! chained methods or through its fields.

mod activity;
mod agents;
mod backup;
mod constructors;
mod daily;
mod error;
#[doc(hidden)]
pub mod escape;
mod event;
#[doc(hidden)]
pub mod event_data;
mod import;
#[doc(hidden)]
pub mod keys;
#[doc(hidden)]
pub mod limits;
mod method;
#[doc(hidden)]
pub mod name;
mod operating;
mod policy;
#[doc(hidden)]
pub mod reason;
mod requests;
#[cfg(feature = "schema")]
mod schema;
mod session;
#[doc(hidden)]
pub mod signal;
mod stdio;
mod view;
mod wait;
mod warning;
mod which;

pub use activity::*;
pub use agents::*;
pub use backup::*;
pub use daily::*;
pub use error::{Code, Error};
pub use event::Event;
pub use import::*;
pub use method::{Kind, Method, Notification};
pub use operating::*;
pub use policy::*;
pub use requests::*;
pub use session::*;
pub use stdio::*;
pub use view::{Rect, View};
pub use wait::*;
pub use warning::{Warning, WarningKind};
pub use which::{Caller, Which};

/// The longest line that control reads.
#[doc(hidden)]
pub const LINE_LIMIT: usize = crate::limits::REQUEST_SIZE.most;

macro_rules! methods {
    ($($name:literal $kind:ident $params:ty => $reply:ty;)*) => {
        $(impl method::sealed::Sealed for $params {})*

        $(impl Method for $params {
            const NAME: &'static str = $name;
            const KIND: Kind = Kind::$kind;
            type Reply = $reply;
        })*

        /// Every method that this build knows.
        #[doc(hidden)]
        pub const METHODS: &[(&str, Kind)] = &[$(($name, Kind::$kind)),*];

        #[cfg(feature = "schema")]
        fn describe_methods(document: &mut schema::Document) {
            $(document.method::<$params>();)*
        }

        /// The JSON schema of a method's parameters, without references.
        #[cfg(feature = "schema")]
        pub fn parameters_of(method: &str) -> Option<serde_json::Value> {
            match method {
                $($name => Some(schema::inlined::<$params>()),)*
                _ => None,
            }
        }
    };
}

macro_rules! notifications {
    ($($name:literal $params:ty;)*) => {
        $(impl Notification for $params {
            const NAME: &'static str = $name;
        })*

        #[cfg(feature = "schema")]
        fn describe_notifications(document: &mut schema::Document) {
            $(document.notification::<$params>();)*
        }
    };
}

methods! {
    "hello" Reads Hello => Greeting;
    "control.status" Reads GetStatus => Status;
    "control.stop" Changes Stop => Done;
    "control.shutdown" Changes Shutdown => Done;
    "host.add" Changes AddHost => Done;
    "host.upgrade" Changes UpgradeHost => HostUpgrade;
    "backup.save" Changes SaveBackup => Backup;
    "backup.load" Changes LoadBackup => Backup;
    "events.list" Reads ListEvents => Events;
    "session.new" Changes New => Session;
    "session.open" Changes Open => Session;
    "session.attach" Changes Attach => Attachment;
    "session.list" Reads List => Vec<Session>;
    "session.get" Reads Get => Session;
    "session.send" Changes Send => Sent;
    "session.read" Reads Read => Text;
    "session.rows" Reads GetRows => Rows;
    "session.run" Changes Run => Ran;
    "session.grep" Reads Grep => Matches;
    "session.restart" Changes RestartSession => Session;
    "session.sleep" Changes Sleep => Session;
    "session.switch" Changes Switch => Done;
    "session.await_switch" Reads AwaitSwitch => Destination;
    "session.driver_env" Reads GetDriverEnv => DriverEnv;
    "session.snapshot" Reads GetSnapshot => Snapshot;
    "session.output" Reads GetOutput => Output;
    "session.wait" Reads Wait => Waited;
    "session.wait_many" Reads WaitMany => WaitedMany;
    "session.seen" Changes Seen => Session;
    "session.resize" Changes Resize => Session;
    "session.rename" Changes Rename => Session;
    "session.label" Changes Label => Session;
    "session.colors" Changes SetColors => Done;
    "session.detach" Changes Detach => Session;
    "session.signal" Changes Signal => Session;
    "session.kill" Changes Kill => Session;
    "session.close" Changes Close => Session;
    "session.undo" Changes Undo => Session;
    "session.queue" Changes Queue => Queued;
    "session.pending" Changes ListPending => Vec<Pending>;
    "session.reparent" Changes Reparent => Session;
    "session.restore" Changes Restore => Vec<Restored>;
    "session.import" Changes Import => Imported;
    "session.focus" Changes Focus => Session;
    "workspace.list" Reads ListWorkspaces => Vec<Workspace>;
    "workspace.get" Reads GetWorkspace => Workspace;
    "workspace.resize" Changes ResizeWorkspace => Workspace;
    "workspace.resync" Changes Resync => Moved;
    "workspace.apply" Changes Apply => Applied;
    "workspace.export" Reads Export => Inventory;
    "barrier.begin" Changes BeginBarrier => Barrier;
    "barrier.end" Changes EndBarrier => Synced;
    "agent.sync" Changes SyncAgents => Synced;
    "agent.report" Changes Report => Done;
    "agent.state" Changes ReportState => Done;
    "agent.find" Reads FindConversations => Conversations;
    "events.subscribe" Stdio Subscribe => Subscription;
    "events.unsubscribe" Stdio Unsubscribe => Done;
    "terminal.attach" Stdio AttachTerminal => AttachedTerminal;
    "terminal.write" Stdio WriteTerminal => Done;
    "terminal.resize" Stdio ResizeTerminal => Done;
    "terminal.pause" Stdio PauseTerminal => Done;
    "terminal.detach" Stdio DetachTerminal => Done;
    "control.start" Stdio Start => Done;
    "control.restart" Stdio Restart => Done;
    "installation.upgrade" Stdio Upgrade => Upgraded;
    "installation.logs" Stdio ListLogs => Vec<LogLine>;
}

notifications! {
    "events.event" EventNotice;
    "events.gap" EventsGap;
    "events.ended" EventsEnded;
    "terminal.snapshot" TerminalSnapshot;
    "terminal.output" TerminalOutput;
    "terminal.size" TerminalSize;
    "terminal.gap" TerminalGap;
    "terminal.doubt" TerminalDoubt;
    "terminal.ended" TerminalEnded;
}

/// The whole API as an OpenRPC document.
#[cfg(feature = "schema")]
#[doc(hidden)]
pub fn openrpc(version: &str) -> serde_json::Value {
    schema::openrpc(version, |document| {
        describe_methods(document);
        describe_notifications(document);
    })
}
