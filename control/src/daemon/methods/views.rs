//! The methods about views, workspaces and barriers.

use std::time::Duration;

use ptykeep_api::{self as api, Applied, Barrier, Code, Error, Inventory, Moved, Session, Synced, Which, Workspace};
use ptykeep_shared::wire::control::Request;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Found, Key};
use crate::core::{Core, check_tag};
use crate::daemon::requester::attributed;
use crate::daemon::{Daemon, Handle};
use crate::time::Now;

const BARRIER_MS: u64 = 60_000;
const LONGEST_BARRIER_MS: u64 = 24 * 3600 * 1000;

impl Handle {
    /// One step of the core, stored before it is answered.
    fn step<T>(&self, step: impl FnOnce(&mut Core, Now) -> Result<T, Error>) -> Result<T, Error> {
        let mut daemon = self.get();
        let result = step(&mut daemon.core, Now::read())?;
        daemon.commit().map(|()| result)
    }

    /// Likewise, but a repeat of the request gets the first one's answer.
    pub(super) fn step_once<T: Serialize + DeserializeOwned>(
        &self,
        key: Key<'_>,
        step: impl FnOnce(&mut Core, Now) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.step(|core, now| match core.reply(key) {
            Some(reply) => Ok(reply),
            None => step(core, now).inspect(|reply| core.note_reply(key, reply)),
        })
    }
}

pub async fn close(handle: &Handle, params: api::Close, key: Key<'_>) -> Result<Session, Error> {
    let close = |daemon: &mut Daemon, found: Found| {
        attributed(&mut daemon.core, |core| core.close_for(found.id, &params.caller, Now::read()))?;
        if params.discard {
            daemon.core.discard(found.id, Now::read());
        }
        Ok(())
    };
    let id = handle.once(&params.which, key, close).await?;
    ptykeep_shared::step!("close-recorded");
    {
        // Also for a repeat, as the last control may have died before it asked.
        let mut daemon = handle.get();
        let closed = daemon.core.session(id).filter(|record| record.closed.is_some() && params.caller.app.is_none());
        if let Some((owner, incarnation)) = closed.and_then(|record| Some((record.run.host()?, record.run.incarnation)))
        {
            daemon.ask(owner, Request::Detach(incarnation));
        }
    }
    handle.show_settled(id).await
}

pub async fn undo(handle: &Handle, params: api::Undo, key: Key<'_>) -> Result<Session, Error> {
    let id = handle.step(|core, now| {
        if let Some(id) = core.receipt(key) {
            return Ok(id);
        }
        let id = core.undo_target(params.session.as_ref(), &params.caller)?.id;
        core.undo(id, &params.caller, now)?;
        core.give_receipt(key, id);
        Ok(id)
    })?;
    handle.show_settled(id).await
}

pub async fn focus(handle: &Handle, params: api::Focus, key: Key<'_>) -> Result<Session, Error> {
    let focus = |daemon: &mut Daemon, found: Found| {
        let app = daemon.core.app_of(&params.caller)?;
        let missing = || Code::NotFound.error(format!("the app {app:?} has no view of {}", params.which.session));
        daemon.core.view(found.id, &app).ok_or_else(missing)?;
        daemon.core.focus(found.id, &app, Now::read());
        Ok(())
    };
    let id = handle.once(&params.which, key, focus).await?;
    handle.get().show(id, true)
}

pub async fn reparent(handle: &Handle, params: api::Reparent, key: Key<'_>) -> Result<Session, Error> {
    let which: &Which = &params.which;
    let id = handle
        .once(which, key, |daemon, found| daemon.core.reparent(found.id, params.parent.as_ref(), Now::read()))
        .await?;
    handle.get().show(id, true)
}

pub async fn list(handle: &Handle, _: api::ListWorkspaces, _: Key<'_>) -> Result<Vec<Workspace>, Error> {
    let core = &handle.get().core;
    core.workspace_names().iter().map(|name| core.workspace(name)).collect()
}

pub async fn get(handle: &Handle, params: api::GetWorkspace, _: Key<'_>) -> Result<Workspace, Error> {
    handle.get().core.workspace(&params.workspace)
}

pub async fn resize(handle: &Handle, params: api::ResizeWorkspace, key: Key<'_>) -> Result<Workspace, Error> {
    handle.step_once(key, |core, now| {
        core.resize_workspace(&params.workspace, params.size, now).and_then(|()| core.workspace(&params.workspace))
    })
}

