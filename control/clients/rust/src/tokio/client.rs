//! Calls to control, through its restarts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use ptykeep_api::{Code, Error, Method};
use ptykeep_shared::dir::Dir;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::readiness::{Readiness, sleep_until};
use crate::access::{self, Access, Attempts, Dialled, Need, REQUEST_TIMEOUT};
use crate::connection::{Connection, Outcome};
use crate::rpc::Request;

const IDLE_KEPT: usize = 4;

type Line = (Connection, Readiness);

/// An installation's control. Clones share their connections.
///
/// Each call under way has a connection to itself, so calls run side by side in no order, and dropping a call that waits
/// ends the wait in control too. A change whose call is dropped may or may not be made.
#[derive(Clone, Debug)]
pub struct Client {
    pub(super) access: Access,
    idle: Arc<Mutex<Vec<Line>>>,
    /// Many calls may find control down, and one of them starts it.
    starting: Arc<tokio::sync::Mutex<()>>,
}

/// The same installation, whose control is started in the same way.
impl From<crate::Client> for Client {
    fn from(blocking: crate::Client) -> Client {
        Client { access: blocking.access, idle: Arc::default(), starting: Arc::default() }
    }
}

impl Client {
    /// A client that starts control with the installation's own CLI, or with `executable` if it has none yet.
    pub fn new(dir: Dir, executable: impl Into<std::path::PathBuf>) -> Client {
        crate::Client::new(dir, executable).into()
    }

    /// A client of another machine, as [`crate::Client::ssh`] makes it.
    pub fn ssh(ssh: crate::Ssh, executable: impl Into<std::path::PathBuf>) -> Client {
        crate::Client::ssh(ssh, executable).into()
    }

    /// Why the link to the other machine is down, while it is.
    pub fn outage(&self) -> Option<String> {
        self.access.outage()
    }

    /// Calls a method that does not wait for a program, and starts control if it has to. It gives up after 15 s.
    pub async fn call<M: Method>(&self, params: &M) -> Result<M::Reply, Error> {
        let reply = self.call_until(params, Need::Command, Some(Instant::now() + REQUEST_TIMEOUT)).await;
        reply.map_err(|error| access::given_up(error, M::KIND))
    }

    /// Calls a method, and repeats it until control answers. At the deadline the error's code is `Timeout`.
    pub async fn call_until<M: Method>(
        &self,
        params: &M,
        need: Need,
        deadline: Option<Instant>,
    ) -> Result<M::Reply, Error> {
        self.send(Request::new(params), Attempts::new(need, deadline)).await
    }

    pub(super) async fn ask<M: Method>(&self, params: &M) -> Result<M::Reply, Error> {
        self.send(Request::new(params), Attempts::for_question(&self.access)).await
    }

    /// Calls by name a method that this library may not know. If it changes something, give it an `idempotency_key`.
    pub async fn call_raw(
        &self,
        method: &str,
        params: Box<RawValue>,
        need: Need,
        deadline: Option<Instant>,
    ) -> Result<Box<RawValue>, Error> {
        self.send(Request::raw(method, params), Attempts::new(need, deadline)).await
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Line>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send<R: DeserializeOwned>(&self, request: Request, mut attempts: Attempts) -> Result<R, Error> {
        loop {
            if let Some((mut connection, readiness)) = self.connect(attempts.need).await? {
                connection.post(&request);
                let outcome = loop {
                    tokio::select! {
                        biased;
                        () = readiness.wait(connection.interest().1) => {}
                        () = sleep_until(attempts.answer_by) => break Outcome::TimedOut,
                    }
                    if let Some(outcome) = connection.step() {
                        break outcome;
                    }
                };
                if attempts.wants_host(&outcome) {
                    self.idle().clear();
                    self.start(Need::Command).await?;
                    continue;
                }
                match outcome {
                    Outcome::Answered(_) => {
                        let mut idle = self.idle();
                        idle.push((connection, readiness));
                        idle.truncate(IDLE_KEPT);
                    }
                    Outcome::Lost | Outcome::Unreached(_) => self.idle().clear(),
                    Outcome::TimedOut => {}
                }
                if let Some(result) = attempts.settle(outcome) {
                    return result;
                }
            }
            tokio::time::sleep(attempts.pause()?).await;
        }
    }

    async fn start(&self, need: Need) -> Result<Option<Connection>, Error> {
        let access: Access = self.access.clone();
        let started = tokio::task::spawn_blocking(move || access.start(need)).await;
        started.map_err(|error| Code::Failed.error(format!("cannot start control: {error}")))?
    }

    async fn connect(&self, need: Need) -> Result<Option<Line>, Error> {
        while let Some(line) = self.idle().pop() {
            if line.0.stands() {
                return Ok(Some(line));
            }
        }
        let mut turn = None;
        let connection = loop {
            match self.access.dial(need)? {
                Dialled::Connected(connection) => break Some(connection),
                Dialled::Away => break None,
                Dialled::Down if turn.is_none() => turn = Some(self.starting.lock().await),
                Dialled::Down => break self.start(need).await?,
            }
        };
        let watch = |connection: Connection| Readiness::of(connection.interest().0).map(|it| (connection, it));
        connection.map(watch).transpose()
    }
}
