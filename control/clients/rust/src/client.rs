//! Blocking calls to control, through its restarts.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use ptykeep_api::{Error, Method};
use ptykeep_shared::dir::Dir;
use serde::de::DeserializeOwned;

use crate::access::{self, Access, Attempts, Dialled, Need, REQUEST_TIMEOUT};
use crate::connection::{Connection, Outcome};
use crate::rpc::Request;
use crate::ssh::{Bridge, Ssh};

/// A connection to an installation's control, made when it is needed.
#[derive(Debug)]
pub struct Client {
    pub(crate) access: Access,
    connection: Option<Connection>,
}

/// The clone makes a connection of its own.
impl Clone for Client {
    fn clone(&self) -> Client {
        Client { access: self.access.clone(), connection: None }
    }
}

impl Client {
    /// A client that starts control with the installation's own CLI, or with `executable` if it has none yet.
    pub fn new(dir: Dir, executable: impl Into<PathBuf>) -> Client {
        Client::with_starter(dir, access::starter(executable.into()))
    }

    /// A client that calls `starter` when it finds no control, or no host with this process's restrictions. That should run
    /// `ptykeep control start` as this process's child.
    pub fn with_starter(dir: Dir, starter: impl Fn(&Dir, Need) -> Result<(), Error> + Send + Sync + 'static) -> Client {
        Client { access: Access::Local { dir, starter: Arc::new(starter) }, connection: None }
    }

    /// A client of another machine. `executable` is this machine's `ptykeep`, which keeps one login for the client and
    /// its clones, and logs in again when the link breaks.
    ///
    /// A program starts with the login's environment and directory there. What a `Launch` gives is added to that, so begin
    /// with `Launch::default()`: `Launch::command` would send this process's own.
    pub fn ssh(ssh: Ssh, executable: impl Into<PathBuf>) -> Client {
        Client { access: Access::Remote(Arc::new(Bridge::new(ssh, executable.into()))), connection: None }
    }

    /// Why the link to the other machine is down, while it is.
    pub fn outage(&self) -> Option<String> {
        self.access.outage()
    }

    /// Calls a method that does not wait for a program, and starts control if it has to. It gives up after 15 s.
    pub fn call<M: Method>(&mut self, params: &M) -> Result<M::Reply, Error> {
        self.call_as(params)
    }

    /// Calls a method, and reads the result as another type: a part of it, or its raw JSON.
    pub fn call_as<R: DeserializeOwned, M: Method>(&mut self, params: &M) -> Result<R, Error> {
        let reply =
            self.send(&Request::new(params), Attempts::new(Need::Command, Some(Instant::now() + REQUEST_TIMEOUT)));
        reply.map_err(|error| access::given_up(error, M::KIND))
    }

    /// Calls a method, and repeats it until control answers. At the deadline the error's code is `Timeout`.
    pub fn call_until<M: Method>(
        &mut self,
        params: &M,
        need: Need,
        deadline: Option<Instant>,
    ) -> Result<M::Reply, Error> {
        self.send(&Request::new(params), Attempts::new(need, deadline))
    }

    /// Calls a method, and starts no host for it.
    #[doc(hidden)]
    pub fn call_once<M: Method>(&mut self, params: &M, timeout: std::time::Duration) -> Result<M::Reply, Error> {
        let reply = self
            .send(&Request::new(params), Attempts::new(Need::Command, Some(Instant::now() + timeout)).without_hosts());
        reply.map_err(|error| access::given_up(error, M::KIND))
    }

    pub(crate) fn ask<M: Method>(&mut self, params: &M) -> Result<M::Reply, Error> {
        self.send(&Request::new(params), Attempts::for_question(&self.access))
    }

    fn send<R: DeserializeOwned>(&mut self, request: &Request, mut attempts: Attempts) -> Result<R, Error> {
        loop {
            if let Some(mut connection) = self.connect(attempts.need)? {
                let outcome = connection.call(request, attempts.answer_by);
                if attempts.wants_host(&outcome) {
                    self.connection = self.access.start(Need::Command)?;
                    continue;
                }
                self.connection = matches!(outcome, Outcome::Answered(_)).then_some(connection);
                if let Some(result) = attempts.settle(outcome) {
                    return result;
                }
            }
            std::thread::sleep(attempts.pause()?);
        }
    }

    /// Sends a small request if control is there, and neither waits nor learns what became of it.
    #[doc(hidden)]
    pub fn post<M: Method>(&self, params: &M) {
        if let Ok(mut connection) = self.access.open(Need::Reconnect) {
            connection.post(&Request::new(params));
        }
    }

    fn connect(&mut self, need: Need) -> Result<Option<Connection>, Error> {
        match self
            .connection
            .take()
            .filter(Connection::stands)
            .map_or_else(|| self.access.dial(need), |kept| Ok(Dialled::Connected(kept)))?
        {
            Dialled::Connected(connection) => Ok(Some(connection)),
            Dialled::Away => Ok(None),
            Dialled::Down => self.access.start(need),
        }
    }
}
