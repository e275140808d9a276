//! The API's methods.

mod activity;
mod agents;
mod attach;
mod backup;
mod events;
mod import;
mod launch;
mod message;
mod operating;
mod output;
mod queue;
mod restore;
mod send;
mod sessions;
mod text_search;
mod views;
mod wait;

use std::collections::BTreeSet;
use std::time::Duration;

use ptykeep_api::limits;
use ptykeep_api::{self as api, Code, Error, Kind, Method, Which};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId, stable_hash};
pub(super) use send::{always, send_input};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::hosts::PATIENCE;
use super::{Daemon, Handle, after};
use crate::rpc;

/// A request's idempotency key.
type Key<'a> = Option<&'a String>;

/// Gives the parameters and their key. A key counts for one method, app, workspace and session, so that two callers who
/// happen on the same one do not get each other's answers.
fn parse<M: Method>(params: &str) -> Result<(M, Option<String>), Error> {
    #[derive(Deserialize)]
    struct Keyed {
        idempotency_key: Option<String>,
        app: Option<Value>,
        session: Option<Value>,
        name: Option<Value>,
        workspace: Option<Value>,
        open: Option<Value>,
        inventory: Option<Box<RawValue>>,
    }
    let parsed: M = rpc::params::read(M::NAME, params)?;
    if M::KIND != Kind::Changes {
        return Ok((parsed, None));
    }
    let Keyed { idempotency_key, app, session, name, workspace, open, inventory } = rpc::params::read(M::NAME, params)?;
    let Some(key) = idempotency_key else { return Ok((parsed, None)) };
    if key.len() > limits::KEY.most {
        return Err(rpc::params::bad(M::NAME, Some("idempotency_key"), &format!("it is too long {}", limits::KEY)));
    }
    let app =
        app.or(open.map(|open| open["app"].clone())).or(inventory.map(|inventory| json!(views::app_of(&inventory))));
    let scope = stable_hash(json!([M::NAME, app, session, name, workspace]).to_string().as_bytes());
    Ok((parsed, Some(format!("{scope:016x}/{key}"))))
}

fn encode<M: Method>(reply: &M::Reply) -> Result<String, Error> {
    serde_json::to_string(reply).map_err(|error| Code::Failed.error(error))
}

macro_rules! methods {
    ($($params:ident => $function:path,)*) => {
        const NAMES: &[&str] = &[$(api::$params::NAME),*];

        /// Gives the result as JSON, or `None` if there is no such method.
        pub async fn call(handle: &Handle, method: &str, params: &str) -> Option<Result<String, Error>> {
            match method {
                // Boxed, or each request would be as large as the largest.
                $(api::$params::NAME => Some(Box::pin(async {
                    let (params, key) = parse::<api::$params>(params)?;
                    let reply = handle.keeping_subjects($function(handle, params, key.as_ref())).await;
                    // Reading a ring on the way may have found an exit.
                    handle.get().commit_quietly();
                    encode::<api::$params>(&reply?)
                }).await),)*
                _ => None,
            }
        }
    };
}

methods! {
    Hello => operating::hello,
    GetStatus => operating::status,
    Stop => operating::stop,
    Shutdown => operating::shutdown,
    UpgradeHost => operating::upgrade_host,
    SaveBackup => backup::save,
    LoadBackup => backup::load,
    ListEvents => events::list,
    New => launch::new,
    Open => launch::open,
    Attach => attach::attach,
    List => sessions::list,
    Get => sessions::get,
    Resize => sessions::resize,
    Rename => sessions::rename,
    Label => sessions::label,
    SetColors => sessions::colors,
    Detach => sessions::detach,
    Signal => sessions::signal,
    Kill => sessions::kill,
    Send => send::send,
    Read => output::read,
    GetSnapshot => output::snapshot,
    GetOutput => output::output,
    Wait => wait::wait,
    WaitMany => wait::wait_many,
    Seen => activity::seen,
    Queue => queue::queue,
    ListPending => queue::pending,
    Close => views::close,
    Undo => views::undo,
    Focus => views::focus,
    Reparent => views::reparent,
    ListWorkspaces => views::list,
    GetWorkspace => views::get,
    ResizeWorkspace => views::resize,
    Resync => views::resync,
    Apply => views::apply,
    Export => views::export,
    BeginBarrier => views::begin_barrier,
    EndBarrier => views::end_barrier,
    SyncAgents => views::sync,
    Report => agents::report,
    ReportState => activity::report_state,
    FindConversations => agents::find,
    Restore => restore::restore,
    Import => import::import,
}

