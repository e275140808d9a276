//! The terminal stream between an attached client and the host. Its layout is fixed, so any language can speak it.

use super::fields::{Fields, put_size};
use super::{Frame, WireError, frame};
use crate::ids::{ClientId, Incarnation, Offset};
use crate::size::Size;
use crate::status::Status;

/// The most bytes of input or output in one frame, and the most input that a client may have unacknowledged.
pub const CHUNK: usize = 64 << 10;
/// The limit of a frame.
pub const LIMIT: usize = CHUNK + 64;

const ATTACH: u16 = 16;
const INPUT: u16 = 17;
const REPLY: u16 = 18;
const RESIZE: u16 = 19;
const PAUSE: u16 = 20;
const ATTACHED: u16 = 32;
const OUTPUT: u16 = 33;
const STATE: u16 = 34;
const TAKEN: u16 = 35;
const GAP: u16 = 36;
const EXIT: u16 = 37;
const CLOSED: u16 = 38;

/// Asks for a session's output from an offset. It may be repeated on one connection, to go to another offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attach {
    /// The terminal.
    pub incarnation: Incarnation,
    /// The sender.
    pub client: ClientId,
    /// The first byte wanted.
    pub offset: Offset,
    /// The session in whose terminal the sender runs, so that control can refuse a cycle.
    pub inside: Option<Incarnation>,
    /// The size that the sender wants while it drives.
    pub size: Option<Size>,
    /// The sender may type and drive.
    pub interactive: bool,
    /// The sender was attached before, and takes the driver's role from nobody.
    pub resume: bool,
    /// If the connection ends, the sender's place is to be held for five seconds.
    pub hold: bool,
}

/// A frame from the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FromClient<'a> {
    /// See [`Attach`].
    Attach(Attach),
    /// Bytes for the program.
    Input {
        /// How many bytes of input the client has sent before these. Bytes that were taken before are dropped.
        position: u64,
        /// A person typed them, which makes the client the driver.
        typed: bool,
        /// Wants [`FromHost::Taken`] as soon as they are; otherwise it comes every 16 KiB.
        confirm: bool,
        /// The input.
        bytes: &'a [u8],
    },
    /// The terminal's answer to a query.
    Reply {
        /// The offset just past the query. A reply that is not above the last one is dropped.
        sequence: Offset,
        /// The answer.
        bytes: &'a [u8],
    },
    /// The client's window has changed.
    Resize(Option<Size>),
    /// `true` stops this client's output until `false` or the next [`Attach`]. Each `true` from the driver also makes
    /// the program wait five seconds more. Only for a host that has [`CAN_PAUSE`](super::handshake::CAN_PAUSE).
    Pause(bool),
}

/// How much of a client's input the terminal has taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Taken {
    /// Nothing below this position will be written again.
    pub position: u64,
    /// How many of those bytes were being written when a host was killed, and may not have arrived.
    pub doubtful: u64,
}

/// Why the host ends a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closed {
    /// This host does not hold that incarnation, which says nothing about whether it lives.
    NotMine = 1,
    /// Somebody ran `detach`.
    Detached = 2,
    /// The session has as many clients as it can have.
    Full = 3,
    /// The offset is beyond the output.
    BadOffset = 4,
}

/// A frame from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FromHost<'a> {
    /// Answers an [`Attach`]. What follows starts at its offset.
    Attached(Taken),
    /// The next output.
    Output {
        /// Of the first byte.
        offset: Offset,
        /// The output.
        bytes: &'a [u8],
    },
    /// The terminal's state from here on.
    State {
        /// Its size.
        size: Size,
        /// Who answers its queries.
        driver: Option<ClientId>,
    },
    /// See [`Taken`].
    Taken(Taken),
    /// The next output has left the ring, which now starts at this offset. None comes until the next [`Attach`].
    Gap(Offset),
    /// The program has ended, and all its output has been sent.
    Exit(Status),
    /// The host hangs up.
    Closed(Closed),
}

