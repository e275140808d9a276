//! Starting sessions. The intent is stored first, so a start that a crash interrupts is either finished or undone.

use std::collections::BTreeMap;
use std::path::Path;

use ptykeep_migration::record::{Run, SessionRecord, Starting};
use ptykeep_shared::api::{Code, Error, Launch, Liveness, Which};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};
use ptykeep_shared::name::{Name, Target};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::ProcessId;
use serde_json::json;

use super::sessions::{check_labels, unverifiable};
use super::{Core, Effect};
use crate::time::Now;

/// What a caller wants.
#[derive(Clone, Debug)]
pub enum Intent {
    New(Option<Name>),
    Open(Which),
}

/// What a request comes to, as things stand.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// This session is the answer.
    Existing(SessionId),
    /// Nothing can be said until the start of this session has succeeded or failed.
    Starting(SessionId),
    /// A new session, which perhaps takes the name of one that has exited.
    Create { name: Option<Name>, displaces: Option<SessionId> },
    /// A new incarnation of this session.
    Restart(SessionId),
}

/// What is to run, with the defaults filled in.
#[derive(Clone, Debug)]
pub struct Program {
    pub command: Vec<Bytes>,
    pub login: bool,
    pub cwd: Bytes,
}

impl Core {
    /// The session whose liveness a decision depends on.
    pub fn subject(&self, intent: &Intent) -> Option<&SessionRecord> {
        match intent {
            Intent::New(name) => self.open_named(name.as_ref()?),
            Intent::Open(which) => self.lookup(&which.session),
        }
    }

    pub fn decide(&self, intent: &Intent, key: Option<&String>) -> Result<Decision, Error> {
        if let Some(id) = self.receipt(key) {
            return Ok(Decision::Existing(id));
        }
        let has_key =
            |record: &&SessionRecord| key.is_some() && record.starting.as_ref().is_some_and(|s| s.key.as_ref() == key);
        let same_request = self.starting.iter().filter_map(|id| self.sessions.get(id)).find(has_key);
        if let Some(record) = same_request.or(self.subject(intent)).filter(|record| record.starting.is_some()) {
            return Ok(Decision::Starting(record.id));
        }
        let create = |name: &Name| {
            self.check_nothing_unlisted(&Target::Name(name.clone()))?;
            Ok(Decision::Create { name: Some(name.clone()), displaces: None })
        };
        match (intent, self.subject(intent)) {
            (Intent::New(None), _) => Ok(Decision::Create { name: None, displaces: None }),
            (Intent::New(Some(name)), None) => create(name),
            (Intent::New(name), Some(record)) => {
                match self.liveness(record).0 {
                    Liveness::Exited => Ok(Decision::Create { name: name.clone(), displaces: Some(record.id) }),
                    _ => Err(Code::Conflict
                        .error(format!("there is already a session {:?}: use `open`", record.name.as_str()))),
                }
            }
            (Intent::Open(Which { session: Target::Name(name), incarnation: None }), record)
                if record.is_none_or(|record| record.closed.is_some()) =>
            {
                create(name)
            }
            (Intent::Open(which), _) => {
                let record = self.find(which)?;
                match self.liveness(record) {
                    _ if record.closed.is_some() => {
                        Err(Code::Conflict.error(format!("{} has been killed", record.name)))
                    }
                    (Liveness::Live, _) => Ok(Decision::Existing(record.id)),
                    (Liveness::Exited, _) => Ok(Decision::Restart(record.id)),
                    (Liveness::Unverifiable, reason) => Err(unverifiable(record, reason)),
                }
            }
        }
    }

    fn free_name(&self, wanted: &str) -> Name {
        let base: String = wanted.chars().filter(|c| !c.is_control()).take(60).collect();
        let candidates = std::iter::once(base.clone()).chain((2u64..).map(|number| format!("{base}-{number}")));
        let mut free = candidates.filter_map(|text| text.parse().ok()).filter(|name| self.open_named(name).is_none());
        free.next().expect("there is no end to the numbers")
    }

