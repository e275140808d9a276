//! Keys by their tmux names, and the bytes that a terminal sends for them.

use std::fmt;
use std::str::FromStr;

use crate::escape::Csi;

// Modifier bits as xterm and kitty number them. Both send their sum plus one.
const SHIFT: u16 = 1;
const ALT: u16 = 2;
const CTRL: u16 = 4;
const LOCKS: u16 = 64 | 128;

// The kitty keyboard flags.
const DISAMBIGUATE: u8 = 1;
const ALTERNATE_KEYS: u8 = 4;
const ALL_KEYS: u8 = 8;
const WITH_TEXT: u8 = 16;

/// A key with its modifiers, such as `Enter`, `C-c`, `M-x` or `S-Up`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    code: Code,
    modifiers: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Code {
    /// Never an ASCII capital, which is its small letter with `SHIFT`.
    Char(char),
    /// A key that sends this control byte.
    Control(u8),
    /// A key that sends `CSI letter`, or `SS3 letter` in application mode.
    Cursor(char),
    /// F1 to F4, which send `SS3 letter`.
    Function(char),
    /// A key that sends `CSI number ~`.
    Tilde(u8),
}

/// Each key's names. The first is the one that is printed.
const NAMES: &[(&[&str], Code)] = &[
    (&["Space"], Code::Char(' ')),
    (&["Enter", "Return"], Code::Control(b'\r')),
    (&["Tab"], Code::Control(b'\t')),
    (&["Escape", "Esc"], Code::Control(0x1b)),
    (&["BSpace", "Backspace"], Code::Control(0x7f)),
    (&["Up"], Code::Cursor('A')),
    (&["Down"], Code::Cursor('B')),
    (&["Right"], Code::Cursor('C')),
    (&["Left"], Code::Cursor('D')),
    (&["End"], Code::Cursor('F')),
    (&["Home"], Code::Cursor('H')),
    (&["Insert", "IC"], Code::Tilde(2)),
    (&["Delete", "DC"], Code::Tilde(3)),
    (&["PageUp", "PgUp", "PPage"], Code::Tilde(5)),
    (&["PageDown", "PgDn", "NPage"], Code::Tilde(6)),
    (&["F1"], Code::Function('P')),
    (&["F2"], Code::Function('Q')),
    (&["F3"], Code::Function('R')),
    (&["F4"], Code::Function('S')),
    (&["F5"], Code::Tilde(15)),
    (&["F6"], Code::Tilde(17)),
    (&["F7"], Code::Tilde(18)),
    (&["F8"], Code::Tilde(19)),
    (&["F9"], Code::Tilde(20)),
    (&["F10"], Code::Tilde(21)),
    (&["F11"], Code::Tilde(23)),
    (&["F12"], Code::Tilde(24)),
];

/// The modes of a terminal that change what its keys send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyModes {
    /// DECCKM: the cursor keys send `SS3` instead of `CSI`.
    pub application_cursor: bool,
    /// The kitty keyboard flags in force.
    pub kitty_flags: u8,
}

/// A name that is no key.
#[derive(Debug, thiserror::Error)]
#[error("unknown key {0:?}: give one character or a name such as Enter, Up or F5, after any of C-, M- and S-")]
pub struct BadKey(String);

impl Key {
    /// What a terminal in these modes sends when the key is pressed.
    pub fn encode(&self, modes: KeyModes) -> Vec<u8> {
        let kitty = modes.kitty_flags & (DISAMBIGUATE | ALL_KEYS) != 0;
        let all_keys = modes.kitty_flags & ALL_KEYS != 0;
        let plain = self.modifiers == 0;
        let modifiers = if plain { String::new() } else { format!(";{}", self.modifiers + 1) };
        let text = match self.code {
            Code::Char(char) if all_keys || kitty && self.modifiers & (CTRL | ALT) != 0 => {
                self.kitty_char(char, modes.kitty_flags)
            }
            // Plain Enter, Tab and Backspace stay as they are, so that `reset` can be typed after a crash.
            Code::Control(byte) if all_keys || kitty && (!plain || byte == 0x1b) => format!("\x1b[{byte}{modifiers}u"),
            Code::Char(char) => self.with_alt(match control_byte(char) {
                Some(byte) if self.has(CTRL) => char::from(byte),
                _ => self.shifted(char),
            }),
            Code::Control(b'\t') if self.has(SHIFT) => self.with_alt("\x1b[Z"),
            Code::Control(0x7f) if self.has(CTRL) => self.with_alt('\x08'),
            Code::Control(byte) => self.with_alt(char::from(byte)),
            // kitty moved F3, whose old form looks like a cursor report.
            Code::Function('R') if kitty => format!("\x1b[13{modifiers}~"),
            Code::Cursor(letter) | Code::Function(letter) if !plain => format!("\x1b[1{modifiers}{letter}"),
            Code::Cursor(letter) if modes.application_cursor && !kitty => format!("\x1bO{letter}"),
            Code::Function(letter) if !kitty => format!("\x1bO{letter}"),
            Code::Cursor(letter) | Code::Function(letter) => format!("\x1b[{letter}"),
            Code::Tilde(number) => format!("\x1b[{number}{modifiers}~"),
        };
        text.into_bytes()
    }

