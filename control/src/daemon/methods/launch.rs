//! `session.new` and `session.open`.

use std::time::Duration;

use ptykeep_shared::api::{Code, Error, Launch, New, Open, Session};
use ptykeep_shared::ids::{ClientId, HostId, Incarnation, SessionId};
use ptykeep_shared::name::Target;
use ptykeep_shared::step;
use ptykeep_shared::wire::control::Request;

use super::Key;
use crate::core::{Decision, Intent, Program};
use crate::daemon::{Daemon, Handle, after, environment};
use crate::time::Now;

/// For a program to be executed, which a slow disk can hold up.
const PATIENCE: Duration = Duration::from_secs(5);
/// Each further attempt needs another crash of a host, or another caller's failure.
const ATTEMPTS: usize = 20;

pub struct Opened {
    pub id: SessionId,
    /// This very request started it.
    pub started: bool,
}

pub async fn new(handle: &Handle, params: New, key: Key<'_>) -> Result<Session, Error> {
    let opened = handle.launch(&Intent::New(params.name), &params.launch, None, key).await?;
    handle.get().show(opened.id, true)
}

pub async fn open(handle: &Handle, params: Open, key: Key<'_>) -> Result<Session, Error> {
    let opened = handle.launch(&Intent::Open(params.which), &params.launch, None, key).await?;
    handle.get().show(opened.id, true)
}

impl Daemon {
    /// Stores the intent, and then asks the host.
    fn spawn(
        &mut self,
        decision: Decision,
        (launch, program): (&Launch, Program),
        (host, driver): (HostId, Option<ClientId>),
        key: Key<'_>,
    ) -> Result<(SessionId, Incarnation), Error> {
        if self.core.running() >= self.capacity {
            let message = format!("the limit of open files allows only {} sessions: raise `ulimit -Hn`", self.capacity);
            return Err(Code::Failed.error(message));
        }
        let record = self.core.begin_launch(decision, (launch, program), host, key, Now::read())?;
        let incarnation = record.run.incarnation;
        if self.commit().is_err() {
            self.core.handle_not_launched(incarnation);
            return Err(
                Code::Failed.error(format!("{}. Nothing was started", self.store.failure.clone().unwrap_or_default()))
            );
        }
        step!("spawn-recorded");
        self.terminal(incarnation).awaits_launch = self.links.get(&host).map(|link| (host, link.epoch));
        self.ask(host, Request::Spawn(Box::new(self.spawn_request(&record, launch, driver))));
        step!("spawn-asked");
        Ok((record.id, incarnation))
    }
}

impl Handle {
    /// Gives the session that an intent comes to, and starts it if need be, with `driver` driving from its first byte.
    pub(super) async fn launch(
        &self,
        intent: &Intent,
        launch: &Launch,
        driver: Option<ClientId>,
        key: Key<'_>,
    ) -> Result<Opened, Error> {
        let program = environment::program(launch)?;
        for _ in 0..ATTEMPTS {
            let subject = self.get().core.subject(intent).map(|record| (record.id, record.run.incarnation));
            if let Some((id, incarnation)) = subject {
                self.verify_owner(&Target::Id(id).into()).await;
                self.get().catch_up(incarnation);
            }
            let decision = self.get().core.decide(intent, key)?;
            let (id, incarnation) = match decision {
                Decision::Existing(id) => return Ok(Opened { id, started: false }),
                Decision::Starting(id) => {
                    self.await_start(id).await?;
                    continue;
                }
                Decision::Create { .. } | Decision::Restart(_) => {
                    let host = self.serving_host().await?;
                    let mut daemon = self.get();
                    // Other requests have run meanwhile.
                    if daemon.core.decide(intent, key)? != decision {
                        continue;
                    }
                    daemon.spawn(decision, (launch, program.clone()), (host, driver), key)?
                }
            };
            self.await_start(id).await?;
            let mut daemon = self.get();
            if daemon.core.session_of(incarnation).is_some() {
                return Ok(Opened { id, started: true });
            }
            let refusal = daemon.terminal(incarnation).refusal.take();
            if daemon.terminal(incarnation).held.is_none() {
                daemon.terminals.remove(&incarnation);
            }
            refusal.map_or(Ok(()), Err)?;
        }
        Err(Code::Failed.error("the session could not be started, as its host keeps dying: see `ptykeep logs`"))
    }

    async fn await_start(&self, id: SessionId) -> Result<(), Error> {
        let is_over =
            |daemon: &mut Daemon| daemon.core.session(id).is_none_or(|record| record.starting.is_none()).then_some(());
        let is_silent = {
            let daemon = self.get();
            daemon
                .core
                .session(id)
                .and_then(|record| daemon.links.get(&record.run.owner))
                .is_some_and(|link| link.silent)
        };
        let unknown =
            || Code::OutcomeUnknown.error(format!("the host has not said whether {id} has started: see `ptykeep ls`"));
        self.until(after(if is_silent { Duration::ZERO } else { PATIENCE }), is_over).await.ok_or_else(unknown)
    }
}
