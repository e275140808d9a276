//! The plain journal, which is all that release 0.1.0 reads. As in [`blocks`](crate::blocks), a segment is named for its first offset.
//!
//! A segment is [`TAG`], then frames without a gap between them. A frame is its offset (8 bytes), its length (4) and
//! the CRC-32 of its output (4), all little-endian, and then that output.

use ptykeep_shared::ids::Offset;

use crate::version::Tag;

/// Begins a segment.
pub const TAG: Tag = Tag { what: "journal", magic: *b"ptyj", version: 1 };
/// Ends a segment's name.
pub const ENDING: &str = ".journal";
/// The length of a frame's header.
pub const HEADER: usize = 16;
/// The most output in one frame.
pub const MAX_FRAME: usize = 256 << 10;

/// The name of the segment that begins at `offset`.
pub fn segment_name(offset: Offset, ending: &str) -> String {
    format!("{:016x}{ending}", offset.0)
}

/// The inverse of [`segment_name`].
pub fn segment_offset(name: &str, ending: &str) -> Option<Offset> {
    u64::from_str_radix(name.strip_suffix(ending)?, 16).ok().map(Offset)
}

/// The header for this output.
pub fn header(offset: Offset, output: &[u8]) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..8].copy_from_slice(&offset.0.to_le_bytes());
    header[8..12].copy_from_slice(&(output.len() as u32).to_le_bytes());
    header[12..].copy_from_slice(&crc32fast::hash(output).to_le_bytes());
    header
}

/// The length of the frame that a header announces, if it is a header for `offset`.
pub fn length(header: &[u8; HEADER], offset: Offset) -> Option<usize> {
    let length = u32::from_le_bytes([header[8], header[9], header[10], header[11]]) as usize;
    let is_possible = (1..=MAX_FRAME).contains(&length) && offset.0.checked_add(length as u64).is_some();
    (header[..8] == offset.0.to_le_bytes() && is_possible).then_some(length)
}
