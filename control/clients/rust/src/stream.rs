//! A terminal stream, without I/O. It outlives its connections: each new one goes on at the same byte, both ways.

use std::collections::VecDeque;

use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;
use ptykeep_shared::status::Status;
use ptykeep_shared::wire::handshake::{Hello, Role, Welcome};
use ptykeep_shared::wire::stream::{Attach, CHUNK, Closed, FromClient, FromHost, Taken};
use ptykeep_shared::wire::{Frame, WireError};

/// Replies are not acknowledged, so the last few are sent again on each connection; the host drops repeats.
const REPLIES_KEPT: usize = 32;

/// What a frame from the host means for the reader.
#[derive(Debug, PartialEq, Eq)]
pub enum Step<'a> {
    /// The next output.
    Output {
        /// Of the first byte.
        offset: Offset,
        /// The output.
        bytes: &'a [u8],
        /// Whether this client's terminal is to answer the queries in it.
        driver: bool,
    },
    /// The stream flows, and the terminal has this size from here on.
    Size(Size),
    /// So many bytes of input were in flight when a host was killed. They arrived at most once.
    Doubt(u64),
    /// The ring now starts at this offset. Nothing more comes until [`Stream::seek`].
    Gap(Offset),
    /// The program has ended, and all its output has come.
    Exit(Status),
    /// The host hangs up.
    Closed(Closed),
    /// There is no protocol version in common, as this message says.
    Mismatch(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Greeting,
    /// Frames from before the host's answer are stale.
    Attaching,
    Streaming,
}

/// One client's side of one incarnation.
#[derive(Debug)]
pub struct Stream {
    /// Its offset is that of the next byte wanted.
    attach: Attach,
    phase: Phase,
    driver: bool,
    /// The host has named it the driver since it attached, or since it typed to become that again.
    has_driven: bool,
    /// Input from `taken.position` on, kept until the host says that the terminal has it.
    input: VecDeque<u8>,
    taken: Taken,
    /// Input below this position has been sent on this connection.
    sent: u64,
    typed_until: u64,
    confirm_due: bool,
    replies: VecDeque<(Offset, Vec<u8>)>,
    replies_due: usize,
    resize_due: bool,
}

impl Stream {
    /// A stream that will ask for this.
    pub fn new(attach: Attach) -> Stream {
        Stream {
            attach,
            phase: Phase::Greeting,
            driver: false,
            has_driven: false,
            input: VecDeque::new(),
            taken: Taken::default(),
            sent: 0,
            typed_until: 0,
            confirm_due: false,
            replies: VecDeque::new(),
            replies_due: 0,
            resize_due: false,
        }
    }

    /// The offset of the next byte of output.
    pub fn offset(&self) -> Offset {
        self.attach.offset
    }

    /// How much input the terminal is not yet known to have taken.
    pub fn unconfirmed(&self) -> usize {
        self.input.len()
    }

    /// How much of that has not been sent on this connection.
    pub fn unsent(&self) -> usize {
        let sent = if self.phase == Phase::Streaming { self.sent - self.taken.position } else { 0 };
        self.input.len() - sent as usize
    }

    /// Whether it drives, or will once the output from before its attach or its typing has come.
    pub fn is_driver(&self) -> bool {
        self.attach.interactive && (self.driver || !self.has_driven)
    }

    /// Whether the host has answered on this connection.
    pub fn is_greeted(&self) -> bool {
        self.phase != Phase::Greeting
    }

    /// Begins a new connection, whose first frames are appended to `out`.
    pub fn handle_connected(&mut self, out: &mut Vec<u8>) {
        Hello::new(Role::Client).encode(out);
        FromClient::Attach(self.attach).encode(out);
        self.phase = Phase::Greeting;
    }

    /// Notes that the output up to `offset` came some other way, or is not wanted.
    pub fn skip_to(&mut self, offset: Offset) {
        self.attach.offset = offset;
    }

