//! `session.sleep` and `session.restart`, and waking a session for its input.

use ptykeep_api as api;
use ptykeep_api::{Code, Error, Launch, Process, Session, Which};
use ptykeep_engine::kills::stop::Stopping;
use ptykeep_engine::launches::decision::Intent;
use ptykeep_engine::record::{Found, is_put_to_sleep};
use ptykeep_shared::ids::SessionId;
use tokio::sync::oneshot;

use crate::agents::{Environment, inherited};
use crate::daemon::call::Call;
use crate::daemon::mailbox;
use crate::daemon::methods::sessions;
use crate::daemon::parts::Daemon;
use crate::daemon::rings::cwd;
use crate::sys;

pub async fn sleep(call: &Call, params: api::Sleep) -> Result<Session, Error> {
    sessions::answer_with(call, call.run(Stopping::for_sleep(params.which, sessions::requester(call))).await?).await
}

/// Without an environment in the request, the program gets the one that the caller was started with.
fn launch_for(call: &Call, mut process: Process) -> Launch {
    if process.env.is_empty() {
        let mut env: Environment = call.peer.map(sys::environment_of).unwrap_or_default();
        env.retain(|name, _| !name.is_empty());
        inherited::forget_terminal(&mut env);
        process.env = env;
    }
    Launch { process, ..Launch::default() }
}

/// It goes on if its caller hangs up, as one inside the session does.
pub async fn restart(call: &Call, params: api::RestartSession) -> Result<Session, Error> {
    let (context, by) = (sessions::context_of(call).await, sessions::requester(call));
    let (launch, named): (Launch, Which) = (launch_for(call, params.process), params.which.clone());
    let record_directory = move |daemon: &mut Daemon| {
        let found: Option<Found> = daemon.state().find(&named).ok().map(Found::of);
        found.inspect(|found| cwd::record_directory(daemon, found.incarnation));
        ((), Vec::from_iter(found.map(|found| found.id)))
    };
    cwd::with_directories(call, record_directory).await;
    let (own, (sender, outcome)) = (call.clone(), oneshot::channel());
    let steps = async move {
        let id: SessionId = own.run(Stopping::for_restart(params.which, by, context.clone(), own.key.clone())).await?;
        Ok::<SessionId, Error>(sessions::launch_in(&own, context, Intent::Restore(id), launch, None).await?.id)
    };
    mailbox::spawn(async { drop(sender.send(steps.await)) });
    sessions::answer_with(call, outcome.await.map_err(|error| Code::Failed.error(error))??).await
}

/// Makes an attempt to give a session input. If that finds it asleep, it is woken for a second one.
async fn waking<T>(call: &Call, which: &Which, attempt: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    let error: Error = match attempt().await {
        Err(error) if matches!(error.code, Code::Ended | Code::Failed) && which.incarnation.is_none() => error,
        result => return result,
    };
    let named: Which = which.clone();
    let sleeper = move |daemon: &mut Daemon| {
        let record = daemon.state().find(&named).ok().filter(|record| record.closed.is_none())?;
        // Another caller may have woken it since.
        (is_put_to_sleep(record) || (record.run.woken && record.run.ended.is_none()))
            .then_some((record.id, record.name.clone()))
    };
    let Some((id, name)) = call.with(sleeper).await else { return Err(error) };
    let mut waker: Call = call.clone();
    waker.key = None;
    match sessions::launch(&waker, Intent::Restore(id), launch_for(call, Process::default()), None).await {
        Ok(opened) if opened.id == id => match attempt().await {
            Err(error) if error.code == Code::Ended => {
                let why: &str =
                    "it ended as soon as it was woken, and nothing was sent. `ptykeep read` shows what it said";
                Err(Code::Ended.error(format!("{name} did not wake from its sleep: {why}")))
            }
            result => result,
        },
        Ok(opened) => {
            Err(Code::Conflict.error(format!("{name} stays asleep: the session {} runs its conversation", opened.id)))
        }
        Err(error) => Err(Error { message: format!("{name} stays asleep: {error}"), ..error }),
    }
}

pub async fn send(call: &Call, params: api::Send) -> Result<api::Sent, Error> {
    waking(call, &params.which, async || sessions::send(call, params.clone()).await).await
}

pub async fn queue(call: &Call, params: api::Queue) -> Result<api::Queued, Error> {
    waking(call, &params.input.which, async || sessions::queue(call, params.clone()).await).await
}
