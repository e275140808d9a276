//! The commands about views, workspaces, lineage and queued input.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use ptykeep_client::api::{self, Applied, Branch, Code, Pending, Session, View, Workspace};
use ptykeep_shared::ids::SessionId;

use super::args::CallerArgs;
use super::context::Context;
use super::doing::Doing;
use super::policy_args::{BarrierCommand, PolicyCommand, WorkspaceCommand};
use super::{agents, display, restore, sessions, table};
use crate::quoting::printable;

pub fn run(context: &mut Context, command: PolicyCommand) -> anyhow::Result<u8> {
    match command {
        PolicyCommand::Restore(args) => return restore::restore(context, args),
        PolicyCommand::Import(args) => super::import::import(context, args),
        PolicyCommand::Close { which, app } => {
            let session = context.client.call(&api::Close {
                which: which.into(),
                caller: CallerArgs { app }.into(),
                discard: false,
            })?;
            context.print(&session, |session| format!("{}: {}", session.name, session.retention))
        }
        PolicyCommand::Undo { session, caller } => {
            sessions::briefly(context, &api::Undo { session, caller: caller.into() })
        }
        PolicyCommand::Pending { which, cancel, requeue } => {
            let queue = context.client.call(&api::ListPending { which: which.into(), cancel, requeue })?;
            context.print(&queue, |queue| pending(queue))
        }
        PolicyCommand::Tree => {
            let roots = branches(context.client.call(&api::List::default())?);
            context.print(&roots, |roots| tree(roots))
        }
        PolicyCommand::Reparent { which, parent, .. } => {
            sessions::silently(context, &api::Reparent { which: which.into(), parent })
        }
        PolicyCommand::Workspace(command) => workspace(context, command),
        PolicyCommand::Agent(command) => agents::run(context, command),
        PolicyCommand::Barrier(BarrierCommand::Begin { app, timeout }) => sessions::silently(
            context,
            &api::BeginBarrier { app, timeout_ms: timeout.map(|timeout| timeout.as_millis() as u64) },
        ),
        PolicyCommand::Barrier(BarrierCommand::End { app }) => {
            let synced = context.client.call(&api::EndBarrier { app })?;
            context.print(&synced, |synced| display::placed(&synced.views))
        }
    }
    .map(|()| 0)
}

fn read_inventory(file: &Path) -> Result<String, api::Error> {
    let mut bytes: Vec<u8> = Vec::new();
    let source: std::io::Result<Box<dyn Read>> = if file == Path::new("-") {
        Ok(Box::new(std::io::stdin()))
    } else {
        std::fs::File::open(file).map(|file| Box::new(file) as _)
    };
    let read = source.and_then(|source| source.take(api::LINE_LIMIT as u64).read_to_end(&mut bytes));
    read.map_err(|error| Code::BadInput.error(format!("cannot read {}: {error}", file.display())))?;
    // A NUL is never JSON, so control refuses it at the line and column of the first byte that is not UTF-8.
    Ok(String::from_utf8(bytes).unwrap_or_else(|error| {
        format!("{}\0", String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]))
    }))
}

fn workspace(context: &mut Context, command: WorkspaceCommand) -> anyhow::Result<()> {
    match command {
        WorkspaceCommand::Ls => {
            let all = context.client.call(&api::ListWorkspaces {})?;
            context.print(&all, |all| workspaces(all))
        }
        WorkspaceCommand::Show { workspace } => {
            let workspace = context.client.call(&api::GetWorkspace { workspace })?;
            context.print(&workspace, windows)
        }
        WorkspaceCommand::Resize { workspace, size } => {
            let workspace = context.client.call(&api::ResizeWorkspace { workspace, size })?;
            context.print(&workspace, windows)
        }
        WorkspaceCommand::Resync { workspace } => {
            let moved = context.client.call(&api::Resync { workspace })?;
            context.print(&moved, |moved| display::placed(&moved.moved))
        }
        WorkspaceCommand::Apply { file, dry_run, force } => {
            let result =
                context.client.call(&api::Apply { inventory: read_inventory(&file)?.into(), dry_run, force })?;
            context.print(&result, |result| applied(result, dry_run))
        }
        WorkspaceCommand::Export { app } => {
            let inventory = context.client.call(&api::Export { app })?;
            context.print(&inventory, |inventory| serde_json::to_string_pretty(inventory).unwrap_or_default())
        }
    }
}

