//! One connection to control's API, without I/O.

use ptykeep_api::{Code, Error, Hello, Kind, Method};
use ptykeep_shared::ids::ClientId;
use ptykeep_shared::version::Range;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const HELLO_ID: u64 = 0;
const METHOD_NOT_FOUND: i64 = -32601;
/// The number of the error with which a bridge says that its link is down.
pub const UNREACHED: i64 = -32001;

/// A request that can be sent any number of times, on any connection, and takes effect once.
#[derive(Clone, Debug)]
pub struct Request {
    /// In JSON.
    method: String,
    params: Box<RawValue>,
}

impl Request {
    /// Gives the request a random idempotency key, if it needs one.
    pub fn new<M: Method>(params: &M) -> Request {
        #[derive(Serialize)]
        struct Keyed<'a, M> {
            #[serde(flatten)]
            params: &'a M,
            #[serde(skip_serializing_if = "Option::is_none")]
            idempotency_key: Option<ClientId>,
        }
        let keyed = Keyed { params, idempotency_key: (M::KIND == Kind::Changes).then(ClientId::random) };
        Request::raw(M::NAME, serde_json::value::to_raw_value(&keyed).expect("parameters are plain data"))
    }

    /// Exactly these parameters.
    pub fn raw(method: &str, params: Box<RawValue>) -> Request {
        Request { method: serde_json::Value::from(method).to_string(), params }
    }
}

#[derive(Deserialize)]
struct Response<R> {
    id: Option<u64>,
    result: Option<R>,
    error: Option<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    code: i64,
    message: String,
    data: Option<Error>,
}

/// The state of one connection, which has one request under way at a time.
#[derive(Debug)]
pub struct Exchange {
    /// Bytes to send. The caller removes those that it has sent.
    pub outbox: Vec<u8>,
    /// The last error was a bridge's.
    pub is_unreached: bool,
    inbox: Vec<u8>,
    /// The inbox has no newline before this.
    searched: usize,
    last_id: u64,
}

impl Default for Exchange {
    /// A new connection. Its greeting goes out with the first request, which control drops if it refuses the greeting.
    fn default() -> Exchange {
        let mut exchange =
            Exchange { outbox: Vec::new(), is_unreached: false, inbox: Vec::new(), searched: 0, last_id: HELLO_ID };
        exchange.write(&Request::new(&Hello::new(Range::API, ptykeep_shared::version::of_build(crate::VERSION))));
        exchange
    }
}