pub async fn resync(handle: &Handle, params: api::Resync, key: Key<'_>) -> Result<Moved, Error> {
    handle.step_once(key, |core, now| {
        let names = params.workspace.map_or_else(|| core.workspace_names(), |name| vec![name]);
        let moved = names.iter().map(|name| core.resync(name, now)).collect::<Result<Vec<_>, Error>>()?;
        Ok(Moved { moved: moved.concat() })
    })
}

/// The app of an inventory that may be broken anywhere: the value after the first key `app`.
fn app_named_in(text: &str) -> Option<String> {
    let value = |(at, key): (usize, &str)| {
        let rest = text[at + key.len()..].trim_start().strip_prefix(':')?;
        String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok()
    };
    text.match_indices("\"app\"").find_map(value)
}

/// The app of an inventory in either of its forms, without building the rest.
pub fn app_of(inventory: &serde_json::value::RawValue) -> Option<String> {
    #[derive(Deserialize)]
    struct Owned {
        app: String,
    }
    let text: Option<String> = serde_json::from_str(inventory.get()).ok();
    let text = text.as_deref().map_or(inventory.get(), |text| text.trim_start_matches('\u{feff}'));
    serde_json::from_str(text).ok().map(|Owned { app }| app)
}

/// Gives the inventory, and its app as far as that can be told.
fn read(inventory: Value) -> (Result<Inventory, serde_json::Error>, Option<String>) {
    match inventory {
        Value::String(text) => {
            let text = text.trim_start_matches('\u{feff}');
            let whole = || Some(serde_json::from_str::<Value>(text).ok()?.get("app")?.as_str()?.to_owned());
            match serde_json::from_str::<Inventory>(text) {
                Ok(inventory) => (Ok(inventory.clone()), Some(inventory.app)),
                Err(error) => (Err(error), whole().or_else(|| app_named_in(text))),
            }
        }
        value => {
            let app = value["app"].as_str().map(str::to_owned);
            (serde_json::from_value(value), app)
        }
    }
}

pub async fn apply(handle: &Handle, params: api::Apply, key: Key<'_>) -> Result<Applied, Error> {
    let (inventory, app) = read(params.inventory);
    let inventory = inventory.map_err(|error| {
        Code::BadInput.error(format!("the inventory is unreadable, and nothing was dropped: {error}"))
    });
    // Which sessions are held decides what dedup may take, and which have clients what a drop closes.
    handle.verify_all().await;
    handle.step_once(key.filter(|_| !params.dry_run), |core, now| {
        let applied = inventory.and_then(|inventory| core.apply(&inventory, (params.dry_run, params.force), now));
        let is_unreadable = applied.as_ref().is_err_and(|error| error.code == Code::BadInput) && !params.dry_run;
        if let Some(app) = app.filter(|app| is_unreadable && check_tag("app", app).is_ok()) {
            core.withhold(&app, Some("its inventory is unreadable"), now);
        }
        applied
    })
}

pub async fn export(handle: &Handle, params: api::Export, _: Key<'_>) -> Result<Inventory, Error> {
    handle.get().core.export(&params.app)
}

pub async fn begin_barrier(handle: &Handle, params: api::BeginBarrier, key: Key<'_>) -> Result<Barrier, Error> {
    let ends_in_ms = params.timeout_ms.unwrap_or(BARRIER_MS).min(LONGEST_BARRIER_MS);
    handle.step_once(key, |core, now| {
        core.begin_barrier(&params.app, Duration::from_millis(ends_in_ms), now).map(|()| Barrier { ends_in_ms })
    })
}

pub async fn end_barrier(handle: &Handle, params: api::EndBarrier, key: Key<'_>) -> Result<Synced, Error> {
    handle.step_once(key, |core, now| {
        Ok(Synced { views: core.end_barrier(&params.app, "the app has restored its views", now) })
    })
}

pub async fn sync(handle: &Handle, params: api::SyncAgents, key: Key<'_>) -> Result<Synced, Error> {
    handle.step_once(key, |core, now| {
        Ok(Synced { views: core.sync_agents(&core.app_of(&params.caller)?, params.all_apps, now) })
    })
}
