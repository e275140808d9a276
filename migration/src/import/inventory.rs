//! What a source says, in terms that are no tool's own. Its texts are as found, and not yet fit to be names.

use std::collections::HashMap;

use ptykeep_api::limits;
use ptykeep_api::{Agent, Exit, ImportFormat};
use ptykeep_shared::bytes::Bytes;

use super::Refusal;

/// An import is one step of control, during which it does nothing else.
pub const MOST_TERMINALS: usize = limits::IMPORT_ENTRIES.most;

/// All that a source lists.
#[derive(Debug, PartialEq)]
pub struct Inventory {
    /// Its format.
    pub format: ImportFormat,
    /// Its workspaces. Two of one name are still two.
    pub workspaces: Vec<Workspace>,
    /// Its terminals, with their repeats.
    pub terminals: Vec<ImportedTerminal>,
    /// The place of each entry that is no terminal which could run here, and why.
    pub left_out: Vec<(String, &'static str)>,
    /// What could not be read, each with its place.
    pub problems: Vec<String>,
    /// What else a user should know.
    pub warnings: Vec<String>,
    /// How many terminals without an identity have looked each way.
    lookalikes: HashMap<String, usize>,
    /// There was more than these lists hold.
    overflowed: bool,
}

/// A canvas, tab, worktree or tmux session.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workspace {
    /// Its name or title.
    pub name: Option<String>,
    /// Its project tag.
    pub project: Option<String>,
    /// Its root folder.
    pub root: Option<String>,
}

/// One mention of a terminal.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ImportedTerminal {
    /// Where the source has it.
    pub place: String,
    /// Its workspace's index.
    pub workspace: usize,
    /// Its name or title.
    pub name: Option<String>,
    /// The tool's own id for it.
    pub key: Option<String>,
    /// What only mentions of this terminal have, in this import or a later one: what that is called, and its value.
    pub identities: Vec<(&'static str, String)>,
    /// Why this mention is better than others of its terminal.
    pub preferred: Option<&'static str>,
    /// Its project tag.
    pub project: Option<String>,
    /// Its directory.
    pub cwd: Option<Bytes>,
    /// What it ran, unless that was a shell or an agent.
    pub command: Option<Command>,
    /// Its agent.
    pub agent: Option<Agent>,
    /// Its parent's index.
    pub parent: Option<usize>,
    /// The tool did not show it.
    pub hidden: bool,
    /// Where tmux has it.
    pub tmux: Option<TmuxTarget>,
    /// When it was put there, in seconds since 1970. A server that began later does not have it.
    pub placed_at: Option<u64>,
    /// The tool saw it end.
    pub exit: Option<Exit>,
}

/// A saved command.
#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// As it would be typed.
    Line(String),
    /// As it was executed.
    Words(Vec<Bytes>),
}

/// How a source points into a tmux server.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TmuxTarget {
    /// The first pane of the session with this name.
    Session(String),
    /// A session's name, a window's index and a pane's.
    Position(String, u32, u32),
    /// The pane `%N`.
    Pane(u32),
}

impl ImportedTerminal {
    /// Gives it an identity, if there is a value.
    pub(super) fn identify(&mut self, what: &'static str, value: Option<&str>) {
        self.identities.extend(value.map(|value| (what, value.to_owned())));
    }
}

pub(super) fn directory(text: Option<String>) -> Option<Bytes> {
    text.map(|text| Bytes(text.into_bytes()))
}

impl Inventory {
    /// An empty one.
    pub fn new(format: ImportFormat) -> Inventory {
        let (workspaces, terminals, left_out, problems, warnings, lookalikes, overflowed) = Default::default();
        Inventory { format, workspaces, terminals, left_out, problems, warnings, lookalikes, overflowed }
    }

    /// Gives its index.
    pub fn add_workspace(&mut self, workspace: Workspace) -> usize {
        self.overflowed |= self.workspaces.len() == MOST_TERMINALS;
        self.workspaces.extend((!self.overflowed).then_some(workspace));
        self.workspaces.len().saturating_sub(1)
    }

    /// Gives its index. One without an identity gets one that joins it to no other, and finds it at a later import.
    pub fn add(&mut self, mut terminal: ImportedTerminal) -> Option<usize> {
        self.overflowed |= self.terminals.len() == MOST_TERMINALS;
        if self.overflowed {
            return None;
        }
        if terminal.identities.is_empty() {
            let workspace = self.workspaces.get(terminal.workspace).and_then(|it| it.name.as_ref());
            let looks = format!("{:?}", (workspace, &terminal.name, terminal.cwd.as_ref().map(Bytes::lossy)));
            let count = self.lookalikes.entry(looks.clone()).or_default();
            *count += 1;
            terminal.identities.push(("looks", format!("{looks} {count}")));
        }
        self.terminals.push(terminal);
        Some(self.terminals.len() - 1)
    }

    pub(super) fn leave_out(&mut self, place: &str, why: &'static str) {
        self.overflowed |= self.left_out.len() == MOST_TERMINALS;
        self.left_out.extend((!self.overflowed).then(|| (place.to_owned(), why)));
    }

    /// Names the terminals of tmux panes: after the session if it has one pane, and else as tmux does.
    pub fn name_pane(session: &str, (window, pane): (u32, u32), panes_in_session: usize) -> String {
        if panes_in_session == 1 { session.to_owned() } else { format!("{session}:{window}.{pane}") }
    }

    /// Refuses one that is too large, or of which nothing but faults is left.
    pub fn check(&self) -> Result<(), Refusal> {
        match self.problems.first() {
            _ if self.overflowed => {
                Err(Refusal::TooLarge(format!("it has too many entries {}", limits::IMPORT_ENTRIES)))
            }
            Some(problem) if self.terminals.is_empty() => Err(Refusal::Unreadable(problem.clone())),
            _ => Ok(()),
        }
    }
}
