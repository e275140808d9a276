//! A checkpoint: a screen at an offset.
//!
//! It is [`TAG`], a line, and the bytes that paint the screen on a blank terminal of its size. The line is a CRC-32 in
//! eight hexadecimal digits, and the JSON that this is of.

use ptykeep_shared::ids::Offset;
use ptykeep_shared::size::Size;
use serde::{Deserialize, Serialize};

use crate::version::Tag;

/// Begins a checkpoint.
pub const TAG: Tag = Tag { what: "checkpoint", magic: *b"ptyc", version: 1 };
/// The name of its file.
pub const NAME: &str = "screen";

/// What a listing needs of a screen, without loading it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The screen shows the output up to here.
    pub offset: Offset,
    /// The number of the first mark that it has not had.
    pub next_mark: u64,
    /// Its title.
    pub title: String,
    /// Its last row that is not blank.
    pub last_line: String,
    /// When the last output came, in milliseconds since 1970.
    pub last_output_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Head {
    #[serde(flatten)]
    summary: Summary,
    size: Size,
    /// Of the bytes after the line.
    crc32: u32,
}

fn checksum(json: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(json))
}

/// A checkpoint's bytes.
pub fn encode(summary: &Summary, size: Size, snapshot: &[u8]) -> Vec<u8> {
    let head = Head { summary: summary.clone(), size, crc32: crc32fast::hash(snapshot) };
    let json = serde_json::to_vec(&head).expect("a summary is plain data");
    [&TAG.bytes(), checksum(&json).as_bytes(), &json, b"\n", snapshot].concat()
}

/// The head, and what follows it.
fn head(bytes: &[u8]) -> Option<(Head, &[u8])> {
    let (sum, rest) = bytes.strip_prefix(&TAG.bytes())?.split_at_checked(8)?;
    let (json, rest) = rest.split_at(rest.iter().position(|&byte| byte == b'\n')?);
    if sum != checksum(json).as_bytes() {
        return None;
    }
    Some((serde_json::from_slice(json).ok()?, &rest[1..]))
}

/// Reads a checkpoint's start alone, up to the end of its line.
pub fn summary(start: &[u8]) -> Option<Summary> {
    head(start).map(|(head, _)| head.summary)
}

/// Reads a whole checkpoint, unless it is torn or newer.
pub fn decode(bytes: &[u8]) -> Option<(Summary, Size, &[u8])> {
    let (head, snapshot) = head(bytes).filter(|(head, snapshot)| head.crc32 == crc32fast::hash(snapshot))?;
    Some((head.summary, head.size, snapshot))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_cut_or_changed_anywhere_is_refused() {
        let summary = Summary { offset: Offset(7), title: "a\nb".to_owned(), ..Summary::default() };
        let bytes = encode(&summary, Size::DEFAULT, b"screen\n");
        assert_eq!(decode(&bytes), Some((summary, Size::DEFAULT, &b"screen\n"[..])));
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 2;
            assert_eq!((decode(&bytes[..at]), decode(&changed), TAG.newer(&changed)), (None, None, None));
        }
    }
}
