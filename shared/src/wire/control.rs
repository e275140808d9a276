//! The messages between control and the host. This is the only module that knows bincode.
//!
//! bincode cannot skip or default a field, so each kind has one payload type for ever.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Frame, WireError, frame};
use crate::bytes::Bytes;
use crate::ids::{ClientId, Incarnation, Offset};
use crate::size::Size;

/// The limit of a frame. A command and its environment must fit.
pub const LIMIT: usize = 4 << 20;

/// Starts a session, unless the host holds that incarnation already.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spawn {
    /// The new terminal.
    pub incarnation: Incarnation,
    /// The file to run, looked up in the `PATH` of `env`.
    pub program: Bytes,
    /// Its arguments, from argument 0 on.
    pub argv: Vec<Bytes>,
    /// Its directory.
    pub cwd: Bytes,
    /// All of its environment.
    pub env: Vec<(Bytes, Bytes)>,
    /// Its umask.
    pub umask: u32,
    /// Soft resource limits, by the system's numbers.
    pub limits: Vec<(u32, u64)>,
    /// The terminal's size.
    pub size: Size,
    /// How much output the ring keeps.
    pub ring_size: u64,
    /// A client that is about to attach, and drives from the first byte.
    pub driver: Option<ClientId>,
    /// See [`crate::ring::Ring::note`].
    pub note: Bytes,
}

/// Input from control. A new `writer` takes over slot 0 of the ring.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    /// The terminal.
    pub incarnation: Incarnation,
    /// Names the series that `position` counts.
    pub writer: ClientId,
    /// Of the first byte. Bytes that were taken before are dropped.
    pub position: u64,
    /// At most [`super::stream::CHUNK`] bytes.
    pub bytes: Bytes,
}

macro_rules! messages {
    ($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $kind:literal => $variant:ident($payload:ty),)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$each])* $variant($payload),)*
        }

        impl $name {
            /// Appends the frame.
            pub fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $($name::$variant(payload) => encode(out, $kind, payload),)*
                }
            }

            /// Reads a frame.
            pub fn decode(frame: Frame<'_>) -> Result<$name, WireError> {
                match frame.kind {
                    $($kind => decode(frame).map($name::$variant),)*
                    kind => Err(WireError::Unexpected(kind)),
                }
            }
        }
    };
}

messages! {
    /// From control. The host handles them in order, and ignores one about an incarnation that it does not hold.
    Request {
        /// Answered by [`Notice::Held`] and then [`Notice::Launched`], or by [`Notice::Refused`].
        64 => Spawn(Box<Spawn>),
        /// Carries a dead host's descriptors. Answered by [`Notice::Held`] or [`Notice::Refused`].
        65 => Adopt(Incarnation),
        /// Answered by [`Notice::Synced`], after all that earlier requests caused at once.
        66 => Sync(u64),
        /// Answered by [`Notice::Written`] once the terminal has taken it all.
        67 => Write(Write),
        /// The answer to the query that ends at this offset.
        68 => Reply((Incarnation, Offset, Bytes)),
        /// Sets the terminal's size.
        69 => Resize((Incarnation, Size)),
        /// Signals the leader.
        70 => Signal((Incarnation, u8)),
        /// Ends the streams of all attached clients.
        71 => Detach(Incarnation),
        /// Frees the output below this offset that no reader needs.
        72 => Trim((Incarnation, Offset)),
        /// Forgets a session that has ended.
        73 => Release(Incarnation),
        /// The command to run when this connection ends. An empty one says goodbye.
        74 => Revive(Vec<Bytes>),
        /// The host takes no more sessions, and exits when it has none.
        75 => Retire(()),
        /// The host becomes this executable. The connection ends, or [`Notice::NotUpgraded`] comes.
        76 => Upgrade(Bytes),
        /// As [`Request::Spawn`], with this erase character. Only the host can set that before the program looks.
        77 => SpawnWithErase((Box<Spawn>, u8)),
        /// Control is about to stop, so the host starts a spare to hold the terminals in its place.
        78 => Leaving(()),
        /// As [`Request::Upgrade`], for a build that knows of the standby, which therefore stays.
        79 => UpgradeWithStandby(Bytes),
        /// The standby becomes the host's executable.
        80 => UpgradeStandby(()),
    }
}

messages! {
    /// From the host.
    Notice {
        /// Carries a session's descriptors. After the handshake, one comes for each session.
        96 => Held(Incarnation),
        /// The first process has run the program or failed to; the ring says which.
        97 => Launched(Incarnation),
        /// There is no such session, for this reason.
        98 => Refused((Incarnation, String)),
        /// See [`Request::Sync`].
        99 => Synced(u64),
        /// A ring that control watches has new output, marks or typing.
        100 => Changed(Incarnation),
        /// See [`Request::Write`].
        101 => Written(Incarnation),
        /// The executable could not be run, for this reason.
        102 => NotUpgraded(String),
    }
}

fn codec() -> impl bincode::config::Config {
    // Without a limit, a few bytes can ask for any amount of memory.
    bincode::config::standard().with_fixed_int_encoding().with_limit::<LIMIT>()
}

fn encode(out: &mut Vec<u8>, kind: u16, payload: &impl Serialize) {
    frame::write(out, kind, 0, |out| {
        bincode::serde::encode_into_std_write(payload, out, codec()).expect("plain data encodes into memory");
    });
}

fn decode<T: DeserializeOwned>(frame: Frame<'_>) -> Result<T, WireError> {
    match bincode::serde::decode_from_slice(frame.payload, codec()) {
        Ok((payload, length)) if length == frame.payload.len() => Ok(payload),
        _ => Err(WireError::Malformed(frame.kind)),
    }
}
