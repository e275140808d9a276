//! A file's bytes as text, however an editor has saved it.

use std::borrow::Cow;

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> String {
    let units = bytes.as_chunks().0.iter().copied().map(unit);
    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Gives the text without a byte-order mark or padding, and the first line that is not UTF-8.
pub fn decode(bytes: &[u8]) -> (Cow<'_, str>, Option<usize>) {
    let bytes = match bytes {
        [0xff, 0xfe, rest @ ..] => return (utf16(rest, u16::from_le_bytes).into(), None),
        [0xfe, 0xff, rest @ ..] => return (utf16(rest, u16::from_be_bytes).into(), None),
        [0xef, 0xbb, 0xbf, rest @ ..] => rest,
        _ => bytes,
    };
    let bytes = &bytes[..bytes.iter().rposition(|byte| ![0, 0x1a].contains(byte)).map_or(0, |last| last + 1)];
    match str::from_utf8(bytes) {
        Ok(text) => (text.into(), None),
        Err(error) => {
            let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            (String::from_utf8_lossy(bytes), Some(line))
        }
    }
}

/// The start of a file's own text, fit for a message.
pub fn excerpt(text: &str) -> String {
    text.chars().take(80).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