impl Exchange {
    fn write(&mut self, request: &Request) {
        let (id, method, params) = (self.last_id, &request.method, request.params.get());
        self.outbox.extend(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{method},"params":"#).as_bytes());
        self.outbox.extend(params.as_bytes());
        self.outbox.extend(b"}\n");
    }

    /// Sends a request. An answer to an earlier one is ignored from now on.
    pub fn send(&mut self, request: &Request) {
        self.last_id += 1;
        self.write(request);
    }

    /// Takes bytes from control.
    pub fn handle_input(&mut self, bytes: &[u8]) {
        self.inbox.extend(bytes);
    }

    /// The answer to the last request, once it is all here.
    pub fn poll_reply<R: DeserializeOwned>(&mut self) -> Option<Result<R, Error>> {
        let unreadable =
            |error: serde_json::Error| Code::Failed.error(format!("cannot read control's answer: {error}"));
        while let Some(found) = memchr::memchr(b'\n', &self.inbox[self.searched..]) {
            let rest = self.inbox.split_off(self.searched + found + 1);
            let line = std::mem::replace(&mut self.inbox, rest);
            self.searched = 0;
            // Control's usual spelling of our answer is read in one pass.
            if line.starts_with(format!(r#"{{"jsonrpc":"2.0","id":{},"result":"#, self.last_id).as_bytes())
                && let Ok(Ok(Response { result: Some(result), .. })) = str::from_utf8(&line).map(serde_json::from_str)
            {
                return Some(Ok(result));
            }
            let response: Response<&RawValue> = match serde_json::from_slice(&line) {
                Ok(response) => response,
                Err(error) => return Some(Err(unreadable(error))),
            };
            let ours = response.id == Some(self.last_id);
            match (response.error, response.result) {
                (Some(failure), _) if ours || response.id.is_none_or(|id| id == HELLO_ID) => {
                    self.is_unreached = failure.code == UNREACHED;
                    let code = if failure.code == METHOD_NOT_FOUND { Code::Unsupported } else { Code::Failed };
                    return Some(Err(failure.data.unwrap_or_else(|| code.error(failure.message))));
                }
                (None, Some(result)) if ours => return Some(serde_json::from_str(result.get()).map_err(unreadable)),
                _ => {}
            }
        }
        self.searched = self.inbox.len();
        None
    }
}

#[cfg(test)]
mod tests {
    use ptykeep_api::{self as api, Done, Kill};
    use serde_json::json;

    use super::*;

    fn kill() -> Request {
        Request::new(&Kill::new("a".parse::<crate::Target>().unwrap()))
    }

    fn sent(request: &Request) -> serde_json::Value {
        let mut exchange = Exchange::default();
        exchange.send(request);
        serde_json::from_slice(exchange.outbox.split(|&byte| byte == b'\n').nth(1).unwrap()).unwrap()
    }

    #[test]
    fn a_retry_has_the_same_key_and_a_new_request_another() {
        let request = kill();
        assert_eq!(sent(&request)["params"]["session"], "a");
        assert_eq!(sent(&request), sent(&request));
        assert_ne!(sent(&request)["params"]["idempotency_key"], sent(&kill())["params"]["idempotency_key"]);
    }

    /// An answer as a later release might send it: after a new notification, and with a new field in its envelope.
    fn from_the_future<R: DeserializeOwned>(part: &str, value: serde_json::Value) -> Result<R, Error> {
        let mut exchange = Exchange::default();
        exchange.send(&kill());
        let notice = json!({"jsonrpc": "2.0", "method": "weather.changed", "params": {"id": 1, "error": 2}});
        exchange.handle_input(format!("{notice}\n{}\n", json!({"id": 1, part: value, "took_ms": 3})).as_bytes());
        exchange.poll_reply().unwrap()
    }

    #[test]
    fn values_that_a_later_release_adds_are_read_and_not_taken_for_known_ones() {
        let exit: api::Exit = from_the_future("result", json!({"cause": "evicted", "code": 1, "by": "x"})).unwrap();
        assert_eq!((exit.cause, exit.code), (api::Cause::Other, Some(1)));
        let line = json!([{"id": "s_0000000000000001", "name": "a", "action": "moved", "reason": ""}]);
        assert_eq!(from_the_future::<Vec<api::Restored>>("result", line).unwrap()[0].action, api::Action::Other);
        let imported = json!({"format": "screen", "read": 1, "imported": 0, "known": 0, "duplicates": 0, "left_out": 0,
            "complete": true, "warnings": [], "entries": [{"place": "1", "outcome": "merged", "updated": false}]});
        let imported: api::Imported = from_the_future("result", imported).unwrap();
        assert_eq!((&*imported.format, imported.entries[0].outcome), ("screen", api::ImportOutcome::Other));
        let event = json!({"seq": 1, "time": "t", "type": "thawed", "degrees": 3});
        let piece = json!({"events": [event], "next": 1, "more": false, "gap": false});
        let event = from_the_future::<api::Events>("result", piece).unwrap().events.remove(0);
        assert_eq!((&*event.kind, &event.details["degrees"]), ("thawed", &json!(3)));
        let error = json!({"code": 77, "message": "m", "data": {"code": "busy", "message": "later", "retry_ms": 5}});
        assert_eq!(from_the_future::<Done>("error", error).unwrap_err(), Code::Failed.error("later"));
    }

    #[test]
    fn a_late_answer_is_not_taken_for_the_next_one() {
        let mut exchange = Exchange::default();
        exchange.send(&kill());
        exchange.send(&kill());
        exchange.handle_input(b"{\"id\":1,\"result\":{}}\n{\"id\":2,\"error\":{\"code\":-32601,");
        assert!(exchange.poll_reply::<Done>().is_none());
        exchange.handle_input(b"\"message\":\"no\"}}\n");
        assert_eq!(exchange.poll_reply::<Done>().unwrap().unwrap_err().code, Code::Unsupported);
    }
}
