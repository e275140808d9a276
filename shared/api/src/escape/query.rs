//! Sequences that make a terminal type something back.

use serde::{Deserialize, Serialize};

use super::string::{apc_body, dcs_body};
use super::{BEL, Csi, ESC, osc_body};

/// A colour that a program can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ColorSlot {
    /// The default text colour: OSC 10.
    Foreground,
    /// The default background: OSC 11.
    Background,
    /// The cursor's colour: OSC 12.
    Cursor,
    /// One of the 256 indexed colours: OSC 4.
    Palette(u8),
}

/// A program's question to its terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Query {
    /// DA1: `CSI c`, or `ESC Z`.
    PrimaryAttributes,
    /// DA2: `CSI > c`.
    SecondaryAttributes,
    /// DA3: `CSI = c`.
    TertiaryAttributes,
    /// DSR: `CSI 5 n`.
    Status,
    /// CPR: `CSI 6 n`.
    CursorPosition {
        /// It was asked as `CSI ? 6 n`.
        private: bool,
    },
    /// DECRQM: `CSI number $ p`.
    Mode {
        /// It is a DEC mode, asked with `?`.
        private: bool,
        /// The mode's number.
        number: u16,
    },
    /// XTVERSION: `CSI > q`.
    Version,
    /// The kitty keyboard flags: `CSI ? u`.
    KeyboardFlags,
    /// XTQMODKEYS: `CSI ? 4 m`.
    ModifyOtherKeys,
    /// The size in cells: `CSI 18 t`.
    TextAreaCells,
    /// OSC 4, 10, 11 or 12 with `?` for a value. Each slot gets a reply of its own.
    Colors {
        /// In the order asked, and never empty.
        slots: Vec<ColorSlot>,
        /// It ended with BEL, not ST, and so should the replies.
        bell: bool,
    },
    /// DECRQSS, with the setting's name: `DCS $ q name ST`.
    Setting(Vec<u8>),
    /// XTGETTCAP, with the names as sent, in hex and separated by `;`: `DCS + q names ST`.
    Capability(Vec<u8>),
    /// Whether OSC 7501 status reports are read: `OSC 7501 ; ?`. They are, whatever the terminal.
    ProgramStatus,
    /// One that only a real terminal can answer, such as for its clipboard, pixel sizes or graphics.
    Other,
}

impl Query {
    /// The reply to [`Query::ProgramStatus`].
    pub const PROGRAM_STATUS_REPLY: &str = "\x1b]7501;?\x1b\\";

    /// The query that one whole sequence is, if any.
    #[inline]
    pub fn parse(sequence: &[u8]) -> Option<Query> {
        match sequence {
            // Colours and cursor movements, which are most of a flood, are turned away without being parsed.
            [ESC, b'[', b'?', .., b'm' | b'g' | b'S']
            | [ESC, b'[', .., b'c' | b'n' | b'p' | b'q' | b't'..=b'y' | b'|' | b'R'] => csi_query(sequence),
            [ESC, b']', ..] => osc_query(sequence),
            [ESC, b'P', ..] => dcs_query(sequence),
            [ESC, b'_', ..] => graphics_query(sequence),
            [ESC, b'Z'] => Some(Query::PrimaryAttributes),
            _ => None,
        }
    }
}

fn csi_query(sequence: &[u8]) -> Option<Query> {
    let csi = Csi::parse(sequence)?;
    let private = csi.private.is_some();
    Some(match (csi.private, csi.param(0), csi.intermediates(), csi.final_byte) {
        (None, 0, b"", b'c') => Query::PrimaryAttributes,
        (Some(b'>'), 0, b"", b'c') => Query::SecondaryAttributes,
        (Some(b'='), 0, b"", b'c') => Query::TertiaryAttributes,
        (None, 5, b"", b'n') => Query::Status,
        (None | Some(b'?'), 6, b"", b'n') => Query::CursorPosition { private },
        (None | Some(b'?'), number, b"$", b'p') => Query::Mode { private, number },
        (Some(b'>'), 0, b"", b'q') => Query::Version,
        (Some(b'?'), 0, b"", b'u') => Query::KeyboardFlags,
        (Some(b'?'), 4, b"", b'm') => Query::ModifyOtherKeys,
        (None, 18, b"", b't') => Query::TextAreaCells,
        // The window's state, place, sizes and titles.
        (None, 11 | 13..=16 | 19..=21, b"", b't')
        // Device status (also the colour scheme), key options and graphics limits.
        | (Some(b'?'), _, b"", b'n' | b'm' | b'g' | b'S')
        // DECREQTPARM, DECRQPSR, DECRQTSR, DECRQUPSS, DECRQDE, DECRQCRA, DECRQLP, XTREPORTSGR and XTREPORTCOLORS.
        | (None, 0 | 1, b"", b'x')
        | (None, _, b"$", b'w' | b'u')
        | (None, _, b"&", b'u')
        | (None, _, b"\"", b'v')
        | (None, _, b"*", b'y')
        | (None, _, b"'" | b"#", b'|')
        | (None, _, b"#", b'R') => Query::Other,
        _ => return None,
    })
}

