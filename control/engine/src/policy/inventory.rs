//! Inventories: an app says which views it has, as of some event, and control makes that so in one step.

use std::collections::{HashMap, HashSet};

use ptykeep_api::event_data::EventData;
use ptykeep_api::reason::Reason;
use ptykeep_api::{Applied, Code, Error, Inventory, ListedView, ListedWorkspace, Verdict, limits};
use ptykeep_migration::record::{SessionRecord, ViewRecord};
use ptykeep_shared::ids::SessionId;

use crate::policy::checks::{check_length, check_tag};
use crate::policy::dedup::{Candidate, Fate, Identity, dedup};
use crate::policy::room::{ENTRY_BYTES, Growth, check_viewer, stored_size};
use crate::policy::routing::{Router, window_number};
use crate::policy::{room, routing, sync, views, workspaces};
use crate::record::is_killed;
use crate::state::State;

/// An inventory that drops more live sessions than this, and more than half of its app's, has to be forced.
const MASS_DROP: usize = 5;

type Listed<'a> = (&'a ListedWorkspace, &'a ListedView);

#[derive(Default)]
struct Plan<'a> {
    /// The views to store, each with its session.
    keep: Vec<(Listed<'a>, SessionId)>,
    /// The stored views to drop, each with whether it is a duplicate.
    drop: Vec<(SessionId, bool)>,
    applied: Applied,
}

/// Why a listed or stored view is not simply kept.
#[derive(Clone, Copy)]
enum Outcome {
    Duplicate,
    Conflict,
    Dropped,
    Unknown,
}

impl Plan<'_> {
    fn judge(&mut self, (workspace, key): (&str, &str), outcome: Outcome, reason: String) {
        let Applied { duplicates, conflicts, dropped, unknown, reasons, .. } = &mut self.applied;
        let (list, outcome): (&mut Vec<String>, &str) = match outcome {
            Outcome::Duplicate => (duplicates, "duplicate"),
            Outcome::Conflict => (conflicts, "conflict"),
            Outcome::Dropped => (dropped, "dropped"),
            Outcome::Unknown => (unknown, "unknown"),
        };
        list.push(key.to_owned());
        reasons.push(Verdict {
            key: key.to_owned(),
            workspace: workspace.to_owned(),
            outcome: outcome.to_owned(),
            reason,
        });
    }
}

fn check(inventory: &Inventory, seq: u64) -> Result<(), Error> {
    check_tag("app", &inventory.app)?;
    match inventory.as_of {
        None if inventory.complete => {
            return Err(Code::BadInput.error("a complete inventory needs `as_of`: `workspace export` gives it"));
        }
        Some(as_of) if as_of > seq => {
            return Err(Code::BadInput.error(format!("bad `as_of` {as_of}: the last event is {seq}")));
        }
        _ => {}
    }
    for workspace in &inventory.workspaces {
        check_tag("workspace", &workspace.name)?;
        workspace.project.iter().try_for_each(|project| check_length("project", project, limits::TAG))?;
        workspace.root.iter().try_for_each(|root| check_length("root", root, limits::ROOT))?;
        for view in &workspace.views {
            check_tag("view key", &view.key)?;
            view.project.iter().try_for_each(|project| check_length("project", project, limits::TAG))?;
            view.agent_name.iter().try_for_each(|name| check_length("agent name", name, limits::TAG))?;
            if !view.data.is_null() && stored_size(&view.data) > limits::VIEW_DATA.most {
                let limit = limits::VIEW_DATA;
                return Err(Code::BadInput.error(format!("the `data` of the view {:?} is too large {limit}", view.key)));
            }
        }
    }
    Ok(())
}

/// Whether a host of ours may be running it.
fn could_be_reaped(record: &SessionRecord) -> bool {
    record.run.ended.is_none() && record.run.host().is_some()
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// The session that a listed view means. Without a name for it, only the app's own are considered.
fn session_meant<'a>(state: &'a State, app: &String, view: &ListedView) -> Option<&'a SessionRecord> {
    let by_text = |text: &str| state.sessions.lookup(&text.parse().ok()?).filter(|record| !is_killed(record));
    let has_view = || {
        state
            .sessions
            .with_ids(state.sessions.index().keys.get((app.clone(), view.key.clone())))
            .min_by_key(|record| record.order)
    };
    match given(&view.session) {
        Some(id) if id.parse::<SessionId>().is_ok() => by_text(id),
        // The session may have been renamed since, and its name taken by another app's.
        Some(name) => {
            let is_own = |record: &&SessionRecord| record.app == *app || record.views.contains_key(app);
            by_text(name).filter(is_own).or_else(has_view).or_else(|| by_text(name))
        }
        None => has_view().or_else(|| {
            [format!("{app}/{}", view.key), view.key.clone()]
                .iter()
                .filter_map(|name| by_text(name))
                .find(|record| record.app == *app)
        }),
    }
}