fn workspaces(all: &[Workspace]) -> String {
    let row = |it: &Workspace| {
        let (views, or_dash) = (it.windows.iter().map(|window| window.views.len()), |text: &Option<String>| {
            text.clone().unwrap_or_else(|| "-".to_owned())
        });
        vec![
            it.name.clone(),
            views.sum::<usize>().to_string(),
            it.windows.len().to_string(),
            format!("{}x{}", it.cols, it.rows),
            or_dash(&it.project),
            or_dash(&it.root),
        ]
    };
    table::headed(&["WORKSPACE", "VIEWS", "WINDOWS", "SIZE", "PROJECT", "ROOT"], all.iter().map(row), "No workspaces.")
}

fn windows(workspace: &Workspace) -> String {
    let row = |view: &View| {
        let pane = view.rect.map(|rect| format!("{}x{} at {},{}", rect.cols, rect.rows, rect.x, rect.y));
        vec![view.window.clone(), view.key.clone(), view.name.to_string(), view.app.clone(), pane.unwrap_or_default()]
    };
    table::headed(
        &["WINDOW", "VIEW", "SESSION", "APP", "PANE"],
        workspace.windows.iter().flat_map(|window| &window.views).map(row),
        "No views.",
    )
}

fn applied(result: &Applied, dry_run: bool) -> String {
    let Applied { kept, duplicates, conflicts, dropped, unknown, .. } = result;
    let counts = [
        ("kept", kept),
        ("duplicates", duplicates),
        ("conflicts", conflicts),
        ("dropped", dropped),
        ("unknown", unknown),
    ];
    let mut lines: Vec<String> = vec![counts.map(|(name, keys)| format!("{name} {}", keys.len())).join(", ")];
    lines.extend(
        result
            .reasons
            .iter()
            .map(|it| printable(&format!("{} {} in {}: {}", it.outcome, it.key, it.workspace, it.reason))),
    );
    lines.extend(
        result.needs_force.then(|| "This drops most of the app's live sessions, so it needs --force.".to_owned()),
    );
    lines.extend(dry_run.then(|| "Nothing was changed.".to_owned()));
    lines.join("\n")
}

fn pending(queue: &[Pending]) -> String {
    let row = |input: &Pending| {
        let waits = || {
            if input.idle_ms == 0 {
                return "on its way".to_owned();
            }
            format!(
                "waits for {} of quiet",
                humantime::format_duration(std::time::Duration::from_millis(input.idle_ms))
            )
        };
        let state = input.held.as_ref().map_or_else(waits, |why| format!("held: {why}"));
        vec![input.id.clone(), display::ago(&input.queued_at), state, input.text.lossy().chars().take(200).collect()]
    };
    table::headed(&["ID", "QUEUED", "STATE", "TEXT"], queue.iter().map(row), "Nothing is queued.")
}

/// A session whose parent is not listed is a root.
fn branches(sessions: Vec<Session>) -> Vec<Branch> {
    fn grow(parent: Option<SessionId>, children: &mut HashMap<Option<SessionId>, Vec<Session>>) -> Vec<Branch> {
        let own = children.remove(&parent).unwrap_or_default();
        own.into_iter().map(|session| Branch { children: grow(Some(session.id), children), session }).collect()
    }
    let listed: HashSet<SessionId> = sessions.iter().map(|session| session.id).collect();
    let mut children: HashMap<Option<SessionId>, Vec<Session>> = HashMap::new();
    for session in sessions {
        children.entry(session.parent.filter(|parent| listed.contains(parent))).or_default().push(session);
    }
    grow(None, &mut children)
}

fn tree(roots: &[Branch]) -> String {
    fn add(branch: &Branch, (own, below): (String, String), rows: &mut Vec<Vec<String>>) {
        let Branch { session, children } = branch;
        rows.push(vec![
            format!("{own}{}", session.name),
            display::state(session),
            Doing::of(session).text().unwrap_or_else(|| "-".to_owned()),
            session.agent.as_ref().map(display::agent).unwrap_or_default(),
        ]);
        for (index, child) in children.iter().enumerate() {
            let (twig, trunk) = if index + 1 == children.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            add(child, (format!("{below}{twig}"), format!("{below}{trunk}")), rows);
        }
    }
    let mut rows: Vec<Vec<String>> = Vec::new();
    for root in roots.iter() {
        add(root, Default::default(), &mut rows);
    }
    table::headed(&["NAME", "STATE", "ACTIVITY", "AGENT"], rows.into_iter(), "No sessions.")
}
