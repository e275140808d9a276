//! An attached terminal: a [`Stream`] with its socket, and control to turn to when the host moves or falls short.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use ptykeep_shared::api::{self, Code, Error, Exit, Get, GetOutput, GetSnapshot, Method, Session, Snapshot, Which};
use ptykeep_shared::ids::{HostId, Offset};
use ptykeep_shared::size::Size;
use ptykeep_shared::socket;
use ptykeep_shared::wire::stream::{Attach, Closed, LIMIT};
use ptykeep_shared::wire::{Channel, Received};

use crate::client::{Client, Need};
use crate::connection::wait_for;
use crate::stream::{Step, Stream};

/// No call blocks for longer, so that the caller can go on reading its keyboard.
const CONTROL_PATIENCE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A person who is further behind than this is better served by a repaint.
const WORTH_REPLAYING: usize = 1 << 20;

/// What an attached client is to show or know.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Paint this on a blank terminal. It comes first, and after each gap that control can mend.
    Snapshot(&'a Snapshot),
    /// The next output.
    Output {
        /// Of the first byte.
        offset: Offset,
        /// The output.
        bytes: &'a [u8],
        /// Whether this client's terminal is to answer the queries in it.
        driver: bool,
    },
    /// The terminal's size from here on.
    Size(Size),
    /// Output in this range will not come.
    Gap(std::ops::Range<Offset>),
    /// So many bytes of input were in flight when a host was killed. They arrived at most once.
    Doubt(u64),
    /// The program has ended, and all its output has come. Nothing follows.
    Exit(Exit),
    /// Somebody has detached this client. Nothing follows.
    Detached,
}

/// A client's end of one session. Call [`Terminal::turn`] in a loop, or, to wait for other things too, poll
/// [`Terminal::interest`] and call [`Terminal::step`].
#[derive(Debug)]
pub struct Terminal {
    /// Input goes here.
    pub stream: Stream,
    client: Client,
    session: Session,
    lossless: bool,
    snapshot: Option<Snapshot>,
    channel: Option<Channel>,
    host: HostId,
    /// The last host refused or was not there, so control has to say where the session is.
    must_ask: bool,
    /// Output below this has to come from control.
    behind: Option<Offset>,
    retry_at: Instant,
    pause: Duration,
    ended: bool,
}

impl Terminal {
    /// Attaches. A `lossless` reader gets every byte that is kept, however far behind it is, and has its place held
    /// when its connection breaks; any other is repainted when that is quicker.
    pub fn attach(mut client: Client, request: &api::Attach, lossless: bool) -> Result<Terminal, Error> {
        let api::Attachment { session, snapshot, inside } = client.call(request)?;
        let stream = Stream::new(Attach {
            incarnation: session.incarnation,
            client: request.client,
            offset: snapshot.offset,
            inside,
            size: request.size,
            interactive: !request.read_only,
            resume: false,
            hold: lossless,
        });
        Ok(Terminal {
            stream,
            client,
            host: session.owner.incarnation,
            must_ask: session.exit.is_some(),
            session,
            lossless,
            snapshot: Some(snapshot),
            channel: None,
            behind: None,
            retry_at: Instant::now(),
            pause: Duration::ZERO,
            ended: false,
        })
    }

    /// Attaches a lossless reader that has the output below `offset` already, and so gets no snapshot.
    ///
    /// Offsets count one incarnation's bytes, so the request has to name the incarnation.
    pub fn resume(client: Client, request: &api::Attach, offset: Offset) -> Result<Terminal, Error> {
        if request.which.incarnation.is_none() {
            return Err(Code::BadInput.error("an offset means nothing without its incarnation: name that too"));
        }
        let mut terminal = Terminal::attach(client, request, true)?;
        terminal.snapshot = None;
        terminal.stream.skip_to(offset);
        Ok(terminal)
    }

    /// The session as it was at the attach.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// The client that this terminal asks control with.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// How much input may be lost if this terminal is dropped now.
    pub fn unsent(&self) -> usize {
        if self.channel.is_some() { self.stream.unsent() } else { self.stream.unconfirmed() }
    }

    /// What to wait for: the socket and whether to wait for room in it, and the time of the next attempt.
    pub fn interest(&self) -> (Option<(BorrowedFd<'_>, bool)>, Option<Instant>) {
        let socket = self.channel.as_ref().map(|channel| (channel.as_fd(), !channel.outbox.is_empty()));
        (socket, (!self.ended && (socket.is_none() || self.behind.is_some())).then_some(self.retry_at))
    }

    /// Sends the input that has been queued in [`Terminal::stream`], as far as the socket takes it.
    pub fn flush(&mut self) {
        if let Some(channel) = &mut self.channel {
            self.stream.poll_transmit(&mut channel.outbox);
            // The reading side finds the end of a broken connection, after the last output.
            if channel.flush().is_err() {
                channel.outbox.clear();
            }
        }
    }

    /// Waits until there is something to do or the deadline has come, and does it.
    pub fn turn(&mut self, deadline: Option<Instant>, each: impl FnMut(Event<'_>)) -> Result<(), Error> {
        self.flush();
        let (socket, retry_at) = self.interest();
        let until = deadline.into_iter().chain(retry_at).min();
        match socket {
            Some((socket, writable)) => drop(wait_for(socket, writable, until)),
            None => std::thread::sleep(until.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))),
        }
        self.step(each)
    }

