//! Starting sessions. The intent is stored first, so a start that a crash interrupts is either finished or undone.
//!
//! That stored intent is also the claim on the session's conversation, if it has one.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ptykeep_api::name::Name;
use ptykeep_api::{Error, Launch};
use ptykeep_migration::record::{AgentRecord, Owner, Run, SessionRecord, Starting, WantedView};
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::sys::ProcessId;
use serde_json::json;

use super::room::{ENTRY_BYTES, Growth, check_viewer, stored_size};
use super::sessions::{check_labels, check_tag};
use super::{CLI, Core, DEFAULT_WORKSPACE, Decision, Effect, Intent};
use crate::time::Now;

const CLAIM: Duration = Duration::from_secs(60);
/// An agent that a restore starts, and that fails within this time, has not been restored.
const TRIAL: Duration = Duration::from_secs(5);

/// What is to run, with the defaults filled in.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub command: Vec<Bytes>,
    /// What runs, if that is more than is stored: an agent's command with its prompt.
    pub with_prompt: Option<Vec<Bytes>>,
    pub login: bool,
    pub cwd: Bytes,
    pub env: BTreeMap<String, Bytes>,
    pub agent: Option<AgentRecord>,
    /// To be typed into the shell.
    pub resume_line: Option<Bytes>,
}

impl Core {
    pub(super) fn blank_record(&mut self, name: Name, run: Run, now: Now) -> SessionRecord {
        SessionRecord {
            id: SessionId((self.random)()),
            name,
            order: self.take_order(),
            created_at: now.wall,
            app: CLI.to_owned(),
            workspace: DEFAULT_WORKSPACE.to_owned(),
            project: None,
            labels: BTreeMap::new(),
            colors: BTreeMap::new(),
            views: BTreeMap::new(),
            dropped: BTreeMap::new(),
            awaits_view: false,
            discard: false,
            parent: None,
            agent: None,
            activity: None,
            imported: None,
            run,
            earlier: Vec::new(),
            starting: None,
            closed: None,
            unknown: Default::default(),
        }
    }

    pub fn blank_run(&self, incarnation: Incarnation, owner: Owner, program: &Program, size: Size) -> Run {
        Run {
            incarnation,
            owner,
            boot: self.boot.clone(),
            command: program.command.clone(),
            login: program.login,
            cwd: program.cwd.clone(),
            last_cwd: None,
            env: program.env.clone(),
            size,
            leader: None,
            on_trial: None,
            ended: None,
            unknown: Default::default(),
        }
    }

    /// The view that a request asks for. One from inside a session goes into that session's workspace.
    pub fn wanted_view(&self, launch: &Launch) -> Result<WantedView, Error> {
        for (what, tag) in
            [("workspace", &launch.workspace), ("project", &launch.project), ("view key", &launch.view_key)]
        {
            tag.iter().try_for_each(|tag| check_tag(what, tag))?;
        }
        let app = self.app_of(&launch.caller)?;
        let inside = launch.caller.inside.and_then(|id| self.session(id));
        let inside =
            inside.filter(|inside| inside.app == app && (launch.project.is_none() || launch.project == inside.project));
        let workspace = launch.workspace.clone().or(inside.map(|inside| inside.workspace.clone()));
        let project = launch.workspace.as_ref().and(launch.project.clone());
        Ok(WantedView { app, key: launch.view_key.clone(), workspace, project, focus: launch.focus })
    }

