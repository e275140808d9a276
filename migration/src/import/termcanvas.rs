//! TermCanvas: canvases of nodes in `app-session.json`, and their agents in the database of agentmux.

use std::collections::{HashMap, HashSet};

use ptykeep_api::{Agent, Cause, Exit, ImportFormat};
use serde::Deserialize;

use super::inventory::directory;
use super::json::{Document, Object};
use super::source::check_version;
use super::{Command, ImportedTerminal, Inventory, MOST_TERMINALS, Refusal, Source, TmuxTarget, Workspace};

const DATABASE: &str = "agentmux.db";

/// A project, if there is one, and an agent's name in it.
type AgentName = (Option<String>, String);

/// What agentmux knows of a terminal.
struct Row {
    place: String,
    name: Option<String>,
    project: Option<String>,
    tmux: Option<String>,
    workdir: Option<String>,
    agent: Option<Agent>,
    command: Option<String>,
    parent: Option<String>,
}

#[derive(Default)]
struct Rows {
    all: Vec<Row>,
    by_tmux: HashMap<String, usize>,
    by_name: HashMap<AgentName, usize>,
}

pub fn fits(root: &Object<'_>) -> bool {
    root.has("canvases")
}

fn row(row: &Object<'_>) -> Row {
    #[derive(Deserialize)]
    struct Metadata {
        parent_agent: Option<String>,
    }
    let metadata = row.get("metadata_json");
    let parse = |text: String| {
        let parsed = serde_json::from_str::<Option<Metadata>>(&text);
        parsed.inspect_err(|_| metadata.problem("it is unreadable, so the parent is not known")).ok()??.parent_agent
    };
    let harness = row.word("harness").unwrap_or_else(|| "shell".to_owned());
    Row {
        place: row.place.clone(),
        name: row.text("name"),
        project: row.text("project"),
        tmux: row.text("tmux_session"),
        workdir: row.text("workdir"),
        command: if harness == "custom" { row.text("command_text") } else { None },
        agent: (!["shell", "custom"].contains(&harness.as_str()))
            .then(|| Agent { kind: harness, conversation: row.text("external_session_id") }),
        parent: metadata.long_text().and_then(parse).filter(|name| (1..=4096).contains(&name.len())),
    }
}

impl Rows {
    fn read(json: &[u8], inventory: &mut Inventory) -> Result<Rows, Refusal> {
        let text = String::from_utf8_lossy(json);
        let document = Document::parse(&text)?;
        let all = document.root(&format!("{DATABASE} sessions")).objects().take(MOST_TERMINALS + 1).map(|it| row(&it));
        let mut rows = Rows { all: all.collect(), ..Rows::default() };
        for (index, row) in rows.all.iter().enumerate() {
            rows.by_tmux.extend(row.tmux.clone().map(|tmux| (tmux, index)));
            rows.by_name.extend(row.name.clone().map(|name| ((row.project.clone(), name), index)));
        }
        inventory.problems.extend(document.take_problems()?);
        Ok(rows)
    }

    /// Old files have no projects.
    fn named(&self, (project, name): AgentName) -> Option<usize> {
        self.by_name.get(&(project, name.clone())).or_else(|| self.by_name.get(&(None, name))).copied()
    }
}