impl<'a> FromClient<'a> {
    /// Appends the frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            FromClient::Attach(attach) => frame::write(out, ATTACH, 0, |out| {
                for field in
                    [attach.incarnation.0, attach.client.0, attach.offset.0, Incarnation::to_raw(attach.inside)]
                {
                    out.extend(field.to_le_bytes());
                }
                put_size(out, attach.size);
                out.push(u8::from(attach.interactive) | u8::from(attach.resume) << 1 | u8::from(attach.hold) << 2);
            }),
            FromClient::Input { position, typed, confirm, bytes } => frame::write(out, INPUT, 0, |out| {
                out.extend(position.to_le_bytes());
                out.push(u8::from(typed) | u8::from(confirm) << 1);
                out.extend(bytes);
            }),
            FromClient::Reply { sequence, bytes } => frame::write(out, REPLY, 0, |out| {
                out.extend(sequence.0.to_le_bytes());
                out.extend(bytes);
            }),
            FromClient::Resize(size) => frame::write(out, RESIZE, 0, |out| put_size(out, size)),
            FromClient::Pause(paused) => frame::write(out, PAUSE, 0, |out| out.push(u8::from(paused))),
        }
    }

    /// Reads a frame.
    pub fn decode(frame: Frame<'a>) -> Result<FromClient<'a>, WireError> {
        let mut fields = Fields::of(frame);
        Ok(match frame.kind {
            ATTACH => {
                let incarnation = Incarnation(fields.u64()?);
                let client = ClientId::from_raw(fields.u64()?).ok_or(fields.malformed())?;
                let (offset, inside) = (Offset(fields.u64()?), Incarnation::from_raw(fields.u64()?));
                let (size, flags) = (fields.size()?, fields.u8()?);
                let [interactive, resume, hold] = [1, 2, 4].map(|bit| flags & bit != 0);
                FromClient::Attach(Attach { incarnation, client, offset, inside, size, interactive, resume, hold })
            }
            INPUT => {
                let (position, flags) = (fields.position()?, fields.u8()?);
                FromClient::Input { position, typed: flags & 1 != 0, confirm: flags & 2 != 0, bytes: fields.rest() }
            }
            REPLY => FromClient::Reply { sequence: Offset(fields.u64()?), bytes: fields.rest() },
            RESIZE => FromClient::Resize(fields.size()?),
            PAUSE => FromClient::Pause(fields.u8()? & 1 != 0),
            kind => return Err(WireError::Unexpected(kind)),
        })
    }
}

impl<'a> FromHost<'a> {
    /// Appends the frame but for the bytes of output, which it gives back so that they can be sent without a copy.
    pub fn encode(&self, out: &mut Vec<u8>) -> &'a [u8] {
        let put_taken = |out: &mut Vec<u8>, taken: Taken| {
            out.extend(taken.position.to_le_bytes());
            out.extend(taken.doubtful.to_le_bytes());
        };
        match *self {
            FromHost::Output { offset, bytes } => {
                frame::write(out, OUTPUT, bytes.len(), |out| out.extend(offset.0.to_le_bytes()));
                return bytes;
            }
            FromHost::Attached(taken) => frame::write(out, ATTACHED, 0, |out| put_taken(out, taken)),
            FromHost::Taken(taken) => frame::write(out, TAKEN, 0, |out| put_taken(out, taken)),
            FromHost::State { size, driver } => frame::write(out, STATE, 0, |out| {
                put_size(out, Some(size));
                out.extend(ClientId::to_raw(driver).to_le_bytes());
            }),
            FromHost::Gap(tail) => frame::write(out, GAP, 0, |out| out.extend(tail.0.to_le_bytes())),
            FromHost::Exit(status) => {
                frame::write(out, EXIT, 0, |out| out.extend(Status::pack(Some(status)).to_le_bytes()));
            }
            FromHost::Closed(why) => frame::write(out, CLOSED, 0, |out| out.push(why as u8)),
        }
        &[]
    }

    /// Reads a frame.
    pub fn decode(frame: Frame<'a>) -> Result<FromHost<'a>, WireError> {
        let mut fields = Fields::of(frame);
        Ok(match frame.kind {
            OUTPUT => FromHost::Output { offset: Offset(fields.u64()?), bytes: fields.rest() },
            ATTACHED => FromHost::Attached(Taken { position: fields.position()?, doubtful: fields.u64()? }),
            TAKEN => FromHost::Taken(Taken { position: fields.position()?, doubtful: fields.u64()? }),
            STATE => FromHost::State {
                size: fields.size()?.ok_or(fields.malformed())?,
                driver: ClientId::from_raw(fields.u64()?),
            },
            GAP => FromHost::Gap(Offset(fields.u64()?)),
            EXIT => FromHost::Exit(Status::unpack(fields.u16()?).ok_or(fields.malformed())?),
            CLOSED => FromHost::Closed(match fields.u8()? {
                1 => Closed::NotMine,
                2 => Closed::Detached,
                3 => Closed::Full,
                4 => Closed::BadOffset,
                _ => return Err(fields.malformed()),
            }),
            kind => return Err(WireError::Unexpected(kind)),
        })
    }
}
