//! The first frame in each direction. Its layout is the same in every version, so that any pair can say why it
//! cannot talk.

use super::fields::Fields;
use super::{Frame, WireError, frame};
use crate::ids::HostId;
use crate::version::Range;

const HELLO: u16 = 1;
const WELCOME: u16 = 2;
const MAGIC: [u8; 4] = *b"PTYK";

/// The limit of a frame before the handshake is done.
pub const LIMIT: usize = 1024;

/// How many connections a host keeps that have not finished the handshake.
pub const MOST_PENDING: usize = 1024;

/// The host takes sessions from a dead one.
pub const CAN_ADOPT: u64 = 1;
/// The host can replace its executable in place.
pub const CAN_UPGRADE: u64 = 2;
/// The host understands a client's `pause` frame.
pub const CAN_PAUSE: u64 = 4;
/// The host understands control's `SpawnWithErase`.
pub const CAN_SET_ERASE: u64 = 8;
/// The host understands control's `Leaving`, `UpgradeWithStandby` and `UpgradeStandby`.
pub const CAN_STAND_BY: u64 = 16;

/// What a connection is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// One terminal stream, or only a look at the [`Welcome`].
    Client = 0,
    /// Control. It displaces the control that connected before it.
    Control = 1,
}

/// Sent by whoever connects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    /// The versions that the sender speaks.
    pub range: Range,
    /// Bits for the optional frames that the sender understands. None is defined.
    pub capabilities: u64,
    /// What the connection is for.
    pub role: Role,
}

/// The host's answer. Both sides then speak the newest version in both ranges; if there is none, the host hangs up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Welcome {
    /// The versions that the host speaks.
    pub range: Range,
    /// Bits such as [`CAN_ADOPT`].
    pub capabilities: u64,
    /// The host's incarnation.
    pub host: HostId,
    /// The host's process.
    pub pid: u32,
    /// How many sessions it holds.
    pub sessions: u32,
    /// The version of its build.
    pub version: String,
}

fn begin(out: &mut Vec<u8>, range: Range, capabilities: u64) {
    out.extend(MAGIC);
    out.extend(range.min.to_le_bytes());
    out.extend(range.max.to_le_bytes());
    out.extend(capabilities.to_le_bytes());
}

fn opening(frame: Frame<'_>, kind: u16) -> Result<(Range, u64, Fields<'_>), WireError> {
    let mut fields = Fields::of(frame);
    if frame.kind != kind || fields.take()? != MAGIC {
        return Err(WireError::Unexpected(frame.kind));
    }
    Ok((Range { min: fields.u16()?, max: fields.u16()? }, fields.u64()?, fields))
}

impl Hello {
    /// This build's greeting.
    pub fn new(role: Role) -> Hello {
        Hello { range: Range::HOST, capabilities: 0, role }
    }

    /// Appends the frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        frame::write(out, HELLO, 0, |out| {
            begin(out, self.range, self.capabilities);
            out.push(self.role as u8);
        });
    }

    /// Reads the frame.
    pub fn decode(frame: Frame<'_>) -> Result<Hello, WireError> {
        let (range, capabilities, mut fields) = opening(frame, HELLO)?;
        let role = match fields.u8()? {
            0 => Role::Client,
            1 => Role::Control,
            _ => return Err(fields.malformed()),
        };
        Ok(Hello { range, capabilities, role })
    }
}

impl Welcome {
    /// Appends the frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        frame::write(out, WELCOME, 0, |out| {
            begin(out, self.range, self.capabilities);
            out.extend(self.host.0.to_le_bytes());
            out.extend(self.pid.to_le_bytes());
            out.extend(self.sessions.to_le_bytes());
            out.extend(self.version.as_bytes());
        });
    }

    /// Reads the frame.
    pub fn decode(frame: Frame<'_>) -> Result<Welcome, WireError> {
        let (range, capabilities, mut fields) = opening(frame, WELCOME)?;
        let (host, pid, sessions) = (HostId(fields.u64()?), fields.u32()?, fields.u32()?);
        Ok(Welcome { range, capabilities, host, pid, sessions, version: fields.text() })
    }

    /// Why a build of this `version` cannot talk to the host, and what to do; `None` if it can.
    pub fn mismatch(&self, version: &str) -> Option<String> {
        if self.range.agree(Range::HOST).is_some() {
            return None;
        }
        let remedy = if self.range.max < Range::HOST.min {
            "run `ptykeep upgrade --host` from a release that speaks both, or use the older ptykeep"
        } else {
            "use the newer ptykeep, which is bin/current/ptykeep in the state directory"
        };
        Some(format!(
            "ptykeep {version} speaks host protocol {}, and the running host {} speaks {}: {remedy}",
            Range::HOST,
            self.version,
            self.range
        ))
    }
}