/// Gives the index of its row too.
fn terminal(node: &Object<'_>, canvas: &Workspace, rows: &Rows) -> (ImportedTerminal, Option<usize>) {
    let (key, saved_tmux, name) =
        (node.text("sessionKey"), node.text("tmuxSessionName"), node.text("managedAgentName"));
    let (own_project, canonical) =
        (node.text("managedProjectTag"), key.as_ref().map(|key| format!("termcanvas-{key}")));
    let (project, tmux) = (own_project.clone().or(canvas.project.clone()), saved_tmux.clone().or(canonical.clone()));
    let by_tmux = tmux.as_ref().and_then(|tmux| rows.by_tmux.get(tmux).copied());
    let index = by_tmux.or_else(|| rows.named((project.clone(), name.clone()?)));
    let row = index.map(|index| &rows.all[index]);
    let code = || node.text("exitCode")?.parse().ok();
    let mut terminal = ImportedTerminal {
        place: node.place.clone(),
        name: name.clone().or_else(|| node.title(&["title"])).or_else(|| row?.name.clone()),
        preferred: (saved_tmux.is_some() && saved_tmux == canonical).then_some("it has the canonical tmux name"),
        project: own_project.or_else(|| row?.project.clone()),
        // An agent is resumed where it was started, and a shell comes back where it was last.
        cwd: directory(
            row.filter(|row| row.agent.is_some())
                .and_then(|row| row.workdir.clone())
                .or_else(|| node.text("cwd"))
                .or_else(|| row?.workdir.clone()),
        ),
        command: row.and_then(|row| row.command.clone()).map(Command::Line),
        agent: row.and_then(|row| row.agent.clone()),
        tmux: saved_tmux.or_else(|| row?.tmux.clone()).or(canonical).map(TmuxTarget::Session),
        exit: (node.flag("isExited") == Some(true)).then(|| Exit {
            cause: Cause::Reported,
            code: code(),
            signal: None,
        }),
        ..ImportedTerminal::default()
    };
    terminal.identify("session key", key.as_deref());
    terminal.identify("tmux session", tmux.as_deref());
    let agent_name = project.zip(name).map(|pair| format!("{pair:?}"));
    terminal.identify("project and agent name", agent_name.as_deref());
    (ImportedTerminal { key, ..terminal }, index)
}

pub fn read(root: &Object<'_>, source: &Source<'_>, inventory: &mut Inventory) -> Result<(), Refusal> {
    check_version(root, ImportFormat::Termcanvas, 2)?;
    if !root.get("canvases").is_array() {
        return Err(Refusal::NotThat(ImportFormat::Termcanvas, "it has no array `canvases`"));
    }
    let lacking = "so agents, conversations and parents are not known";
    let rows = match (source.agentmux)() {
        Some(Ok(json)) => Rows::read(&json, inventory)?,
        Some(Err(why)) => {
            inventory.problems.push(format!("{DATABASE}: {why}, {lacking}"));
            Rows::default()
        }
        None => {
            inventory.warnings.push(format!("there is no agentmux/{DATABASE} beside it, {lacking}"));
            Rows::default()
        }
    };
    // Each terminal that has a row, with that row.
    let mut joined: Vec<(usize, usize)> = Vec::new();
    for canvas in root.get("canvases").objects() {
        let root = canvas.get("workspace").object().and_then(|workspace| workspace.text("rootPath"));
        let workspace = Workspace { name: canvas.title(&["name"]), project: canvas.text("agentProjectTag"), root };
        let index = inventory.add_workspace(workspace.clone());
        for node in canvas.get("terminalNodes").objects() {
            let (terminal, row) = terminal(&node, &workspace, &rows);
            joined.extend(inventory.add(ImportedTerminal { workspace: index, ..terminal }).zip(row));
        }
    }
    let terminal_of: HashMap<usize, usize> = joined.iter().rev().map(|&(terminal, row)| (row, terminal)).collect();
    for &(terminal, row) in &joined {
        let Row { project, parent, .. } = &rows.all[row];
        let own = &inventory.terminals[terminal];
        let project =
            project.as_ref().or(own.project.as_ref()).or(inventory.workspaces[own.workspace].project.as_ref());
        let parent = parent.clone().and_then(|name| rows.named((project.cloned(), name)));
        inventory.terminals[terminal].parent = parent.and_then(|row| terminal_of.get(&row).copied());
    }
    let used: HashSet<usize> = terminal_of.into_keys().collect();
    for (_, row) in rows.all.iter().enumerate().filter(|(index, _)| !used.contains(index)) {
        inventory.leave_out(&row.place, "no canvas has a node for this agent");
    }
    Ok(())
}
