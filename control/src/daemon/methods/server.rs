//! JSON-RPC 2.0 on control's socket, one message a line. Requests run side by side, and are answered as they finish.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use ptykeep_api::{self as api, Code, LINE_LIMIT, Method, limits};
use ptykeep_shared::socket;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, watch};

use crate::daemon::budget::{Budget, Share};
use crate::daemon::call::Call;
use crate::daemon::mailbox;
use crate::daemon::methods::{dispatch, pids};
use crate::daemon::parts::Handle;
use crate::rpc::{self, Message, Parsed};

const MAX_UNDER_WAY: u32 = limits::REQUESTS.most as u32;
/// So much of a line is read before the budget is asked.
const SMALL_LINE: usize = 64 << 10;
/// What a request takes while it waits, besides its line.
const REQUEST_BYTES: usize = 4 << 10;
/// So many callers that have been turned away get this long to read why.
const LINGERING: usize = 4;
const LINGER: Duration = Duration::from_secs(1);

/// A caller whose request meets a closed socket may never look at the answer.
async fn turn_away(mut stream: UnixStream, why: api::Error, place: Option<OwnedSemaphorePermit>) {
    let _ = stream.write_all((rpc::refuse_unread(&why) + "\n").as_bytes()).await;
    if place.is_some() {
        let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}

pub async fn accept(handle: Handle, budget: Budget, listener: std::os::unix::net::UnixListener) {
    let Ok(listener) = UnixListener::from_std(listener) else { return };
    let lingering = Arc::new(Semaphore::new(LINGERING));
    loop {
        let accepted = listener.accept().await.and_then(|(stream, _)| socket::admit(stream.into_std()?));
        match accepted.and_then(UnixStream::from_std) {
            Ok(stream) => {
                let (handle, room) = (
                    handle.clone(),
                    handle
                        .call(|daemon| daemon.terminals.capacity.add_connection(daemon.engine.state().running()))
                        .await,
                );
                if let Err(why) = room {
                    mailbox::spawn(turn_away(stream, why, Arc::clone(&lingering).try_acquire_owned().ok()));
                    // Or a crowd would take all descriptors before the first of it is gone.
                    tokio::task::yield_now().await;
                    continue;
                }
                let budget: Budget = budget.clone();
                mailbox::spawn(async move {
                    serve(handle.clone(), budget, stream).await;
                    handle.post(|daemon| daemon.terminals.capacity.remove_connection());
                });
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => tracing::warn!("refused another user"),
            // Out of descriptors. The callers wait in the backlog.
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
}

/// What the requests of one connection share.
struct Peer {
    handle: Handle,
    pid: Option<u32>,
    shares_our_pids: bool,
    budget: Budget,
    writer: Mutex<OwnedWriteHalf>,
    /// Bytes of answers that wait for the caller to read.
    unsent: Cell<usize>,
    /// Closed when the caller has gone.
    present: watch::Receiver<()>,
    /// It does not read, and the memory of its answers is needed.
    is_dropped: watch::Sender<bool>,
}

impl Peer {
    async fn say(&self, mut line: String) {
        line.reserve_exact(1);
        line.push('\n');
        let _memory = self.budget.count(line.len());
        self.unsent.update(|bytes| bytes + line.len());
        if self.unsent.get() > line.len() + LINE_LIMIT && self.budget.is_spent() && !self.is_dropped.send_replace(true)
        {
            tracing::warn!("hung up on a caller that does not read its answers {}", limits::REQUEST_MEMORY);
        }
        tokio::select! {
            biased;
            () = self.dropped() => {}
            _ = async { self.writer.lock().await.write_all(line.as_bytes()).await } => {}
        }
        self.unsent.update(|bytes| bytes - line.len());
    }

    async fn dropped(&self) {
        let _ = self.is_dropped.subscribe().wait_for(|&is_dropped| is_dropped).await;
    }

    /// Gives the response, and whether it is a success.
    async fn call(&self, request: Parsed) -> (Option<String>, bool) {
        let mut request = match request {
            Ok(request) => request,
            Err(refusal) => return (Some(refusal), false),
        };
        if let Err(error) = request.check_names() {
            return (request.respond(Err(&error)), false);
        }
        let (method, params) = (request.method.as_str(), request.params());
        let mut call: Call = Call::new(&self.handle);
        (call.peer, call.budget) = (self.pid, self.budget.clone());
        let mut present = self.present.clone();
        let given_up = async {
            let grace = dispatch::outlives_caller_by(method)?;
            let _ = present.changed().await;
            tokio::time::sleep(grace).await;
            Some(())
        };
        let result = tokio::select! {
            biased;
            () = self.dropped(), if dispatch::outlives_caller_by(method).is_some() => return (None, false),
            result = dispatch::serve(call, method, params) => result,
            Some(()) = given_up => return (None, false),
        };
        let mut result = result.unwrap_or_else(|| Err(no_such(method)));
        if !self.shares_our_pids {
            result = result.map(|json| pids::as_seen_by(self.pid, json));
        }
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
    Code::Unsupported.error(format!("control {} has no method {method:?}: {remedy}", crate::version()))
}

/// Reads up to a newline, or one byte past the limit. If the budget has no room for that, it stops early and says so.
async fn read_line(
    reader: &mut BufReader<OwnedReadHalf>,
    budget: &Budget,
    line: &mut Vec<u8>,
) -> Result<(), api::Error> {
    let (mut step, mut shares): (usize, Vec<Share>) = (SMALL_LINE, Vec::new());
    loop {
        let read = reader.take(step as u64).read_until(b'\n', line).await.inspect_err(|_| line.clear()).unwrap_or(0);
        if read < step || line.ends_with(b"\n") || rpc::is_cut(line) {
            return Ok(());
        }
        step = line.len().min(LINE_LIMIT + 1 - line.len());
        shares.push(budget.take(step)?);
        line.reserve_exact(step);
    }
}

async fn skip_line(reader: &mut BufReader<OwnedReadHalf>) {
    let mut rest: Vec<u8> = Vec::new();
    while let Ok(1..) = reader.take(SMALL_LINE as u64).read_until(b'\n', &mut rest).await
        && !rest.ends_with(b"\n")
    {
        rest.clear();
    }
}

async fn serve(handle: Handle, budget: Budget, stream: UnixStream) {
    let pid = stream.peer_cred().ok().and_then(|peer| u32::try_from(peer.pid()?).ok()).filter(|&pid| pid != 0);
    let (reader, writer) = stream.into_split();
    let (_presence, present) = watch::channel(());
    let caller = Rc::new(Peer {
        handle,
        pid,
        shares_our_pids: crate::context::shares_our_pids(pid),
        budget,
        writer: Mutex::new(writer),
        unsent: Cell::new(0),
        present,
        is_dropped: watch::Sender::new(false),
    });
    tokio::select! {
        () = hear(&caller, reader) => {}
        () = caller.dropped() => {}
    }
}

async fn hear(caller: &Rc<Peer>, reader: OwnedReadHalf) {
    let (mut reader, slots) = (BufReader::new(reader), Arc::new(Semaphore::new(MAX_UNDER_WAY as usize)));
    loop {
        let mut line: Vec<u8> = Vec::new();
        let read = read_line(&mut reader, &caller.budget, &mut line).await;
        if line.is_empty() {
            break;
        }
        let is_cut = read.is_err() || rpc::is_cut(&line);
        let unread = |error: api::Error| Some(Message::One(Err(rpc::refuse_unread(&error))));
        let (message, length) = (read.map_or_else(unread, |()| rpc::parse(&line)), line.len());
        drop(line);
        let Some(message) = message else { continue };
        if let Message::One(Err(refusal)) = message {
            caller.say(refusal).await;
            if is_cut {
                skip_line(&mut reader).await;
            }
            continue;
        }
        let is_alone = length <= SMALL_LINE && slots.available_permits() == MAX_UNDER_WAY as usize;
        let take = if is_alone { Budget::take_reserve } else { Budget::take };
        let memory = match take(&caller.budget, length + REQUEST_BYTES) {
            Ok(memory) => memory,
            Err(error) => {
                if let Some(refusal) = message.refuse(&error) {
                    caller.say(refusal).await;
                }
                continue;
            }
        };
        // A long line takes more of the room.
        let Ok(slot) = slots.clone().acquire_many_owned(1 + (length >> 14) as u32).await else { return };
        match message {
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
                let caller = Rc::clone(caller);
                mailbox::spawn(async move {
                    let response = match message {
                        Message::One(request) => caller.call(request).await.0,
                        Message::Batch(batch) => caller.call_all(batch).await,
                    };
                    if let Some(response) = response {
                        caller.say(response).await;
                    }
                    drop((slot, memory));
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
