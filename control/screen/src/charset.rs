//! The character sets that stand in for ASCII, such as line drawing.

use alacritty_terminal::vte::ansi::StandardCharset;

/// The byte after ESC that designates each of G0 to G3.
const DESIGNATORS: [char; 4] = ['(', ')', '*', '+'];
/// What puts each of them in use: SI, SO, LS2 and LS3.
const LOCKING_SHIFTS: [&str; 4] = ["\x0f", "\x0e", "\x1bn", "\x1bo"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Charset {
    #[default]
    Ascii,
    LineDrawing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Charsets {
    /// G0 to G3.
    slots: [Charset; 4],
    /// The slot in use.
    pub shift: u8,
}

impl Charsets {
    /// Obeys `ESC designator name`. National sets are taken for ASCII, as by xterm in UTF-8.
    pub fn designate(&mut self, designator: u8, name: u8) {
        if let Some(slot) = DESIGNATORS.iter().position(|&known| known == char::from(designator)) {
            self.slots[slot] = match name {
                b'0' => Charset::LineDrawing,
                _ => Charset::Ascii,
            };
        }
    }

    pub fn is_ascii(&self) -> bool {
        self.slots[usize::from(self.shift)] == Charset::Ascii
    }

    /// What a character stands for in the set that `slot` holds.
    pub fn map(&self, slot: u8, character: char) -> char {
        match self.slots[usize::from(slot)] {
            Charset::LineDrawing => StandardCharset::SpecialCharacterAndLineDrawing.map(character),
            Charset::Ascii => character,
        }
    }

    /// Appends what takes a terminal from `old` to these.
    pub fn write_change(&self, old: &Charsets, out: &mut String) {
        for (slot, designator) in DESIGNATORS.into_iter().enumerate() {
            if self.slots[slot] != old.slots[slot] {
                let name: char = match self.slots[slot] {
                    Charset::Ascii => 'B',
                    Charset::LineDrawing => '0',
                };
                out.extend(['\x1b', designator, name]);
            }
        }
        if self.shift != old.shift {
            out.push_str(LOCKING_SHIFTS[usize::from(self.shift)]);
        }
    }
}
