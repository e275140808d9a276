//! JSON-RPC 2.0 on control's socket, one message a line. Requests run side by side, and are answered as they finish.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use ptykeep_shared::api::{self, Code, LINE_LIMIT, Method};
use ptykeep_shared::socket;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::OwnedWriteHalf;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Mutex, Semaphore, watch};

use super::start::spawn;
use super::{Handle, Phase, methods};
use crate::rpc::{self, Message, Parsed};

/// A connection's further requests wait in its socket.
const MAX_UNDER_WAY: u32 = 4096;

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
    pid: Option<u32>,
    writer: Mutex<OwnedWriteHalf>,
    /// Bytes of answers that wait for the caller to read.
    unsent: Cell<usize>,
    /// Closed when the caller has gone.
    present: watch::Receiver<()>,
}

impl Caller {
    async fn say(&self, mut line: String) {
        line.reserve_exact(1);
        line.push('\n');
        self.unsent.update(|bytes| bytes + line.len());
        let _ = self.writer.lock().await.write_all(line.as_bytes()).await;
        self.unsent.update(|bytes| bytes - line.len());
    }

    /// Gives the response, and whether it is a success.
    async fn call(&self, request: Parsed) -> (Option<String>, bool) {
        let request = match request {
            Ok(request) => request,
            Err(refusal) => return (Some(refusal), false),
        };
        let (method, params) = (request.method.as_str(), request.params());
        let mut present = self.present.clone();
        let given_up = async {
            let grace = methods::outlives_caller_by(method)?;
            let _ = present.changed().await;
            tokio::time::sleep(grace).await;
            Some(())
        };
        let result = tokio::select! {
            biased;
            result = super::requester::PEER.scope(self.pid, methods::call(&self.handle, method, params)) => result,
            Some(()) = given_up => return (None, false),
        };
        let result = result.unwrap_or_else(|| Err(no_such(method)));
        (request.respond(result.as_deref()), result.is_ok())
    }

    async fn call_all(&self, batch: Vec<Parsed>) -> Option<String> {
        let mut responses: Vec<String> = Vec::new();
        for request in batch {
            responses.extend(match (request, rpc::overflow(&responses)) {
                (Ok(request), Some(error)) => request.respond(Err(&error)),
                (request, _) => self.call(request).await.0,
            });
        }
        rpc::join(&responses)
    }
}

fn no_such(method: &str) -> api::Error {
    let remedy = match api::METHODS.contains(&(method, api::Kind::Stdio)) {
        true => "`ptykeep api` has it",
        false => "a newer one may, after `ptykeep upgrade`",
    };
    let method: String = method.chars().take(100).collect();
    Code::Unsupported.error(format!("control {} has no method {method:?}: {remedy}", crate::VERSION))
}

async fn serve(handle: Handle, stream: UnixStream) {
    let pid = stream.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok());
    let (reader, writer) = stream.into_split();
    let (_presence, present) = watch::channel(());
    let caller = Rc::new(Caller { handle, pid, writer: Mutex::new(writer), unsent: Cell::new(0), present });
    let (mut reader, slots) = (BufReader::new(reader), std::sync::Arc::new(Semaphore::new(MAX_UNDER_WAY as usize)));
    let mut was_cut = false;
    loop {
        let mut line: Vec<u8> = Vec::new();
        let Ok(1..) = (&mut reader).take(LINE_LIMIT as u64 + 1).read_until(b'\n', &mut line).await else { break };
        // The caller repeats its request to the next control.
        if matches!(caller.handle.get().phase, Phase::Stopping { .. }) {
            return;
        }
        // The rest of a line that has been refused.
        if std::mem::replace(&mut was_cut, rpc::is_cut(&line)) {
            continue;
        }
        let Some(message) = rpc::parse(&line) else { continue };
        // A long line takes more of the room.
        let Ok(slot) = slots.clone().acquire_many_owned(1 + (line.len() >> 14) as u32).await else { return };
        match message {
            Message::One(Err(refusal)) => caller.say(refusal).await,
            Message::One(Ok(request)) if request.method == api::Hello::NAME => {
                let (response, agreed) = caller.call(Ok(request)).await;
                if let Some(response) = response {
                    caller.say(response).await;
                }
                if !agreed {
                    return;
                }
            }
            message => {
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
