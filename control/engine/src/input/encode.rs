//! Checks input, and turns it into the bytes that its program expects.

use ptykeep_api::keys::{Key, KeyModes};
use ptykeep_api::limits::INPUT_ID;
use ptykeep_api::{Code, Error, Send};
use ptykeep_shared::bytes::Bytes;

use crate::observer::{Canonical, LineDiscipline};
use crate::state::sends::Encoding;

const PASTE_START: &[u8] = b"\x1b[200~";
const PASTE_END: &[u8] = b"\x1b[201~";
const BS: u8 = 0x08;
const DEL: u8 = 0x7f;

fn named_keys(input: &Send) -> Result<Vec<Key>, Error> {
    input.keys.iter().map(|name| name.parse().map_err(|error| Code::BadInput.error(error))).collect()
}

pub fn check_input(input: &Send) -> Result<(), Error> {
    // The CLI marks the later pieces of long input with a NUL and their position.
    let given = |id: &str| id.split_once('\0').filter(|(_, at)| at.len() <= 20).map_or(id, |(given, _)| given).len();
    match input.id.as_deref().map(given) {
        Some(0) => Err(Code::BadInput.error("the id is empty")),
        Some(length) if length > INPUT_ID.most => Err(Code::BadInput.error(format!("the id is too long {INPUT_ID}"))),
        _ => named_keys(input).map(drop),
    }
}

/// Whether input is a text and then Enter.
pub fn is_message(text: &Bytes, keys: &[String]) -> bool {
    !text.0.is_empty() && matches!(keys, [key] if key.eq_ignore_ascii_case("Enter"))
}

pub fn bytes_of(input: &Send, encoding: Encoding, discipline: &LineDiscipline) -> Result<Vec<u8>, Error> {
    let mut bytes: Vec<u8> = input.text.0.clone();
    if input.paste && encoding.bracketed_paste {
        if memchr::memmem::find(&bytes, PASTE_END).is_some() {
            return Err(Code::BadInput
                .error("the text has the sequence that ends a paste, so the rest would be taken for typing"));
        }
        bytes = [PASTE_START, &bytes, PASTE_END].concat();
    }
    let modes: KeyModes =
        KeyModes { application_cursor: encoding.application_cursor, kitty_flags: encoding.kitty_flags };
    let backspace: u8 = if discipline.erases_with_bs { BS } else { DEL };
    bytes.extend(
        named_keys(input)?
            .iter()
            .flat_map(|key| key.encode(modes))
            .map(|byte| if byte == DEL { backspace } else { byte }),
    );
    Ok(bytes)
}

/// A terminal in canonical mode silently drops the end of a long line. `line` is the length of the line that control has left
/// unfinished. Gives that length after `bytes`.
pub fn check_lines(discipline: &LineDiscipline, bytes: &[u8], line: usize) -> Result<usize, Error> {
    let Some(Canonical { line_ends, longest_line }) = &discipline.canonical else { return Ok(0) };
    // What somebody else has typed meanwhile cannot be seen.
    let mut line: usize = if discipline.has_other_writers { 0 } else { line };
    for byte in bytes {
        line = if line_ends.contains(byte) { 0 } else { line + 1 };
        if line > *longest_line {
            return Err(Code::BadInput.error(format!(
"a line is too long: the terminal is in canonical mode, and would cut it at {longest_line} bytes. Nothing was sent"
)));
        }
    }
    Ok(line)
}
