//! The methods that list sessions and change them in one step.

use std::time::{Duration, Instant};

use ptykeep_api::name::Target;
use ptykeep_api::signal::{signal_name, signal_number};
use ptykeep_api::{self as api, Code, Done, Error, Session, Which};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{HostId, SessionId};
use ptykeep_shared::wire::control::Request;

use super::{Found, Key};
use crate::core::Core;
use crate::daemon::requester::attributed;
use crate::daemon::{Daemon, Handle, after, environment};
use crate::time::Now;

/// A list spends no longer on emulation; the sessions after that show their last line as it was.
const LIST_BUDGET: Duration = Duration::from_millis(200);
/// The three signals, their pauses, and a reader that holds up the last output.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

fn listed<'a>(core: &'a Core, params: &'a api::List) -> impl Iterator<Item = &'a SessionRecord> {
    let candidates: Vec<&SessionRecord> = match params.workspace.as_ref() {
        Some(workspace) => core.in_workspace(workspace).collect(),
        None => core.sessions().collect(),
    };
    candidates.into_iter().filter(|record| {
        // A start that has not been acknowledged is nobody's business, unless it is stuck.
        let is_appearing = record.starting.as_ref().is_some_and(|starting| starting.before.is_none())
            && core.has_answering_host(&record.run);
        (params.all || record.closed.is_none())
            && !is_appearing
            && params.app.as_ref().is_none_or(|app| record.app == *app || record.views.contains_key(app))
            && params.labels.iter().all(|(key, value)| record.labels.get(key) == Some(value))
    })
}

pub async fn list(handle: &Handle, params: api::List, _: Key<'_>) -> Result<Vec<Session>, Error> {
    handle.verify_all().await;
    let in_tmux = {
        let core = &handle.get().core;
        Vec::from_iter(listed(core, &params).filter(|record| record.run.pane().is_some()).map(|record| record.id))
    };
    handle.verify_panes(&in_tmux).await;
    let mut wanted: Vec<(u64, SessionId)> = listed(&handle.get().core, &params).map(|it| (it.order, it.id)).collect();
    wanted.sort();
    let (ids, began): (Vec<SessionId>, Instant) = (wanted.into_iter().map(|(_, id)| id).collect(), Instant::now());
    let show_all = |daemon: &mut Daemon| {
        let mut sessions: Vec<Session> = Vec::with_capacity(ids.len());
        for &id in &ids {
            let fresh = began.elapsed() < LIST_BUDGET;
            let ours = daemon.core.session(id).filter(|it| it.run.host().is_some()).map(|it| it.run.incarnation);
            if let Some(incarnation) = ours
                && (fresh || daemon.terminal(incarnation).ring().is_some_and(|ring| ring.state().exit.is_some()))
            {
                daemon.catch_up(incarnation);
            }
            sessions.extend(daemon.describe(id, fresh, true).ok());
        }
        sessions
    };
    Ok(handle.with_directories(&ids, show_all).await)
}

pub async fn get(handle: &Handle, params: api::Get, _: Key<'_>) -> Result<Session, Error> {
    let found = handle.find_verified(&params.which).await?;
    handle.with_directories(&[found.id], |daemon| daemon.show(found.id, true)).await
}

impl Daemon {
    /// The host of a session that is live.
    fn live_owner(&self, found: Found) -> Result<HostId, Error> {
        let record = self.core.find(&found.pinned())?;
        self.core.check_live(record).map(|()| record.run.host().expect("only a host's session passes that check"))
    }
}

impl Handle {
    /// Does something to a session once: a repeat of the request finds the session that it was done to, by its id.
    pub(super) async fn once(
        &self,
        which: &Which,
        key: Key<'_>,
        act: impl FnOnce(&mut Daemon, Found) -> Result<(), Error>,
    ) -> Result<SessionId, Error> {
        let receipt = self.get().core.receipt(key);
        if let Some(id) = receipt {
            self.get().keep_for_request(id);
            return self.get().commit().map(|()| id);
        }
        let found = self.find_verified(which).await?;
        let mut daemon = self.get();
        if daemon.core.receipt(key).is_none() {
            act(&mut daemon, found)?;
            daemon.core.give_receipt(key, found.id);
        }
        daemon.commit().map(|()| found.id)
    }

    /// The session, once its host has dealt with all that it was asked.
    pub(super) async fn show_settled(&self, id: SessionId) -> Result<Session, Error> {
        self.find_verified(&Target::Id(id).into()).await?;
        self.get().show(id, true)
    }

