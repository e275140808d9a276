//! `ptykeep api`: the API on standard input and output. It adds what a socket leaves to its clients: starting control,
//! repeating requests through restarts, and the streams of events and terminals.

mod daemons;
mod events;
mod forward;
mod pipes;
mod streams;
mod terminal;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use daemons::Daemons;
use events::Subscriptions;
use forward::Forwarder;
use pipes::{Output, encode};
use ptykeep_api::limits::API_REQUESTS;
use ptykeep_client::api::{self, Code, Error, Method};
use ptykeep_client::tokio::Client;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Deserialize;
use streams::Streams;
use terminal::Terminals;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, watch};
use tokio::task::{LocalSet, spawn_local};

use crate::rpc::{self, Message, Parsed, Request};

/// Further requests wait in the pipe. One takes a slot for each 16 KiB.
const SLOTS: u32 = API_REQUESTS.most as u32;
/// For a terminal's own requests, which must get through while others wait. One takes a slot for each 256 bytes.
const TERMINAL_SLOTS: u32 = 1 << 17;
/// A small request can have a large answer, so only so many are asked for and not yet written.
const READS: usize = 16;

/// Closed when a request is over.
type Turn = watch::Receiver<()>;

struct Server {
    control: Forwarder,
    daemons: Daemons,
    subscriptions: Rc<Subscriptions>,
    terminals: Rc<Terminals>,
    streams: Streams,
    output: Rc<Output>,
    reads: Semaphore,
    /// The last start, and the last input for each session.
    last_start: RefCell<Option<Turn>>,
    last_input: RefCell<HashMap<String, Turn>>,
}

/// A stream that a request has opened. It begins to flow once the answer, which names it, has been written.
enum Stream {
    Events(events::Subscriber),
    Terminal(Box<terminal::Pump>),
}

/// A request's place among those that have to keep their order.
struct Place {
    after: Vec<Turn>,
    _own: watch::Sender<()>,
}

fn is_terminals_own(request: &Parsed) -> bool {
    request.as_ref().is_ok_and(|it| it.method.starts_with("terminal.") && it.method != api::AttachTerminal::NAME)
}

fn is_quick_read(request: &Request) -> bool {
    let waits =
        [api::Wait::NAME, api::WaitMany::NAME].contains(&request.method.as_str()) || forward::is_long_poll(request);
    !waits && api::METHODS.contains(&(&request.method, api::Kind::Reads))
}

impl Server {
    /// A request comes after the starts before it, so that a script can use what it has just made; and input comes after
    /// earlier input for the same session. A terminal's own requests wait for nothing.
    fn place(&self, request: &Parsed) -> Place {
        #[derive(Deserialize)]
        struct Addressed {
            session: String,
        }
        let (own, turn) = watch::channel(());
        let method = request.as_ref().map_or("", |request| request.method.as_str());
        let mut after: Vec<Turn> = Vec::new();
        if [api::New::NAME, api::Open::NAME, api::AttachTerminal::NAME].contains(&method) {
            after.extend(self.last_start.replace(Some(turn.clone())));
        } else if !is_terminals_own(request) {
            after.extend(self.last_start.borrow().clone());
        }
        if let (api::Send::NAME | api::Queue::NAME, Ok(request)) = (method, request)
            && let Ok(Addressed { session }) = serde_json::from_str(request.params())
        {
            let mut last_input = self.last_input.borrow_mut();
            last_input.retain(|_, turn| turn.has_changed().is_ok());
            after.extend(last_input.insert(session, turn));
        }
        Place { after, _own: own }
    }

    async fn call(&self, request: &mut Request, opened: &mut Vec<Stream>) -> Result<String, Error> {
        fn read<M: Method>(request: &Request) -> Result<M, Error> {
            rpc::params::read(M::NAME, request.params())
        }
        request.check_names()?;
        Ok(match request.method.as_str() {
            api::Subscribe::NAME => {
                let (reply, subscriber) = self.subscriptions.subscribe(read(request)?, &self.streams).await?;
                opened.push(Stream::Events(subscriber));
                encode(&reply)
            }
            api::Unsubscribe::NAME => encode(&self.subscriptions.unsubscribe(read(request)?)?),
            api::AttachTerminal::NAME => {
                let (reply, pump) = self.terminals.attach(read(request)?, &self.streams).await?;
                opened.push(Stream::Terminal(Box::new(pump)));
                encode(&reply)
            }
            api::WriteTerminal::NAME => encode(&self.terminals.write(read(request)?).await?),
            api::ResizeTerminal::NAME => encode(&self.terminals.resize(read(request)?)?),
            api::PauseTerminal::NAME => encode(&self.terminals.pause(read(request)?)?),
            api::DetachTerminal::NAME => encode(&self.terminals.detach(read(request)?).await),
            api::Hello::NAME => encode(&self.control.hello(read(request)?).await?),
            api::Wait::NAME => encode(&self.control.wait(read(request)?).await?),
            api::WaitMany::NAME => encode(&self.control.wait_many(read(request)?).await?),
            api::GetStatus::NAME => self.daemons.status().await?,
            api::ListLogs::NAME => self.daemons.logs(read(request)?).await?,
            api::Start::NAME => self.daemons.run(&["control", "start"]).await?,
            api::Restart::NAME => self.daemons.run(&["control", "restart"]).await?,
            api::Upgrade::NAME => self.daemons.upgrade(read(request)?).await?,
            api::Stop::NAME => self.daemons.stop(read(request)?, request).await?,
            api::Shutdown::NAME => self.daemons.shutdown(read(request)?, request).await?,
            _ => self.control.forward(request).await?,
        })
    }

