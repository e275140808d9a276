//! cmux's session file: windows of workspaces of panels.

use ptykeep_api::{Agent, ImportFormat};

use super::inventory::directory;
use super::json::Object;
use super::{ImportedTerminal, Inventory, Refusal, Source, Workspace};

pub fn fits(root: &Object<'_>) -> bool {
    let mut windows = root.get("windows").objects().peekable();
    (root.get("windows").is_array() && windows.peek().is_none()) || windows.any(|window| window.has("tabManager"))
}

/// Gives the terminal, or why the panel is left out.
fn terminal(panel: &Object<'_>, root: Option<&String>, is_remote: bool) -> Result<ImportedTerminal, &'static str> {
    let state = panel.get("terminal").object();
    if panel.word("type").map_or(state.is_none(), |kind| kind != "terminal") {
        return Err("it is not a terminal");
    }
    let flag = |key: &str| state.as_ref()?.flag(key);
    if flag("isRemoteTerminal").unwrap_or(is_remote) {
        return Err("it is a remote terminal");
    }
    // cmux saves some live agents with `wasAgentRunning: false`, so that is no reason to drop a conversation.
    let saved = state.as_ref().and_then(|it| it.get("agent").object().or_else(|| it.get("resumeBinding").object()));
    let agent = |saved: &Object<'_>| {
        let kind = saved.word("kind");
        if kind.is_none() {
            saved.problem("it has no `kind`");
        }
        Some(Agent { kind: kind?, conversation: saved.text("sessionId").or_else(|| saved.text("checkpointId")) })
    };
    let cwd = saved.iter().chain(&state).find_map(|it| it.text("workingDirectory").or_else(|| it.text("cwd")));
    let mut terminal = ImportedTerminal {
        place: panel.place.clone(),
        name: panel.title(&["customTitle", "title"]),
        cwd: directory(cwd.or_else(|| panel.text("directory")).or_else(|| root.cloned())),
        agent: saved.as_ref().and_then(agent),
        ..ImportedTerminal::default()
    };
    let key = panel.text("id");
    terminal.identify("panel id", key.as_deref());
    Ok(ImportedTerminal { key, ..terminal })
}

pub fn read(root: &Object<'_>, _: &Source<'_>, inventory: &mut Inventory) -> Result<(), Refusal> {
    if !root.get("windows").is_array() {
        return Err(Refusal::NotThat(ImportFormat::Cmux, "it has no array `windows`"));
    }
    for window in root.get("windows").objects() {
        let Some(tabs) = window.get("tabManager").object() else {
            window.problem("it has no `tabManager`");
            continue;
        };
        for saved in tabs.get("workspaces").objects() {
            let (name, root) = (saved.title(&["customTitle", "processTitle"]), saved.text("currentDirectory"));
            let workspace = inventory.add_workspace(Workspace { name, project: None, root: root.clone() });
            let remote = saved.get("remote");
            let is_remote = remote.is_object() || (!remote.is_null() && saved.flag("remote") != Some(false));
            for panel in saved.get("panels").objects() {
                match terminal(&panel, root.as_ref(), is_remote) {
                    Ok(terminal) => drop(inventory.add(ImportedTerminal { workspace, ..terminal })),
                    Err(why) => inventory.leave_out(&panel.place, why),
                }
            }
        }
    }
    Ok(())
}
