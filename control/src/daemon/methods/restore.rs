//! `session.restore`: carries out the core's plan, a few sessions at a time.

use std::collections::HashSet;
use std::time::Duration;

use ptykeep_api::{Action, Code, Error, Launch, Restore, Restored};
use ptykeep_shared::ids::{Offset, SessionId};
use ptykeep_shared::sys::ProcessId;
use serde_json::json;
use tokio::task::JoinSet;

use super::Key;
use crate::core::{Core, Intent, Planned};
use crate::daemon::{Daemon, Handle, after};
use crate::time::Now;

/// A launch that neither prints nor ends gives up its slot after this.
const SLOT: Duration = Duration::from_secs(5);
/// An agent that cannot find its conversation says so, and then ends.
const LAST_LOOK: Duration = Duration::from_millis(250);

impl Daemon {
    /// The leader of a session that is not known to have ended, if it runs.
    fn visible_process(&self, id: SessionId) -> Option<ProcessId> {
        let run =
            Some(&self.core.session(id)?.run).filter(|run| run.ended.is_none() && self.core.is_this_boot(&run.boot))?;
        run.leader.or(run.pane().and_then(|pane| pane.process)).filter(|process| process.is_running())
    }

    /// Nothing else will ever end a foreign owner's hold, so the caller's word counts also for what is not started now.
    fn take_over(&mut self, plan: &[Planned]) {
        for id in plan.iter().map(|planned| planned.line.id) {
            let is_foreign = self.core.session(id).is_some_and(|record| record.run.foreign().is_some());
            if is_foreign && self.visible_process(id).is_none() {
                self.core.assume_stopped(id, Now::read());
            }
        }
        self.commit_quietly();
    }

    /// What came of a launch, by what its session is now.
    fn outcome(&mut self, planned: Restored) -> Restored {
        let Ok(session) = self.show(planned.id, true) else { return planned };
        match session.exit.and_then(|exit| exit.code).filter(|_| session.lost) {
            Some(code) => {
                let reason = format!("its agent ended at once, with status {code}: {}", session.last_line.trim());
                Restored { action: Action::Failed, reason, ..planned }
            }
            None if planned.action == Action::Resumed && session.agent.is_none() => {
                let reason = "its shell runs again; another session runs its agent's conversation".to_owned();
                Restored { action: Action::Started, reason, ..planned }
            }
            None => planned,
        }
    }
}

impl Handle {
    /// Starts one session, and holds its slot until its first output, its exit or [`SLOT`].
    async fn restore_one(self, line: Restored, launch: Launch, key: Option<String>) -> Restored {
        let (action, reason) = match self.launch(&Intent::Restore(line.id), &launch, None, key.as_ref()).await {
            Ok(opened) if opened.started.is_some() => {
                let has_begun = |daemon: &mut Daemon| {
                    let ring = daemon
                        .core
                        .session(line.id)
                        .and_then(|record| daemon.terminals.get(&record.run.incarnation)?.ring());
                    ring.is_none_or(|ring| ring.head() > Offset(0) || ring.status().is_some()).then_some(())
                };
                self.until(after(SLOT), has_begun).await;
                return line;
            }
            Ok(opened) if opened.id == line.id && self.get().core.receipt(key.as_ref()).is_some() => return line,
            Ok(opened) if opened.id == line.id => (Action::Kept, "it is live".to_owned()),
            Ok(opened) => {
                let holder = self.get().core.session(opened.id).map(|record| record.name.to_string());
                (Action::Kept, format!("{} runs its conversation", holder.unwrap_or_default()))
            }
            Err(error) if matches!(error.code, Code::Conflict | Code::Unverifiable) => (Action::Skipped, error.message),
            Err(error) if error.field.as_deref() == Some("cwd") => {
                let is_shell = self
                    .get()
                    .core
                    .session(line.id)
                    .is_some_and(|it| it.agent.is_none() && crate::core::is_shell(&it.run));
                let other_way = if is_shell { ", or `open` the shell, which then starts in another" } else { "" };
                (Action::Failed, format!("{}. Bring that directory back{other_way}", error.message))
            }
            Err(error) => (Action::Failed, error.message),
        };
        if action != Action::Kept {
            let mut daemon = self.get();
            daemon.core.emit("not-restored", Some(line.id), json!({"reason": reason}), Now::read());
            daemon.commit_quietly();
        }
        Restored { action, reason, ..line }
    }
}

pub async fn restore(handle: &Handle, params: Restore, key: Key<'_>) -> Result<Vec<Restored>, Error> {
    handle.verify_all().await;
    handle.verify_all_panes().await;
    let mut plan: Vec<Planned> = handle.get().core.plan_restore(&params)?;
    for Planned { line, .. } in plan.iter_mut().filter(|planned| planned.starts()) {
        // No caller's word outweighs a process that can be seen.
        if let Some(process) = handle.get().visible_process(line.id) {
            (line.action, line.reason) =
                (Action::Skipped, format!("it has not stopped: its process {} runs", process.pid));
        }
    }
    if params.dry_run {
        return Ok(plan.into_iter().map(|planned| planned.line).collect());
    }
    if params.assume_stopped {
        handle.get().take_over(&plan);
    }
    let key_of = |id: SessionId| key.map(|key| format!("{key}/{id}"));
    let mut waiting: Vec<usize> = (0..plan.len()).filter(|&index| plan[index].starts()).collect();
    let mut unfinished: HashSet<SessionId> = waiting.iter().map(|&index| plan[index].line.id).collect();
    for Planned { line, .. } in plan.iter_mut().filter(|planned| planned.line.action == Action::Kept) {
        let core = &handle.get().core;
        // A control before this one did it, for this same request.
        if core.receipt(key_of(line.id).as_ref()).is_some() {
            line.action =
                if core.session(line.id).and_then(Core::agent).is_some() { Action::Resumed } else { Action::Started };
            line.reason = "it has been restored".to_owned();
        }
    }
    let (launch, slots) =
        (Launch { process: params.process, ..Launch::default() }, handle.get().core.config().restore.concurrency);
    let mut running: JoinSet<(usize, Restored)> = JoinSet::new();
    loop {
        while running.len() < slots
            && let Some(next) =
                waiting.iter().position(|&index| plan[index].after.is_none_or(|parent| !unfinished.contains(&parent)))
        {
            let index = waiting.remove(next);
            if params.assume_stopped {
                handle.get().core.assume_stopped(plan[index].line.id, Now::read());
            }
            let one = handle.clone().restore_one(plan[index].line.clone(), launch.clone(), key_of(plan[index].line.id));
            running.spawn_local(async move { (index, one.await) });
        }
        let Some(finished) = running.join_next().await else { break };
        let (index, line) = finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        unfinished.remove(&line.id);
        plan[index].line = line;
        ptykeep_shared::step!("restore-midway");
    }
    if plan.iter().any(|planned| planned.line.action == Action::Resumed) {
        tokio::time::sleep(LAST_LOOK).await;
    }
    let conclude = |planned: Planned| if planned.starts() { handle.get().outcome(planned.line) } else { planned.line };
    Ok(plan.into_iter().map(conclude).collect())
}
