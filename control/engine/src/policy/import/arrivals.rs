//! Judges and stores the terminals of one import.

use std::collections::{BTreeMap, HashMap, HashSet};

use ptykeep_api::event_data::EventData;
use ptykeep_api::name::Name;
use ptykeep_api::{Error, ImportEntry, ImportOutcome, Imported};
use ptykeep_migration::import::{Inventory, Workspace};
use ptykeep_migration::record::{Ended, Origin, SessionRecord, ViewRecord};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::SessionId;

use crate::policy::import::groups::{Group, Groups, PaneLocation};
use crate::policy::import::records;
use crate::policy::room::{ENTRY_BYTES, Growth, stored_size};
use crate::policy::routing::Router;
use crate::policy::{blank, conversations, room, routing, workspaces};
use crate::record::{CLI, agent_of, is_killed};
use crate::state::State;

/// What has been read, with its texts tidied.
pub struct Arrival {
    pub inventory: Inventory,
    /// One for each of its terminals.
    pub locations: Vec<PaneLocation>,
    pub app: String,
    /// The caller's login shell.
    pub shell: Bytes,
}

/// What becomes of a terminal.
enum Verdict {
    New(Name),
    /// That session stands for it, for this reason.
    Known(SessionId, &'static str),
}

/// The names that one import gives. Thousands of its terminals may want the same.
#[derive(Default)]
struct Names {
    given: HashSet<Name>,
    last_number: HashMap<String, u64>,
}

impl Names {
    fn take(&mut self, state: &State, wanted: &str) -> Name {
        let number = self.last_number.entry(wanted.to_owned()).or_default();
        loop {
            *number += 1;
            let text = if *number == 1 { wanted.to_owned() } else { format!("{wanted}-{number}") };
            if let Some(name) = text.parse().ok().filter(|name| state.sessions.open_named(name).is_none())
                && self.given.insert(name.clone())
            {
                return name;
            }
        }
    }
}

fn name_of(workspace: &Workspace) -> String {
    workspace.name.clone().unwrap_or_default()
}

fn judge_arrivals(state: &State, groups: &Groups<'_>, inventory: &Inventory) -> Vec<Verdict> {
    let origins = state.sessions.all().filter_map(|record| Some((record, record.imported.as_ref()?)));
    let earlier: HashMap<&String, &SessionRecord> =
        origins.flat_map(|(record, origin)| origin.keys.iter().map(move |key| (key, record))).collect();
    let mut names = Names::default();
    let judge = |group: &Group<'_>| {
        if let Some(record) = group.keys(inventory).iter().find_map(|key| earlier.get(key)) {
            let why = if record.closed.is_some() {
                "it was imported before, and is closed"
            } else {
                "it was imported before"
            };
            return Verdict::Known(record.id, why);
        }
        // A pane that runs is a terminal of its own, and its record keeps the conversation from being resumed.
        let agent = if group.runs_in_tmux() { None } else { group.agent() };
        let conversation = agent.and_then(|agent| Some((agent.kind.clone(), agent.conversation.clone()?)));
        let has_it =
            |record: &&SessionRecord| record.closed.is_none() && record.run.ended.as_ref().is_none_or(|it| it.lost);
        match conversation.and_then(|it| conversations::with_conversation(state, it).find(has_it)) {
            Some(record) => Verdict::Known(record.id, "that session has its conversation"),
            None => Verdict::New(names.take(state, group.survivor().name.as_deref().unwrap_or("shell"))),
        }
    };
    groups.all.iter().map(judge).collect()
}

/// A later import may know more than the first did. Gives the record as it is to be, if that is news.
fn complete_known(state: &State, id: SessionId, group: &Group<'_>, arrival: &Arrival) -> Option<SessionRecord> {
    let own = group.keys(&arrival.inventory);
    // A source that only shares its conversation speaks of another terminal.
    let is_same = |origin: &Origin| origin.keys.iter().any(|key| own.contains(key));
    let is_pending = |record: &&SessionRecord| {
        record.run.lacks_history() && !is_killed(record) && record.imported.as_deref().is_some_and(is_same)
    };
    let before = state.sessions.get(id).filter(is_pending)?;
    let mut record = before.clone();
    // Its tool has started it again, as it does after a reboot, or no longer says that it has exited.
    let is_withdrawn = |ended: &Ended| !ended.lost && before.run.pane().is_none() && group.exit().is_none();
    if before.run.ended.as_ref().is_some_and(|ended| group.runs_in_tmux() || is_withdrawn(ended)) {
        record.run = records::imported_run(state, group, arrival.inventory.format, &arrival.shell);
        record.agent.take_if(|known| {
            group.agent().is_some_and(|agent| agent.conversation.is_some() || known.conversation.is_none())
        });
    }
    records::complete(state, &mut record, group);
    if record == *before {
        return None;
    }
    let keys = &mut record.imported.get_or_insert_default().keys;
    keys.extend(own);
    keys.sort();
    keys.dedup();
    Some(record)
}

