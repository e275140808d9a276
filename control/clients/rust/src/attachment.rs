//! A [`Stream`] with its socket, which never blocks. When the host moves or falls short it has a [`Question`] for control,
//! and each front asks that in its own way.

use std::borrow::Cow;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use ptykeep_api::{self as api, Code, Error, Exit, Get, GetOutput, GetSnapshot, Output, Session, Snapshot, Which};
use ptykeep_shared::ids::{HostId, Offset};
use ptykeep_shared::size::Size;
use ptykeep_shared::wire::stream::{Attach, Closed, LIMIT};
use ptykeep_shared::wire::{Channel, Received};

use crate::access::Access;
use crate::stream::{Step, Stream};

const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A person who is further behind than this is better served by a repaint.
const WORTH_REPLAYING: usize = 1 << 20;

/// What an attached client is to show or know.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Paint this on a blank terminal. It comes first, and after each gap that control can mend.
    Snapshot(Snapshot),
    /// The next output.
    #[non_exhaustive]
    Output {
        /// Of the first byte.
        offset: Offset,
        /// The output.
        bytes: Cow<'a, [u8]>,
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

impl Event<'_> {
    /// The same event, with a copy of what it borrows.
    pub fn into_owned(self) -> Event<'static> {
        match self {
            Event::Snapshot(snapshot) => Event::Snapshot(snapshot),
            Event::Output { offset, bytes, driver } => {
                Event::Output { offset, bytes: bytes.into_owned().into(), driver }
            }
            Event::Size(size) => Event::Size(size),
            Event::Gap(gap) => Event::Gap(gap),
            Event::Doubt(count) => Event::Doubt(count),
            Event::Exit(exit) => Event::Exit(exit),
            Event::Detached => Event::Detached,
        }
    }
}

pub enum Question {
    Session(Get),
    Output(GetOutput),
    Snapshot(GetSnapshot),
}

pub enum Answer {
    Session(Box<Session>),
    Output(Output),
    Snapshot(Snapshot),
}

#[derive(Debug)]
pub struct Attachment {
    pub stream: Stream,
    pub session: Session,
    /// Counts the sockets that there have been.
    pub connections: u64,
    pub ended: bool,
    pub reports_size: bool,
    access: Access,
    lossless: bool,
    snapshot: Option<Snapshot>,
    channel: Option<Channel>,
    host: Option<HostId>,
    /// The last host refused or was not there, so control has to say where the session is.
    must_ask: bool,
    /// Output below this has to come from control.
    behind: Option<Offset>,
    /// Control's journal does not have it either.
    must_repaint: bool,
    retry_at: Instant,
    pause: Duration,
}

/// Offsets count one incarnation's bytes, so a resume names it, and never opens another.
pub fn resuming(request: &api::Attach) -> Result<api::Attach, Error> {
    let error = || Code::BadInput.error("an offset means nothing without its incarnation: name that too");
    let mut request = request.which.incarnation.map(|_| request.clone()).ok_or_else(error)?;
    request.open = None;
    Ok(request)
}

impl Attachment {
    /// With `from`, it goes on from there without a snapshot.
    pub fn new(
        access: Access,
        request: &api::Attach,
        reply: api::Attachment,
        lossless: bool,
        from: Option<Offset>,
    ) -> Attachment {
        let api::Attachment { session, snapshot, inside, reports_size, .. } = reply;
        let stream = Stream::new(Attach {
            incarnation: session.incarnation,
            client: request.client,
            offset: from.unwrap_or(snapshot.offset),
            inside,
            size: request.size,
            interactive: !request.read_only,
            resume: false,
            // A link can break at any moment, and is soon back.
            hold: lossless || access.is_remote(),
        });
        Attachment {
            stream,
            reports_size,
            access,
            host: session.owner.incarnation,
            must_ask: session.exit.is_some(),
            session,
            connections: 0,
            lossless,
            snapshot: from.is_none().then_some(snapshot),
            channel: None,
            behind: None,
            must_repaint: false,
            retry_at: Instant::now(),
            pause: Duration::ZERO,
            ended: false,
        }
    }

