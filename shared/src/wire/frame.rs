//! Frames, without I/O.

/// The length of the payload as four bytes, then the kind as two, both little-endian.
pub const HEADER: usize = 6;

/// A frame whose payload has not been decoded.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// Says which message the payload is.
    pub kind: u16,
    /// The message.
    pub payload: &'a [u8],
}

/// Bytes that break the protocol. They cost the connection.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    /// The header announces more than the limit.
    #[error("a frame of {0} bytes is over the limit")]
    TooLong(usize),
    /// The payload is not what its kind says.
    #[error("a frame of kind {0} is malformed")]
    Malformed(u16),
    /// The kind is unknown, or not allowed at this point.
    #[error("a frame of kind {0} was not expected")]
    Unexpected(u16),
}

/// Appends a frame whose payload `fill` writes, and of which `more` bytes will follow separately.
pub(super) fn write(out: &mut Vec<u8>, kind: u16, more: usize, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend([0; 4]);
    out.extend(kind.to_le_bytes());
    fill(out);
    let length = (out.len() - start - HEADER + more) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Bytes that have arrived, to be cut into frames.
#[derive(Debug, Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// Everything before this has been given out.
    start: usize,
}

impl Inbox {
    /// Adds bytes at the end.
    pub fn push(&mut self, bytes: &[u8]) {
        self.spare(0).extend_from_slice(bytes);
    }

    /// The buffer, with room for at least so many more bytes.
    pub(super) fn spare(&mut self, room: usize) -> &mut Vec<u8> {
        self.bytes.drain(..self.start);
        self.start = 0;
        self.bytes.reserve(room);
        &mut self.bytes
    }

    /// What has not been taken.
    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// Takes the next frame, if all of it is here.
    pub fn next(&mut self, limit: usize) -> Result<Option<Frame<'_>>, WireError> {
        let Some(([a, b, c, d, e, f], rest)) = self.bytes[self.start..].split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        if length > limit {
            return Err(WireError::TooLong(length));
        }
        let Some(payload) = rest.get(..length) else { return Ok(None) };
        self.start += HEADER + length;
        Ok(Some(Frame { kind: u16::from_le_bytes([*e, *f]), payload }))
    }
}
