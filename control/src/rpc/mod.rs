//! The serving side of JSON-RPC 2.0, one message a line: for control's socket and for `ptykeep api` alike.

pub mod params;
mod unknown;

use ptykeep_api::limits::{BATCH, REQUEST_SIZE};
use ptykeep_api::{Code, Error, LINE_LIMIT};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const LONGEST_BATCH: usize = BATCH.most;

#[derive(Deserialize)]
pub struct Request {
    /// Without one, it is not answered.
    #[serde(default, deserialize_with = "present")]
    pub id: Option<Value>,
    pub method: String,
    params: Option<Box<RawValue>>,
    /// They go with the response.
    #[serde(skip)]
    warnings: Vec<String>,
}

/// `"id": null` is a request, and only a missing id a notification.
fn present<'de, D: serde::Deserializer<'de>>(id: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(id).map(Some)
}

/// A request, or the response that refuses what is none.
pub type Parsed = Result<Request, String>;

pub enum Message {
    One(Parsed),
    Batch(Vec<Parsed>),
}

fn failure(id: &Value, number: i64, error: &Error) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": number, "message": error.message, "data": error}}).to_string()
}

fn refusal(id: &Value, number: i64, message: impl ToString) -> String {
    failure(id, number, &Code::BadInput.error(message))
}

/// The response to what has not been read, and so has no id.
pub fn refuse_unread(error: &Error) -> String {
    failure(&Value::Null, error.code.number(), error)
}

impl Message {
    /// The response that gives each of its requests this error.
    pub fn refuse(self, error: &Error) -> Option<String> {
        let one = |request: Parsed| request.map_or_else(Some, |request| request.respond(Err(error)));
        match self {
            Message::One(request) => one(request),
            Message::Batch(batch) => join(&batch.into_iter().filter_map(one).collect::<Vec<String>>()),
        }
    }
}

impl Request {
    pub fn params(&self) -> &str {
        self.params.as_deref().map_or("{}", RawValue::get)
    }

    /// Refuses a misspelled parameter, and notes a warning for any other that the method lacks.
    pub fn check_names(&mut self) -> Result<(), Error> {
        self.warnings = unknown::check(&self.method, self.params())?;
        Ok(())
    }

    /// The response, if one is wanted, for a result in JSON.
    pub fn respond(&self, result: Result<&str, &Error>) -> Option<String> {
        let id: &Value = self.id.as_ref()?;
        let mut response: String = match result {
            Ok(result) => [r#"{"jsonrpc":"2.0","id":"#, &id.to_string(), r#","result":"#, result, "}"].concat(),
            Err(error) => failure(id, error.code.number(), error),
        };
        if !self.warnings.is_empty() {
            response.insert_str(response.len() - 1, &format!(r#","warnings":{}"#, json!(self.warnings)));
        }
        Some(response)
    }

    fn parse(json: &RawValue) -> Parsed {
        #[derive(Default, Deserialize)]
        struct Named {
            id: Value,
        }
        // serde would also take an array for a struct.
        let object: &str = if json.get().starts_with('{') { json.get() } else { "" };
        serde_json::from_str(object).map_err(|_| {
            let named: Named = serde_json::from_str(object).unwrap_or_default();
            refusal(&named.id, INVALID_REQUEST, "not a JSON-RPC request: give an object with a `method`")
        })
    }
}

/// Reads a line, of which the caller has taken at most one byte more than [`LINE_LIMIT`]. A blank one is no message.
pub fn parse(line: &[u8]) -> Option<Message> {
    let refuse = |number: i64, message: String| Message::One(Err(refusal(&Value::Null, number, message)));
    if is_cut(line) {
        return Some(refuse(INVALID_REQUEST, format!("a line is too long {REQUEST_SIZE}")));
    }
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
    let parsed = match line.first()? {
        b'[' => serde_json::from_slice(line).map(|batch: Vec<&RawValue>| match batch.len() {
            1..=LONGEST_BATCH => Message::Batch(batch.into_iter().map(Request::parse).collect()),
            _ => refuse(INVALID_REQUEST, format!("a batch is empty, or has too many requests {BATCH}")),
        }),
        _ => serde_json::from_slice(line).map(|json| Message::One(Request::parse(json))),
    };
    Some(parsed.unwrap_or_else(|error| refuse(PARSE_ERROR, format!("not JSON: {error}"))))
}

/// Whether a line was cut at the limit, so that its rest has to be skipped.
pub fn is_cut(line: &[u8]) -> bool {
    line.len() > LINE_LIMIT && !line.ends_with(b"\n")
}

/// The error for the rest of a batch whose answers have grown too large.
pub fn overflow(responses: &[String]) -> Option<Error> {
    let is_full = responses.iter().map(String::len).sum::<usize>() > LINE_LIMIT;
    is_full.then(|| {
        Code::Conflict
            .error(format!("this was not done, as the batch's answers are too large {REQUEST_SIZE}: ask again"))
    })
}

/// The response to a batch.
pub fn join(responses: &[String]) -> Option<String> {
    (!responses.is_empty()).then(|| format!("[{}]", responses.join(",")))
}
