//! One pane's terminal stream. It is read-only until somebody types, so looking takes nothing from other clients.
//!
//! Input waits, in order, for as long as its session may yet take it, also once the pane has gone.

use std::future::pending;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::Message;
use ptykeep_client::api::{Attach, Code, Error};
use ptykeep_client::relay::{Input, Relay};
use ptykeep_client::tokio::Terminal;
use ptykeep_client::{Event, Offset, SessionId, Size};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use crate::Server;
use crate::protocol::{self, News, Order, Pane};

/// Output waits while the page has this many bytes still to parse. The client repaints if that lasts.
const WINDOW: usize = 256 << 10;
const MOST_WAITING: usize = 8 << 20;
const RETRY: Duration = Duration::from_millis(250);

type Attaching = Pin<Box<dyn Future<Output = Result<Stream, Error>> + Send>>;

struct Stream {
    terminal: Terminal,
    relay: Relay,
    is_interactive: bool,
    size: Option<Size>,
}

impl Stream {
    /// A terminal in a browser sends each key or reply whole.
    fn write(&mut self, bytes: &[u8]) {
        let terminal: &mut Terminal = &mut self.terminal;
        let mut pass_on = |input: Input<'_>| match input {
            Input::Typed(bytes) => terminal.write(bytes, true),
            Input::Passive(bytes) => terminal.write(bytes, false),
            Input::Reply { sequence, bytes, .. } => terminal.reply(sequence, bytes),
            _ => {}
        };
        self.relay.input(bytes, &mut pass_on);
        self.relay.flush_input(pass_on);
        self.terminal.confirm();
        self.terminal.flush();
    }
}

struct Feed {
    server: Arc<Server>,
    outbox: UnboundedSender<Message>,
    pane: Pane,
    session: SessionId,
    stream: Option<Stream>,
    /// The old stream goes on until the new one is there.
    attaching: Option<Attaching>,
    /// Its last attach has failed, and nothing has happened since.
    is_stuck: bool,
    has_ended: bool,
    wants_to_type: bool,
    fit: Option<Size>,
    /// Input for a stream that is yet to come.
    held: Vec<u8>,
    /// How many messages of input have come, and how many the page knows to have been dealt with.
    received: u64,
    taken: u64,
    losses: u64,
    unparsed: usize,
    told: Option<(Size, bool)>,
}

pub fn start(
    server: Arc<Server>,
    outbox: UnboundedSender<Message>,
    pane: Pane,
    session: SessionId,
) -> UnboundedSender<Order> {
    let ((sender, orders), (stream, attaching, is_stuck, has_ended, wants_to_type)) =
        (unbounded_channel(), Default::default());
    let (fit, held, received, taken, losses, unparsed, told) = Default::default();
    let feed: Feed = Feed {
        server,
        outbox,
        pane,
        session,
        stream,
        attaching,
        is_stuck,
        has_ended,
        wants_to_type,
        fit,
        held,
        received,
        taken,
        losses,
        unparsed,
        told,
    };
    tokio::spawn(feed.run(orders));
    sender
}

async fn if_any<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}

impl Feed {
    fn tell(&self, news: News) {
        let _ = self.outbox.send(protocol::ToPage::Pane { pane: self.pane, news }.into());
    }

    fn tell_loss(&mut self, text: String) {
        self.losses += 1;
        self.tell(News::Loss { text });
    }

    fn waiting(&self) -> usize {
        self.held.len() + self.stream.as_ref().map_or(0, |stream| stream.terminal.unconfirmed())
    }

    async fn run(mut self, mut orders: UnboundedReceiver<Order>) {
        let (mut overview, mut is_shown) = (self.server.board.subscribe(), true);
        while is_shown || self.waiting() > 0 {
            let can_watch: bool = overview.borrow_and_update().as_ref().is_some_and(|it| it.can_watch(self.session));
            self.attach_if_due(can_watch);
            let readable = self.stream.as_mut().filter(|_| self.unparsed < WINDOW || !is_shown);
            tokio::select! {
                order = orders.recv(), if is_shown => match order {
                    Some(order) => self.obey(order),
                    None => is_shown = false,
                },
                stream = if_any(self.attaching.as_mut()) => self.handle_attached(stream),
                turned = if_any(readable.map(|stream| stream.terminal.turn())) => self.handle_turn(turned),
                _ = overview.changed() => self.is_stuck = false,
            }
            self.tell_state();
            // Otherwise it would drive again, with no key typed, when the other client leaves.
            if self.waiting() == 0
                && self.stream.as_ref().is_some_and(|it| it.is_interactive && !it.terminal.is_driver())
            {
                self.wants_to_type = false;
            }
            if self.taken < self.received && self.waiting() == 0 {
                self.taken = self.received;
                self.tell(News::Taken { count: self.taken });
            }
        }
    }