fn enter_imported_workspace(state: &mut State, workspace: &Workspace, app: &str) -> Router {
    let name = name_of(workspace);
    workspaces::enter_workspace(state, &name, app, None);
    if let Some(entry) = state.workspaces.edit(&name).and_then(|record| record.apps.get_mut(app)) {
        entry.project = entry.project.take().or(workspace.project.clone());
        entry.root = entry.root.take().or(workspace.root.clone());
    }
    routing::router(state, &name)
}

/// Gives each terminal's session.
fn store_arrivals(state: &mut State, groups: &Groups<'_>, verdicts: &[Verdict], arrival: &Arrival) -> Vec<SessionId> {
    let Arrival { inventory, app, .. } = arrival;
    let id_of =
        |verdict: &Verdict| if let Verdict::Known(id, _) = verdict { *id } else { SessionId(state.ids.random()) };
    let ids: Vec<SessionId> = verdicts.iter().map(id_of).collect();
    // One event for all, or a large import would push everything else out of the log.
    let count = verdicts.iter().filter(|verdict| matches!(verdict, Verdict::New(_))).count();
    if count > 0 {
        state.emit_about_app(app, EventData::Imported { format: inventory.format.name(), sessions: count });
    }
    let (made, mut routers) = (state.log.seq(), HashMap::<usize, Router>::new());
    for ((group, verdict), &id) in groups.all.iter().zip(verdicts).zip(&ids) {
        let Verdict::New(name) = verdict else { continue };
        let (saved, workspace) = (group.survivor(), &inventory.workspaces[group.workspace]);
        let router = routers.entry(group.workspace).or_insert_with(|| enter_imported_workspace(state, workspace, app));
        // The command line knows a view by its session's name, and an app by its own id.
        let is_free = |key: &String| state.sessions.index().keys.get((app.clone(), key.clone())).next().is_none();
        let key = saved.key.clone().filter(|key| app != CLI && is_free(key));
        let (order, window) = (state.ids.take_order(), if group.is_hidden() { router.stash() } else { router.route() });
        let view = ViewRecord {
            stand_in: key.is_none(),
            key: key.unwrap_or_else(|| name.to_string()),
            workspace: name_of(workspace),
            window,
            order,
            focused: order,
            made,
            ..ViewRecord::default()
        };
        let run = records::imported_run(state, group, arrival.inventory.format, &arrival.shell);
        let mut record = SessionRecord {
            id,
            app: app.clone(),
            workspace: name_of(workspace),
            project: saved.project.clone().or(workspace.project.clone()),
            views: BTreeMap::from([(app.clone(), Box::new(view))]),
            parent: group.parent.map(|parent| ids[parent]),
            imported: Some(Box::new(Origin { keys: group.keys(inventory), ..Origin::default() })),
            ..blank::blank_record(state, name.clone(), run)
        };
        records::complete(state, &mut record, group);
        state.sessions.put(record);
    }
    ids
}

fn warnings_about(state: &State, groups: &Groups<'_>) -> Vec<String> {
    let agents = || groups.all.iter().filter_map(Group::agent);
    let mut kinds: Vec<&String> =
        agents().map(|it| &it.kind).filter(|it| !state.settings.agents.contains_key(*it)).collect();
    kinds.sort();
    kinds.dedup();
    let unknown =
        kinds.iter().map(|kind| format!("the agent kind {kind:?} cannot be resumed until config.toml has it"));
    let lacking = Some(agents().filter(|agent| agent.conversation.is_none()).count()).filter(|&count| count > 0);
    let lacking = lacking.map(|count| format!("agents without a conversation, which a restore cannot resume: {count}"));
    let strays = groups.all.iter().flat_map(Group::strays).map(|(terminal, pane)| {
        format!(
            "{}: it is a duplicate, but has the pane %{pane} to itself: import the socket to list that",
            terminal.place
        )
    });
    unknown.chain(lacking).chain(strays).collect()
}