    /// Records the intent of a decision to start, which was made in this same step.
    pub fn begin_launch(
        &mut self,
        (intent, decision): (&Intent, Decision),
        (launch, program): (&Launch, &Program),
        owner: HostId,
        key: Option<&String>,
        now: Now,
    ) -> Result<SessionRecord, Error> {
        let (view, restores) = (self.wanted_view(launch)?, matches!(decision, Decision::Restore(_)));
        let mut starting =
            Starting { key: key.cloned(), restores, expires: Some(self.after(now, CLAIM)), ..Starting::default() };
        let mut run = self.blank_run(
            Incarnation((self.random)()),
            Owner::Host(owner),
            program,
            launch.size.unwrap_or(Size::DEFAULT),
        );
        run.on_trial = (restores && program.agent.as_ref().is_some_and(|agent| agent.by_hand.is_none()))
            .then(|| self.after(now, TRIAL));
        let mut record = match decision {
            Decision::Create { name, displaces } => {
                starting.displaces = displaces;
                let file = program.command.first().and_then(|program| Path::new(program.as_os_str()).file_name());
                let called =
                    launch.agent.clone().unwrap_or_else(|| file.unwrap_or_default().to_string_lossy().into_owned());
                let name = name.unwrap_or_else(|| self.free_name(&called));
                let inside = launch.caller.inside.and_then(|id| self.session(id));
                let (project, parent) =
                    (inside.and_then(|inside| inside.project.clone()), inside.map(|inside| inside.id));
                let workspace = view.workspace.clone().unwrap_or_else(|| DEFAULT_WORKSPACE.to_owned());
                let (app, parent) = (view.app.clone(), parent.filter(|_| program.agent.is_some()));
                SessionRecord { app, workspace, project, parent, ..self.blank_record(name, run, now) }
            }
            Decision::Restart(id)
            | Decision::Restore(id)
            | Decision::Existing(id)
            | Decision::Starting(id)
            | Decision::Done(id) => {
                let before = self.find_id(id)?.clone();
                run.size = launch.size.unwrap_or(before.run.size);
                starting.before = Some(before.clone());
                SessionRecord { run, ..before }
            }
        };
        if let Some(parent) = &launch.parent {
            record.parent = Some(self.check_parent(record.id, parent)?);
        }
        record.project = launch.project.clone().or(record.project);
        record.discard = launch.discard;
        record.agent = program.agent.clone().map(Box::new);
        record.colors.extend(launch.colors.clone());
        record.labels.extend(launch.labels.clone());
        record.labels.retain(|_, value| !value.is_empty());
        check_labels(&record.labels)?;
        // What was lost comes back, whatever has filled the store since.
        if !restores {
            check_viewer(&record, &view.app)?;
            let growth = self.growth_by_workspace(view.workspace.as_ref().unwrap_or(&record.workspace));
            let before = starting.before.as_ref().map(stored_size);
            let bytes = (stored_size(&record) + before.map_or(ENTRY_BYTES, |_| 0)).saturating_sub(before.unwrap_or(0));
            self.check_room(Growth { sessions: usize::from(before.is_none()), bytes: growth.bytes + bytes, ..growth })?;
        }
        // It leaves without an event, since it comes back if the start fails.
        if let Some(displaced) = starting.displaces {
            self.change(displaced, |record| record.closed = Some(Default::default()));
        }
        let gets_view = starting.before.is_none() || matches!(intent, Intent::Open(_));
        (starting.view, starting.resume_line) = (gets_view.then_some(view), program.resume_line.clone());
        record.starting = Some(Box::new(starting));
        self.put(record.clone());
        Ok(record)
    }

    fn reopen_displaced(&mut self, starting: &Starting) {
        starting.displaces.and_then(|id| self.change(id, |record| record.closed.take_if(|closed| closed.seq == 0)));
    }

    /// The program runs. This ends the claim.
    pub fn handle_launched(&mut self, incarnation: Incarnation, leader: ProcessId, now: Now) {
        let Some(id) = self.session_of(incarnation).map(|record| record.id) else { return };
        let Some(starting) = self.change(id, |record| record.starting.take()).flatten() else { return };
        self.change(id, |record| record.run.leader = Some(leader));
        self.give_receipt(starting.key.as_ref(), id);
        starting.before.iter().for_each(|before| self.keep_earlier(id, &before.run, now));
        self.reopen_displaced(&starting);
        if let Some(displaced) = starting.displaces {
            self.close_displaced(displaced, "a new session took its name", now);
        }
        let agent = self.session(id).and_then(Core::agent);
        self.emit(
            if starting.restores { "restored" } else { "started" },
            Some(id),
            json!({"pid": leader.pid, "agent": agent}),
            now,
        );
        self.restart_activity(id, now);
        if let Some(view) = starting.view {
            self.place_new_session(id, view, now);
        }
        if let Some(line) = starting.resume_line {
            self.queue_resume(id, line, now);
        }
        self.review(id, now);
    }

    /// The program never ran, so all is as before the request. This ends the claim too.
    pub fn handle_not_launched(&mut self, incarnation: Incarnation) {
        let Some(id) = self.session_of(incarnation).filter(|record| record.starting.is_some()).map(|record| record.id)
        else {
            return;
        };
        let Some(SessionRecord { starting: Some(starting), name, workspace, views, dropped, closed, .. }) =
            self.take(id)
        else {
            return;
        };
        self.reopen_displaced(&starting);
        self.effects.extend(starting.before.as_ref().map(|_| Effect::DiscardScreen(incarnation)));
        match starting.before {
            // What has become of its views meanwhile has nothing to do with the start.
            Some(before) => self.put(SessionRecord { name, workspace, views, dropped, closed, ..before }),
            None => {
                self.pins.remove(&id);
                self.effects.push(Effect::Deleted(id));
            }
        }
    }
}