fn candidate<'a>(app: &String, (workspace, view): Listed<'a>, record: Option<&'a SessionRecord>) -> Candidate<'a> {
    let own_project = given(&view.project).or(record.and_then(|record| given(&record.project)));
    let agent = record.and_then(|record| record.agent.as_deref());
    let identities = [
        Some(Identity::Key(&view.key)),
        record.map(|record| Identity::Session(record.id)),
        own_project
            .or(given(&workspace.project))
            .zip(given(&view.agent_name))
            .map(|(project, name)| Identity::AgentName(project, name)),
        agent.and_then(|agent| Some(Identity::Conversation(&agent.kind, agent.conversation.as_ref()?))),
    ];
    let is_canonical = |name: &str| {
        name == view.key || name.strip_prefix(app.as_str()).and_then(|rest| rest.strip_prefix('/')) == Some(&view.key)
    };
    Candidate {
        identities: identities.into_iter().flatten().collect(),
        session: record.map(|record| record.id),
        at_home: own_project.is_some() && own_project == given(&workspace.project),
        canonical: record.is_some_and(|record| is_canonical(record.name.as_str())),
        is_last_hope: record
            .is_some_and(|record| could_be_reaped(record) && record.views.keys().all(|viewer| viewer == app)),
    }
}

fn plan<'a>(state: &State, inventory: &'a Inventory) -> Plan<'a> {
    let (app, as_of, mut plan) = (&inventory.app, inventory.as_of.unwrap_or(0), Plan::default());
    let may_drop = |view: &ViewRecord| inventory.complete && view.made <= as_of;
    let (mut listed, mut candidates): (Vec<Listed<'a>>, Vec<Candidate<'_>>) = Default::default();
    for (workspace, view) in
        inventory.workspaces.iter().flat_map(|workspace| workspace.views.iter().map(move |view| (workspace, view)))
    {
        let record = session_meant(state, app, view);
        let closes = record.into_iter().flat_map(|record| {
            [
                record.dropped.get(app).filter(|it| !it.duplicate).map(|it| it.seq),
                record.closed.as_ref().filter(|it| it.by.is_some()).map(|it| it.seq),
            ]
        });
        if closes.flatten().any(|seq| seq > as_of) {
            plan.judge((&workspace.name, &view.key), Outcome::Dropped, "it was closed after `as_of`".to_owned());
        } else {
            candidates.push(candidate(app, (workspace, view), record));
            listed.push((workspace, view));
        }
    }
    let (fates, mut retained, mut duplicated) = (dedup(&candidates), HashSet::new(), HashSet::new());
    let same_as = |survivor: usize, why: &str| {
        format!("it is the same terminal as {:?} in {:?}, by {why}", listed[survivor].1.key, listed[survivor].0.name)
    };
    for (index, &(workspace, view)) in listed.iter().enumerate() {
        let at = (workspace.name.as_str(), view.key.as_str());
        let session = match fates[index] {
            Fate::Survives(Some(session)) => session,
            Fate::Conflict(..) => candidates[index].session.expect("only a view with a session is its last hope"),
            Fate::Duplicate(survivor, why) if fates[survivor] != Fate::Survives(None) => {
                duplicated.extend(candidates[index].session);
                plan.judge(at, Outcome::Duplicate, same_as(survivor, why));
                continue;
            }
            Fate::Survives(None) | Fate::Duplicate(..) => {
                plan.judge(at, Outcome::Unknown, "its session does not exist, or has been killed or reaped".to_owned());
                continue;
            }
        };
        retained.insert(session);
        let stored = state.sessions.get(session).and_then(|record| record.views.get(app));
        // A view that sync or a default made is only a stand-in for the app's own.
        if let Some(stored) = stored.filter(|stored| stored.key != view.key && !may_drop(stored) && !stored.stand_in) {
            plan.judge(
                at,
                Outcome::Duplicate,
                format!("its session has the view {:?}, which this inventory cannot drop", stored.key),
            );
            continue;
        }
        match fates[index] {
            Fate::Conflict(survivor, why) => {
                plan.judge(
                    at,
                    Outcome::Conflict,
                    format!("{}, but it is the last view of a running session", same_as(survivor, why)),
                );
            }
            _ => plan.applied.kept.push(view.key.clone()),
        }
        plan.keep.push(((workspace, view), session));
    }
    // A name may have moved without the app's knowing. An id says that it means another session.
    let is_by_name = |view: &&ListedView| given(&view.session).is_some_and(|name| name.parse::<SessionId>().is_err());
    let by_name: HashSet<&str> =
        listed.iter().map(|(_, view)| *view).filter(is_by_name).map(|view| view.key.as_str()).collect();
    let (mut live, mut live_dropped): (usize, usize) = (0, 0);
    let mut viewed: Vec<&SessionRecord> = state
        .sessions
        .with_ids(state.sessions.index().apps.get(app.clone()))
        .filter(|record| record.views.contains_key(app))
        .collect();
    viewed.sort_by_key(|record| record.order);
    for (record, view) in viewed.into_iter().map(|record| (record, &record.views[app])) {
        live += usize::from(record.run.ended.is_none());
        let is_last_hope = could_be_reaped(record) && record.views.len() == 1;
        if !retained.contains(&record.id) && may_drop(view) && is_last_hope && by_name.contains(view.key.as_str()) {
            let reason = format!("its key now names another session, but it is the last view of {}", record.name);
            plan.judge((&view.workspace, &view.key), Outcome::Conflict, reason);
        } else if !retained.contains(&record.id) && may_drop(view) {
            live_dropped += usize::from(record.run.ended.is_none() && !duplicated.contains(&record.id));
            plan.drop.push((record.id, duplicated.contains(&record.id)));
            if !duplicated.contains(&record.id) {
                plan.judge(
                    (&view.workspace, &view.key),
                    Outcome::Dropped,
                    "the inventory is complete, and does not list it".to_owned(),
                );
            }
        }
    }
    plan.applied.needs_force = live_dropped > MASS_DROP && 2 * live_dropped > live;
    plan
}