    /// The same key with Alt.
    pub fn and_alt(self) -> Key {
        Key { modifiers: self.modifiers | ALT, ..self }
    }

    /// Whether it can be the detach key: `C-` and a character, sending one control byte that
    /// Enter, Tab, Backspace and Escape do not send.
    pub fn can_detach(&self) -> bool {
        let Code::Char(char) = self.code else { return false };
        self.modifiers == CTRL && control_byte(char).is_some_and(|byte| !b"\x08\t\n\r\x1b\x7f".contains(&byte))
    }

    /// Whether `report` is a press or repeat of this character key, in kitty or modifyOtherKeys form.
    pub fn is_reported_by(&self, report: &Csi<'_>) -> bool {
        let Code::Char(char) = self.code else { return false };
        let (code, shifted, on_us_layout) = match (report.private, report.intermediates(), report.final_byte) {
            (None, b"", b'u') if report.subparam(1, 1) != 3 => {
                (report.param(0), report.subparam(0, 1), report.subparam(0, 2))
            }
            (None, b"", b'~') if report.param(0) == 27 => (report.param(2), 0, 0),
            _ => return false,
        };
        // As for control bytes, a key of a non-Latin layout counts as the Latin key in its place.
        let code = if code > 0x7f && on_us_layout != 0 { on_us_layout } else { code };
        let is = |code: u16| char::from_u32(code.into()).is_some_and(|other| other.eq_ignore_ascii_case(&char));
        let modifiers = report.param(1).saturating_sub(1) & !LOCKS;
        if modifiers == self.modifiers {
            return is(code);
        }
        // A symbol such as `^` is typed with a Shift that its name does not mention.
        let us_pair = matches!((u8::try_from(code), char), (Ok(b'2'), '@') | (Ok(b'6'), '^') | (Ok(b'-'), '_'));
        let already_shifted = report.final_byte == b'~' && is(code);
        modifiers == self.modifiers | SHIFT
            && char.is_ascii_punctuation()
            && (is(shifted) || us_pair || already_shifted)
    }

    fn has(&self, modifier: u16) -> bool {
        self.modifiers & modifier != 0
    }

    fn shifted(&self, char: char) -> char {
        if self.has(SHIFT) { char.to_ascii_uppercase() } else { char }
    }

    fn with_alt(&self, sent: impl fmt::Display) -> String {
        format!("{}{sent}", if self.has(ALT) { "\x1b" } else { "" })
    }

    fn kitty_char(&self, char: char, flags: u8) -> String {
        let (code, shifted) = (u32::from(char), u32::from(self.shifted(char)));
        let alternate = flags & ALTERNATE_KEYS != 0 && shifted != code;
        let key = if alternate { format!("{code}:{shifted}") } else { code.to_string() };
        match self.modifiers {
            0 | SHIFT if flags & WITH_TEXT != 0 => format!("\x1b[{key};{};{shifted}u", self.modifiers + 1),
            0 => format!("\x1b[{key}u"),
            modifiers => format!("\x1b[{key};{}u", modifiers + 1),
        }
    }
}

/// The byte that xterm sends for Ctrl and this character.
fn control_byte(char: char) -> Option<u8> {
    Some(match u8::try_from(char).ok()? {
        byte @ (b'@'..=b'_' | b'a'..=b'z') => byte & 0x1f,
        b' ' | b'2' => 0,
        byte @ b'3'..=b'7' => byte - b'3' + 0x1b,
        b'/' => 0x1f,
        b'8' | b'?' => 0x7f,
        _ => return None,
    })
}

impl FromStr for Key {
    type Err = BadKey;