    /// How much input may be lost if this terminal is dropped now.
    pub fn unsent(&self) -> usize {
        let is_at_hand = self.channel.is_some() && !self.access.is_remote();
        if is_at_hand { self.stream.unsent() } else { self.stream.unconfirmed() }
    }

    pub fn is_streaming(&self) -> bool {
        self.channel.is_some() && self.stream.is_greeted()
    }

    /// What to wait for: the socket and whether to wait for room in it, and the time of the next attempt.
    pub fn interest(&self) -> (Option<(BorrowedFd<'_>, bool)>, Option<Instant>) {
        let socket = self.channel.as_ref().map(|channel| (channel.as_fd(), !channel.outbox.is_empty()));
        (socket, (!self.ended && (socket.is_none() || self.behind.is_some())).then_some(self.retry_at))
    }

    /// Sends the input that has been queued in the stream, as far as the socket takes it.
    pub fn flush(&mut self) {
        if let Some(channel) = &mut self.channel {
            self.stream.poll_transmit(&mut channel.outbox);
            // The reading side finds the end of a broken connection, after the last output.
            if channel.flush().is_err() {
                channel.outbox.clear();
            }
        }
    }

    /// Reads what has come, and reconnects or catches up if that is due. After a question, [`Attachment::answer`] comes next.
    pub fn step(&mut self, each: &mut impl FnMut(Event<'_>)) -> Result<Option<Question>, Error> {
        if let Some(snapshot) = self.snapshot.take() {
            each(Event::Snapshot(snapshot));
        }
        self.receive(each)?;
        if self.interest().1.is_none_or(|due| due > Instant::now()) {
            return Ok(None);
        }
        self.retry_at = Instant::now() + self.pause;
        self.pause = (self.pause * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
        let (which, from) = (Which::from(&self.session), self.stream.offset());
        Ok(match self.behind {
            Some(tail) if self.must_repaint || (!self.lossless && tail.since(from) > WORTH_REPLAYING) => {
                Some(Question::Snapshot(GetSnapshot::new(which).scrollback(self.lossless)))
            }
            Some(_) => Some(Question::Output(GetOutput::new(which).since(from))),
            None if self.must_ask => Some(Question::Session(Get::new(which))),
            None => self.connect().map(|()| None)?,
        })
    }

    /// Takes what became of a question. A timeout means that control is away.
    pub fn answer(&mut self, answer: Result<Answer, Error>, each: &mut impl FnMut(Event<'_>)) -> Result<(), Error> {
        let (from, tail) = (self.stream.offset(), self.behind.unwrap_or_default());
        match answer {
            Ok(Answer::Session(session)) if session.exit.is_some() => {
                (self.behind, self.retry_at) = (Some(session.offset), Instant::now());
            }
            Ok(Answer::Session(session)) => {
                self.host = session.owner.incarnation;
                self.connect()?;
            }
            Ok(Answer::Output(output)) if output.offset > from => {
                (self.must_repaint, self.retry_at) = (true, Instant::now());
            }
            Ok(Answer::Output(output)) => {
                self.stream.skip_to(from + output.bytes.0.len());
                if !output.bytes.0.is_empty() {
                    each(Event::Output { offset: from, bytes: output.bytes.0.into(), driver: false });
                }
                if let Some(exit) = output.exit {
                    (self.ended, self.channel) = (true, None);
                    each(Event::Exit(exit));
                }
                self.caught_up(tail);
            }
            Ok(Answer::Snapshot(snapshot)) => {
                self.stream.skip_to(snapshot.offset);
                each(Event::Gap(from..snapshot.offset));
                each(Event::Snapshot(snapshot));
                self.caught_up(tail);
            }
            Err(error) if error.code != Code::Timeout => return Err(error),
            Err(_) if self.behind.is_none() => self.connect()?,
            // Without control, the ring's worth is the best that there is.
            Err(_) if !self.lossless => {
                // If the host has gone too, it was the link, and control will have the rest.
                self.receive(each)?;
                if self.channel.is_some() {
                    each(Event::Gap(from..tail));
                    self.stream.skip_to(tail);
                    self.caught_up(tail);
                }
            }
            Err(_) => {}
        }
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
                Some(Step::Output { offset, bytes, driver }) => {
                    each(Event::Output { offset, bytes: bytes.into(), driver })
                }
                Some(Step::Size(size)) => {
                    self.pause = Duration::ZERO;
                    each(Event::Size(size));
                }
                Some(Step::Doubt(count)) => each(Event::Doubt(count)),
                Some(Step::Gap(tail)) => (self.behind, self.retry_at) = (Some(tail), Instant::now()),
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
                    return Err(Code::Conflict.error(format!(
                        "{name} has as many clients as a session can have {}",
                        ptykeep_api::limits::CLIENTS
                    )));
                }
                Some(Step::Closed(Closed::BadOffset)) => {
                    return Err(Code::BadInput.error(format!("{name} has not printed that much")));
                }
                Some(Step::Mismatch(message)) => return Err(Code::Unsupported.error(message)),
            }
        }
        // A bridge takes a connection before it knows whether the host is there.
        self.must_ask |=
            broken && !self.stream.is_greeted() && self.access.is_remote() && self.access.outage().is_none();
        if broken || self.ended {
            self.channel = None;
        }
        Ok(())
    }

    fn connect(&mut self) -> Result<(), Error> {
        self.channel = self.host.and_then(|host| self.access.dial_host(host).ok());
        (self.must_ask, self.connections) = (self.channel.is_none(), self.connections + 1);
        match &mut self.channel {
            Some(channel) => self.stream.handle_connected(&mut channel.outbox),
            None if self.pause == LONGEST_PAUSE && self.access.is_stopped() => {
                return Err(
                    Code::Unverifiable.error("the host cannot be reached, and control is stopped: see `ptykeep ls`")
                );
            }
            None => {}
        }
        Ok(())
    }

    fn caught_up(&mut self, tail: Offset) {
        (self.pause, self.retry_at, self.must_repaint) = (Duration::ZERO, Instant::now(), false);
        if self.stream.offset() >= tail {
            self.behind = None;
            if let Some(channel) = &mut self.channel {
                self.stream.seek(&mut channel.outbox);
            }
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if let Some(channel) = self.channel.as_mut()
            && !self.lossless
        {
            self.stream.release(&mut channel.outbox);
            let _ = channel.flush();
        }
    }
}

/// The methods of a terminal that are the same in both fronts. None of them waits.
macro_rules! terminal_methods {
    () => {
        /// The session as it was at the attach.
        pub fn session(&self) -> &$crate::api::Session {
            &self.attachment.session
        }

        /// The offset of the next byte of output.
        pub fn offset(&self) -> $crate::Offset {
            self.attachment.stream.offset()
        }

        /// Queues input, which is kept until the terminal has taken it. Only what a person `typed` makes this client the
        /// driver. A read-only client's input is dropped.
        pub fn write(&mut self, bytes: &[u8], typed: bool) {
            self.attachment.stream.write(bytes, typed);
        }

        /// Queues the answer to the query that ends at `sequence`. The program gets one answer, whoever else gives one.
        pub fn reply(&mut self, sequence: $crate::Offset, bytes: &[u8]) {
            self.attachment.stream.reply(sequence, bytes);
        }

        /// Sets the size that this client wants while it drives.
        pub fn resize(&mut self, size: $crate::Size) {
            self.attachment.stream.resize(size);
        }

        /// Has the host say when the terminal has taken all input so far. Otherwise it says so every 16 KiB.
        pub fn confirm(&mut self) {
            self.attachment.stream.confirm();
        }

        /// How much input the terminal is not yet known to have taken. Stop writing while this is large.
        pub fn unconfirmed(&self) -> usize {
            self.attachment.stream.unconfirmed()
        }

        /// Whether it sets the session's size: from an attach that is not read-only, or from typing, until another client takes over.
        pub fn is_driver(&self) -> bool {
            self.attachment.stream.is_driver()
        }

        /// Whether the session's host has answered, and its connection still stands.
        pub fn is_connected(&self) -> bool {
            self.attachment.is_streaming()
        }

        /// How much input may be lost if this terminal is dropped now.
        pub fn unsent(&self) -> usize {
            self.attachment.unsent()
        }

        /// Sends what has been queued, as far as the socket takes it. Waiting for events does this too.
        pub fn flush(&mut self) {
            self.attachment.flush();
        }
    };
}

pub(crate) use terminal_methods;
