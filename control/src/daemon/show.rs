//! A session as the API shows it: its record, with what the ring, the screen and the system say now.

use ptykeep_api::{Cause, Code, DRIVER_VARIABLES, DriverEnv, Error, Liveness, Owner, Session};
use ptykeep_engine::policy::liveness::attach_command;
use ptykeep_engine::policy::{foreground, lineage, liveness, queue, retention, routing};
use ptykeep_engine::record::{agent_of, is_killed, is_put_to_sleep};
use ptykeep_engine::state::State;
use ptykeep_engine::time::rfc3339_seconds;
use ptykeep_migration::checkpoint::Summary;
use ptykeep_migration::record::Run;
use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::ids::{Incarnation, Offset, SessionId};
use ptykeep_shared::sys::ProcessId;

use crate::daemon::parts::Daemon;
use crate::daemon::rings::cwd;
use crate::sys;

fn owner(run: &Run) -> Owner {
    let attach = if run.ended.is_none() { run.pane().map(attach_command) } else { None };
    Owner {
        machine: run.boot.machine.clone(),
        kind: run.foreign().map_or("host", |foreign| &foreign.kind).to_owned(),
        incarnation: run.host(),
        name: run.foreign().map(|foreign| foreign.name.clone()),
        pid: run.pane().map(|pane| pane.server.process.pid),
        attach: attach.map(|command| command.iter().map(Bytes::lossy).collect()),
    }
}

/// The end of an incarnation's output, and what its screen shows.
fn summary(
    daemon: &mut Daemon,
    incarnation: Incarnation,
    recorded_end: Option<Offset>,
    fresh: bool,
) -> (Offset, Summary) {
    let (history, ring) = daemon.terminal(incarnation).parts();
    let end = recorded_end.unwrap_or_else(|| history.end());
    let was_loaded = history.is_loaded();
    let summary = history.summary(ring, end, fresh);
    if history.is_loaded() && !was_loaded {
        daemon.terminals.touch(incarnation);
    }
    (end, summary)
}

/// A list shows a session's memory as it was this long ago at most.
const MEMORY_AGE_MS: u64 = 5000;

#[derive(Clone, Copy, PartialEq)]
pub enum Asker {
    Get,
    List,
    /// It gets the memory that was last measured.
    Other,
}

fn memory(daemon: &mut Daemon, incarnation: Incarnation, asker: Asker) -> Option<u64> {
    let (terminal, now) = (daemon.terminals.get_mut(incarnation)?, ptykeep_shared::sys::awake_ms());
    let leader: u32 = terminal.held.as_ref().filter(|held| held.ring.status().is_none())?.leader.pid;
    let is_old: bool = terminal.memory.is_none_or(|(_, read_at)| now > read_at + MEMORY_AGE_MS);
    if asker == Asker::Get || (asker == Asker::List && is_old) {
        let (mut bytes, mut rest): (u64, Vec<u32>) = (sys::private_memory_of(leader)?, sys::children_of(leader));
        while let Some(pid) = rest.pop() {
            bytes += sys::private_memory_of(pid).unwrap_or(0);
            rest.extend(sys::children_of(pid));
        }
        terminal.memory = Some((bytes, now));
    }
    terminal.memory.map(|(bytes, _)| bytes)
}

/// With `fresh`, the screen is brought up to date for the title and the last line.
pub fn show(daemon: &mut Daemon, id: SessionId, fresh: bool) -> Result<Session, Error> {
    describe(daemon, id, fresh, Asker::Other)
}

pub fn describe(daemon: &mut Daemon, id: SessionId, fresh: bool, asker: Asker) -> Result<Session, Error> {
    let gone = || Code::NotFound.error(format!("the session {id} has been deleted"));
    let run = &daemon.state().sessions.get(id).ok_or_else(gone)?.run;
    let (incarnation, recorded_end) = (run.incarnation, run.ended.as_ref().and_then(|ended| ended.offset));
    let (end, summary) =
        if run.lacks_history() { Default::default() } else { summary(daemon, incarnation, recorded_end, fresh) };
    let processes = cwd::processes_of(daemon, incarnation, asker == Asker::List);
    let memory: Option<u64> = memory(daemon, incarnation, asker);
    let state: &State = daemon.state();
    let record = state.sessions.get(id).ok_or_else(gone)?;
    let (run, (liveness, reason)) = (&record.run, liveness::of(state, record));
    let held = daemon.terminals.held(incarnation);
    let running = if liveness == Liveness::Exited { None } else { held };
    let size = held.map_or(run.size, |held| held.ring.state().size);
    let exit = run.ended.as_ref().map(|ended| ended.exit.clone());
    let may_outlive = exit.as_ref().is_some_and(|exit| exit.cause == Cause::HostLost) && state.is_this_boot(&run.boot);
    let leader: Option<ProcessId> = run.leader.or(run.pane().and_then(|pane| pane.process));
    let (activity, turns, attention) =
        state.with_tracker(record, |tracker| (tracker.activity(), tracker.turns(), tracker.attention()));
    let recipient = processes.occupant.as_ref().and_then(|it| foreground::recipient_with(state, record, it));
    let (queued, held_because) = queue::queue_summary(state, id);
    Ok(Session {
        id,
        name: record.name.clone(),
        incarnation,
        app: record.app.clone(),
        workspace: record.workspace.clone(),
        project: record.project.clone(),
        liveness,
        reason,
        pid: if exit.is_none() { leader.map(|leader| leader.pid) } else { None },
        orphan_pid: leader.filter(|leader| may_outlive && leader.is_running()).map(|leader| leader.pid),
        memory,
        exit,
        owner: owner(run),
        command: run.command.iter().map(Bytes::lossy).collect(),
        cwd: processes.cwd.as_ref().or(run.last_cwd.as_ref()).unwrap_or(&run.cwd).lossy(),
        title: summary.title,
        cols: size.cols(),
        rows: size.rows(),
        offset: held.map_or(end, |held| held.ring.head()),
        clients: running.map_or(0, |held| held.clients() as u32),
        foreground: running.and(processes.foreground),
        created_at: rfc3339_seconds(record.created_at),
        last_output_at: summary.last_output_at.map(rfc3339_seconds),
        last_line: summary.last_line,
        closed: record.closed.is_some(),
        killed: is_killed(record),
        reap_in_ms: retention::reap_in_ms(state, record),
        retention: retention::explain(state, record),
        lost: run.ended.as_ref().is_some_and(|ended| ended.lost) && !is_put_to_sleep(record),
        asleep: run.ended.is_some() && is_put_to_sleep(record),
        views: record.views.keys().filter_map(|app| routing::view(state, id, app)).collect(),
        agent: agent_of(record),
        activity,
        turns,
        attention,
        takes_messages: recipient.is_some(),
        queued,
        held: held_because,
        parent: lineage::parent_of(state, record).map(|parent| parent.id),
        labels: record.labels.clone(),
    })
}

/// It is empty until a driver has told.
pub fn driver_env(daemon: &Daemon, id: SessionId) -> DriverEnv {
    let Some(env) = daemon.state().sessions.get(id).and_then(|record| record.run.driver_env.as_ref()) else {
        return DriverEnv::new();
    };
    DRIVER_VARIABLES.into_iter().map(|name| (name.to_owned(), env.get(name).cloned())).collect()
}