    /// The requests of a batch run one after the other, and each but the first takes its place when it is reached.
    async fn serve(self: Rc<Server>, requests: Vec<Parsed>, mut first: Option<Place>, is_batch: bool) {
        let (mut responses, mut opened): (Vec<String>, Vec<Stream>) = (Vec::new(), Vec::new());
        let mut read: Option<SemaphorePermit<'_>> = None;
        for request in requests {
            drop(read.take());
            let place = first.take().unwrap_or_else(|| self.place(&request));
            for mut earlier in place.after {
                let _ = earlier.changed().await;
            }
            responses.extend(match (request, rpc::overflow(&responses)) {
                (Err(refusal), _) => Some(refusal),
                (Ok(request), Some(error)) => request.respond(Err(&error)),
                (Ok(mut request), None) => {
                    if is_quick_read(&request) {
                        read = self.reads.acquire().await.ok();
                    }
                    let result = self.call(&mut request, &mut opened).await;
                    request.respond(result.as_deref())
                }
            });
        }
        if let Some(response) = if is_batch { rpc::join(&responses) } else { responses.pop() } {
            self.output.say(response).await;
        }
        drop(read);
        let begin = |stream: Stream| match stream {
            Stream::Events(subscriber) => self.subscriptions.begin(subscriber),
            Stream::Terminal(pump) => self.terminals.begin(*pump),
        };
        for begun in opened.into_iter().map(begin).collect::<Vec<_>>() {
            let _ = begun.await;
        }
    }

    async fn serve_all(self: Rc<Server>, mut input: mpsc::Receiver<(Message, usize)>) {
        let [slots, terminal_slots] = [SLOTS, TERMINAL_SLOTS].map(|count| Arc::new(Semaphore::new(count as usize)));
        while let Some((message, length)) = input.recv().await {
            let (requests, is_batch) = match message {
                Message::One(request) => (vec![request], false),
                Message::Batch(batch) => (batch, true),
            };
            let (pool, shift) = if requests.iter().all(is_terminals_own) { (&terminal_slots, 8) } else { (&slots, 14) };
            let Ok(slot) = Arc::clone(pool).acquire_many_owned(1 + (length >> shift) as u32).await else { return };
            let first = requests.first().map(|request| self.place(request));
            let served = Rc::clone(&self).serve(requests, first, is_batch);
            spawn_local(async move {
                served.await;
                drop(slot);
            });
        }
        // The caller has only finished asking, and still gets its answers.
        self.terminals.end_pauses();
        let _ = (slots.acquire_many(SLOTS).await, terminal_slots.acquire_many(TERMINAL_SLOTS).await);
    }
}

/// Serves until the input has ended and all is answered, or nobody reads the output.
pub fn serve(
    client: ptykeep_client::Client,
    dir: ptykeep_client::Dir,
    ssh: Option<ptykeep_client::Ssh>,
) -> anyhow::Result<()> {
    // Each request under way and each terminal has a socket.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (output, writer) = pipes::output();
    let (client, output) = (Client::from(client), Rc::new(output));
    // By the time of a later login, the keyboard may be a session's.
    let ssh = ssh.map(|ssh| ssh.batch(true));
    let server = Rc::new(Server {
        control: Forwarder::new(client.clone()),
        daemons: Daemons::new(dir, ssh, Forwarder::new(client.clone())),
        subscriptions: Subscriptions::new(client.clone(), Rc::clone(&output)),
        terminals: Terminals::new(client, Rc::clone(&output)),
        streams: Streams::default(),
        output,
        reads: Semaphore::new(READS),
        last_start: RefCell::default(),
        last_input: RefCell::default(),
    });
    LocalSet::new().block_on(&runtime, async move {
        tokio::select! {
            () = Rc::clone(&server).serve_all(pipes::input()) => {}
            () = server.output.closed() => {}
        }
    });
    runtime.shutdown_background();
    Ok(writer.join().map_err(|_| Code::Failed.error("the thread that writes has failed"))??)
}
