//! agent-code's `workspace.json`. Versions 1 and 2 have tabs of splits, and version 3 has projects and lanes.

use std::collections::{HashMap, HashSet};

use ptykeep_api::{Agent, ImportFormat};

use super::inventory::directory;
use super::json::Object;
use super::source::check_version;
use super::text::excerpt;
use super::{ImportedTerminal, Inventory, Refusal, Source, TmuxTarget, Workspace};

struct Reading<'a> {
    inventory: &'a mut Inventory,
    /// Workspaces by the id of their tab or project. `None` is for the sessions that have neither.
    workspaces: HashMap<Option<String>, usize>,
    /// Terminals by their session's id.
    terminals: HashMap<String, usize>,
    /// Each child, with its parent's id and whether it has a workspace of its own.
    children: Vec<(usize, String, bool)>,
}

pub fn fits(root: &Object<'_>) -> bool {
    let mut windows = root.get("windows").objects().peekable();
    root.get("workspace").is_object()
        || (root.get("windows").is_array() && windows.peek().is_none())
        || windows.any(|window| window.has("windowId") && !window.has("tabManager") || window.has("workspace"))
}

impl Reading<'_> {
    fn add(&mut self, id: Option<String>, session: &Object<'_>, tab: Option<String>, hidden: bool) {
        let kind = session.word("kind").unwrap_or_else(|| "claude".to_owned());
        if kind == "extension-view" {
            return self.inventory.leave_out(&session.place, "it is an extension's view");
        }
        let tab = session.text("projectId").or(tab).filter(|tab| self.workspaces.contains_key(&Some(tab.clone())));
        let (has_workspace, tmux) = (tab.is_some(), session.text("tmuxName"));
        let workspace =
            *self.workspaces.entry(tab).or_insert_with(|| self.inventory.add_workspace(Workspace::default()));
        let mut terminal = ImportedTerminal {
            place: session.place.clone(),
            workspace,
            name: session.title(&["title"]),
            key: id.clone(),
            cwd: directory(session.text("cwd")),
            agent: (kind != "terminal").then(|| Agent { kind, conversation: session.text("providerSessionId") }),
            hidden,
            tmux: tmux.clone().map(TmuxTarget::Session),
            ..ImportedTerminal::default()
        };
        terminal.identify("session id", id.as_deref());
        terminal.identify("tmux session", tmux.as_deref());
        let Some(index) = self.inventory.add(terminal) else { return };
        self.terminals.extend(id.map(|id| (id, index)));
        let parent = session.text("linkedParentId").or_else(|| session.text("orchestrationParentId"));
        self.children.extend(parent.map(|parent| (index, parent, has_workspace)));
    }

    /// For sessions that are saved apart from the others, each with its own copy of the fields. One may be in both.
    fn add_apart(&mut self, record: &Object<'_>, fields: &str) {
        let id = record.text("sessionId");
        match record.get(fields).object() {
            _ if id.as_ref().is_some_and(|id| self.terminals.contains_key(id)) => {}
            Some(session) => self.add(id, &session, record.text("sourceTabId"), true),
            None => record.problem(&format!("it has no `{fields}`")),
        }
    }

    fn add_sidekicks(&mut self, parent: &Object<'_>) {
        let Some(sidekicks) = parent.get("sidekicks").object() else { return };
        sidekicks.get("records").objects().for_each(|record| self.add_apart(&record, "meta"));
    }

    fn add_window(&mut self, payload: &Object<'_>) {
        if !["tabs", "projects", "sessions"].iter().any(|key| payload.has(key)) {
            return payload.problem("it has no tabs, projects or sessions");
        }
        // By session: its tab, and the place of the leaf that shows it.
        let (mut tabs, mut leaves): (HashMap<String, String>, Vec<(String, Object<'_>)>) = Default::default();
        for tab in payload.get("tabs").objects().chain(payload.get("projects").objects()) {
            let id = tab.text("id").unwrap_or_else(|| tab.place.clone());
            let workspace = Workspace { name: tab.title(&["title"]), ..Workspace::default() };
            self.workspaces.entry(Some(id.clone())).or_insert_with(|| self.inventory.add_workspace(workspace));
            for leaf in tab.leaves("root", ["a", "b"]) {
                let Some(session) = leaf.text("sessionId") else { continue };
                tabs.entry(session.clone()).or_insert_with(|| id.clone());
                leaves.push((session, leaf));
            }
        }
        let detached = payload.get("detachedSessions").entries().filter_map(|(key, it)| Some((key, it.object()?)));
        let buried: Vec<Object<'_>> = payload.get("buried").objects().collect();
        let off_grid = detached.map(|(key, it)| it.text("sessionId").or(Some(key)).zip(it.text("projectTabId")));
        for (session, tab) in
            off_grid.chain(buried.iter().map(|it| it.text("sessionId").zip(it.text("sourceTabId")))).flatten()
        {
            tabs.entry(session).or_insert(tab);
        }
        let lanes = payload.get("stage").object().into_iter().flat_map(|stage| stage.get("lanes").objects());
        let mut shown: HashSet<String> = lanes.filter_map(|lane| lane.text("selectedSessionId")).collect();
        shown.extend(leaves.iter().map(|(session, _)| session.clone()));
        let mut listed: HashSet<String> = HashSet::new();
        for (id, session) in payload.get("sessions").entries() {
            if let Some(session) = session.object() {
                self.add(Some(id.clone()), &session, tabs.get(&id).cloned(), !shown.contains(&id));
                listed.insert(id);
            }
        }
        for (session, leaf) in leaves.iter().filter(|(session, _)| !listed.contains(session)) {
            leaf.problem(&format!("its session {} is not in `sessions`", excerpt(session)));
        }
        for record in buried.iter() {
            self.add_apart(record, "sessionMeta");
        }
        self.add_sidekicks(payload);
    }
}

pub fn read(root: &Object<'_>, _: &Source<'_>, inventory: &mut Inventory) -> Result<(), Refusal> {
    check_version(root, ImportFormat::AgentCode, 3)?;
    let (workspaces, terminals, children) = Default::default();
    let mut reading = Reading { inventory, workspaces, terminals, children };
    if root.get("windows").is_array() {
        let mut seen: HashSet<String> = HashSet::new();
        for window in root.get("windows").objects() {
            if window.text("windowId").is_some_and(|id| !seen.insert(id)) {
                window.problem("an earlier window has the same `windowId`");
            }
            match window.get("workspace").object() {
                Some(payload) => reading.add_window(&payload),
                None => window.problem("it has no `workspace`"),
            }
        }
    } else {
        let lacking = Refusal::NotThat(ImportFormat::AgentCode, "it has neither `windows` nor `workspace`");
        reading.add_window(&root.get("workspace").object().ok_or(lacking)?);
    }
    reading.add_sidekicks(root);
    for (child, parent, has_workspace) in reading.children {
        let Some(&parent) = reading.terminals.get(&parent) else { continue };
        let terminals = &mut reading.inventory.terminals;
        terminals[child].parent = Some(parent);
        if !has_workspace {
            terminals[child].workspace = terminals[parent].workspace;
        }
    }
    Ok(())
}