/// For a method that may take for ever and is safe to interrupt: how long it goes on after its caller has gone.
pub fn outlives_caller_by(method: &str) -> Option<Duration> {
    match method {
        api::Wait::NAME | api::WaitMany::NAME | api::GetOutput::NAME | api::ListEvents::NAME | api::Restore::NAME => {
            Some(Duration::ZERO)
        }
        // Only input that is stuck behind other input is still waiting by then.
        api::Send::NAME => Some(2 * PATIENCE),
        _ => None,
    }
}

/// A session that a request is about.
#[derive(Clone, Copy)]
struct Found {
    id: SessionId,
    incarnation: Incarnation,
}

impl Found {
    fn pinned(self) -> Which {
        Which { session: self.id.into(), incarnation: Some(self.incarnation) }
    }
}

impl Daemon {
    fn check_not_foreign(&self, found: Found) -> Result<(), Error> {
        self.core.check_not_foreign(self.core.find(&found.pinned())?)
    }
}

impl Handle {
    /// Finds a session, once any start of it is over, and takes what its ring has.
    async fn find(&self, which: &Which) -> Result<Found, Error> {
        let is_settled =
            |daemon: &mut Daemon| daemon.core.lookup(&which.session).is_none_or(|record| record.starting.is_none());
        self.until(after(PATIENCE), |daemon| is_settled(daemon).then_some(())).await;
        let mut daemon = self.get();
        let found =
            daemon.core.find(which).map(|record| Found { id: record.id, incarnation: record.run.incarnation })?;
        daemon.keep_for_request(found.id);
        daemon.catch_up(found.incarnation);
        Ok(found)
    }

    /// Likewise, and asks its owner, so that its liveness is that of this moment.
    async fn find_verified(&self, which: &Which) -> Result<Found, Error> {
        self.verify_owner(which).await;
        self.find(which).await
    }

    /// Like `find`, for a request about output. That of a session which another tool runs is not seen here.
    async fn find_with_history(&self, which: &Which) -> Result<Found, Error> {
        let found = self.find(which).await?;
        if self.get().core.session(found.id).is_some_and(|record| record.run.lacks_history()) {
            self.verify_panes(&[found.id]).await;
            self.get().check_not_foreign(found)?;
        }
        Ok(found)
    }

    /// Asks the owners of these sessions, and takes what their rings have.
    pub(super) async fn verify_sessions(&self, ids: &[SessionId]) {
        let runs: Vec<(HostId, Incarnation)> = {
            let core = &self.get().core;
            let runs = ids.iter().filter_map(|id| core.session(*id)).map(|record| &record.run);
            runs.filter(|run| run.ended.is_none()).filter_map(|run| Some((run.host()?, run.incarnation))).collect()
        };
        let owners: BTreeSet<HostId> = runs.iter().map(|(owner, _)| *owner).collect();
        self.verify(&Vec::from_iter(owners)).await;
        self.verify_panes(ids).await;
        runs.into_iter().for_each(|(_, incarnation)| self.get().catch_up(incarnation));
    }

    async fn verify_all(&self) {
        let hosts = self.get().core.hosts_to_ask();
        self.verify(&hosts).await;
    }

    async fn verify_owner(&self, which: &Which) {
        let running = |record: &SessionRecord| record.run.ended.is_none().then(|| (record.id, record.run.host()));
        let running = self.get().core.lookup(&which.session).and_then(running);
        match running {
            Some((_, Some(host))) => self.verify(&[host]).await,
            Some((id, None)) => self.verify_panes(&[id]).await,
            None => {}
        }
    }
}
