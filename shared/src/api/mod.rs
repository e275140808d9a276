//! The types of control's API: JSON-RPC 2.0, one message a line.
//!
//! Readers ignore fields that they do not know, and every enumeration but [`Liveness`] may grow.

mod agents;
mod error;
mod event;
mod operating;
mod policy;
mod requests;
mod session;

pub use agents::*;
pub use error::{Code, Error};
pub use event::Event;
pub use operating::*;
pub use policy::*;
pub use requests::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use session::*;

/// The longest line that control reads.
pub const LINE_LIMIT: usize = 16 << 20;

/// The parameters of one method.
pub trait Method: Serialize + DeserializeOwned {
    /// Its name on the wire.
    const NAME: &'static str;
    /// Whether a repeat would do something twice, unless it carries the first request's `idempotency_key`.
    const NEEDS_KEY: bool;
    /// Its result.
    type Reply: Serialize + DeserializeOwned;
}

macro_rules! methods {
    ($($name:literal $needs_key:literal $params:ty => $reply:ty;)*) => {
        $(impl Method for $params {
            const NAME: &'static str = $name;
            const NEEDS_KEY: bool = $needs_key;
            type Reply = $reply;
        })*
    };
}

methods! {
    "hello" false Hello => Greeting;
    "control.status" false GetStatus => Status;
    "control.stop" false Stop => Done;
    "control.shutdown" false Shutdown => Done;
    "host.upgrade" false UpgradeHost => HostUpgrade;
    "events.list" false ListEvents => Events;
    "session.new" true New => Session;
    "session.open" true Open => Session;
    "session.attach" true Attach => Attachment;
    "session.list" false List => Vec<Session>;
    "session.get" false Get => Session;
    "session.send" true Send => Sent;
    "session.read" false Read => Text;
    "session.snapshot" false GetSnapshot => Snapshot;
    "session.output" false GetOutput => Output;
    "session.wait" false Wait => Waited;
    "session.resize" false Resize => Session;
    "session.rename" true Rename => Session;
    "session.label" true Label => Session;
    "session.colors" false SetColors => Done;
    "session.detach" true Detach => Session;
    "session.signal" true Signal => Session;
    "session.kill" true Kill => Session;
    "session.close" true Close => Session;
    "session.undo" true Undo => Session;
    "session.queue" true Queue => Queued;
    "session.pending" true ListPending => Vec<Pending>;
    "session.reparent" true Reparent => Session;
    "session.restore" true Restore => Vec<Restored>;
    "workspace.list" false ListWorkspaces => Vec<Workspace>;
    "workspace.get" false GetWorkspace => Workspace;
    "workspace.resize" false ResizeWorkspace => Workspace;
    "workspace.resync" false Resync => Moved;
    "workspace.apply" false Apply => Applied;
    "workspace.export" false Export => Inventory;
    "barrier.begin" false BeginBarrier => Barrier;
    "barrier.end" false EndBarrier => Synced;
    "agent.sync" false SyncAgents => Synced;
    "agent.report" false Report => Done;
    "agent.find" false FindConversations => Conversations;
}