    /// Records the intent of a [`Decision::Create`] or [`Decision::Restart`] that was made in this same step.
    pub fn begin_launch(
        &mut self,
        decision: Decision,
        (launch, program): (&Launch, Program),
        owner: HostId,
        key: Option<&String>,
        now: Now,
    ) -> Result<SessionRecord, Error> {
        let mut starting = Starting { key: key.cloned(), ..Starting::default() };
        let mut run = Run {
            incarnation: Incarnation::random(),
            owner,
            boot: self.boot.clone(),
            command: program.command,
            login: program.login,
            cwd: program.cwd,
            last_cwd: None,
            env: launch.stored_env.clone(),
            size: launch.size.unwrap_or(Size::DEFAULT),
            leader: None,
            ended: None,
            unknown: Default::default(),
        };
        let mut record = match decision {
            Decision::Create { name, displaces } => {
                starting.displaces = displaces;
                let program = run.command.first().and_then(|program| Path::new(program.as_os_str()).file_name());
                SessionRecord {
                    id: SessionId::random(),
                    name: name.unwrap_or_else(|| self.free_name(&program.unwrap_or_default().to_string_lossy())),
                    order: self.take_order(),
                    created_at: now.wall,
                    app: "cli".to_owned(),
                    workspace: "default".to_owned(),
                    project: None,
                    labels: BTreeMap::new(),
                    colors: BTreeMap::new(),
                    run,
                    starting: None,
                    closed: None,
                    unknown: Default::default(),
                }
            }
            Decision::Restart(id) | Decision::Existing(id) | Decision::Starting(id) => {
                let before = self.find(&Target::Id(id).into())?.clone();
                run.size = launch.size.unwrap_or(before.run.size);
                starting.before = Some(before.clone());
                SessionRecord { run, ..before }
            }
        };
        record.workspace = launch.workspace.clone().unwrap_or(record.workspace);
        record.project = launch.project.clone().or(record.project);
        record.colors.extend(launch.colors.clone());
        record.labels.extend(launch.labels.clone());
        record.labels.retain(|_, value| !value.is_empty());
        check_labels(&record.labels)?;
        // It leaves without an event, since it comes back if the start fails.
        if let Some(displaced) = starting.displaces.and_then(|id| self.sessions.edit(&id)) {
            displaced.closed = Some(Default::default());
        }
        record.starting = Some(Box::new(starting));
        self.put(record.clone());
        Ok(record)
    }

    fn reopen_displaced(&mut self, starting: &Starting) {
        starting.displaces.and_then(|id| self.sessions.edit(&id)).into_iter().for_each(|record| record.closed = None);
    }

    /// The program runs.
    pub fn handle_launched(&mut self, incarnation: Incarnation, leader: ProcessId, now: Now) {
        let Some(record) = self.runs.get(&incarnation).and_then(|id| self.sessions.edit(id)) else { return };
        let Some(starting) = record.starting.take() else { return };
        record.run.leader = Some(leader);
        let id = record.id;
        self.starting.remove(&id);
        self.give_receipt(starting.key.as_ref(), id);
        self.effects.extend(starting.before.as_ref().map(|before| Effect::DeleteHistory(before.run.incarnation)));
        self.reopen_displaced(&starting);
        if let Some(displaced) = starting.displaces {
            self.close(displaced, "a new session took its name", now);
        }
        self.emit("started", Some(id), json!({"pid": leader.pid}), now);
    }

    /// The program never ran, so all is as before the request.
    pub fn handle_not_launched(&mut self, incarnation: Incarnation) {
        let Some(id) = self.session_of(incarnation).filter(|record| record.starting.is_some()).map(|record| record.id)
        else {
            return;
        };
        let Some(starting) = self.take(id).and_then(|record| record.starting) else { return };
        self.reopen_displaced(&starting);
        starting.before.into_iter().for_each(|before| self.put(before));
    }

    /// Makes a record for a terminal that has none, from its note. Whatever the store has is older, and gives way.
    pub fn adopt_unrecorded(&mut self, note: Option<SessionRecord>, run: Run, now: Now) -> SessionId {
        let (incarnation, owner, leader, size) = (run.incarnation, run.owner, run.leader, run.size);
        let mut record = note.filter(|note| note.run.incarnation == incarnation).unwrap_or_else(|| SessionRecord {
            id: SessionId::random(),
            name: self.free_name("recovered"),
            order: 0,
            created_at: now.wall,
            app: "cli".to_owned(),
            workspace: "default".to_owned(),
            project: None,
            labels: BTreeMap::new(),
            colors: BTreeMap::new(),
            run,
            starting: None,
            closed: None,
            unknown: Default::default(),
        });
        (record.run.owner, record.run.leader, record.run.size) = (owner, leader, size);
        (record.starting, record.closed) = (None, None);
        self.next_order = self.next_order.max(record.order + 1);
        match self.session(record.id).map(|older| (older.run.incarnation, older.run.ended.is_some())) {
            Some((older, true)) => self.effects.push(Effect::DeleteHistory(older)),
            Some((_, false)) => record.id = SessionId::random(),
            None => {}
        }
        match self.open_named(&record.name).filter(|other| other.id != record.id) {
            Some(other) if other.run.ended.is_some() => self.close(other.id, "a newer session has its name", now),
            Some(_) => record.name = self.free_name(record.name.as_str()),
            None => {}
        }
        let id = record.id;
        self.put(record);
        self.emit("recovered", Some(id), json!({"reason": "its host holds it, and the store had no record"}), now);
        id
    }
}
