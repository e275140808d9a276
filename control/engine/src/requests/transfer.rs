//! Takes in another installation's records. Their programs may still run there, so nothing here owns them.

use std::collections::HashSet;

use ptykeep_api::event_data::EventData;
use ptykeep_api::{Backup, Code, Error, Event};
use ptykeep_migration::migrations::Format;
use ptykeep_migration::record::{
    AppRecord, Deadline, Kill, Owner, PendingRecord, Record, SendRecord, SessionRecord, WorkspaceRecord,
};
use ptykeep_migration::store::{Contents, EVENTS, Unusable};
use ptykeep_shared::ids::Incarnation;

use crate::policy::checks::{check_labels, check_tag};
use crate::policy::room::Growth;
use crate::policy::{deadlines, room, starts};
use crate::record::is_killed;
use crate::requests::commands::Command;
use crate::state::State;

const TABLES: [&str; 5] =
    [SessionRecord::TABLE, SendRecord::TABLE, PendingRecord::TABLE, WorkspaceRecord::TABLE, AppRecord::TABLE];

/// A backup's records, checked, and as they are to be stored. It is made on another thread than the engine's.
pub struct Transfer {
    sessions: Vec<SessionRecord>,
    workspaces: Vec<WorkspaceRecord>,
    apps: Vec<AppRecord>,
    sends: Vec<SendRecord>,
    queued: Vec<PendingRecord>,
    events: Vec<Event>,
    /// The rows of a later release's tables.
    unknown: Vec<(String, Option<Vec<u8>>)>,
    seq: u64,
    last_order: u64,
    origin: String,
}

/// Puts a deadline in no boot at all, so that it starts again in full.
fn restart(deadline: Option<&mut Deadline>) {
    if let Some(deadline) = deadline {
        deadline.boot = Some(String::new());
    }
}

fn disown(mut record: SessionRecord, origin: &str) -> SessionRecord {
    let is_killed: bool = is_killed(&record);
    if record.run.host().is_some() {
        record.run.owner = Owner::installation(origin);
    } else if record.run.pane().is_some() {
        record.run.leader = record.run.leader.or(record.run.pane().and_then(|pane| pane.process));
        // A pane names a program to ask about it, and no file may have control run one.
        record.run.owner = Owner::tool("tmux");
    }
    // What was lost there may have been restored there since.
    record.run.ended.take_if(|ended| ended.lost && !is_killed);
    record.run.on_trial = None;
    if let Some(ended) = &mut record.run.ended {
        ended.in_doubt = None;
        restart(ended.expires.as_mut());
    }
    for run in record.earlier.iter_mut() {
        restart(run.ended.expires.as_mut());
    }
    if let Some(closed) = &mut record.closed {
        closed.kill = if is_killed { Kill::Done } else { Kill::No };
        restart(closed.deadline.as_mut());
    }
    restart(record.agent.as_mut().and_then(|agent| agent.by_hand.as_mut()?.until.as_mut()));
    record
}

impl Transfer {
    /// `origin` names the other installation.
    pub fn new(contents: &Contents, origin: String) -> Result<Transfer, Unusable> {
        let mut other: State = State::of_records(contents)?;
        // Nobody had been told that these had started.
        for incarnation in other.sessions.starting().map(|record| record.run.incarnation).collect::<Vec<Incarnation>>()
        {
            starts::handle_not_launched(&mut other, incarnation);
        }
        let mut transfer: Transfer = Transfer {
            sessions: other
                .sessions
                .ids()
                .into_iter()
                .filter_map(|id| other.sessions.take(id))
                .map(|record| disown(record, &origin))
                .collect(),
            workspaces: other.workspaces.rows().cloned().collect(),
            apps: other.apps.rows().cloned().collect(),
            sends: other.sends.all().cloned().collect(),
            queued: other.queues.all().cloned().collect(),
            events: Vec::new(),
            unknown: Vec::new(),
            seq: other.log.seq(),
            last_order: other.ids.take_order(),
            origin,
        };
        transfer.check().map_err(|error| Unusable::Damaged(error.message))?;
        for (key, json) in contents.records() {
            if key.starts_with(EVENTS) {
                let unreadable = |_| Unusable::Damaged(format!("{key:?} is unreadable"));
                transfer.events.push(serde_json::from_slice(json).map_err(unreadable)?);
            } else if !key.split_once('/').is_some_and(|(table, _)| TABLES.contains(&table)) {
                transfer.unknown.push((key.clone(), Some(json.clone())));
            }
        }
        Ok(transfer)
    }

    /// What every request is checked for, and the rules rely on.
    fn check(&self) -> Result<(), Error> {
        let (mut names, mut incarnations) = (HashSet::new(), HashSet::new());
        for record in &self.sessions {
            let is_name_free: bool = record.closed.is_some() || names.insert(record.name.as_str());
            if !is_name_free || !record.incarnations().all(|it| incarnations.insert(it)) || record.starting.is_some() {
                return Err(
                    Code::BadInput.error(format!("two sessions have the name or the incarnation of {}", record.name))
                );
            }
            let views = record.views.iter().flat_map(|(app, view)| [app, &view.workspace]);
            [&record.app, &record.workspace].into_iter().chain(views).try_for_each(|tag| check_tag("name", tag))?;
            check_labels(&record.labels)?;
        }
        self.workspaces.iter().try_for_each(|workspace| check_tag("workspace", &workspace.name))
    }

    pub fn incarnations(&self) -> impl Iterator<Item = Incarnation> {
        self.sessions.iter().flat_map(SessionRecord::incarnations)
    }

    pub fn session_count(&self) -> usize {
        self.sessions.len()
    }
}

/// Succeeds only if it is certain that there is no session, and the store works.
pub fn check_may_admit(state: &State) -> Result<(), Error> {
    if let Some(host) = state.hosts.unlisted() {
        return Err(Code::Unverifiable.error(format!("the host {host} does not answer, and may hold sessions")));
    }
    match state.sessions.count() {
        0 => state.storage.failure().map_or(Ok(()), |why| Err(Code::Failed.error(why))),
        count => Err(Code::Conflict.error(format!(
            "this installation is not empty: `ptykeep ls --all` lists {count}. Set PTYKEEP_DIR to a new directory"
        ))),
    }
}

/// `backup.load`, once the histories are in place. All records go into one commit.
pub struct Admit {
    pub transfer: Transfer,
    pub format: Format,
    pub reply: Backup,
}

impl Command for Admit {
    type Reply = Backup;

    fn run(self, state: &mut State) -> Result<Backup, Error> {
        let Transfer { sessions, workspaces, apps, sends, queued, events, unknown, seq, last_order, origin } =
            self.transfer;
        check_may_admit(state)?;
        // Records can outgrow `records_size`, and their backup must still load.
        room::check_room(state, Growth { sessions: sessions.len(), workspaces: workspaces.len(), bytes: 0 })?;
        for record in sessions {
            state.sessions.put(record);
        }
        for record in workspaces {
            state.workspaces.put(record);
        }
        state.sends.admit(sends);
        for mut app in apps {
            restart(app.barrier.as_mut());
            state.apps.put(app);
        }
        for mut input in queued {
            input.failure.get_or_insert_with(|| "it was queued in another installation, which may have sent it".into());
            state.queues.put(input);
        }
        state.ids.skip_to(last_order);
        state.log.admit(events, seq);
        state.storage.admit(unknown, self.format);
        deadlines::restart_deadlines(state);
        state.emit(None, EventData::BackupLoaded { sessions: self.reply.sessions, directory: origin });
        Ok(self.reply)
    }
}