/// What an inventory would add to the records. A view that it drops stays in them, for an undo.
fn growth_by(state: &State, inventory: &Inventory, keep: &[(Listed<'_>, SessionId)]) -> Result<Growth, Error> {
    let length = |texts: [&Option<String>; 2]| texts.into_iter().flatten().map(String::len).sum::<usize>();
    let data = |data: &serde_json::Value| if data.is_null() { 0 } else { stored_size(data) };
    let (app, mut names) = (&inventory.app, HashSet::new());
    let (mut workspaces, mut before, mut after): (usize, usize, usize) = (0, 0, 0);
    for listed in inventory.workspaces.iter().filter(|listed| names.insert(&listed.name)) {
        let (stored, fixed) = (state.workspaces.get(&listed.name), ENTRY_BYTES + app.len() + 2 * listed.name.len());
        workspaces += usize::from(stored.is_none());
        before += stored.and_then(|it| it.apps.get(app)).map_or(0, |it| fixed + length([&it.project, &it.root]));
        after += fixed + length([&listed.project, &listed.root]);
    }
    for &((workspace, view), id) in keep {
        let record = state.find_id(id)?;
        check_viewer(record, app)?;
        let stored = record.views.get(app).map(Box::as_ref).or(record.dropped.get(app).map(|it| &it.view));
        before += stored.map_or(0, |it| {
            ENTRY_BYTES + it.key.len() + it.workspace.len() + length([&it.project, &it.agent_name]) + data(&it.data)
        });
        after += ENTRY_BYTES + view.key.len() + workspace.name.len();
        after += length([&view.project, &view.agent_name]) + data(&view.data);
    }
    Ok(Growth { sessions: 0, workspaces, bytes: after.saturating_sub(before) })
}

/// Starts and kills nothing. A refusal changes no view.
pub(crate) fn apply(state: &mut State, inventory: &Inventory, dry_run: bool, force: bool) -> Result<Applied, Error> {
    check(inventory, state.log.seq())?;
    let (app, Plan { keep, drop, mut applied }) = (&inventory.app, plan(state, inventory));
    let room = growth_by(state, inventory, &keep).and_then(|growth| room::check_room(state, growth));
    // The app may have views that could not be recorded.
    if room.is_err() && !dry_run {
        withhold(state, app, Some(Reason::InventoryTooLarge));
    }
    room?;
    applied.needs_force &= !force;
    if applied.needs_force && !dry_run {
        return Err(Code::Conflict.error(format!(
                "the inventory would drop {} views, more than half of the live sessions of {app}. Nothing was changed: `--force` drops them",
                drop.len()
            )));
    }
    if !dry_run {
        for (id, duplicate) in drop {
            let reason = if duplicate { Reason::Duplicate } else { Reason::NotInInventory };
            views::drop_view(state, id, app, reason, duplicate);
        }
        store_workspaces(state, inventory);
        store_views(state, app, &keep);
        withhold(state, app, (!inventory.complete).then_some(Reason::InventoryPartial));
        sync::sync_agents(state, app, false);
    }
    Ok(Applied { as_of: state.log.seq(), ..applied })
}

fn store_workspaces(state: &mut State, inventory: &Inventory) {
    let (app, mut names) = (&inventory.app, HashSet::new());
    for listed in inventory.workspaces.iter().filter(|listed| names.insert(&listed.name)) {
        workspaces::enter_workspace(state, &listed.name, app, None);
        if let Some(entry) = state.workspaces.edit(&listed.name).and_then(|record| record.apps.get_mut(app)) {
            let or_old = |new: &Option<String>, old: Option<String>| {
                given(new).map(str::to_owned).or(if inventory.complete { None } else { old })
            };
            (entry.project, entry.root) =
                (or_old(&listed.project, entry.project.take()), or_old(&listed.root, entry.root.take()));
            entry.listed = true;
        }
    }
    if inventory.complete {
        let unlisted = state
            .workspaces
            .rows()
            .filter(|record| record.apps.get(app).is_some_and(|it| it.listed) && !names.contains(&record.name));
        for name in unlisted.map(|record| record.name.clone()).collect::<Vec<String>>() {
            state
                .workspaces
                .edit(&name)
                .and_then(|record| record.apps.get_mut(app))
                .into_iter()
                .for_each(|entry| entry.listed = false);
            workspaces::tidy_workspace(state, &name);
        }
    }
}

fn store_views(state: &mut State, app: &String, keep: &[(Listed<'_>, SessionId)]) {
    let sessions: HashSet<SessionId> = keep.iter().map(|(_, id)| *id).collect();
    let mut routers: HashMap<&String, Router> = HashMap::new();
    // First those whose window is settled, so that routing sees them.
    let mut views: Vec<(ViewRecord, bool)> = Vec::new();
    for &((workspace, listed), id) in keep {
        let router = routers.entry(&workspace.name).or_insert_with(|| {
            routing::router_counting(state, &workspace.name, |place| {
                place.app != *app || !sessions.contains(&place.session)
            })
        });
        let stored = state.sessions.get(id).and_then(|record| record.views.get(app)).map(|view| (**view).clone());
        let stays = stored.as_ref().filter(|view| view.workspace == workspace.name).map(|view| view.window);
        let window = given(&listed.window).map(window_number).or(stays).map(|window| router.count(window));
        let order = stored.as_ref().map_or_else(|| state.ids.take_order(), |view| view.order);
        let view = ViewRecord {
            key: listed.key.clone(),
            workspace: workspace.name.clone(),
            window: window.unwrap_or_default(),
            unplaced: false,
            stand_in: false,
            project: listed.project.clone(),
            agent_name: listed.agent_name.clone(),
            data: listed.data.clone(),
            ..stored.unwrap_or(ViewRecord { order, focused: order, ..ViewRecord::default() })
        };
        views.push((view, window.is_none()));
    }
    // One event for all new views, or a large inventory would push everything else out of the log.
    let is_new = |state: &State, id: SessionId, key: &String| {
        state.sessions.get(id).and_then(|it| it.views.get(app)).is_none_or(|it| it.key != *key)
    };
    let added: usize = keep.iter().filter(|((_, view), id)| is_new(state, *id, &view.key)).count();
    if added > 0 {
        state.emit_about_app(app, EventData::ViewsListed { added });
    }
    let made = state.log.seq();
    for (&((workspace, _), id), (mut view, needs_window)) in keep.iter().zip(views) {
        if needs_window && let Some(router) = routers.get_mut(&workspace.name) {
            view.window = router.route();
        }
        if is_new(state, id, &view.key) {
            views::store_view(state, id, app, ViewRecord { made, ..view }, Reason::InInventory);
        } else if state.sessions.get(id).and_then(|record| record.views.get(app)).is_some_and(|stored| **stored != view)
        {
            views::put_view(state, id, app, view, Reason::InInventory);
        }
    }
}

/// With a reason, none of an app's sessions is reaped until this is called without one. No deadline moves.
pub(crate) fn withhold(state: &mut State, app: &String, reason: Option<Reason>) {
    if workspaces::change_app(state, app, |record| std::mem::replace(&mut record.withheld, reason.is_some()))
        != reason.is_some()
    {
        let event: EventData = match reason {
            Some(reason) => EventData::ReapingWithheld { reason },
            None => EventData::ReapingResumed { reason: Reason::InventoryComplete },
        };
        state.emit_about_app(app, event);
    }
}
