//! The modes that a program can set, other than those saved with the cursor.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

pub(super) const APPLICATION_CURSOR: u16 = 1;
pub(super) const AUTOWRAP: u16 = 7;
pub(super) const CURSOR_VISIBLE: u16 = 25;
/// A move to the left goes on in the row above, if that wraps into this one.
pub(super) const REVERSE_WRAP: u16 = 45;
pub(super) const APPLICATION_KEYPAD: u16 = 66;
/// DECLRMM: `CSI s` sets the left and right margins.
pub(super) const SIDE_MARGINS: u16 = 69;
pub(super) const REVERSE_WRAP_ANYWHERE: u16 = 1045;
pub(super) const FOCUS_REPORTS: u16 = 1004;
pub(super) const SIZE_REPORTS: u16 = 2048;
pub(super) const BRACKETED_PASTE: u16 = 2004;
pub(super) const GRAPHEME_CLUSTERS: u16 = 2027;

/// The DEC modes that are simply on or off, in the order of replay.
const SWITCHES: [u16; 17] = [
    APPLICATION_CURSOR,
    5, // reverse video
    AUTOWRAP,
    12, // blinking cursor
    CURSOR_VISIBLE,
    REVERSE_WRAP,
    APPLICATION_KEYPAD,
    67, // Backspace sends BS
    SIDE_MARGINS,
    FOCUS_REPORTS,
    1007, // the wheel sends arrow keys
    1034, // Meta sets the eighth bit
    REVERSE_WRAP_ANYWHERE,
    BRACKETED_PASTE,
    GRAPHEME_CLUSTERS,
    2031, // colour scheme reports
    SIZE_REPORTS,
];

/// The kinds of mouse tracking, of which one at most is on.
const MOUSE_TRACKING: [u16; 4] = [9, 1000, 1002, 1003];
/// UTF-8, SGR, urxvt, and SGR in pixels.
const MOUSE_ENCODINGS: [u16; 4] = [1005, 1006, 1015, 1016];

#[derive(Debug, Default, PartialEq)]
pub(super) struct Settings {
    /// Which of [`SWITCHES`] differ from their default.
    flipped: [bool; SWITCHES.len()],
    mouse_tracking: Option<u16>,
    /// In the order in which they were set. The last counts, but a terminal that lacks it uses an earlier one.
    mouse_encodings: Vec<u16>,
    /// The modes that differed from their default when XTSAVE last saved them.
    saved: BTreeSet<u16>,
    /// IRM.
    pub insert: bool,
    /// LNM: a line feed also returns the carriage.
    pub newline: bool,
    /// DECSACE: attributes are changed in a rectangle, and not in the text from one corner to the other.
    pub exact_rectangles: bool,
    /// DECSCUSR. Zero is the terminal's own.
    pub cursor_style: u16,
    pub modify_other_keys: u16,
}

impl Settings {
    /// A DEC mode's state, if it is kept here.
    #[inline]
    pub fn get(&self, mode: u16) -> Option<bool> {
        match switch(mode) {
            Some(index) => Some(self.flipped[index] != on_by_default(mode)),
            None if MOUSE_ENCODINGS.contains(&mode) => Some(self.mouse_encodings.last() == Some(&mode)),
            None => MOUSE_TRACKING.contains(&mode).then_some(self.mouse_tracking == Some(mode)),
        }
    }

    #[inline]
    pub fn is_on(&self, mode: u16) -> bool {
        self.get(mode) == Some(true)
    }

    pub fn set(&mut self, mode: u16, on: bool) {
        if let Some(index) = switch(mode) {
            self.flipped[index] = on != on_by_default(mode);
        } else if MOUSE_TRACKING.contains(&mode) {
            self.mouse_tracking = on.then_some(mode);
        } else if MOUSE_ENCODINGS.contains(&mode) {
            if !on && self.is_on(mode) {
                self.mouse_encodings.clear();
            }
            self.mouse_encodings.retain(|&earlier| earlier != mode);
            self.mouse_encodings.extend(on.then_some(mode));
        }
    }

    /// DECSTR's part.
    pub fn soft_reset(&mut self) {
        (self.insert, self.cursor_style, self.modify_other_keys) = (false, 0, 0);
        let keys = [APPLICATION_CURSOR, APPLICATION_KEYPAD];
        let wrapping = [AUTOWRAP, REVERSE_WRAP, REVERSE_WRAP_ANYWHERE, SIDE_MARGINS];
        for mode in keys.into_iter().chain(wrapping).chain([CURSOR_VISIBLE]) {
            self.set(mode, on_by_default(mode));
        }
    }

    /// XTSAVE.
    pub fn save(&mut self, mode: u16) {
        if self.get(mode) == Some(!on_by_default(mode)) {
            self.saved.insert(mode);
        } else {
            self.saved.remove(&mode);
        }
    }

    /// What XTRESTORE sets a mode to, if it is kept here.
    pub fn saved(&self, mode: u16) -> Option<bool> {
        self.get(mode).map(|_| self.saved.contains(&mode) != on_by_default(mode))
    }

    /// Appends what takes a default terminal to these settings.
    pub fn write(&self, out: &mut String) -> fmt::Result {
        for &mode in &self.saved {
            let (flip, back) = if on_by_default(mode) { ('l', 'h') } else { ('h', 'l') };
            write!(out, "\x1b[?{mode}{flip}\x1b[?{mode}s\x1b[?{mode}{back}")?;
        }
        let flipped = SWITCHES.into_iter().zip(self.flipped).filter_map(|(mode, flipped)| flipped.then_some(mode));
        for mode in flipped.chain(self.mouse_encodings.iter().copied()).chain(self.mouse_tracking) {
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
        if self.exact_rectangles {
            out.push_str("\x1b[2*x");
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

#[inline]
fn switch(mode: u16) -> Option<usize> {
    SWITCHES.iter().position(|&known| known == mode)
}

fn on_by_default(mode: u16) -> bool {
    matches!(mode, AUTOWRAP | CURSOR_VISIBLE)
}