fn osc_query(sequence: &[u8]) -> Option<Query> {
    let mut fields = osc_body(sequence)?.split(|&byte| byte == b';');
    let command: u16 = number(fields.next()?)?;
    let mut slots = Vec::new();
    let asks = match command {
        4 => {
            while let (Some(index), Some(value)) = (fields.next(), fields.next()) {
                if value == b"?" {
                    slots.push(number(index).map(ColorSlot::Palette));
                }
            }
            !slots.is_empty()
        }
        // Each further value is for the next command: `10;?;?` asks for 10 and 11.
        10..=19 => {
            let known = [ColorSlot::Foreground, ColorSlot::Background, ColorSlot::Cursor];
            let asked = (usize::from(command - 10)..10).zip(fields).filter(|(_, value)| value == b"?");
            slots.extend(asked.map(|(index, _)| known.get(index).copied()));
            !slots.is_empty()
        }
        // Special colours and the clipboard; the pointer's shape and the font; xterm's permitted features.
        5 | 52 => fields.any(|field| field == b"?"),
        22 | 50 => fields.next()?.starts_with(b"?"),
        60..=62 => true,
        // kitty's colours and notifications, and iTerm2's reports.
        21 => fields.any(|field| field.ends_with(b"=?")),
        99 => fields.next()?.split(|&byte| byte == b':').any(|key| matches!(key, b"p=?" | b"p=alive")),
        1337 => fields.next().is_some_and(|field| field.starts_with(b"Report") || field == b"Capabilities"),
        7501 => return fields.eq([b"?"]).then_some(Query::ProgramStatus),
        _ => false,
    };
    asks.then(|| match slots.into_iter().collect::<Option<Vec<_>>>() {
        Some(slots) if !slots.is_empty() => Query::Colors { slots, bell: sequence.ends_with(&[BEL]) },
        _ => Query::Other,
    })
}

fn dcs_query(sequence: &[u8]) -> Option<Query> {
    match dcs_body(sequence)? {
        [b'$', b'q', name @ ..] => Some(Query::Setting(name.to_vec())),
        [b'+', b'q', names @ ..] => Some(Query::Capability(names.to_vec())),
        [b'+', b'Q', ..] => Some(Query::Other),
        _ => None,
    }
}

/// kitty's test for graphics support. Commands that draw may be acknowledged too, but every viewer needs those.
fn graphics_query(sequence: &[u8]) -> Option<Query> {
    let keys = apc_body(sequence)?.strip_prefix(b"G")?.split(|&byte| byte == b';').next()?;
    keys.split(|&byte| byte == b',').any(|key| key == b"a=q").then_some(Query::Other)
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(after_escape: &str) -> Option<Query> {
        Query::parse(format!("\x1b{after_escape}").as_bytes())
    }

    #[test]
    fn queries_are_told_apart() {
        for (sequence, query) in [
            ("[c", Query::PrimaryAttributes),
            ("Z", Query::PrimaryAttributes),
            ("[>0c", Query::SecondaryAttributes),
            ("[=c", Query::TertiaryAttributes),
            ("[5n", Query::Status),
            ("[6n", Query::CursorPosition { private: false }),
            ("[?6n", Query::CursorPosition { private: true }),
            ("[?2026$p", Query::Mode { private: true, number: 2026 }),
            ("[>q", Query::Version),
            ("[?u", Query::KeyboardFlags),
            ("[?4m", Query::ModifyOtherKeys),
            ("[18t", Query::TextAreaCells),
            ("]7501;?\x07", Query::ProgramStatus),
            ("P$q q\x1b\\", Query::Setting(b" q".to_vec())),
            ("P+q544e;436f\x1b\\", Query::Capability(b"544e;436f".to_vec())),
        ] {
            assert_eq!(parse(sequence), Some(query), "{sequence:?}");
        }
    }

    #[test]
    fn a_colour_query_lists_the_slots_it_asks_for() {
        use ColorSlot::*;
        let colors = |slots: &[ColorSlot], bell| Some(Query::Colors { slots: slots.to_vec(), bell });
        assert_eq!(parse("]10;?;?\x07"), colors(&[Foreground, Background], true));
        assert_eq!(parse("]11;red;?\x1b\\"), colors(&[Cursor], false));
        assert_eq!(parse("]4;1;?;2;red;255;?\x07"), colors(&[Palette(1), Palette(255)], true));
    }

    #[test]
    fn what_only_a_real_terminal_knows_is_still_a_query() {
        for sequence in ["]52;c;?\x07", "]17;?\x07", "]4;256;?\x07", "[14t", "[?996n", "[?1;1S", "_Gi=1,a=q;AA\x1b\\"] {
            assert_eq!(parse(sequence), Some(Query::Other), "{sequence:?}");
        }
    }

    #[test]
    fn commands_and_echoed_replies_are_not_queries() {
        let csi =
            ["[4m", "[>4;2m", "[>1u", "[u", "[2 q", "[!p", "[22;0t", "[2S", "[?62;4c", "[>1;10;0c", "[?1u", "[0n"];
        let strings = ["]0;?\x07", "]11;red\x07", "]52;c;aGk=\x07", "]8;;http://a/?\x07", "_Ga=T;a=q\x1b\\"];
        for sequence in csi.into_iter().chain(strings) {
            assert_eq!(parse(sequence), None, "{sequence:?}");
        }
    }
}