    /// After a gap: asks for output from [`Stream::offset`] on the same connection.
    pub fn seek(&mut self, out: &mut Vec<u8>) {
        FromClient::Attach(self.attach).encode(out);
        self.phase = Phase::Attaching;
    }

    /// Says that this client will not be back, so that the program does not wait for it.
    pub fn release(&mut self, out: &mut Vec<u8>) {
        // A new attach would drop the input that the host still holds.
        if self.input.is_empty() && self.phase == Phase::Streaming && std::mem::take(&mut self.attach.hold) {
            self.seek(out);
        }
    }

    /// Queues input. Only what a person `typed` makes this client the driver.
    pub fn write(&mut self, bytes: &[u8], typed: bool) {
        if self.attach.interactive {
            self.input.extend(bytes);
            if typed {
                self.typed_until = self.taken.position + self.input.len() as u64;
                self.has_driven = self.driver;
            }
        }
    }

    /// Asks the host to say when the terminal has taken all input so far.
    pub fn confirm(&mut self) {
        self.confirm_due = !self.input.is_empty();
    }

    /// Queues the answer to the query that ends at `sequence`.
    pub fn reply(&mut self, sequence: Offset, bytes: &[u8]) {
        if self.attach.interactive && bytes.len() <= CHUNK {
            self.replies.push_back((sequence, bytes.to_vec()));
            self.replies_due += 1;
        }
    }

    /// Sets the size that this client wants while it drives.
    pub fn resize(&mut self, size: Size) {
        self.resize_due |= self.attach.size.replace(size) != Some(size);
    }

    /// Appends the frames that can be sent now.
    pub fn poll_transmit(&mut self, out: &mut Vec<u8>) {
        if self.phase != Phase::Streaming {
            return;
        }
        if std::mem::take(&mut self.resize_due) {
            FromClient::Resize(self.attach.size).encode(out);
        }
        for (sequence, bytes) in self.replies.range(self.replies.len() - std::mem::take(&mut self.replies_due)..) {
            FromClient::Reply { sequence: *sequence, bytes }.encode(out);
        }
        self.replies.drain(..self.replies.len().saturating_sub(REPLIES_KEPT));
        let (from, to) = ((self.sent - self.taken.position) as usize, self.input.len().min(CHUNK));
        let confirm = self.confirm_due && to == self.input.len();
        if from < to || confirm {
            let bytes: Vec<u8> = self.input.range(from..to).copied().collect();
            FromClient::Input { position: self.sent, typed: self.typed_until > self.sent, confirm, bytes: &bytes }
                .encode(out);
            self.sent += bytes.len() as u64;
            self.confirm_due &= !confirm;
        }
    }

    fn acknowledge(&mut self, taken: Taken) -> Option<Step<'static>> {
        let (before, sent) = (self.taken, self.sent);
        // A host that has forgotten this client cannot say what arrived, so none of it is sent again.
        let forgotten = taken.position < before.position;
        let done = if forgotten { sent - before.position } else { taken.position - before.position };
        self.input.drain(..self.input.len().min(done as usize));
        self.taken = Taken { position: before.position + done, doubtful: taken.doubtful };
        self.sent = sent.max(self.taken.position);
        let doubtful = if forgotten { done } else { taken.doubtful.saturating_sub(before.doubtful) };
        (doubtful > 0).then_some(Step::Doubt(doubtful))
    }

    /// Takes a frame from the host.
    pub fn handle_frame<'a>(&mut self, frame: Frame<'a>) -> Result<Option<Step<'a>>, WireError> {
        if self.phase == Phase::Greeting {
            self.phase = Phase::Attaching;
            return Ok(Welcome::decode(frame)?
                .mismatch(ptykeep_shared::version::of_build(crate::VERSION))
                .map(Step::Mismatch));
        }
        Ok(match FromHost::decode(frame)? {
            FromHost::Closed(why) => Some(Step::Closed(why)),
            FromHost::Attached(taken) => {
                let step = self.acknowledge(taken);
                (self.phase, self.attach.resume) = (Phase::Streaming, true);
                (self.sent, self.replies_due) = (self.taken.position, self.replies.len());
                self.confirm();
                step
            }
            _ if self.phase == Phase::Attaching => None,
            FromHost::Output { offset, bytes } if offset == self.attach.offset => {
                self.attach.offset += bytes.len();
                Some(Step::Output { offset, bytes, driver: self.driver })
            }
            FromHost::Output { .. } => return Err(WireError::Unexpected(frame.kind)),
            FromHost::State { size, driver } => {
                self.driver = driver == Some(self.attach.client);
                self.has_driven |= self.driver;
                Some(Step::Size(size))
            }
            FromHost::Taken(taken) => self.acknowledge(taken),
            FromHost::Gap(tail) => Some(Step::Gap(tail)),
            FromHost::Exit(status) => Some(Step::Exit(status)),
        })
    }
}

