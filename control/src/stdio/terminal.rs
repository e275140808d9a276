//! Terminal streams. Output is read from the host only when the caller has room for it.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use ptykeep_client::api::{
    self, AttachedTerminal, Code, Done, Error, Exit, TerminalDoubt, TerminalEnded, TerminalGap, TerminalOutput,
    TerminalSize, TerminalSnapshot,
};
use ptykeep_client::relay::{Input, Relay};
use ptykeep_client::tokio::{Client, Terminal};
use ptykeep_client::{Bytes, Event, Offset, Size};
use tokio::sync::{mpsc, oneshot};

use super::pipes::{Output, notification};
use super::streams::{Streams, Ticket};
use crate::rpc::params::bad;

/// At a detach: for the terminal to take the last input.
const PARTING: Duration = Duration::from_millis(200);

/// The host confirms input among the output. To hear that, so many bytes of output are read ahead of the caller.
const READ_AHEAD: usize = 1 << 20;

type Answer = oneshot::Sender<Result<Done, Error>>;

enum Order {
    Write(Bytes, Answer),
    Resize(Size),
    Pause(bool),
    /// Its sender is dropped once the terminal has been.
    Detach(Answer),
}

pub struct Pump {
    ticket: Ticket,
    terminal: Terminal,
    relay: Relay,
    raw: bool,
    read_only: bool,
    paused: bool,
    /// The start of a character whose rest has not come.
    carry: Vec<u8>,
    lines: VecDeque<String>,
    ended: bool,
    /// How much input there has been, and the writes that wait until the terminal has so much.
    written: u64,
    waiting: VecDeque<(u64, Answer)>,
}

