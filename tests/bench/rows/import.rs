//! Importing a file of many sessions into a new installation.

use std::fs;

use anyhow::ensure;
use serde_json::{Value, json};

use crate::figures::{Id, PTYKEEP, TENTH};
use crate::keeper::Kind;
use crate::run::Run;
use crate::usage;

const SESSIONS_A_PROJECT: usize = 50;

/// A file of agent-code in which all sessions want one name, and each has a conversation and a parent.
fn file(count: usize) -> Value {
    let project = |number: usize| json!({"id": format!("p{number}"), "title": format!("Project {number}")});
    let session = |number: usize| {
        let (project, parent) = (format!("p{}", number / SESSIONS_A_PROJECT), format!("s{}", number / 2));
        let fields = json!({"projectId": project, "cwd": "/tmp", "providerSessionId": format!("c{number}"), "linkedParentId": parent});
        (format!("s{number}"), fields)
    };
    let projects: Vec<Value> = (0..count.div_ceil(SESSIONS_A_PROJECT)).map(project).collect();
    let workspace = json!({"projects": projects, "sessions": Value::from_iter((0..count).map(session))});
    json!({"version": 3, "windows": [{"windowId": "w", "workspace": workspace}]})
}

fn turn(run: &Run, subject: &'static str, count: usize) -> anyhow::Result<()> {
    let keeper = run.boot(Kind::Ptykeep, None)?;
    fs::write(keeper.home().join("workspace.json"), file(count).to_string())?;
    let daemons = keeper.daemons()?;
    usage::settle(&daemons);
    let before = usage::peak_kib(&daemons);
    for (figure, outcome) in [(Id::ImportTime, "imported"), (Id::ImportAgain, "known")] {
        let (took, report) = keeper.json(&["import", "workspace.json"])?;
        ensure!(report[outcome] == count, "{} of {count} sessions were {outcome}", report[outcome]);
        run.record(figure, subject, took);
        usage::settle(&daemons);
        if figure == Id::ImportTime {
            run.record(Id::ImportMemory, subject, (usage::peak_kib(&daemons) - before) / 1024.0);
        }
    }
    drop(keeper);
    run.clear()
}

pub fn measure(run: &Run) -> anyhow::Result<()> {
    run.attempt(Kind::Ptykeep, || {
        let mut sides = [(TENTH, run.sizes.views / 10), (PTYKEEP, run.sizes.views)];
        for _ in 0..run.rounds {
            sides.iter().try_for_each(|&(subject, count)| turn(run, subject, count))?;
            sides.reverse();
        }
        Ok(())
    });
    Ok(())
}
