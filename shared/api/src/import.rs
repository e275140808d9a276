//! Bringing terminals over from other tools.

use std::collections::BTreeMap;
use std::fmt;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;
use serde::{Deserialize, Serialize};

use super::Agent;
use crate::name::Name;

/// What an import can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum ImportFormat {
    /// TermCanvas's folder.
    Termcanvas,
    /// agent-code's `workspace.json`, versions 1 to 3.
    AgentCode,
    /// cmux's session file.
    Cmux,
    /// Orca's `orca-data.json` or `profile-state.db`.
    Orca,
    /// The registry of tmux-router or agent-doc.
    TmuxRouter,
    /// A save of tmux-resurrect.
    Resurrect,
    /// The socket of a running tmux server.
    Tmux,
}

impl ImportFormat {
    /// Every format.
    pub const ALL: &[ImportFormat] =
        &[Self::Termcanvas, Self::AgentCode, Self::Cmux, Self::Orca, Self::TmuxRouter, Self::Resurrect, Self::Tmux];

    /// Its name in JSON and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Termcanvas => "termcanvas",
            Self::AgentCode => "agent-code",
            Self::Cmux => "cmux",
            Self::Orca => "orca",
            Self::TmuxRouter => "tmux-router",
            Self::Resurrect => "resurrect",
            Self::Tmux => "tmux",
        }
    }
}

impl fmt::Display for ImportFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Records another tool's terminals as sessions, in one step. It changes no file of that tool, and starts and kills
/// nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Import {
    /// The absolute path of the tool's file or folder, or of a tmux server's socket, on control's machine.
    pub path: Bytes,
    /// By default the content tells.
    #[serde(default)]
    pub from: Option<ImportFormat>,
    /// The absolute path of the socket of the tmux server that holds the file's terminals.
    #[serde(default)]
    pub tmux_socket: Option<Bytes>,
    /// The app that gets the sessions; by default `cli`.
    #[serde(default)]
    pub app: Option<String>,
    /// Only tells what would come over.
    #[serde(default)]
    pub dry_run: bool,
    /// The caller's `PATH`, which finds tmux, and its `HOME` and `SHELL`, for terminals that name none.
    #[serde(default)]
    pub env: BTreeMap<String, Bytes>,
}

/// What becomes of one entry of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub enum ImportOutcome {
    /// It is a new session.
    Imported,
    /// It has a session already.
    Known,
    /// Another entry is the same terminal.
    Duplicate,
    /// It is no terminal that could run here.
    LeftOut,
    /// An outcome that this build does not know.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Other,
}

/// One entry of a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct ImportEntry {
    /// Where the source has it: a line, a path in JSON or a pane.
    pub place: String,
    /// What becomes of it.
    pub outcome: ImportOutcome,
    /// Why, unless it is simply imported.
    pub reason: Option<String>,
    /// It is known, and this import changes its record.
    pub updated: bool,
    /// The session that stands for it, once there is one.
    pub id: Option<SessionId>,
    /// That session's name.
    pub name: Option<Name>,
    /// That session's workspace.
    pub workspace: Option<String>,
    /// That session's directory.
    pub cwd: Option<String>,
    /// That session's agent.
    pub agent: Option<Agent>,
}

/// What an import has done, or would do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(not(feature = "internal"), non_exhaustive)]
pub struct Imported {
    /// What the source is: the name of an [`ImportFormat`], perhaps of a newer one.
    pub format: String,
    /// How many terminals it lists: the sum of the next three.
    pub read: u32,
    /// How many of them are new sessions.
    pub imported: u32,
    /// How many have a session already.
    pub known: u32,
    /// How many repeat another.
    pub duplicates: u32,
    /// How many further entries are no terminals that could run here.
    pub left_out: u32,
    /// Whether all of the source could be read.
    pub complete: bool,
    /// What could not, each with its place, and whatever else the caller should know.
    pub warnings: Vec<String>,
    /// The terminals in the source's order, and then what is left out.
    pub entries: Vec<ImportEntry>,
}
