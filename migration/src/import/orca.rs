//! Orca's `workspaceSession`: worktrees of tabs, each a tree of terminals. `unifiedTabs` only repeats the tabs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use ptykeep_api::{Agent, ImportFormat};

use super::json::Object;
use super::{ImportedTerminal, Inventory, Refusal, Source, Workspace};

pub fn fits(root: &Object<'_>) -> bool {
    root.has("workspaceSession") || root.has("tabsByWorktree")
}

/// The ids of each tab's leaves.
fn layouts(session: &Object<'_>) -> HashMap<String, Vec<String>> {
    let leaf_id = |leaf: &Object<'_>| {
        let id = leaf.text("leafId");
        if id.is_none() {
            leaf.problem("it has no `leafId`");
        }
        id
    };
    let layouts = session.get("terminalLayoutsByTabId").entries().filter_map(|(tab, it)| Some((tab, it.object()?)));
    layouts
        .map(|(tab, it)| (tab, it.leaves("root", ["first", "second"]).iter().filter_map(leaf_id).collect()))
        .collect()
}

/// By `TAB:LEAF`.
fn agents(session: &Object<'_>) -> BTreeMap<String, Agent> {
    let agent = |saved: Object<'_>| {
        let conversation = saved.get("providerSession").object().and_then(|provider| provider.text("id"));
        Some(Agent { kind: saved.word("agent")?, conversation })
    };
    let saved = session.get("sleepingAgentSessionsByPaneKey").entries();
    saved.filter_map(|(pane, saved)| Some((pane, agent(saved.object()?)?))).collect()
}

pub fn read(root: &Object<'_>, _: &Source<'_>, inventory: &mut Inventory) -> Result<(), Refusal> {
    let inner = root.get("workspaceSession").object();
    let session = inner.as_ref().unwrap_or(root);
    if inner.is_none() && !root.has("tabsByWorktree") {
        return Err(Refusal::NotThat(ImportFormat::Orca, "it has no object `workspaceSession`"));
    }
    let (mut layouts, agents) = (layouts(session), agents(session));
    let closed: HashSet<String> =
        session.get("closedTerminalTabTombstonesByTabId").entries().map(|(id, _)| id).collect();
    // A tab that is listed again has the same leaves, of which one is enough to show the repeat.
    let mut leaves_of =
        |tab: &String| layouts.get_mut(tab).map(|all| std::mem::replace(all, all[..all.len().min(1)].to_vec()));
    for (worktree, tabs) in session.get("tabsByWorktree").entries() {
        let path = worktree.split_once("::").map_or(worktree.as_str(), |(_, path)| path);
        let path = path.rsplit_once("::workspace:").map_or(path, |(path, _)| path);
        let workspace = inventory.add_workspace(Workspace { root: Some(path.to_owned()), ..Workspace::default() });
        for tab in tabs.objects() {
            let id = tab.text("id");
            if id.as_ref().is_some_and(|id| closed.contains(id)) {
                inventory.leave_out(&tab.place, "it is a closed tab");
                continue;
            }
            let cwd = tab.text("startupCwd").map_or_else(|| path.into(), |cwd| Path::new(path).join(cwd));
            let name = tab.title(&["customTitle", "title"]);
            let leaves = id.as_ref().and_then(&mut leaves_of).filter(|leaves| !leaves.is_empty());
            // A tab that was never split may have no layout, and then its one pane's key is not known.
            let is_whole = leaves.is_none();
            for (number, leaf) in leaves.unwrap_or_else(|| vec![String::new()]).into_iter().enumerate() {
                let key = id.as_ref().map(|id| format!("{id}:{leaf}"));
                let agent = key.as_ref().and_then(|key| {
                    let (pane, agent) = agents.range::<String, _>(key..).next()?;
                    (pane == key || (is_whole && pane.starts_with(key))).then(|| agent.clone())
                });
                let place = if number == 0 { tab.place.clone() } else { format!("{}, pane {}", tab.place, number + 1) };
                let (name, cwd) = (name.clone(), Some(cwd.clone().into()));
                let mut terminal =
                    ImportedTerminal { place, workspace, name, cwd, agent, ..ImportedTerminal::default() };
                terminal.identify("tab and leaf", key.as_deref());
                inventory.add(ImportedTerminal { key, ..terminal });
            }
        }
    }
    Ok(())
}
