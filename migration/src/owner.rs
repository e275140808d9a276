//! Who holds a session's terminal, and where an imported session came from.

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::HostId;
use ptykeep_shared::sys::ProcessId;
use serde::{Deserialize, Serialize};

use crate::unknown::Unknown;

/// The owner of one incarnation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Owner {
    /// A host of this installation.
    Host(HostId),
    /// Anybody else, whose processes are never signalled.
    Foreign(Box<Foreign>),
}

/// An owner that is no host of this installation. Only one with a `pane` can be asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Foreign {
    /// `tool`, `tmux` or `installation`. It is text, so that a later release's kind is written back.
    pub kind: String,
    /// For people: the tool, the server's socket or the installation.
    pub name: String,
    /// Where in tmux the terminal is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pane: Option<Pane>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// One run of a tmux server, in the boot of the incarnation that names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Server {
    /// Its process. Another one at the same socket is another server.
    pub process: ProcessId,
    /// Where it listens.
    pub socket: Bytes,
    /// The `tmux` that it is asked with.
    pub program: Bytes,
}

/// A pane of a tmux server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    /// That server.
    pub server: Server,
    /// The number in its id, `%N`, which a server never gives twice.
    pub id: u32,
    /// The process that tmux started in it.
    #[serde(default)]
    pub process: Option<ProcessId>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

/// What a later import knows a session by. It outlasts a restore.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// The hash of each identity that its source gave it.
    pub keys: Vec<String>,
    /// Kept as found.
    #[serde(flatten)]
    pub unknown: Unknown,
}

const INSTALLATION: &str = "installation";

impl Owner {
    fn foreign(kind: &str, name: &str, pane: Option<Pane>) -> Owner {
        Owner::Foreign(Box::new(Foreign {
            kind: kind.to_owned(),
            name: name.to_owned(),
            pane,
            unknown: Unknown::new(),
        }))
    }

    /// The tool whose saved state listed the session.
    pub fn tool(name: &str) -> Owner {
        Owner::foreign("tool", name, None)
    }

    /// The tmux server that has the pane.
    pub fn tmux(pane: Pane) -> Owner {
        Owner::foreign("tmux", &pane.server.socket.lossy(), Some(pane))
    }

    /// Another installation, on the machine of the incarnation's boot.
    pub fn installation(name: &str) -> Owner {
        Owner::foreign(INSTALLATION, name, None)
    }
}

impl PartialEq<HostId> for Owner {
    fn eq(&self, host: &HostId) -> bool {
        matches!(self, Owner::Host(own) if own == host)
    }
}

impl Foreign {
    /// Whether it is another ptykeep, whose sessions come with their history.
    pub fn is_installation(&self) -> bool {
        self.kind == INSTALLATION
    }
}
