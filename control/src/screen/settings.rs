//! The modes that a program can set, other than those saved with the cursor.

use std::fmt::{self, Write};

pub(super) const APPLICATION_CURSOR: u16 = 1;
pub(super) const AUTOWRAP: u16 = 7;
pub(super) const CURSOR_VISIBLE: u16 = 25;
pub(super) const APPLICATION_KEYPAD: u16 = 66;
pub(super) const FOCUS_REPORTS: u16 = 1004;
pub(super) const BRACKETED_PASTE: u16 = 2004;

/// The DEC modes that are simply on or off, in the order of replay.
/// Some terminals use the last mouse encoding that was set, so those go from worst to best.
const SWITCHES: [u16; 17] = [
    APPLICATION_CURSOR,
    5, // reverse video
    AUTOWRAP,
    12, // blinking cursor
    CURSOR_VISIBLE,
    APPLICATION_KEYPAD,
    FOCUS_REPORTS,
    1005, // mouse encodings: UTF-8, urxvt, SGR, SGR in pixels
    1015,
    1006,
    1016,
    1007, // the wheel sends arrow keys
    1034, // Meta sets the eighth bit
    BRACKETED_PASTE,
    2027, // grapheme clusters
    2031, // colour scheme reports
    2048, // size reports
];

/// The kinds of mouse tracking, of which one at most is on.
const MOUSE_TRACKING: [u16; 4] = [9, 1000, 1002, 1003];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Settings {
    /// Which of [`SWITCHES`] differ from their default.
    flipped: [bool; SWITCHES.len()],
    mouse_tracking: Option<u16>,
    /// IRM.
    pub insert: bool,
    /// LNM: a line feed also returns the carriage.
    pub newline: bool,
    /// DECSCUSR. Zero is the terminal's own.
    pub cursor_style: u16,
    pub modify_other_keys: u16,
}

impl Settings {
    /// A DEC mode's state, if it is kept here.
    pub fn get(&self, mode: u16) -> Option<bool> {
        match switch(mode) {
            Some(index) => Some(self.flipped[index] != on_by_default(mode)),
            None => MOUSE_TRACKING.contains(&mode).then_some(self.mouse_tracking == Some(mode)),
        }
    }

    pub fn is_on(&self, mode: u16) -> bool {
        self.get(mode) == Some(true)
    }

    pub fn set(&mut self, mode: u16, on: bool) {
        if let Some(index) = switch(mode) {
            self.flipped[index] = on != on_by_default(mode);
        } else if MOUSE_TRACKING.contains(&mode) {
            self.mouse_tracking = on.then_some(mode);
        }
    }

    /// Appends what takes a default terminal to these settings.
    pub fn write(&self, out: &mut String) -> fmt::Result {
        let flipped = SWITCHES.into_iter().zip(self.flipped).filter_map(|(mode, flipped)| flipped.then_some(mode));
        for mode in flipped.chain(self.mouse_tracking) {
            match mode {
                // More terminals know this form.
                APPLICATION_KEYPAD => out.push_str("\x1b="),
                _ => write!(out, "\x1b[?{mode}{}", if on_by_default(mode) { 'l' } else { 'h' })?,
            }
        }
        if self.insert {
            out.push_str("\x1b[4h");
        }
        if self.newline {
            out.push_str("\x1b[20h");
        }
        if self.cursor_style != 0 {
            write!(out, "\x1b[{} q", self.cursor_style)?;
        }
        if self.modify_other_keys != 0 {
            write!(out, "\x1b[>4;{}m", self.modify_other_keys)?;
        }
        Ok(())
    }
}

fn switch(mode: u16) -> Option<usize> {
    SWITCHES.iter().position(|&known| known == mode)
}

fn on_by_default(mode: u16) -> bool {
    matches!(mode, AUTOWRAP | CURSOR_VISIBLE)
}