fn entry(state: &State, group: &Group<'_>, verdict: &Verdict, inventory: &Inventory) -> ImportEntry {
    let (saved, workspace) = (group.survivor(), Some(name_of(&inventory.workspaces[group.workspace])));
    let mut entry = ImportEntry {
        place: saved.place.clone(),
        outcome: ImportOutcome::Imported,
        reason: None,
        updated: false,
        id: None,
        name: None,
        workspace,
        cwd: saved.cwd.as_ref().map(Bytes::lossy),
        agent: group.agent().cloned(),
    };
    match verdict {
        Verdict::New(name) => entry.name = Some(name.clone()),
        Verdict::Known(id, why) => {
            (entry.outcome, entry.reason, entry.id) = (ImportOutcome::Known, Some((*why).to_owned()), Some(*id));
            (entry.name, entry.workspace) =
                state.sessions.get(*id).map(|it| (it.name.clone(), it.workspace.clone())).unzip();
            entry.agent = state.sessions.get(*id).and_then(agent_of);
        }
    }
    entry
}

fn growth_by_arrivals(state: &State, groups: &Groups<'_>, verdicts: &[Verdict], arrival: &Arrival) -> Growth {
    let (mut growth, mut entered) = (Growth::default(), HashSet::new());
    for (group, _) in groups.all.iter().zip(verdicts).filter(|(_, verdict)| matches!(verdict, Verdict::New(_))) {
        growth.sessions += 1;
        // The record itself, its view and its origin.
        growth.bytes += 3 * ENTRY_BYTES
            + stored_size(&records::imported_run(state, group, arrival.inventory.format, &arrival.shell));
        if entered.insert(group.workspace) {
            let more = room::growth_by_workspace(state, &name_of(&arrival.inventory.workspaces[group.workspace]));
            (growth.workspaces, growth.bytes) = (growth.workspaces + more.workspaces, growth.bytes + more.bytes);
        }
    }
    growth
}

pub(crate) fn import(state: &mut State, arrival: &Arrival, dry_run: bool) -> Result<Imported, Error> {
    let (inventory, groups) = (&arrival.inventory, Groups::of(&arrival.inventory, &arrival.locations));
    let verdicts = judge_arrivals(state, &groups, inventory);
    room::check_room(state, growth_by_arrivals(state, &groups, &verdicts, arrival))?;
    let mut own: Vec<ImportEntry> =
        groups.all.iter().zip(&verdicts).map(|(it, verdict)| entry(state, it, verdict, inventory)).collect();
    if !dry_run {
        let ids = store_arrivals(state, &groups, &verdicts, arrival);
        own.iter_mut().zip(ids).for_each(|(entry, id)| entry.id = Some(id));
    }
    for (group, entry) in groups.all.iter().zip(&mut own) {
        let (Some(id), ImportOutcome::Known) = (entry.id, &entry.outcome) else { continue };
        let Some(record) = complete_known(state, id, group, arrival) else { continue };
        (entry.updated, entry.agent) = (true, agent_of(&record));
        entry.reason = Some("it was imported before, and its agent, pane or end is brought up to date".to_owned());
        if !dry_run {
            state.sessions.put(record);
            state.emit(Some(id), EventData::ImportCompleted { format: inventory.format.name() });
        }
    }
    let mut entries: Vec<ImportEntry> = Vec::new();
    for (terminal, &(group, joined_by)) in inventory.terminals.iter().zip(&groups.of_mention) {
        let mut entry = own[group].clone();
        if let Some(joined_by) = joined_by {
            let why = groups.all[group].why_not(terminal, inventory);
            entry.reason = Some(format!(
                "by {joined_by}, it is the same terminal as {}, which survives because {why}",
                entry.place
            ));
            (entry.place, entry.outcome) = (terminal.place.clone(), ImportOutcome::Duplicate);
        }
        entries.push(entry);
    }
    entries.extend(inventory.left_out.iter().map(|(place, why)| {
        let (id, name, workspace, cwd, agent) = Default::default();
        let (place, reason) = (place.clone(), Some((*why).to_owned()));
        ImportEntry { place, outcome: ImportOutcome::LeftOut, reason, updated: false, id, name, workspace, cwd, agent }
    }));
    let count = |outcome: ImportOutcome| entries.iter().filter(|entry| entry.outcome == outcome).count() as u32;
    Ok(Imported {
        format: inventory.format.name().to_owned(),
        read: inventory.terminals.len() as u32,
        imported: count(ImportOutcome::Imported),
        known: count(ImportOutcome::Known),
        duplicates: count(ImportOutcome::Duplicate),
        left_out: count(ImportOutcome::LeftOut),
        complete: inventory.problems.is_empty(),
        warnings: [&inventory.problems[..], &inventory.warnings, &warnings_about(state, &groups)].concat(),
        entries,
    })
}
