//! An app's views as an inventory.

use std::collections::{BTreeMap, BTreeSet};

use ptykeep_api::{Error, Inventory, ListedView, ListedWorkspace};
use ptykeep_migration::record::ViewRecord;
use ptykeep_shared::ids::SessionId;

use crate::policy::checks::check_tag;
use crate::state::State;
use crate::state::log::window_name;

pub fn export(state: &State, app: &String) -> Result<Inventory, Error> {
    check_tag("app", app)?;
    let mut views: BTreeMap<&String, Vec<(&ViewRecord, SessionId)>> = BTreeMap::new();
    for record in state.sessions.with_ids(state.sessions.index().apps.get(app.clone())) {
        record
            .views
            .get(app)
            .into_iter()
            .for_each(|view| views.entry(&view.workspace).or_default().push((view, record.id)));
    }
    let own = state.workspaces.rows().filter_map(|record| Some((record.apps.get(app)?, &record.name)));
    let names: BTreeSet<(u64, &String)> =
        own.filter(|(it, name)| it.listed || views.contains_key(name)).map(|(it, name)| (it.order, name)).collect();
    let list = |(view, id): (&ViewRecord, SessionId)| ListedView {
        key: view.key.clone(),
        session: Some(id.to_string()),
        project: view.project.clone(),
        agent_name: view.agent_name.clone(),
        window: Some(window_name(view.window)),
        data: view.data.clone(),
    };
    let workspace = |(_, name): (u64, &String)| {
        let (entry, mut views) = (state.workspaces.get(name)?.apps.get(app)?, views.remove(name).unwrap_or_default());
        views.sort_by_key(|(view, _)| (view.window, view.order));
        let (project, root) = (entry.project.clone(), entry.root.clone());
        Some(ListedWorkspace { name: name.clone(), project, root, views: views.into_iter().map(list).collect() })
    };
    Ok(Inventory {
        app: app.clone(),
        complete: true,
        as_of: Some(state.log.seq()),
        workspaces: names.into_iter().filter_map(workspace).collect(),
    })
}
