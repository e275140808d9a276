//! Turns a message's text into what is pasted.

use super::Signals;

/// Whether text is `/name`, as a command's first word is and a path is not.
fn is_command_name(word: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:.?".contains(c));
    word.strip_prefix('/').is_some_and(is_name)
}

/// Whether a message is a command of the agent's own: its sender says so, or it is one word such as `/clear`.
pub fn is_command(text: &[u8], is_marked: bool, signals: &Signals) -> bool {
    is_marked || (signals.escape.is_some() && str::from_utf8(text).is_ok_and(|text| is_command_name(text.trim())))
}

/// A control character would end the paste or act as a key, so its picture takes its place.
fn harmless(character: char) -> char {
    match character {
        '\n' | '\t' => character,
        '\r' => '\n',
        '\0'..' ' => char::from_u32(0x2400 + u32::from(character)).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    }
}

/// The paste that gives a program this message, and does nothing else.
pub fn paste_for(text: &[u8], is_command: bool, signals: &Signals) -> String {
    let text: String = String::from_utf8_lossy(text).replace("\r\n", "\n").chars().map(harmless).collect();
    let text = signals.without_dropped(text);
    // A file's last line has its newline, which is no part of the message.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\n');
    let Some(escape) = &signals.escape else { return text.to_owned() };
    let (text, mut words) = (text.trim_end(), text.split_whitespace());
    let first = words.next().unwrap_or_default();
    let last = words.next_back().unwrap_or(first);
    let text = match first {
        _ if is_command => text.trim_start().to_owned(),
        _ if first.starts_with('!') => format!(" {}", text.trim_start()),
        _ if is_command_name(first) => format!("{escape}{}", text.trim_start()),
        _ => text.to_owned(),
    };
    // Enter would continue the line after a backslash, and would pick a completion for a file or a skill.
    let is_open = last.ends_with('\\') || last.contains('@') || last.starts_with(['$', '#', ':']);
    if is_open { text + " " } else { text }
}

/// The next piece of a paste for an agent that has a shell under it. A newline is only ever a piece's first byte, so
/// that a piece which the agent leaves unread runs nothing.
pub fn next_piece(rest: &[u8]) -> &[u8] {
    &rest[..rest.iter().skip(1).position(|&byte| byte == b'\n').map_or(rest.len(), |at| at + 1)]
}
