//! `agent setup`, which only edits files and needs no daemon.

use std::path::PathBuf;

use ptykeep_client::api::Code;
use serde::Serialize;

use super::context::Context;
use crate::agents::setup::{Direction, Edit, Setup};
use crate::agents::{Environment, Kind};
use crate::caller;
use crate::config::Config;
use crate::quoting::printable;

/// What has been done for one kind, or would be.
#[derive(Serialize)]
struct Outcome {
    kind: String,
    file: String,
    changed: bool,
    note: Option<String>,
}

fn is_installed(kind: &Kind, env: &Environment) -> bool {
    let folders = env.get("PATH").into_iter().flat_map(|path| std::env::split_paths(path.as_os_str()));
    folders.map(|folder| folder.join(kind.program())).any(|program| program.is_file())
}

fn describe(outcome: &Outcome, direction: Direction, dry_run: bool) -> String {
    let done = match (outcome.changed, direction, dry_run) {
        (false, Direction::Add, _) => "already set up in",
        (false, Direction::Remove, _) => "nothing of ours in",
        (true, Direction::Add, false) => "set up in",
        (true, Direction::Add, true) => "would be set up in",
        (true, Direction::Remove, false) => "removed from",
        (true, Direction::Remove, true) => "would be removed from",
    };
    let note = outcome.note.as_ref().map(|note| format!(". {note}")).unwrap_or_default();
    printable(&format!("{}: {done} {}{note}", outcome.kind, outcome.file))
}

pub fn run(context: &mut Context, wanted: Option<String>, direction: Direction, dry_run: bool) -> anyhow::Result<()> {
    let config = Config::read(&context.dir).map_err(|error| Code::BadInput.error(error.to_string()))?;
    let env: Environment = caller::process().env;
    let mut kinds: Vec<(&String, &Kind, &Setup)> =
        config.agents.iter().filter_map(|(name, kind)| Some((name, kind, kind.setup()?))).collect();
    if let Some(wanted) = wanted.as_ref().filter(|wanted| !kinds.iter().any(|(name, ..)| name == wanted)) {
        let known = kinds.iter().map(|(name, ..)| name.as_str()).collect::<Vec<&str>>().join(", ");
        return Err(Code::BadInput.error(format!("bad kind {wanted:?}: {known} can be set up")).into());
    }
    // Every file is read before any is written, so that one which is refused leaves all as they were.
    let mut edits: Vec<(Outcome, PathBuf, Edit)> = Vec::new();
    kinds.retain(|(name, ..)| wanted.as_ref().is_none_or(|wanted| wanted == *name));
    for (name, kind, setup) in kinds {
        let path = setup.path(&env).ok_or_else(|| Code::BadInput.error("cannot find the settings: set HOME"))?;
        if wanted.is_none() && !is_installed(kind, &env) && !path.exists() {
            continue;
        }
        let edit = setup.plan(&path, direction).map_err(|why| {
            Code::BadInput.error(format!("cannot change {}, because {why}. Nothing was changed", path.display()))
        })?;
        let changed = edit != Edit::Keep;
        let note = if changed && direction == Direction::Add { setup.note.clone() } else { None };
        edits.push((Outcome { kind: name.clone(), file: path.display().to_string(), changed, note }, path, edit));
    }
    if !dry_run {
        for (_, path, edit) in &edits {
            edit.apply(path)
                .map_err(|error| Code::Failed.error(format!("cannot write {}: {error}", path.display())))?;
        }
    }
    let outcomes: Vec<Outcome> = edits.into_iter().map(|(outcome, ..)| outcome).collect();
    context.print(&outcomes, |outcomes| match &outcomes[..] {
        [] => "No agent was found. Name its kind to set it up all the same.".to_owned(),
        all => all.iter().map(|outcome| describe(outcome, direction, dry_run)).collect::<Vec<String>>().join("\n"),
    })
}