    fn attach_if_due(&mut self, can_watch: bool) {
        let is_interactive: bool = self.wants_to_type || !self.held.is_empty();
        let is_other: bool =
            self.stream.as_ref().is_none_or(|it| it.is_interactive != is_interactive && it.terminal.unconfirmed() == 0);
        if self.attaching.is_some()
            || self.has_ended
            || !is_other
            || (self.held.is_empty() && (self.is_stuck || !can_watch))
        {
            return;
        }
        let mut request: Attach = Attach::to(self.session).read_only(!is_interactive);
        request.size = self.fit.filter(|_| is_interactive);
        let (client, pause) = (self.server.options.client.clone(), self.is_stuck.then_some(RETRY));
        self.attaching = Some(Box::pin(async move {
            if let Some(pause) = pause {
                tokio::time::sleep(pause).await;
            }
            let terminal: Terminal = Terminal::attach(client, &request, false).await?;
            Ok(Stream { terminal, relay: Relay::default(), is_interactive, size: None })
        }));
    }

    fn handle_attached(&mut self, stream: Result<Stream, Error>) {
        (self.attaching, self.is_stuck) = (None, stream.is_err());
        match stream {
            // Input has gone into the old stream meanwhile.
            Ok(_) if self.waiting() > self.held.len() => {}
            Ok(mut stream) => {
                if stream.is_interactive {
                    self.fit.into_iter().for_each(|size| stream.terminal.resize(size));
                    stream.write(&std::mem::take(&mut self.held));
                }
                self.stream = Some(stream);
                self.tell(News::Trouble { text: None });
            }
            Err(error) if matches!(error.code, Code::Unverifiable | Code::OutcomeUnknown | Code::Timeout) => {
                self.tell(News::Trouble { text: Some(error.message) });
                self.server.board.check();
            }
            Err(error) => {
                self.give_up(&error.message);
                self.tell(News::Trouble { text: Some(error.message) });
            }
        }
    }

    /// Ends the stream, and says if that costs input.
    fn give_up(&mut self, why: &str) {
        if self.waiting() > 0 && !self.has_ended {
            self.tell_loss(format!("The last that you typed may not have arrived: {why}."));
        }
        (self.stream, self.attaching, self.held, self.wants_to_type) = (None, None, Vec::new(), false);
    }

    fn obey(&mut self, order: Order) {
        let is_full: bool = self.waiting() > MOST_WAITING;
        let interactive: Option<&mut Stream> = self.stream.as_mut().filter(|stream| stream.is_interactive);
        match order {
            Order::Parsed { length } => self.unparsed = self.unparsed.saturating_sub(length),
            Order::Drive => self.wants_to_type = true,
            Order::Release => self.wants_to_type = false,
            Order::Fit { size } => {
                self.fit = Some(size);
                interactive.into_iter().for_each(|stream| stream.terminal.resize(size));
            }
            Order::Input { data, binary, typed, losses } => {
                let bytes: Vec<u8> = if binary { data.chars().map(|it| it as u8).collect() } else { data.into_bytes() };
                self.received += 1;
                self.wants_to_type |= typed;
                match interactive {
                    _ if self.has_ended || losses < self.losses || !self.wants_to_type => {}
                    _ if is_full => self.tell_loss("Too much input was waiting, and the rest was not sent.".to_owned()),
                    Some(stream) => stream.write(&bytes),
                    None => self.held.extend(bytes),
                }
            }
        }
    }

    fn tell_state(&mut self) {
        let now = self.stream.as_ref().and_then(|stream| Some((stream.size?, stream.terminal.is_driver())));
        let state: Option<(Size, bool)> = now.or(self.told.map(|(size, _)| (size, false)));
        if let Some((size, driving)) = state.filter(|_| std::mem::replace(&mut self.told, state) != state) {
            self.tell(News::State { size, driving });
        }
    }

    fn show(&mut self, offset: Option<Offset>, bytes: &[u8], is_driver: bool) {
        self.tell_state();
        let (Some(Stream { terminal, relay, .. }), mut shown) = (&mut self.stream, Vec::new()) else { return };
        relay.output(offset, bytes, is_driver, &mut shown);
        relay.own_replies(|sequence, reply| terminal.reply(sequence, reply));
        self.unparsed += shown.len();
        let _ = self.outbox.send(protocol::output(self.pane, &shown));
    }

    fn handle_turn(&mut self, turned: Result<(), Error>) {
        while let Some(stream) = &mut self.stream
            && let Some(event) = stream.terminal.try_recv()
        {
            match event {
                Event::Snapshot(snapshot) => {
                    stream.size = Some(snapshot.size);
                    self.tell(News::Reset);
                    self.show(None, &snapshot.bytes.0, false);
                }
                Event::Output { offset, bytes, driver, .. } => {
                    self.show(Some(offset), &bytes, driver);
                    self.server.board.note_activity();
                }
                Event::Size(size) => {
                    stream.size = Some(size);
                    self.tell_state();
                }
                Event::Doubt(count) => self.tell_loss(format!(
                    "The host was killed, and the last {count} bytes of input or more may not have arrived."
                )),
                Event::Exit(_) => {
                    self.has_ended = true;
                    self.give_up("");
                }
                // After `ptykeep detach` the pane comes back to watch. After `close` the next overview takes it away.
                Event::Detached => {
                    self.give_up("this pane was detached");
                    self.is_stuck = true;
                    self.server.board.refresh_soon();
                }
                _ => {}
            }
        }
        if let Err(error) = turned {
            self.give_up(&error.message);
            self.is_stuck = true;
            self.tell(News::Trouble { text: Some(error.message) });
        }
    }
}
