//! The compressed journal: segments of blocks, each of which can be read without any other.
//!
//! A segment is [`TAG`] and then blocks. A block is a header with its offset, time and size, and then frames. A frame is one
//! piece of output in LZ4's block format, which may refer to the [`WINDOW`] before it in the same block. So a piece is
//! written as soon as it comes, and a repaint costs only what has changed. docs/formats.md has the layout.

use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;

use crate::version::Tag;

/// Begins a segment. Release 0.1.0 does not know its kind, and leaves such a file alone.
pub const TAG: Tag = Tag { what: "compressed journal", magic: *b"ptyb", version: 1 };
/// Ends a segment's name.
pub const ENDING: &str = ".blocks";
/// Begins a block. No frame begins with two zeros, so a reader can look for this after damage.
pub const MARKER: [u8; 4] = *b"\0\0pb";
/// The length of a block's header.
pub const BLOCK_HEADER: usize = 28;
/// The length of a frame's header.
pub const FRAME_HEADER: usize = 10;
/// The most output in one frame.
pub const MAX_FRAME: usize = 64 << 10;
/// How far back a frame may refer.
pub const WINDOW: usize = 64 << 10;
/// In place of the compressed length, for a frame that holds its output as it is.
const NOT_COMPRESSED: u16 = u16::MAX;

/// A place in the output, with the time and the terminal's size there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Of the next byte.
    pub offset: Offset,
    /// In milliseconds since 1970.
    pub at: u64,
    /// The terminal's.
    pub size: Size,
}

/// It covers where the bytes are in their file, so that a journal which a program has printed is never taken for our own.
fn checksum(position: u64, parts: &[&[u8]]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&position.to_le_bytes());
    for part in parts {
        hasher.update(part);
    }
    hasher.finalize().to_le_bytes()
}

fn short(bytes: &[u8], at: usize) -> u16 {
    u16::from_le_bytes([bytes[at], bytes[at + 1]])
}

impl Stamp {
    /// The header of a block that begins at this position of its file.
    pub fn encode(self, position: u64) -> Vec<u8> {
        let mut header: Vec<u8> = MARKER.into();
        header.extend([self.offset.0, self.at].map(u64::to_le_bytes).as_flattened());
        header.extend([self.size.cols(), self.size.rows()].map(u16::to_le_bytes).as_flattened());
        header.extend(checksum(position, &[&header]));
        header
    }

    /// The inverse of [`Stamp::encode`], from the first of these bytes.
    pub fn decode(bytes: &[u8], position: u64) -> Option<Stamp> {
        let header: &[u8] = bytes.get(..BLOCK_HEADER)?;
        let long = |at: usize| header[at..].first_chunk().copied().map(u64::from_le_bytes);
        let size: Size = Size::new(short(header, 20), short(header, 22)).ok()?;
        let stamp = Stamp { offset: Offset(long(4)?), at: long(12)?, size };
        (stamp.encode(position) == header).then_some(stamp)
    }
}

/// What a frame's header says.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// Of its output, from 1 to [`MAX_FRAME`].
    pub length: usize,
    /// How many bytes follow the header. They are compressed if they are fewer than `length`.
    pub stored: usize,
    /// Milliseconds since the frame or the block's header before it.
    pub delay: u16,
}

impl Frame {
    /// The header, for a frame at this position of its file and this offset of the output.
    pub fn encode(self, position: u64, offset: Offset, stored: &[u8]) -> [u8; FRAME_HEADER] {
        let compressed: u16 = if self.stored < self.length { self.stored as u16 } else { NOT_COMPRESSED };
        let mut header = [0; FRAME_HEADER];
        header[..6]
            .copy_from_slice([compressed, (self.length - 1) as u16, self.delay].map(u16::to_le_bytes).as_flattened());
        let sum: [u8; 4] = checksum(position, &[&offset.0.to_le_bytes(), &header[..6], stored]);
        header[6..].copy_from_slice(&sum);
        header
    }

    /// `None` if it is no frame's. To check the frame, encode it again and compare.
    pub fn decode(header: &[u8; FRAME_HEADER]) -> Option<Frame> {
        let length: usize = usize::from(short(header, 2)) + 1;
        let stored: usize = match short(header, 0) {
            NOT_COMPRESSED => length,
            compressed => compressed.into(),
        };
        (1..=length).contains(&stored).then_some(Frame { length, stored, delay: short(header, 4) })
    }
}

/// The last output of a block, to which its next frame may refer.
#[derive(Default)]
pub struct Window(Vec<u8>);

impl Window {
    fn last(&self, length: usize) -> &[u8] {
        &self.0[self.0.len().saturating_sub(length.min(WINDOW))..]
    }

    /// Adds a frame's output.
    pub fn push(&mut self, output: &[u8]) {
        if self.0.len() + output.len() > WINDOW + WINDOW / 2 {
            self.0.drain(..self.0.len().saturating_sub(WINDOW.saturating_sub(output.len())));
        }
        self.0.extend(output);
    }

    /// `None` unless that makes the output shorter.
    pub fn compress(&self, output: &[u8]) -> Option<Vec<u8>> {
        /// The echo of a key is not worth a try.
        const SHORTEST: usize = 24;
        /// Each try reads all of its dictionary, so the whole window is used only where this much of it has not helped.
        const NEAR: usize = 8 << 10;
        if output.len() < SHORTEST {
            return None;
        }
        let near: &[u8] = self.last(NEAR.max(2 * output.len()));
        let mut compressed: Vec<u8> = lz4_flex::block::compress_with_dict(output, near);
        if compressed.len() > 128.max(output.len() / 4) && near.len() < self.last(WINDOW).len() {
            let other: Vec<u8> = lz4_flex::block::compress_with_dict(output, self.last(WINDOW));
            compressed = std::cmp::min_by_key(compressed, other, Vec::len);
        }
        (compressed.len() + 1 < output.len()).then_some(compressed)
    }

    /// Makes `output` that of a frame, and says whether it could. It is never longer than the header says.
    pub fn expand(&self, frame: Frame, stored: &[u8], output: &mut Vec<u8>) -> bool {
        output.clear();
        if frame.stored == frame.length {
            output.extend(stored);
            return true;
        }
        output.resize(frame.length, 0);
        lz4_flex::block::decompress_into_with_dict(stored, output, self.last(WINDOW))
            .is_ok_and(|made| made == frame.length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_cannot_expand_beyond_its_length() {
        let (window, mut output) = (Window::default(), Vec::new());
        let stored = lz4_flex::block::compress(&vec![0; 10 << 20]);
        assert!(!window.expand(Frame { length: MAX_FRAME, stored: stored.len(), delay: 0 }, &stored, &mut output));
        assert_eq!(output.len(), MAX_FRAME);
    }

    #[test]
    fn a_header_holds_only_where_it_was_written() {
        let stamp = Stamp { offset: Offset(7), at: 1234, size: Size::DEFAULT };
        assert_eq!([8, 9].map(|position| Stamp::decode(&stamp.encode(8), position)), [Some(stamp), None]);
    }
}