#[cfg(test)]
mod tests {
    use ptykeep_shared::ids::{ClientId, HostId, Incarnation};
    use ptykeep_shared::version::Range;
    use ptykeep_shared::wire::Inbox;

    use super::*;

    fn stream() -> Stream {
        let (incarnation, client, offset) = (Incarnation(1), ClientId(2), Offset(0));
        let (inside, size) = (None, None);
        Stream::new(Attach { incarnation, client, offset, inside, size, interactive: true, resume: false, hold: false })
    }

    /// Connects to a host that has taken so much, and gives the doubt reported.
    fn connect(stream: &mut Stream, position: u64, doubtful: u64) -> Option<u64> {
        stream.handle_connected(&mut Vec::new());
        let (mut bytes, mut inbox, version) = (Vec::new(), Inbox::default(), String::new());
        Welcome { range: Range::HOST, capabilities: 0, host: HostId(1), pid: 1, sessions: 1, version }
            .encode(&mut bytes);
        FromHost::Attached(Taken { position, doubtful }).encode(&mut bytes);
        inbox.push(&bytes);
        let mut doubt = None;
        while let Some(frame) = inbox.next(1000).unwrap() {
            if let Some(Step::Doubt(count)) = stream.handle_frame(frame).unwrap() {
                doubt = Some(count);
            }
        }
        doubt
    }

    fn transmitted(stream: &mut Stream) -> Option<(u64, Vec<u8>)> {
        let (mut bytes, mut inbox) = (Vec::new(), Inbox::default());
        stream.poll_transmit(&mut bytes);
        inbox.push(&bytes);
        match FromClient::decode(inbox.next(usize::MAX).unwrap()?).unwrap() {
            FromClient::Input { position, bytes, .. } => Some((position, bytes.to_vec())),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_new_connection_repeats_only_the_input_that_was_not_taken() {
        let mut stream = stream();
        stream.write(b"abcdef", true);
        assert_eq!(transmitted(&mut stream), None);
        connect(&mut stream, 0, 0);
        assert_eq!(transmitted(&mut stream), Some((0, b"abcdef".to_vec())));
        assert_eq!(connect(&mut stream, 4, 2), Some(2));
        assert_eq!(transmitted(&mut stream), Some((4, b"ef".to_vec())));
    }

    #[test]
    fn input_that_a_host_has_forgotten_is_in_doubt_and_not_repeated() {
        let mut stream = stream();
        stream.write(b"abcdef", true);
        connect(&mut stream, 2, 0);
        transmitted(&mut stream);
        assert_eq!(connect(&mut stream, 0, 0), Some(4));
        assert_eq!(transmitted(&mut stream), None);
    }

    #[test]
    fn no_more_than_one_window_of_input_is_in_flight() {
        let mut stream = stream();
        connect(&mut stream, 0, 0);
        stream.write(&vec![1; 3 * CHUNK], true);
        assert_eq!(transmitted(&mut stream).unwrap().1.len(), CHUNK);
        assert_eq!(transmitted(&mut stream), None);
    }
}