    /// Reads what has come, and reconnects or catches up if that is due.
    pub fn step(&mut self, mut each: impl FnMut(Event<'_>)) -> Result<(), Error> {
        if let Some(snapshot) = self.snapshot.take() {
            each(Event::Snapshot(&snapshot));
        }
        self.receive(&mut each)?;
        if self.interest().1.is_some_and(|due| due <= Instant::now()) {
            self.retry_at = Instant::now() + self.pause;
            self.pause = (self.pause * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
            match self.behind {
                Some(tail) => self.catch_up(tail, &mut each)?,
                None => self.connect()?,
            }
        }
        self.flush();
        Ok(())
    }

    fn receive(&mut self, each: &mut impl FnMut(Event<'_>)) -> Result<(), Error> {
        let Some(channel) = &mut self.channel else { return Ok(()) };
        let mut broken = channel.receive(2 * LIMIT) == Received::End;
        while !broken && !self.ended {
            let step = match channel.inbox.next(LIMIT) {
                Ok(None) => break,
                Ok(Some(frame)) => self.stream.handle_frame(frame),
                Err(error) => Err(error),
            };
            let name = &self.session.name;
            match step.map_err(|error| Code::Failed.error(format!("the host broke the protocol: {error}")))? {
                None => {}
                Some(Step::Output { offset, bytes, driver }) => each(Event::Output { offset, bytes, driver }),
                Some(Step::Size(size)) => {
                    self.pause = Duration::ZERO;
                    each(Event::Size(size));
                }
                Some(Step::Doubt(count)) => each(Event::Doubt(count)),
                Some(Step::Gap(tail)) => self.behind = Some(tail),
                Some(Step::Exit(status)) => {
                    self.ended = true;
                    each(Event::Exit(Exit::reported(status)));
                }
                Some(Step::Closed(Closed::Detached)) => {
                    self.ended = true;
                    each(Event::Detached);
                }
                Some(Step::Closed(Closed::NotMine)) => (broken, self.must_ask) = (true, true),
                Some(Step::Closed(Closed::Full)) => {
                    return Err(Code::Conflict.error(format!("{name} has as many clients as a session can have")));
                }
                Some(Step::Closed(Closed::BadOffset)) => {
                    return Err(Code::BadInput.error(format!("{name} has not printed that much")));
                }
                Some(Step::Mismatch(message)) => return Err(Code::Unsupported.error(message)),
            }
        }
        if broken || self.ended {
            self.channel = None;
        }
        Ok(())
    }

    /// `None` if control is away.
    fn ask<M: Method>(&mut self, params: &M) -> Result<Option<M::Reply>, Error> {
        match self.client.call_until(params, Need::Reconnect, Some(Instant::now() + CONTROL_PATIENCE)) {
            Err(error) if error.code == Code::Timeout => Ok(None),
            reply => reply.map(Some),
        }
    }

    fn connect(&mut self) -> Result<(), Error> {
        if self.must_ask {
            match self.ask(&Get(Which::from(&self.session)))? {
                Some(session) if session.exit.is_some() => {
                    (self.behind, self.retry_at) = (Some(session.offset), Instant::now());
                    return Ok(());
                }
                Some(session) => self.host = session.owner.incarnation,
                None => {}
            }
        }
        self.channel = socket::connect(&self.client.dir().host_socket(self.host)).ok().map(Channel::new);
        self.must_ask = self.channel.is_none();
        match &mut self.channel {
            Some(channel) => self.stream.handle_connected(&mut channel.outbox),
            None if self.pause == LONGEST_PAUSE && self.client.dir().stopped_mark().exists() => {
                return Err(
                    Code::Unverifiable.error("the host cannot be reached, and control is stopped: see `ptykeep ls`")
                );
            }
            None => {}
        }
        Ok(())
    }

    /// Takes one step towards `tail`, with control's journal or a snapshot.
    fn catch_up(&mut self, tail: Offset, each: &mut impl FnMut(Event<'_>)) -> Result<(), Error> {
        let (which, from) = (Which::from(&self.session), self.stream.offset());
        let mut repaint = !self.lossless && tail.since(from) > WORTH_REPLAYING;
        if !repaint
            && let Some(output) = self.ask(&GetOutput { which: which.clone(), since: Some(from), wait: false })?
        {
            repaint = output.offset > from;
            if !repaint {
                each(Event::Output { offset: from, bytes: &output.bytes.0, driver: false });
                self.stream.skip_to(from + output.bytes.0.len());
                if let Some(exit) = output.exit {
                    (self.ended, self.channel) = (true, None);
                    each(Event::Exit(exit));
                }
                self.caught_up(tail);
                return Ok(());
            }
        }
        if repaint && let Some(snapshot) = self.ask(&GetSnapshot { which, scrollback: false })? {
            each(Event::Gap(from..snapshot.offset));
            each(Event::Snapshot(&snapshot));
            self.stream.skip_to(snapshot.offset);
            self.caught_up(tail);
        } else if !self.lossless && self.channel.is_some() {
            // Without control, the ring's worth is the best that there is.
            each(Event::Gap(from..tail));
            self.stream.skip_to(tail);
            self.caught_up(tail);
        }
        Ok(())
    }

    fn caught_up(&mut self, tail: Offset) {
        (self.pause, self.retry_at) = (Duration::ZERO, Instant::now());
        if self.stream.offset() >= tail {
            self.behind = None;
            if let Some(channel) = &mut self.channel {
                self.stream.seek(&mut channel.outbox);
            }
        }
    }
}