/// How many bytes at the end begin a character, and do not finish it.
fn unfinished(bytes: &[u8]) -> usize {
    let is_start = |&length: &usize| {
        str::from_utf8(&bytes[bytes.len() - length..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(is_start).unwrap_or(0)
}

impl Pump {
    fn output(&mut self, offset: Offset, bytes: &[u8], driver: bool) {
        let (mut out, mut next) = (std::mem::take(&mut self.carry), offset + bytes.len());
        self.relay.output(Some(offset), bytes, driver, &mut out);
        self.relay.own_replies(|sequence, bytes| {
            self.terminal.reply(sequence, bytes);
            self.terminal.flush();
        });
        if self.raw {
            out = bytes.to_vec();
        } else {
            if self.relay.held_output().is_empty() {
                self.carry = out.split_off(out.len() - unfinished(&out));
            }
            next = next.back(self.relay.held_output().len() + self.carry.len());
        }
        if !out.is_empty() {
            self.lines.push_back(notification(&TerminalOutput {
                terminal: self.ticket.number,
                bytes: Bytes(out),
                next,
            }));
        }
    }

    fn end(&mut self, exit: Option<Exit>, error: Option<Error>) {
        self.carry.extend(if self.raw { &[] } else { self.relay.held_output() });
        if exit.is_some() && !self.carry.is_empty() {
            let (bytes, next) = (Bytes(std::mem::take(&mut self.carry)), self.terminal.offset());
            self.lines.push_back(notification(&TerminalOutput { terminal: self.ticket.number, bytes, next }));
        }
        self.lines.push_back(notification(&TerminalEnded { terminal: self.ticket.number, exit, error }));
        self.ended = true;
    }

    fn take_events(&mut self, turn: Result<(), Error>) {
        let terminal = self.ticket.number;
        while let Some(event) = self.terminal.try_recv() {
            match event {
                Event::Output { offset, bytes, driver, .. } => self.output(offset, &bytes, driver),
                Event::Snapshot(snapshot) => {
                    self.carry.clear();
                    self.relay.output(None, &[], false, &mut Vec::new());
                    self.lines.push_back(notification(&TerminalSnapshot { terminal, snapshot }));
                }
                Event::Size(size) => self.lines.push_back(notification(&TerminalSize { terminal, size })),
                Event::Gap(gap) => {
                    self.lines.push_back(notification(&TerminalGap { terminal, from: gap.start, to: gap.end }))
                }
                Event::Doubt(count) => self.lines.push_back(notification(&TerminalDoubt { terminal, count })),
                Event::Exit(exit) => self.end(Some(exit), None),
                Event::Detached => self.end(None, None),
                _ => {}
            }
        }
        if let Err(error) = turn {
            self.end(None, Some(error));
        }
        self.answer_writes();
    }

    fn answer_writes(&mut self) {
        let taken = self.written - self.terminal.unconfirmed() as u64;
        while let Some((_, answer)) = self.waiting.pop_front_if(|(end, _)| *end <= taken) {
            let _ = answer.send(Ok(Done {}));
        }
    }

    fn write(&mut self, bytes: &[u8], answer: Answer) {
        if self.read_only {
            return drop(answer.send(Err(Code::Conflict.error("this terminal was attached read-only"))));
        }
        let mut pass = |input: Input<'_>| match input {
            Input::Typed(bytes) | Input::Passive(bytes) => {
                self.terminal.write(bytes, matches!(input, Input::Typed(_)));
                self.written += bytes.len() as u64;
            }
            Input::Reply { sequence, bytes, .. } => self.terminal.reply(sequence, bytes),
            _ => {}
        };
        // An emulator writes whole sequences, so nothing waits for its rest.
        self.relay.input(bytes, &mut pass);
        self.relay.flush_input(&mut pass);
        self.waiting.push_back((self.written, answer));
        self.terminal.confirm();
        self.terminal.flush();
        self.answer_writes();
    }

    /// Gives the answer of the detach that ended it, if one did. `painted` is dropped once the first screen is written.
    async fn run(
        &mut self,
        all: &Terminals,
        mut orders: mpsc::UnboundedReceiver<Order>,
        painted: oneshot::Sender<()>,
    ) -> Option<Answer> {
        let (mut painted, mut has_turned) = (Some(painted), false);
        while !(self.ended && self.lines.is_empty()) {
            if has_turned && self.lines.is_empty() || self.paused {
                drop(painted.take());
            }
            let is_paused = self.paused && !all.input_has_ended.get();
            let reads_ahead =
                !self.waiting.is_empty() && self.lines.iter().map(String::len).sum::<usize>() < READ_AHEAD;
            tokio::select! {
                biased;
                Some(order) = orders.recv() => match order {
                    Order::Write(bytes, answer) => self.write(&bytes.0, answer),
                    Order::Resize(size) => {
                        self.terminal.resize(size);
                        self.terminal.flush();
                    }
                    Order::Pause(paused) => self.paused = paused,
                    Order::Detach(answer) => return Some(answer),
                },
                room = all.output.room(), if !self.lines.is_empty() && !is_paused => room.send(self.lines.pop_front()?),
                turn = self.terminal.turn(), if !self.ended && (self.lines.is_empty() || reads_ahead) => {
                    self.take_events(turn);
                    has_turned = true;
                }
            }
        }
        None
    }

    /// Waits while the terminal is taking the last input. What it does not take is answered as unknown.
    async fn part(&mut self) {
        let (mut left, mut deadline) = (usize::MAX, tokio::time::Instant::now());
        while !self.ended && !self.waiting.is_empty() {
            if self.terminal.unconfirmed() < std::mem::replace(&mut left, self.terminal.unconfirmed()) {
                deadline = tokio::time::Instant::now() + PARTING;
            }
            match tokio::time::timeout_at(deadline, self.terminal.turn()).await {
                Ok(turn) if tokio::time::Instant::now() < deadline => self.take_events(turn),
                _ => return,
            }
            self.lines.clear();
        }
    }
}

/// The terminals that are attached.
pub struct Terminals {
    client: Client,
    output: Rc<Output>,
    orders: RefCell<HashMap<u64, mpsc::UnboundedSender<Order>>>,
    /// Nobody is left to end a pause.
    input_has_ended: Cell<bool>,
}

impl Terminals {
    pub fn new(client: Client, output: Rc<Output>) -> Rc<Terminals> {
        Rc::new(Terminals { client, output, orders: RefCell::default(), input_has_ended: Cell::new(false) })
    }

    /// The caller's input has ended, so every pause ends for good.
    pub fn end_pauses(&self) {
        self.input_has_ended.set(true);
        for orders in self.orders.borrow().values() {
            let _ = orders.send(Order::Pause(false));
        }
    }

    /// Nothing is written until the pump is given to [`Terminals::begin`].
    pub async fn attach(
        &self,
        params: api::AttachTerminal,
        streams: &Streams,
    ) -> Result<(AttachedTerminal, Pump), Error> {
        let api::AttachTerminal { which, open, read_only, size, offset, raw } = params;
        if offset.is_some() && which.incarnation.is_none() {
            return Err(bad("terminal.attach", Some("incarnation"), "an `offset` means nothing without it"));
        }
        let (ticket, client) = (streams.open()?, self.client.clone());
        let request = api::Attach { open, read_only, size, ..api::Attach::to(which) };
        let terminal = match offset {
            Some(offset) => Terminal::resume(client, &request, offset).await?,
            None => Terminal::attach(client, &request, true).await?,
        };
        let attached = AttachedTerminal { terminal: ticket.number, session: terminal.session().clone() };
        let pump = Pump {
            ticket,
            terminal,
            relay: Relay::default(),
            raw,
            read_only,
            paused: false,
            carry: Vec::new(),
            lines: VecDeque::new(),
            ended: false,
            written: 0,
            waiting: VecDeque::new(),
        };
        Ok((attached, pump))
    }

    /// The receiver is closed once the first screen has been written.
    pub fn begin(self: &Rc<Self>, mut pump: Pump) -> oneshot::Receiver<()> {
        let (sender, orders) = mpsc::unbounded_channel();
        self.orders.borrow_mut().insert(pump.ticket.number, sender);
        let (all, (painted, written)) = (Rc::clone(self), oneshot::channel());
        tokio::task::spawn_local(async move {
            let detach = pump.run(&all, orders, painted).await;
            all.orders.borrow_mut().remove(&pump.ticket.number);
            pump.part().await;
            drop((pump, detach));
        });
        written
    }

    fn order(&self, terminal: u64, order: Order) -> Result<Done, Error> {
        let sent = self.orders.borrow().get(&terminal).and_then(|orders| orders.send(order).ok());
        sent.map(|()| Done {}).ok_or_else(|| Code::NotFound.error(format!("the terminal {terminal} is not attached")))
    }

    pub async fn write(&self, params: api::WriteTerminal) -> Result<Done, Error> {
        let (answer, answered) = oneshot::channel();
        self.order(params.terminal, Order::Write(params.bytes, answer))?;
        let unknown = |_| Err(Code::OutcomeUnknown.error("the attachment ended before this input was confirmed"));
        answered.await.unwrap_or_else(unknown)
    }

    pub fn resize(&self, params: api::ResizeTerminal) -> Result<Done, Error> {
        self.order(params.terminal, Order::Resize(params.size))
    }

    pub fn pause(&self, params: api::PauseTerminal) -> Result<Done, Error> {
        self.order(params.terminal, Order::Pause(params.paused))
    }

    /// One that has ended already is no error, as the caller may not have heard yet.
    pub async fn detach(&self, params: api::DetachTerminal) -> Done {
        let (answer, answered) = oneshot::channel();
        let _ = self.order(params.terminal, Order::Detach(answer));
        let _ = answered.await;
        Done {}
    }
}