    /// Waits until a killed session's processes are gone and its end is recorded.
    pub(super) async fn await_killed(&self, id: SessionId) -> Result<(), Error> {
        let is_over = |daemon: &mut Daemon| {
            let Some(record) = daemon.core.session(id) else { return Some(Ok(())) };
            let survivors = daemon
                .sweeps
                .get(&record.run.incarnation)
                .map(|sweep| sweep.survivors(Now::read()))
                .unwrap_or_default();
            if !survivors.is_empty() {
                let message = format!(
                    "the processes {survivors:?} of {} could not be ended; control goes on trying",
                    record.name
                );
                return Some(Err(Code::Failed.error(message)));
            }
            (record.run.ended.is_some() && !Core::is_being_killed(record)).then_some(Ok(()))
        };
        let unknown = || {
            Err(Code::OutcomeUnknown.error(format!("{id} has been signalled, and its host has not reported its end")))
        };
        self.until(after(KILL_PATIENCE), is_over).await.unwrap_or_else(unknown)
    }
}

pub async fn resize(handle: &Handle, params: api::Resize, key: Key<'_>) -> Result<Session, Error> {
    let receipt = handle.get().core.receipt(key);
    if let Some(id) = receipt {
        return handle.show_settled(id).await;
    }
    let resize = |daemon: &mut Daemon, found: Found| {
        let owner = daemon.live_owner(found)?;
        if daemon.terminal(found.incarnation).ring().is_some_and(|ring| ring.state().driver.is_some()) {
            return Err(Code::Conflict
                .error(format!("an attached terminal sets the size of {}: `detach` it first", params.which.session)));
        }
        daemon.ask(owner, Request::Resize((found.incarnation, params.size)));
        Ok(())
    };
    // It does no harm twice, so it is asked for until the ring shows it, whichever daemon dies meanwhile.
    for _ in 0..5 {
        let session = handle.show_settled(handle.once(&params.which, None, resize).await?).await?;
        if (session.cols, session.rows) == (params.size.cols(), params.size.rows()) {
            let mut daemon = handle.get();
            daemon.core.give_receipt(key, session.id);
            daemon.commit_quietly();
            return Ok(session);
        }
    }
    Err(Code::OutcomeUnknown.error("the host has not confirmed the new size"))
}

pub async fn rename(handle: &Handle, params: api::Rename, key: Key<'_>) -> Result<Session, Error> {
    let id =
        handle.once(&params.which, key, |daemon, found| daemon.core.rename(found.id, params.name, Now::read())).await?;
    handle.get().show(id, true)
}

pub async fn label(handle: &Handle, params: api::Label, key: Key<'_>) -> Result<Session, Error> {
    let id = handle
        .once(&params.which, key, |daemon, found| daemon.core.label(found.id, params.labels, Now::read()))
        .await?;
    handle.get().show(id, true)
}

pub async fn colors(handle: &Handle, params: api::SetColors, key: Key<'_>) -> Result<Done, Error> {
    environment::check_colors(&params.colors)?;
    handle.step_once(key, |core, _| {
        core.set_colors(core.find(&params.which)?.id, params.colors);
        Ok(Done {})
    })
}

pub async fn detach(handle: &Handle, params: api::Detach, key: Key<'_>) -> Result<Session, Error> {
    let detach = |daemon: &mut Daemon, found: Found| match daemon.live_owner(found) {
        Err(error) if error.code == Code::Ended => Ok(()),
        owner => owner.map(|owner| daemon.ask(owner, Request::Detach(found.incarnation))),
    };
    handle.show_settled(handle.once(&params.which, key, detach).await?).await
}

pub async fn signal(handle: &Handle, params: api::Signal, key: Key<'_>) -> Result<Session, Error> {
    let bad = || Code::BadInput.error(format!("bad signal {:?}: give a name such as SIGTERM", params.signal));
    let number = signal_number(&params.signal).ok_or_else(bad)?;
    let signal = |daemon: &mut Daemon, found: Found| {
        let owner = daemon.live_owner(found)?;
        // The receipt first: a signal is better lost than doubled.
        daemon.core.give_receipt(key, found.id);
        let details = serde_json::json!({"signal": signal_name(number)});
        attributed(&mut daemon.core, |core| core.emit("signalled", Some(found.id), details, Now::read()));
        daemon.commit_quietly();
        daemon.ask(owner, Request::Signal((found.incarnation, number)));
        Ok(())
    };
    handle.show_settled(handle.once(&params.which, key, signal).await?).await
}

pub async fn kill(handle: &Handle, params: api::Kill, key: Key<'_>) -> Result<Session, Error> {
    let mut killed: Option<SessionId> = None;
    let kill = |daemon: &mut Daemon, found: Found| {
        attributed(&mut daemon.core, |core| core.begin_kill(found.id, "requested", Now::read()))?;
        killed = Some(found.id);
        Ok(())
    };
    // The program may be the very one that has filled the disk, so it is ended even if that cannot be stored.
    let id = handle
        .once(&params.which, key, kill)
        .await
        .or_else(|error| killed.or(handle.get().core.receipt(key)).ok_or(error))?;
    ptykeep_shared::step!("kill-recorded");
    handle.get().begin_sweep(id);
    handle.await_killed(id).await?;
    handle.get().show(id, true)
}
