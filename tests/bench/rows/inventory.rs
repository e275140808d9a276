//! An app's inventory of many views, each of a session of its own.

use std::fs;

use anyhow::ensure;
use ptykeep_client::api::New;
use serde_json::{Value, json};

use super::growth::{Side, compare, median_of_five};
use crate::figures::Id;
use crate::keeper::Keeper;
use crate::run::Run;
use crate::usage;

const VIEWS_A_WORKSPACE: usize = 50;

fn workspace(view: usize) -> String {
    format!("w{}", view / VIEWS_A_WORKSPACE)
}

pub fn measure(run: &Run) -> anyhow::Result<()> {
    let load = |keeper: &mut Keeper, divisor: usize| {
        let views = run.sizes.views / divisor;
        // These exit at once: a machine has too few PTYs for them all.
        let new =
            |name: String, workspace: String| json!({"name": name, "workspace": workspace, "command": ["/bin/true"]});
        keeper.call_each::<New>((0..views).map(|view| new(format!("s{view}"), workspace(view))))?;
        keeper.call_each::<New>((0..5).map(|view| new(format!("shown{view}"), "shown".to_owned())))?;
        Ok(views)
    };
    compare(run, None, load, |Side { subject, keeper, load: views }, round| {
        // To a new app, every view is new.
        let (app, numbers) = (format!("app{round}"), (0..*views).collect::<Vec<usize>>());
        let view = |number: &usize| json!({"key": format!("v{number}"), "session": format!("s{number}")});
        let group = |numbers: &[usize]| json!({"name": workspace(numbers[0]), "views": Vec::from_iter(numbers.iter().map(view))});
        let workspaces: Vec<Value> = numbers.chunks(VIEWS_A_WORKSPACE).map(group).collect();
        run.record(Id::Apply, subject, apply(keeper, json!({"app": app, "workspaces": workspaces}), "kept", *views)?);

        let show = |_| Ok(keeper.json(&["workspace", "show", "shown"])?.0);
        run.record(Id::ShowWorkspace, subject, median_of_five(show)?);

        let as_of = &keeper.json(&["workspace", "export", "--app", &app])?.1["as_of"];
        apply(keeper, json!({"app": app, "complete": true, "as_of": as_of, "workspaces": []}), "dropped", *views)?;
        Ok(())
    })
}

/// Applies an inventory, which must have that outcome for so many views. Returns the milliseconds.
fn apply(keeper: &Keeper, inventory: Value, outcome: &str, views: usize) -> anyhow::Result<f64> {
    fs::write(keeper.home().join("inventory.json"), inventory.to_string())?;
    let (took, report) = keeper.json(&["workspace", "apply", "inventory.json", "--force"])?;
    let count = report[outcome].as_array().map_or(0, Vec::len);
    ensure!(count == views, "{count} of {views} views were {outcome}");
    usage::settle(&keeper.daemons()?);
    Ok(took)
}
