//! The methods of the API that the page calls. None names an app: it acts for its user, as the command line does.

use std::time::{Duration, Instant};

use ptykeep_client::Need;
use ptykeep_client::api::{self, Code, Error, Method};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::Server;

const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// A restore of many agents takes long.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It does not start a control that was stopped.
    Look,
    /// It precedes each change, so that none is left waiting for a control that hangs.
    Probe,
    Change,
    /// It gets the server's environment.
    Launch,
}

async fn call<M>(server: &Server, mut params: Map<String, Value>, kind: Kind) -> Result<Value, Error>
where
    M: Method<Reply: Serialize> + DeserializeOwned,
{
    if let (Kind::Launch, Ok(Value::Object(process))) = (kind, serde_json::to_value(&server.options.process)) {
        params.extend(process);
    }
    let request: M = serde_json::from_value(params.into()).map_err(|error| Code::BadInput.error(error))?;
    let is_change: bool = matches!(kind, Kind::Change | Kind::Launch);
    let need: Need = if kind == Kind::Look { Need::Reconnect } else { Need::Command };
    let deadline: Instant = Instant::now() + if is_change { CHANGE_TIMEOUT } else { READ_TIMEOUT };
    let reply: M::Reply =
        server.options.client.call_until(&request, need, Some(deadline)).await.map_err(|error| match error.code {
            Code::Timeout if is_change => {
                Code::OutcomeUnknown.error("control has not answered, so that may yet be done")
            }
            Code::Timeout => Code::Unverifiable.error("control does not answer, and nothing was done"),
            _ => error,
        })?;
    if is_change {
        // The page acts on the answer, so it first gets an overview that shows it.
        server.board.refresh().await;
    }
    serde_json::to_value(reply).map_err(|error| Code::Failed.error(error))
}

pub async fn carry_out(server: &Server, method: &str, params: Map<String, Value>) -> Result<Value, Error> {
    macro_rules! methods {
        ($($kind:ident: $($request:ident),+;)+) => {
            match method {
                $($(api::$request::NAME => call::<api::$request>(server, params, Kind::$kind).await,)+)+
                _ => Err(Code::Unsupported.error(format!("the dashboard does not call {method:?}"))),
            }
        };
    }
    methods! {
        Look: Grep, ListEvents, Read, Wait;
        Probe: ListWorkspaces;
        Change: Close, Focus, ListPending, Rename, Seen, Send, Sleep, Undo;
        Launch: New, Open, RestartSession, Restore;
    }
}
