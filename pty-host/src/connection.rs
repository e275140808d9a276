//! The connections that belong to no session: control's, and those that have not yet said what they are for.

use ptykeep_shared::version::Range;
use ptykeep_shared::wire::handshake::{self, Hello, Role, Welcome};
use ptykeep_shared::wire::stream::{Attach, FromClient};
use ptykeep_shared::wire::{Channel, Received, WireError};

use crate::source::Key;

/// How long a new connection has to say what it is for.
const HANDSHAKE_TIMEOUT_MS: u64 = 10_000;

pub struct PendingConnection {
    pub channel: Channel,
    pub deadline: u64,
    greeted: bool,
}

pub enum Purpose {
    Undecided,
    Control,
    Attach(Attach),
    /// It has hung up, or has no protocol version in common with us.
    None,
}

impl PendingConnection {
    pub fn new(channel: Channel, now: u64) -> PendingConnection {
        PendingConnection { channel, deadline: now + HANDSHAKE_TIMEOUT_MS, greeted: false }
    }

    /// Reads no further than the frame that shows the purpose.
    pub fn read(&mut self, welcome: &Welcome) -> Result<Purpose, WireError> {
        loop {
            let Some(frame) = self.channel.inbox.next(handshake::LIMIT)? else {
                match self.channel.receive(handshake::LIMIT) {
                    Received::More | Received::All => continue,
                    Received::Nothing => return Ok(Purpose::Undecided),
                    Received::End => return Ok(Purpose::None),
                }
            };
            if self.greeted {
                return match FromClient::decode(frame)? {
                    FromClient::Attach(attach) => Ok(Purpose::Attach(attach)),
                    _ => Err(WireError::Unexpected(frame.kind)),
                };
            }
            let hello = Hello::decode(frame)?;
            self.greeted = true;
            welcome.encode(&mut self.channel.outbox);
            if self.channel.flush().is_err() || hello.range.agree(Range::HOST).is_none() {
                return Ok(Purpose::None);
            }
            if hello.role == Role::Control {
                return Ok(Purpose::Control);
            }
        }
    }
}

pub struct ControlConnection {
    pub key: Key,
    pub channel: Channel,
    pub awaits_room: bool,
    /// It has been sent every terminal.
    pub has_all: bool,
    /// It is about to stop, and wants a spare.
    pub is_leaving: bool,
}
