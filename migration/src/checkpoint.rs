//! A checkpoint: a screen at an offset. It is one line of JSON that sums the screen up, and then the screen's bytes.

use ptykeep_shared::ids::Offset;
use serde::{Deserialize, Serialize};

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
    summary: Summary,
    /// Of the summary's two numbers, and of the screen.
    checksums: [u32; 2],
}

fn checksum(summary: &Summary) -> u32 {
    crc32fast::hash(&[summary.offset.0.to_le_bytes(), summary.next_mark.to_le_bytes()].concat())
}

/// A checkpoint's bytes.
pub fn encode(summary: &Summary, screen: &[u8]) -> Vec<u8> {
    let head = Head { summary: summary.clone(), checksums: [checksum(summary), crc32fast::hash(screen)] };
    [&serde_json::to_vec(&head).expect("a summary is plain data"), &b"\n"[..], screen].concat()
}

fn head(line: &[u8]) -> Option<Head> {
    serde_json::from_slice(line).ok().filter(|head: &Head| head.checksums[0] == checksum(&head.summary))
}

/// Reads the first line alone.
pub fn summary(line: &[u8]) -> Option<Summary> {
    head(line).map(|head| head.summary)
}

/// Reads a whole checkpoint, unless it is torn.
pub fn decode(bytes: &[u8]) -> Option<(Summary, &[u8])> {
    let (line, screen) = bytes.split_at(bytes.iter().position(|&byte| byte == b'\n')? + 1);
    head(line).filter(|head| head.checksums[1] == crc32fast::hash(screen)).map(|head| (head.summary, screen))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_cut_anywhere_is_refused() {
        let summary = Summary { offset: Offset(7), title: "a\nb".to_owned(), ..Summary::default() };
        let bytes = encode(&summary, b"screen\n");
        assert_eq!(decode(&bytes), Some((summary, &b"screen\n"[..])));
        assert!((0..bytes.len()).all(|length| decode(&bytes[..length]).is_none()));
    }
}
