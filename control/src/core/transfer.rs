//! Takes in another installation's records. Their programs may still run there, so nothing here owns them.

use std::collections::HashSet;

use ptykeep_api::{Backup, Code, Error, Event};
use ptykeep_migration::record::{
    AppRecord, Boot, Deadline, Kill, Owner, PendingRecord, Record, SendRecord, SessionRecord, WorkspaceRecord,
};
use ptykeep_migration::store::{Contents, EVENTS, Unusable};
use ptykeep_shared::ids::Incarnation;
use serde_json::json;

use super::room::Growth;
use super::sessions::check_labels;
use super::{Changes, Core, check_tag};
use crate::config::Config;
use crate::time::Now;

const TABLES: [&str; 5] =
    [SessionRecord::TABLE, SendRecord::TABLE, PendingRecord::TABLE, WorkspaceRecord::TABLE, AppRecord::TABLE];

/// A backup's records, checked, and as they are to be stored.
pub struct Transfer {
    core: Core,
    events: Vec<Event>,
    /// The rows of a later release's tables.
    unknown: Vec<(String, Option<Vec<u8>>)>,
    origin: String,
}

/// Puts a deadline in no boot at all, so that it starts again in full.
fn restart(deadline: Option<&mut Deadline>) {
    deadline.into_iter().for_each(|deadline| deadline.boot = Some(String::new()));
}

fn disown(record: &mut SessionRecord, origin: &str) {
    let is_killed = Core::is_killed(record);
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
    record.earlier.iter_mut().for_each(|run| restart(run.ended.expires.as_mut()));
    if let Some(closed) = &mut record.closed {
        closed.kill = if is_killed { Kill::Done } else { Kill::No };
        restart(closed.deadline.as_mut());
    }
    restart(record.agent.as_mut().and_then(|agent| agent.by_hand.as_mut()?.until.as_mut()));
}

impl Transfer {
    /// `origin` names the other installation.
    pub fn new(contents: &Contents, origin: String) -> Result<Transfer, Unusable> {
        let mut core = Core::new(Boot { machine: String::new(), id: None }, Config::default(), contents)?;
        // Nobody had been told that these had started.
        for incarnation in core.sessions().map(|record| record.run.incarnation).collect::<Vec<Incarnation>>() {
            core.handle_not_launched(incarnation);
        }
        for id in core.sessions.keys() {
            core.change(id, |record| disown(record, &origin));
        }
        let mut transfer = Transfer { core, events: Vec::new(), unknown: Vec::new(), origin };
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

    /// What every request is checked for, and the core relies on.
    fn check(&self) -> Result<(), Error> {
        let (mut names, mut incarnations) = (HashSet::new(), HashSet::new());
        for record in self.core.sessions() {
            let is_name_free = record.closed.is_some() || names.insert(record.name.as_str());
            if !is_name_free || !record.incarnations().all(|it| incarnations.insert(it)) || record.starting.is_some() {
                return Err(
                    Code::BadInput.error(format!("two sessions have the name or the incarnation of {}", record.name))
                );
            }
            let views = record.views.iter().flat_map(|(app, view)| [app, &view.workspace]);
            [&record.app, &record.workspace].into_iter().chain(views).try_for_each(|tag| check_tag("name", tag))?;
            check_labels(&record.labels)?;
        }
        self.core.workspaces.rows().try_for_each(|workspace| check_tag("workspace", &workspace.name))
    }

    pub fn incarnations(&self) -> impl Iterator<Item = Incarnation> {
        self.core.sessions().flat_map(SessionRecord::incarnations)
    }

    pub fn session_count(&self) -> usize {
        self.core.sessions().count()
    }
}

impl Core {
    /// Succeeds only if it is certain that there is no session.
    pub fn check_empty(&self) -> Result<(), Error> {
        if let Some(host) = self.hosts().into_iter().find(|host| host.unlisted) {
            return Err(
                Code::Unverifiable.error(format!("the host {} does not answer, and may hold sessions", host.id))
            );
        }
        match self.sessions().count() {
            0 => Ok(()),
            count => Err(Code::Conflict.error(format!(
                "this installation is not empty: `ptykeep ls --all` lists {count}. Set PTYKEEP_DIR to a new directory"
            ))),
        }
    }

    /// Gives all that has to be stored, in one commit.
    pub fn admit(
        &mut self,
        transfer: Transfer,
        (key, reply): (Option<&String>, &Backup),
        now: Now,
    ) -> Result<Changes, Error> {
        self.check_empty()?;
        let Transfer { core: mut other, events, unknown, origin } = transfer;
        // Records can outgrow `records_size`, and their backup must still load.
        self.check_room(Growth { sessions: other.sessions.len(), workspaces: other.workspaces.len(), bytes: 0 })?;
        other.sessions.keys().into_iter().filter_map(|id| other.sessions.remove(&id)).for_each(|row| self.put(row));
        other.workspaces.rows().for_each(|row| self.workspaces.put(row.clone()));
        other.sends.rows().for_each(|row| self.sends.put(row.clone()));
        for mut app in other.apps.rows().cloned() {
            restart(app.barrier.as_mut());
            self.apps.put(app);
        }
        for mut input in other.pending.rows().cloned() {
            input.failure.get_or_insert_with(|| "it was queued in another installation, which may have sent it".into());
            self.pending.put(input);
        }
        self.next_order = self.next_order.max(other.next_order);
        self.recency = Default::default();
        self.index_receipts();
        // No `seq` is used twice, so the first few, which this installation has given out itself, stay its own.
        for event in events {
            if event.seq > self.seq {
                self.seq = event.seq;
                self.events.push(event);
            }
        }
        self.seq = self.seq.max(other.seq);
        self.restart_deadlines(now);
        self.emit("backup-loaded", None, json!({"sessions": reply.sessions, "directory": origin}), now);
        self.keep_reply(key, reply);
        let mut changes = self.poll_changes();
        changes.records.extend(unknown);
        Ok(changes)
    }
}
