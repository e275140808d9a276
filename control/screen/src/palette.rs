//! The colours that the program has redefined.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use ptykeep_api::escape::ColorSlot;

/// The slots of OSC 10, 11 and 12.
const DYNAMIC: [ColorSlot; 3] = [ColorSlot::Foreground, ColorSlot::Background, ColorSlot::Cursor];
const MAX_NAME: usize = 32;

/// Each value is `rgb:rrrr/gggg/bbbb`, or a name that only a real terminal can look up.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Palette(BTreeMap<ColorSlot, String>);

impl Palette {
    pub fn get(&self, slot: ColorSlot) -> Option<&String> {
        self.0.get(&slot)
    }

    /// Obeys an OSC, if it sets or resets colours.
    pub fn obey(&mut self, command: u16, arguments: &[u8]) {
        let Ok(arguments) = str::from_utf8(arguments) else { return };
        let mut fields = arguments.split(';');
        match command {
            4 => {
                while let (Some(Ok(index)), Some(value)) = (fields.next().map(str::parse), fields.next()) {
                    self.set(ColorSlot::Palette(index), value);
                }
            }
            10..=12 => {
                let slots = &DYNAMIC[usize::from(command - 10)..];
                slots.iter().zip(fields).for_each(|(&slot, value)| self.set(slot, value));
            }
            104 if arguments.is_empty() => self.reset_indexed(),
            104 => {
                for index in fields.flat_map(str::parse) {
                    self.0.remove(&ColorSlot::Palette(index));
                }
            }
            110..=112 => drop(self.0.remove(&DYNAMIC[usize::from(command - 110)])),
            _ => {}
        }
    }

    pub fn reset_indexed(&mut self) {
        self.0.retain(|slot, _| DYNAMIC.contains(slot));
    }

    pub fn write(&self, out: &mut String) -> fmt::Result {
        self.0.iter().try_for_each(|(&slot, value)| write_color(slot, value, "\x1b\\", out))
    }

    fn set(&mut self, slot: ColorSlot, value: &str) {
        let is_name = (1..=MAX_NAME).contains(&value.len())
            && value.chars().all(|character| character.is_ascii_alphanumeric() || character == ' ');
        if let Some(value) = if is_name { Some(value.to_owned()) } else { rgb(value) } {
            self.0.insert(slot, value);
        }
    }
}

/// The same sequence sets a colour and reports it.
pub(super) fn write_color(slot: ColorSlot, value: &str, terminator: &str, out: &mut String) -> fmt::Result {
    match slot {
        ColorSlot::Foreground => write!(out, "\x1b]10;{value}{terminator}"),
        ColorSlot::Background => write!(out, "\x1b]11;{value}{terminator}"),
        ColorSlot::Cursor => write!(out, "\x1b]12;{value}{terminator}"),
        ColorSlot::Palette(index) => write!(out, "\x1b]4;{index};{value}{terminator}"),
    }
}

/// Scales `#rrggbb` or `rgb:rr/gg/bb`, with one to four digits a channel, to the form of a reply.
fn rgb(value: &str) -> Option<String> {
    let channels: Vec<&str> = match value.strip_prefix('#') {
        Some(digits) => {
            let length = digits.len() / 3;
            vec![digits.get(..length)?, digits.get(length..2 * length)?, digits.get(2 * length..)?]
        }
        None => value.strip_prefix("rgb:")?.split('/').collect(),
    };
    let scale = |digits: &str| {
        let max = (digits.len() <= 4).then(|| (1 << (4 * digits.len())) - 1)?;
        Some(u32::from_str_radix(digits, 16).ok()? * 0xffff / max)
    };
    let [r, g, b] = channels[..] else { return None };
    Some(format!("rgb:{:04x}/{:04x}/{:04x}", scale(r)?, scale(g)?, scale(b)?))
}
