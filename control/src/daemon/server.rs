//! JSON-RPC 2.0 on control's socket, one message a line. Requests run side by side, and are answered as they finish.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use ptykeep_shared::api::{self, Code, LINE_LIMIT, Method};
use ptykeep_shared::socket;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Mutex, Semaphore, watch};

use super::start::spawn;
use super::{Handle, Phase, methods};

const PARSE_ERROR: i64 = -32700;
const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i64 = -32601;
const INVALID_PARAMS: i64 = -32602;
/// A connection's further requests wait in its socket.
const MAX_UNDER_WAY: u32 = 4096;

#[derive(Deserialize)]
struct Request {
    #[serde(default, deserialize_with = "present")]
    id: Option<Value>,
    method: String,
    params: Option<Box<RawValue>>,
}

/// `"id": null` is a request, and only a missing id a notification.
fn present<'de, D: serde::Deserializer<'de>>(id: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(id).map(Some)
}

fn failure(id: &Value, number: i64, error: &api::Error) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": number, "message": error.message, "data": error}}).to_string()
}

pub async fn accept(handle: Handle, listener: std::os::unix::net::UnixListener) {
    let Ok(listener) = UnixListener::from_std(listener) else { return };
    loop {
        let accepted = listener.accept().await.and_then(|(stream, _)| socket::admit(stream.into_std()?));
        match accepted.and_then(UnixStream::from_std) {
            Ok(stream) => spawn(serve(handle.clone(), stream)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => tracing::warn!("refused another user"),
            // Out of descriptors. The callers wait in the backlog.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// What the requests of one connection share.
struct Caller {
    handle: Handle,
    writer: Mutex<OwnedWriteHalf>,
    /// Bytes of answers that wait for the caller to read.
    unsent: Cell<usize>,
    /// Closed when the caller has gone.
    present: watch::Receiver<()>,
}

impl Caller {
    async fn say(&self, mut line: String) {
        line.push('\n');
        self.unsent.update(|bytes| bytes + line.len());
        let _ = self.writer.lock().await.write_all(line.as_bytes()).await;
        self.unsent.update(|bytes| bytes - line.len());
    }

    /// Gives the response, and whether it is a success.
    async fn call(&self, request: Request) -> (Option<String>, bool) {
        let (method, params) = (request.method.as_str(), request.params.as_deref().map_or("{}", RawValue::get));
        let mut present = self.present.clone();
        let given_up = async {
            let grace = methods::outlives_caller_by(method)?;
            let _ = present.changed().await;
            tokio::time::sleep(grace).await;
            Some(())
        };
        let result = tokio::select! {
            biased;
            result = methods::call(&self.handle, method, params) => result,
            Some(()) = given_up => return (None, false),
        };
        let succeeded = matches!(result, Some(Ok(_)));
        let respond = |id: Value| match result {
            Some(Ok(result)) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
            Some(Err(error)) if error.code == Code::BadInput => failure(&id, INVALID_PARAMS, &error),
            Some(Err(error)) => failure(&id, error.code.exit_status().into(), &error),
            None => {
                let message = format!(
                    "control {} has no method {method:?}: a newer one may, after `ptykeep upgrade`",
                    crate::VERSION
                );
                failure(&id, METHOD_NOT_FOUND, &Code::Unsupported.error(message))
            }
        };
        (request.id.map(respond), succeeded)
    }

    async fn call_all(&self, batch: Vec<Request>) -> Option<String> {
        let mut responses: Vec<String> = Vec::new();
        for request in batch {
            responses.extend(self.call(request).await.0);
        }
        (!responses.is_empty()).then(|| format!("[{}]", responses.join(",")))
    }
}

enum Message {
    One(Request),
    Batch(Vec<Request>),
}

/// The error is the last thing that the connection is told.
fn parse(line: &[u8]) -> Result<Message, String> {
    let refuse = |number: i64, message: String| failure(&Value::Null, number, &Code::BadInput.error(message));
    if line.len() > LINE_LIMIT {
        return Err(refuse(INVALID_REQUEST, format!("a line is longer than {LINE_LIMIT} bytes")));
    }
    let parsed = match line.trim_ascii_start().first() {
        Some(b'[') => serde_json::from_slice(line).map(Message::Batch),
        _ => serde_json::from_slice(line).map(Message::One),
    };
    match parsed {
        Ok(Message::Batch(batch)) if batch.is_empty() => Err(refuse(INVALID_REQUEST, "the batch is empty".to_owned())),
        Ok(message) => Ok(message),
        Err(error) if error.is_data() => Err(refuse(INVALID_REQUEST, "not a JSON-RPC request".to_owned())),
        Err(error) => Err(refuse(PARSE_ERROR, format!("not JSON: {error}"))),
    }
}

async fn serve(handle: Handle, stream: UnixStream) {
    let (reader, writer) = stream.into_split();
    let (_presence, present) = watch::channel(());
    let caller = Rc::new(Caller { handle, writer: Mutex::new(writer), unsent: Cell::new(0), present });
    let (mut reader, slots) = (BufReader::new(reader), std::sync::Arc::new(Semaphore::new(MAX_UNDER_WAY as usize)));
    loop {
        let mut line: Vec<u8> = Vec::new();
        let Ok(1..) = (&mut reader).take(LINE_LIMIT as u64 + 1).read_until(b'\n', &mut line).await else { break };
        // The caller repeats its request to the next control.
        if matches!(caller.handle.get().phase, Phase::Stopping { .. }) {
            return;
        }
        if line.trim_ascii().is_empty() {
            continue;
        }
        // A long line takes more of the room.
        let Ok(slot) = slots.clone().acquire_many_owned(1 + (line.len() >> 14) as u32).await else { return };
        match parse(&line) {
            Err(refusal) => return caller.say(refusal).await,
            Ok(Message::One(request)) if request.method == api::Hello::NAME => {
                let (response, agreed) = caller.call(request).await;
                if let Some(response) = response {
                    caller.say(response).await;
                }
                if !agreed {
                    return;
                }
            }
            Ok(message) => {
                let caller = Rc::clone(&caller);
                spawn(async move {
                    let response = match message {
                        Message::One(request) => caller.call(request).await.0,
                        Message::Batch(batch) => caller.call_all(batch).await,
                    };
                    if let Some(response) = response {
                        caller.say(response).await;
                    }
                    drop(slot);
                });
            }
        }
        // A caller that does not read its answers gets no more of them made.
        tokio::task::yield_now().await;
        if caller.unsent.get() > LINE_LIMIT {
            drop(caller.writer.lock().await);
        }
    }
    // A caller that has only finished asking still gets its answers.
    tokio::select! {
        biased;
        _ = slots.acquire_many(MAX_UNDER_WAY) => {}
        () = hung_up(reader.get_ref().as_ref()) => {}
    }
}

async fn hung_up(stream: &UnixStream) {
    // A second registration, since forgetting that the socket is writable would stall whoever writes an answer.
    let watcher = std::os::fd::AsFd::as_fd(stream).try_clone_to_owned();
    let Ok(watcher) = watcher.and_then(crate::sys::register) else {
        return;
    };
    while let Ok(mut ready) = watcher.writable().await
        && !ready.ready().is_write_closed()
    {
        ready.clear_ready();
    }
}
