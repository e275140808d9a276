//! Control's own methods, repeated until a control answers.

use std::time::{Duration, Instant};

use ptykeep_client::api::{self, Code, Error, Greeting, Kind, Waited, WaitedMany, Which};
use ptykeep_client::tokio::Client;
use ptykeep_client::{ClientId, Need};
use serde_json::value::{RawValue, to_raw_value};

use crate::rpc::{self, Request};

/// For control to say itself that the time is up.
const GRACE: Duration = Duration::from_millis(250);
/// How often a request that takes long asks whether control is still there.
const LOOK_EVERY: Duration = Duration::from_secs(15);

type Fields = std::collections::BTreeMap<String, Box<RawValue>>;

fn raw(value: &impl serde::Serialize) -> Box<RawValue> {
    to_raw_value(value).expect("parameters are plain data")
}

pub fn is_long_poll(request: &Request) -> bool {
    #[derive(serde::Deserialize)]
    struct Polling {
        wait: bool,
    }
    serde_json::from_str(request.params()).is_ok_and(|Polling { wait }| wait)
}

pub struct Forwarder {
    client: Client,
}

impl Forwarder {
    pub fn new(client: Client) -> Forwarder {
        Forwarder { client }
    }

    pub async fn hello(&self, params: api::Hello) -> Result<Greeting, Error> {
        let mut greeting = self.client.call(&params).await?;
        let own = api::METHODS.iter().filter(|(_, kind)| *kind == Kind::Stdio);
        greeting.capabilities.extend(own.map(|(name, _)| name.to_string()));
        Ok(greeting)
    }

    /// Ends once control has failed to answer, which takes it at least 30 s.
    async fn silence(&self) -> Error {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let look = api::ListEvents { since: u64::MAX, ..Default::default() };
            if let Err(error) = self.client.call_until(&look, Need::Reconnect, Some(Instant::now() + LOOK_EVERY)).await
            {
                return error;
            }
        }
    }

    /// A method that this build does not know goes on as it is, since control may be newer.
    pub async fn forward(&self, request: &Request) -> Result<String, Error> {
        let method = request.method.as_str();
        let mut fields: Fields = rpc::params::read(method, request.params())?;
        let reads = api::METHODS.contains(&(method, Kind::Reads));
        if !reads && fields.get("idempotency_key").is_none_or(|key| key.get() == "null") {
            fields.insert("idempotency_key".to_owned(), raw(&ClientId::random()));
        }
        let params = raw(&fields);
        let reply = if is_long_poll(request) {
            // A long poll starts control as any request does, but then does not undo an operator's stop.
            self.client.call(&api::ListEvents { since: u64::MAX, ..Default::default() }).await?;
            self.client.call_raw(method, params, Need::Reconnect, None).await
        } else {
            tokio::select! {
                reply = self.client.call_raw(method, params, Need::Command, None) => reply,
                error = self.silence() => Err(match reads {
                    true => Code::Unverifiable.error(error),
                    false => Code::OutcomeUnknown.error(format!("{error}; the request may still be carried out")),
                }),
            }
        };
        reply.map(|json| Box::<str>::from(json).into())
    }

    /// A first look fixes the session and the offset, so that a repeat after a restart misses nothing.
    pub async fn wait(&self, mut params: api::Wait) -> Result<Waited, Error> {
        let deadline = params.timeout_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
        (params.screen, params.timeout_ms) = (params.screen.or(Some(params.since.is_none())), Some(0));
        let first = self.client.call(&params).await?;
        if first.happened {
            return Ok(first);
        }
        (params.which, params.since) = (Which::from(&first.session), Some(first.since));
        params.timeout_ms = deadline.map(|at| at.saturating_duration_since(Instant::now()).as_millis() as u64 + 1);
        match self.client.call_until(&params, Need::Reconnect, deadline.map(|at| at.max(Instant::now()) + GRACE)).await
        {
            Err(error) if error.code == Code::Timeout => Ok(first),
            waited => waited,
        }
    }

    pub async fn wait_many(&self, mut params: api::WaitMany) -> Result<WaitedMany, Error> {
        let deadline = params.timeout_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
        let has_no_offsets = params.sessions.iter().all(|target| target.since.is_none());
        (params.screen, params.timeout_ms) = (params.screen.or(Some(has_no_offsets)), Some(0));
        let first = self.client.call(&params).await?;
        if first.happened {
            return Ok(first);
        }
        let rest =
            params.rest(&first, deadline.map(|at| at.saturating_duration_since(Instant::now()).as_millis() as u64 + 1));
        match self.client.call_until(&rest, Need::Reconnect, deadline.map(|at| at.max(Instant::now()) + GRACE)).await {
            Err(error) if error.code == Code::Timeout => Ok(first),
            rest => Ok(params.join(first, rest?)),
        }
    }
}