    fn from_str(text: &str) -> Result<Key, BadKey> {
        let (mut name, mut modifiers) = (text, 0);
        while let Some((word, rest)) = name.split_once(['-', '+']).filter(|(_, rest)| !rest.is_empty()) {
            modifiers |= match word.to_ascii_lowercase().as_str() {
                "c" | "ctrl" | "control" => CTRL,
                "m" | "alt" | "meta" => ALT,
                "s" | "shift" => SHIFT,
                _ => break,
            };
            name = rest;
        }
        if let [b'^', _] = name.as_bytes() {
            (name, modifiers) = (&name[1..], modifiers | CTRL);
        }
        if name.eq_ignore_ascii_case("BTab") {
            (name, modifiers) = ("Tab", modifiers | SHIFT);
        }
        let code = match name.parse::<char>() {
            Ok(char) if !char.is_control() => {
                // `C-C` is the usual way to write `C-c`, and means no Shift.
                if char.is_ascii_uppercase() && modifiers & CTRL == 0 {
                    modifiers |= SHIFT;
                }
                Code::Char(char.to_ascii_lowercase())
            }
            _ => {
                let named = NAMES.iter().find(|(names, _)| names.iter().any(|known| known.eq_ignore_ascii_case(name)));
                named.ok_or_else(|| BadKey(text.to_owned()))?.1
            }
        };
        Ok(Key { code, modifiers })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let capital = matches!(self.code, Code::Char('a'..='z')) && self.has(SHIFT) && !self.has(CTRL);
        for (shown, prefix) in [(self.has(CTRL), "C-"), (self.has(ALT), "M-"), (self.has(SHIFT) && !capital, "S-")] {
            if shown {
                f.write_str(prefix)?;
            }
        }
        match (NAMES.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((names, _)), _) => f.write_str(names[0]),
            (None, Code::Char(char)) => write!(f, "{}", if capital { self.shifted(char) } else { char }),
            (None, _) => unreachable!("keys other than characters come from NAMES"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> Key {
        name.parse().unwrap()
    }

    #[track_caller]
    fn assert_sends(application_cursor: bool, kitty_flags: u8, cases: &[(&str, &str)]) {
        for (name, sent) in cases {
            let bytes = key(name).encode(KeyModes { application_cursor, kitty_flags });
            assert_eq!(str::from_utf8(&bytes).unwrap(), *sent, "{name}");
        }
    }

    #[test]
    fn names_print_in_one_form_that_parses_back() {
        let aliases = [("^C", "C-c"), ("esc", "Escape"), ("BTab", "S-Tab"), ("S-a", "A"), ("m-c-PgUp", "C-M-PageUp")];
        let canonical = ["C-\\", "M--", "M-X", "C-S-a", "C-Space", "F12", "é", "^", "C-^"].map(|name| (name, name));
        for (name, printed) in aliases.into_iter().chain(canonical) {
            assert_eq!(key(name).to_string(), printed);
            assert_eq!(key(printed), key(name));
        }
    }

    #[test]
    fn an_unknown_name_is_named_in_the_error() {
        for name in ["", "C-", "C-Entr", "F13", "hello", "\n"] {
            assert!(name.parse::<Key>().unwrap_err().to_string().contains(&format!("{name:?}")));
        }
    }

    #[test]
    fn keys_are_sent_as_xterm_sends_them() {
        assert_sends(false, 0, &[("Enter", "\r"), ("C-c", "\x03"), ("C-Space", "\0"), ("M-X", "\x1bX"), ("é", "é")]);
        assert_sends(false, 0, &[("Up", "\x1b[A"), ("BTab", "\x1b[Z"), ("F1", "\x1bOP"), ("C-F5", "\x1b[15;5~")]);
        assert_sends(true, 0, &[("Up", "\x1bOA"), ("S-Up", "\x1b[1;2A"), ("Delete", "\x1b[3~")]);
    }

    #[test]
    fn kitty_flags_choose_which_keys_are_escaped() {
        assert_sends(true, 1, &[("A", "A"), ("Enter", "\r"), ("Up", "\x1b[A"), ("F3", "\x1b[13~")]);
        assert_sends(false, 1, &[("C-c", "\x1b[99;5u"), ("Escape", "\x1b[27u"), ("S-Enter", "\x1b[13;2u")]);
        assert_sends(false, 8, &[("a", "\x1b[97u"), ("Enter", "\x1b[13u")]);
        assert_sends(false, 31, &[("A", "\x1b[97:65;2;65u")]);
    }

    #[test]
    fn only_an_unshared_control_byte_can_detach() {
        for name in ["C-\\", "C-]", "C-q", "C-Space"] {
            assert!(key(name).can_detach(), "{name}");
        }
        for name in ["q", "C-[", "C-m", "C-i", "C-1", "C-M-q", "F5", "Enter"] {
            assert!(!key(name).can_detach(), "{name}");
        }
    }

    #[test]
    fn a_report_matches_whatever_the_locks_and_the_layout() {
        let reports =
            |name, report| key(name).is_reported_by(&Csi::parse(format!("\x1b[{report}").as_bytes()).unwrap());
        for report in ["92;5u", "92;197u", "92;5:1u", "92:124;5:2u", "1105::92;5u", "55:92;6u", "27;5;92~"] {
            assert!(reports("C-\\", report), "{report}");
        }
        for report in ["92u", "92;5:3u", "92;7u", "92;6u", "92:124;6u", "93::92;5u", "?92;5u", "27;3;92~", "92;5~"] {
            assert!(!reports("C-\\", report), "{report}");
        }
        assert!(reports("C-^", "54;6u") && reports("C-^", "27;6;94~") && reports("C-q", "27;5;81~"));
    }
}
