//! The registries of tmux-router and agent-doc: a pane for each document. A `session_id` there is no agent's.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use super::inventory::directory;
use super::json::Object;
use super::{ImportedTerminal, Inventory, Refusal, Source, TmuxTarget, Workspace};

pub fn fits(root: &Object<'_>) -> bool {
    let mut entries = root.entries().filter_map(|(_, entry)| entry.object());
    entries.any(|entry| entry.text("pane").is_some_and(|pane| pane.starts_with('%')))
}

/// Seconds since 1970, from a number of them or of milliseconds, or from RFC 3339 with any offset.
fn seconds(time: &str) -> Option<f64> {
    if let Ok(number) = time.parse::<f64>() {
        return Some(if number > 1e11 { number / 1000.0 } else { number });
    }
    let (local, zone) = time.rfind(['+', '-']).filter(|&at| at > 10).map_or((time, ""), |at| time.split_at(at));
    let hours_and_minutes: f64 = if zone.is_empty() { 0.0 } else { zone.replace(':', "").parse().ok()? };
    let offset = (hours_and_minutes / 100.0).trunc() * 3600.0 + hours_and_minutes % 100.0 * 60.0;
    let local = humantime::parse_rfc3339_weak(Some(local).filter(|local| local.is_ascii())?).ok()?;
    Some(local.duration_since(UNIX_EPOCH).ok()?.as_secs_f64() - offset)
}

fn document_in(folder: &Path, document: &str) -> String {
    folder.join(document).components().collect::<PathBuf>().to_string_lossy().into_owned()
}

pub fn read(root: &Object<'_>, source: &Source<'_>, inventory: &mut Inventory) -> Result<(), Refusal> {
    let folder = source.path.parent().unwrap_or(source.path);
    let is_tools_own = folder.ends_with(".agent-doc") || folder.ends_with(".tmux-router");
    let project = if is_tools_own { folder.parent().unwrap_or(source.path) } else { source.path };
    let mut workspaces: HashMap<Option<String>, usize> = HashMap::new();
    // By document: when its newest entry started, and that entry.
    let mut newest: HashMap<String, (f64, usize)> = HashMap::new();
    for (key, entry) in root.entries().filter(|(_, entry)| entry.is_object()) {
        let Some(entry) = entry.object() else { continue };
        if !["pane", "pid", "cwd", "started", "file"].iter().any(|key| entry.has(key)) {
            continue;
        }
        let Some(pane) = entry.text("pane").and_then(|pane| pane.strip_prefix('%')?.parse().ok()) else {
            entry.problem("it has no `pane` like %3");
            continue;
        };
        let (document, cwd) = (entry.text("file").unwrap_or_else(|| key.to_owned()), entry.text("cwd"));
        let workspace = Workspace { root: cwd.clone(), ..Workspace::default() };
        let started = entry.text("started").and_then(|time| seconds(time.trim()));
        let mut terminal = ImportedTerminal {
            place: entry.place.clone(),
            workspace: *workspaces.entry(cwd.clone()).or_insert_with(|| inventory.add_workspace(workspace)),
            name: Some(document.clone()),
            key: Some(key.to_owned()),
            cwd: directory(cwd.clone()),
            tmux: Some(TmuxTarget::Pane(pane)),
            placed_at: started.map(|seconds| seconds as u64),
            ..ImportedTerminal::default()
        };
        // One entry may give the whole path of a document, and another only the part below the project.
        let mut paths: Vec<String> = vec![document_in(project, &document)];
        paths.extend(cwd.map(|cwd| document_in(Path::new(&cwd), &document)));
        for path in paths.iter() {
            terminal.identify("document", Some(path));
        }
        let Some(index) = inventory.add(terminal) else { break };
        let started = started.unwrap_or(0.0);
        for path in paths {
            let best = newest.entry(path).or_insert((started, index));
            if started > best.0 {
                *best = (started, index);
            }
        }
    }
    for (index, terminal) in inventory.terminals.iter_mut().enumerate() {
        let is_newest = terminal.identities.iter().all(|(_, path)| newest.get(path).is_some_and(|it| it.1 == index));
        terminal.preferred = is_newest.then_some("it started last");
    }
    if inventory.terminals.is_empty() && root.entries().next().is_some() {
        let format = ptykeep_api::ImportFormat::TmuxRouter;
        return Err(Refusal::NotThat(format, "none of its values has a `pane` like %3"));
    }
    Ok(())
}
