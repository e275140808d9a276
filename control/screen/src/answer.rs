//! Control's replies to a program's queries, for when no terminal drives.

use std::collections::BTreeMap;

use ptykeep_api::escape::{ColorSlot, Query};

use super::palette::write_color;
use super::terminal::Terminal;

/// See [`Screen::answer`](crate::Screen::answer).
pub(super) fn answer(terminal: &Terminal, query: &Query, colors: &BTreeMap<ColorSlot, String>) -> Option<Vec<u8>> {
    let reply = match query {
        // A VT220 with colour. Claiming more would invite graphics that a snapshot cannot keep.
        Query::PrimaryAttributes => "\x1b[?62;22c".to_owned(),
        Query::SecondaryAttributes => "\x1b[>1;10;0c".to_owned(),
        Query::TertiaryAttributes => "\x1bP!|00000000\x1b\\".to_owned(),
        Query::Status => "\x1b[0n".to_owned(),
        Query::CursorPosition { private } => {
            let row = terminal.buffer.cursor.y - terminal.buffer.addressable_rows().start + 1;
            let column = terminal.buffer.cursor.x - terminal.buffer.addressable_columns().start + 1;
            format!("\x1b[{}{row};{column}R", marker(*private))
        }
        Query::Mode { private, number } => {
            let state = mode(terminal, *private, *number).map_or(0, |on| if on { 1 } else { 2 });
            format!("\x1b[{}{number};{state}$y", marker(*private))
        }
        Query::Version => {
            format!("\x1bP>|ptykeep {}\x1b\\", ptykeep_shared::version::of_build(env!("CARGO_PKG_VERSION")))
        }
        Query::KeyboardFlags => format!("\x1b[?{}u", terminal.keyboard().flags()),
        Query::ModifyOtherKeys => format!("\x1b[>4;{}m", terminal.settings.modify_other_keys),
        Query::TextAreaCells => format!("\x1b[8;{};{}t", terminal.buffer.rows(), terminal.buffer.cols()),
        Query::Colors { slots, bell } => {
            let mut replies = String::new();
            for &slot in slots {
                let value = terminal.palette.get(slot).or(colors.get(&slot));
                if let Some(value) = value.filter(|value| value.starts_with("rgb")) {
                    write_color(slot, value, if *bell { "\x07" } else { "\x1b\\" }, &mut replies).ok()?;
                }
            }
            replies
        }
        Query::Setting(name) => match setting(terminal, name) {
            Some(value) => format!("\x1bP1$r{value}\x1b\\"),
            None => "\x1bP0$r\x1b\\".to_owned(),
        },
        // Capabilities belong to the terminal that will attach. As in xterm, the first unknown name ends the list.
        Query::Capability(names) => {
            let name = names.iter().take_while(|byte| byte.is_ascii_hexdigit()).take(64);
            format!("\x1bP0+r{}\x1b\\", name.copied().map(char::from).collect::<String>())
        }
        Query::ProgramStatus => Query::PROGRAM_STATUS_REPLY.to_owned(),
        Query::Other => return None,
    };
    (!reply.is_empty()).then(|| reply.into_bytes())
}

fn marker(private: bool) -> &'static str {
    if private { "?" } else { "" }
}

fn mode(terminal: &Terminal, private: bool, number: u16) -> Option<bool> {
    match (private, number) {
        (false, 4) => Some(terminal.settings.insert),
        (false, 20) => Some(terminal.settings.newline),
        (false, _) => None,
        (true, 6) => Some(terminal.buffer.cursor.origin),
        (true, 47 | 1047 | 1049) => Some(terminal.buffer.covered.is_some()),
        // Synchronized output is harmless anywhere, and is never left pending here.
        (true, 2026) => Some(false),
        // These are replayed, but a program must not come to rely on them: the next terminal may lack them.
        (true, 1016 | 2027 | 2031) => None,
        (true, _) => terminal.settings.get(number),
    }
}

fn setting(terminal: &Terminal, name: &[u8]) -> Option<String> {
    match name {
        b"m" => {
            let mut params = String::new();
            terminal.buffer.cursor.pen.write_params(&mut params);
            Some(params + "m")
        }
        b"r" => Some(format!("{};{}r", terminal.buffer.margins.rows.start + 1, terminal.buffer.margins.rows.end)),
        b"s" => Some(format!("{};{}s", terminal.buffer.margins.columns.start + 1, terminal.buffer.margins.columns.end)),
        b" q" => Some(format!("{} q", terminal.settings.cursor_style)),
        _ => None,
    }
}
