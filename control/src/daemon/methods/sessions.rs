//! The methods that start, list and change sessions.

use std::rc::Rc;
use std::time::{Duration, Instant};

use ptykeep_api as api;
use ptykeep_api::signal::signal_number;
use ptykeep_api::{Code, Error, Launch, Pending, Queued, Restored, Sent, Session, Which};
use ptykeep_engine::hosts::find::Find;
use ptykeep_engine::input::encode;
use ptykeep_engine::input::send::SendInput;
use ptykeep_engine::launches::decision::Intent;
use ptykeep_engine::launches::launch::{Launching, Opened, Order};
use ptykeep_engine::launches::program::Account;
use ptykeep_engine::launches::restore::Restoring;
use ptykeep_engine::policy::queue;
use ptykeep_engine::requests::change::{Change, ChangeSession, Requester};
use ptykeep_engine::requests::commands::RunCommand;
use ptykeep_engine::requests::list::ListSessions;
use ptykeep_engine::requests::resize::ResizeSession;
use ptykeep_shared::ids::{ClientId, SessionId};
use ptykeep_shared::sys::{ProcessId, ProcessInfo};

use crate::daemon::call::Call;
use crate::daemon::environment;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::{cwd, pump};
use crate::daemon::show::{self, Asker};
use crate::{context, sys};

/// A list spends no longer on emulation; the sessions after that, and those that flood, show their last line as it was.
const LIST_BUDGET: Duration = Duration::from_millis(200);

pub async fn answer_with(call: &Call, id: SessionId) -> Result<Session, Error> {
    call.with(move |daemon| show::show(daemon, id, true)).await
}

/// Has the engine make a change, and answers with the session.
pub async fn change(call: &Call, which: Which, change: Change) -> Result<Session, Error> {
    answer_with(call, call.run(ChangeSession::new(which, change, call.key.clone())).await?).await
}

/// The program that has called, or that ran our command line to do so.
pub fn requester(call: &Call) -> Option<Requester> {
    let peer: ProcessInfo = ProcessInfo::of(call.peer?)?;
    let parent: Option<ProcessInfo> =
        if peer.name == "ptykeep" { sys::parent_of(peer.id.pid).and_then(ProcessInfo::of) } else { None };
    let leader: Option<ProcessId> = ProcessInfo::of(peer.session).map(|leader| leader.id);
    let process: ProcessInfo = parent.unwrap_or(peer);
    Some(Requester { pid: process.id.pid, program: process.name, leader })
}

pub async fn context_of(call: &Call) -> String {
    let peer: Option<u32> = call.peer;
    call.with(move |daemon| daemon.context_of(peer)).await
}

pub async fn launch(call: &Call, intent: Intent, launch: Launch, driver: Option<ClientId>) -> Result<Opened, Error> {
    launch_in(call, context_of(call).await, intent, launch, driver).await
}

pub async fn launch_in(
    call: &Call,
    context: String,
    intent: Intent,
    mut launch: Launch,
    driver: Option<ClientId>,
) -> Result<Opened, Error> {
    environment::settle_term(&mut launch.process.env).await;
    let account: Account = environment::account_for(&launch).await?;
    call.run(Launching::new(Order { intent, launch: Rc::new(launch), account, context, driver, key: call.key.clone() }))
        .await
}

pub async fn new(call: &Call, params: api::New) -> Result<Session, Error> {
    answer_with(call, launch(call, Intent::New(params.name), params.launch, None).await?.id).await
}

pub async fn open(call: &Call, params: api::Open) -> Result<Session, Error> {
    answer_with(call, launch(call, Intent::Open(params.which), params.launch, None).await?.id).await
}

pub async fn restore(call: &Call, mut params: api::Restore) -> Result<Vec<Restored>, Error> {
    environment::settle_term(&mut params.process.env).await;
    call.run(Restoring::new(params, context_of(call).await, call.key.clone())).await
}

fn show_all(daemon: &mut Daemon, ids: &[SessionId], began: Instant) -> Vec<Session> {
    let mut sessions: Vec<Session> = Vec::with_capacity(ids.len());
    for &id in ids {
        let Some(incarnation) = daemon.state().sessions.get(id).map(|record| record.run.incarnation) else { continue };
        let fresh: bool = began.elapsed() < LIST_BUDGET && !pump::is_flooding(daemon, incarnation);
        if daemon.terminals.held(incarnation).is_some_and(|held| fresh || held.ring.state().exit.is_some()) {
            pump::catch_up(daemon, incarnation);
        }
        sessions.extend(show::describe(daemon, id, fresh, Asker::List).ok());
    }
    sessions
}

pub async fn list(call: &Call, params: api::List) -> Result<Vec<Session>, Error> {
    let ids: Vec<SessionId> = call.run(ListSessions::new(params)).await;
    let began: Instant = Instant::now();
    Ok(cwd::with_directories(call, move |daemon| (show_all(daemon, &ids, began), ids.clone())).await)
}

pub async fn get(call: &Call, params: api::Get) -> Result<Session, Error> {
    let id: SessionId = call.run(Find::verified(params.which)).await?.id;
    cwd::with_directories(call, move |daemon| (show::describe(daemon, id, true, Asker::Get), vec![id])).await
}

pub async fn driver_env(call: &Call, params: api::GetDriverEnv) -> Result<api::DriverEnv, Error> {
    let id: SessionId = call.run(Find::new(params.which)).await?.id;
    Ok(call.with(move |daemon| show::driver_env(daemon, id)).await)
}

pub async fn resize(call: &Call, params: api::Resize) -> Result<Session, Error> {
    answer_with(call, call.run(ResizeSession::new(params, call.key.clone())).await?).await
}

pub async fn rename(call: &Call, params: api::Rename) -> Result<Session, Error> {
    change(call, params.which, Change::Rename(params.name)).await
}

pub async fn label(call: &Call, params: api::Label) -> Result<Session, Error> {
    change(call, params.which, Change::Label(params.labels)).await
}

pub async fn reparent(call: &Call, params: api::Reparent) -> Result<Session, Error> {
    change(call, params.which, Change::Reparent(params.parent)).await
}

pub async fn focus(call: &Call, params: api::Focus) -> Result<Session, Error> {
    change(call, params.which, Change::Focus(params.caller)).await
}

pub async fn seen(call: &Call, params: api::Seen) -> Result<Session, Error> {
    change(call, params.which, Change::Seen).await
}

pub async fn detach(call: &Call, params: api::Detach) -> Result<Session, Error> {
    change(call, params.which, Change::Detach).await
}

pub async fn signal(call: &Call, params: api::Signal) -> Result<Session, Error> {
    let bad = || Code::BadInput.error(format!("bad signal {:?}: give a name such as SIGTERM", params.signal));
    let number: u8 = signal_number(&params.signal).ok_or_else(bad)?;
    change(call, params.which, Change::Signal { number, by: requester(call) }).await
}

pub async fn kill(call: &Call, params: api::Kill) -> Result<Session, Error> {
    // A control in a sandbox cannot see the processes outside it, and such a caller can replace it.
    if !context::shares_our_pids(call.peer) && call.peer.is_none() {
        return Err(Error::no_host_for_context());
    }
    change(call, params.which, Change::Kill { by: requester(call) }).await
}

pub async fn close(call: &Call, params: api::Close) -> Result<Session, Error> {
    change(call, params.which, Change::Close { caller: params.caller, discard: params.discard, by: requester(call) })
        .await
}

pub async fn undo(call: &Call, params: api::Undo) -> Result<Session, Error> {
    let id: SessionId = call.run(RunCommand::new(params, call.key.clone())).await?;
    answer_with(call, call.run(Find::verified(id.into())).await?.id).await
}

pub async fn send(call: &Call, params: api::Send) -> Result<Sent, Error> {
    call.run(SendInput::new(params, call.key.clone())).await
}

pub async fn queue(call: &Call, params: api::Queue) -> Result<Queued, Error> {
    encode::check_input(&params.input)?;
    if params.input.now {
        return Err(Code::BadInput.error("input cannot both be queued and be written at once"));
    }
    let id: String = params.input.id.clone().or(call.key.clone()).unwrap_or_else(|| ClientId::random().to_string());
    let (which, change) = (params.input.which.clone(), Change::Queue { id: id.clone(), request: Box::new(params) });
    let session: SessionId = call.run(ChangeSession::new(which, change, call.key.clone())).await?;
    let Session { offset, incarnation, .. } = call.with(move |daemon| show::show(daemon, session, false)).await?;
    Ok(Queued { id, sent: Sent { offset, incarnation, queued: true, message_id: None } })
}

pub async fn pending(call: &Call, params: api::ListPending) -> Result<Vec<Pending>, Error> {
    let id: SessionId = match (params.cancel, params.requeue) {
        (None, None) => call.run(Find::new(params.which)).await?.id,
        (cancel, requeue) => {
            call.run(ChangeSession::new(params.which, Change::EditQueue { cancel, requeue }, call.key.clone())).await?
        }
    };
    Ok(call.with(move |daemon| queue::pending(daemon.state(), id)).await)
}
