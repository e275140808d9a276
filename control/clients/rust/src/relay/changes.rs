//! What a program has changed in the terminal, and how to undo it.
//!
//! The terminal is taken to have begun in its default modes, as a shell leaves it for a command.

use ptykeep_api::escape::{Csi, osc_body};
use ptykeep_shared::size::Size;

use super::decorations::Decorations;
use super::edit::Edit;

/// The DEC modes that are undone by setting them back, each with its default.
const PRIVATE_MODES: [(u16, bool); 28] = [
    (2026, false), // synchronized output
    (1, false),    // application cursor keys
    (5, false),    // reverse video
    (7, true),     // wrap
    (8, true),     // key repeat
    (12, false),   // blinking cursor
    (25, true),    // visible cursor
    (45, false),   // reverse wrap
    (66, false),   // application keypad
    (67, false),   // Backspace sends BS
    (9, false),    // from here to 1016, the mouse and focus
    (1000, false),
    (1001, false),
    (1002, false),
    (1003, false),
    (1004, false),
    (1005, false),
    (1006, false),
    (1007, false),
    (1015, false),
    (1016, false),
    (1045, false), // reverse wrap from any row
    (2004, false), // bracketed paste
    (2027, false), // grapheme clusters
    (2031, false), // colour scheme reports
    (2048, false), // resize reports
    (7727, false), // application Escape key
    (9001, false), // Windows key events
];

/// The depth of xterm's stack of pens.
const MAX_PENS: usize = 10;

#[derive(Debug, Default)]
pub(super) struct Changes {
    /// Which of `PRIVATE_MODES` may differ from their defaults.
    private_modes: [bool; PRIVATE_MODES.len()],
    /// The mode by which the alternate screen was entered, while it is shown.
    alternate: Option<u16>,
    /// kitty keeps these apart for the main screen (0) and the alternate one (1).
    keyboards: [Keyboard; 2],
    scroll_region: bool,
    side_margins: bool,
    insert: bool,
    newline_mode: bool,
    keypad: bool,
    modify_other_keys: bool,
    cursor_style: bool,
    tab_stops: bool,
    exact_rectangles: bool,
    /// How many pens XTPUSHSGR has pushed.
    pens: usize,
    // Restoring a saved cursor brings these back, so once changed they stay so.
    origin: bool,
    rendition: bool,
    protection: bool,
    charsets: bool,
    /// The main screen's cursor may be on a line that has text.
    line_in_use: bool,
    decorations: Decorations,
}

/// One screen's stack of kitty keyboard flags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Keyboard {
    pushed: u16,
    /// Flags were set with nothing pushed.
    base_changed: bool,
}

impl Changes {
    /// Looks for SO, which switches charsets. One search of a whole chunk is cheaper than one for each run of text.
    pub(super) fn note_shifts(&mut self, chunk: &[u8]) {
        self.charsets = self.charsets || memchr::memchr(0x0e, chunk).is_some();
    }

    #[inline]
    pub(super) fn note_text(&mut self, text: &[u8]) {
        if self.alternate.is_none()
            && let Some(&last) = text.iter().rfind(|&&byte| byte >= b' ' || byte == b'\n')
        {
            self.line_in_use = last != b'\n';
        }
    }

    /// A line feed follows, so where the text ends does not matter.
    pub(super) fn note_styled(&mut self) {
        self.rendition = true;
    }

    #[inline]
    pub(super) fn note_sequence(&mut self, sequence: &[u8]) -> Edit {
        // The first arms take what floods are made of, without parsing it.
        match sequence {
            [_, b'[', b'm'] | [_, b'[', b'0', b'm'] | [_, b'[', .., b'C' | b'D' | b'G' | b'J' | b'K' | b'X'] => {}
            [_, b'[', b'0'..=b';', .., b'm'] => self.rendition = true,
            [_, b'[', .., b'A' | b'F' | b'H' | b'd' | b'f'] => self.line_in_use |= self.alternate.is_none(),
            _ => return self.note_rare_sequence(sequence),
        }
        Edit::Keep
    }

    fn note_rare_sequence(&mut self, sequence: &[u8]) -> Edit {
        if let Some(csi) = Csi::parse(sequence) {
            return self.note_csi(&csi);
        }
        if let Some(body) = osc_body(sequence) {
            return self.decorations.note_osc(body);
        }
        match sequence[1..] {
            [b'='] => self.keypad = true,
            [b'>'] => self.keypad = false,
            [b'H'] => self.tab_stops = true,
            [b'('..=b'+', b'B'] => {}
            [b'('..=b'/', ..] | [b'n' | b'o'] => self.charsets = true,
            // A full reset leaves the title alone, and in some terminals the colours.
            [b'c'] => *self = Changes { decorations: std::mem::take(&mut self.decorations), ..Changes::default() },
            _ => {}
        }
        Edit::Keep
    }

    fn note_csi(&mut self, csi: &Csi<'_>) -> Edit {
        let keyboard = &mut self.keyboards[usize::from(self.alternate.is_some())];
        let set = csi.final_byte == b'h';
        match (csi.private, csi.intermediates(), csi.final_byte) {
            (Some(b'?'), b"", b'h' | b'l') => csi.params().for_each(|mode| self.note_private_mode(mode, set)),
            (None, b"", b'h' | b'l') => csi.params().for_each(|mode| match mode {
                4 => self.insert = set,
                20 => self.newline_mode = set,
                _ => {}
            }),
            // XTRESTORE brings back values that may have been saved before the attach.
            (Some(b'?'), b"", b'r') => {
                csi.params().filter_map(mode_index).for_each(|index| self.private_modes[index] = true);
            }
            (None, b"", b'r') => self.scroll_region = csi.param(0) > 1 || csi.param(1) != 0,
            (Some(b'>'), b"", b'u') => keyboard.pushed = keyboard.pushed.saturating_add(1),
            (Some(b'<'), b"", b'u') => keyboard.pushed = keyboard.pushed.saturating_sub(csi.param(0).max(1)),
            (Some(b'='), b"", b'u') => keyboard.base_changed |= keyboard.pushed == 0 && csi.param(0) != 0,
            (Some(b'>'), b"", b'm') if csi.param(0) == 4 => self.modify_other_keys = csi.param(1) != 0,
            (None, b" ", b'q') => self.cursor_style = csi.param(0) != 0,
            (None, b"", b'g' | b'W') => self.tab_stops = true,
            (None, b"", b't') if csi.param(0) == 22 => return self.decorations.note_title_push(),
            (None, b"", b't') if csi.param(0) == 23 => return self.decorations.note_title_pop(),
            (None, b"", b'm') => self.rendition = true,
            (None, b"\"", b'q') => self.protection |= csi.param(0) == 1,
            (None, b"*", b'x') => self.exact_rectangles = csi.param(0) == 2,
            (None, b"#", b'{' | b'p') => self.pens = MAX_PENS.min(self.pens + 1),
            (None, b"#", b'}' | b'q') => self.pens = self.pens.saturating_sub(1),
            _ => {}
        }
        Edit::Keep
    }

    fn note_private_mode(&mut self, mode: u16, set: bool) {
        match mode {
            47 | 1047 | 1049 => self.alternate = set.then(|| self.alternate.unwrap_or(mode)),
            6 => self.origin |= set,
            69 => self.side_margins = set,
            _ => {
                if let Some(index) = mode_index(mode) {
                    self.private_modes[index] = set != PRIVATE_MODES[index].1;
                }
            }
        }
    }

    /// The sequences that undo it all, and end at the start of a free line.
    pub(super) fn undo(&self, rows: u16) -> String {
        let mut out = String::new();
        let cursor_lost = self.undo_screen(&mut out);
        self.undo_modes(&mut out);
        self.decorations.undo(&mut out);
        if cursor_lost {
            out += &format!("\x1b[{rows};1H\r\n");
        } else if self.line_in_use {
            out += "\r\n";
        }
        if self.tab_stops {
            // Not every terminal knows DECST8C, which comes last, so the stops are first set one by one.
            // Those beyond the edge all land in the last column, which is then cleared.
            let stops = "\x1b[8C\x1bH".repeat(usize::from(Size::MAX.cols() / 8));
            out += &format!("\r\x1b[3g{stops}\x1b[g\x1b[?5W\r");
        }
        out
    }

    /// Gets back to the whole main screen. Returns whether the cursor may now have the program's text below it.
    fn undo_screen(&self, out: &mut String) -> bool {
        let [main, alternate] = self.keyboards;
        match self.alternate {
            Some(_) => alternate.undo(out),
            // That screen's stack can be reached only while it is shown.
            None if alternate != Keyboard::default() => {
                *out += "\x1b[?1049h";
                alternate.undo(out);
                *out += "\x1b[?1049l";
            }
            None => {}
        }
        // Resetting the region homes the cursor, so it comes before the switch that restores the cursor.
        push_changed(out, &[(self.side_margins, "\x1b[?69l"), (self.scroll_region, "\x1b[r")]);
        if let Some(mode) = self.alternate {
            *out += &format!("\x1b[?{mode}l");
        }
        main.undo(out);
        // Resetting this homes the cursor too, but the switch may have brought it back.
        push_changed(out, &[(self.origin, "\x1b[?6l")]);
        // A program that hides the cursor draws its own, and usually has more of its interface below.
        let cursor_hidden = mode_index(25).is_some_and(|index| self.private_modes[index]);
        self.origin
            || match self.alternate {
                Some(mode) => mode != 1049,
                None => self.scroll_region || self.side_margins || cursor_hidden,
            }
    }

    fn undo_modes(&self, out: &mut String) {
        for (&(mode, default), changed) in PRIVATE_MODES.iter().zip(self.private_modes) {
            if changed {
                *out += &format!("\x1b[?{mode}{}", if default { 'h' } else { 'l' });
            }
        }
        push_changed(
            out,
            &[
                (self.insert, "\x1b[4l"),
                (self.newline_mode, "\x1b[20l"),
                (self.keypad, "\x1b>"),
                (self.modify_other_keys, "\x1b[>4m"),
                (self.cursor_style, "\x1b[0 q"),
                (self.charsets, "\x1b(B\x1b)B\x1b*B\x1b+B\x0f"),
                (self.exact_rectangles, "\x1b[0*x"),
                (self.pens > 0, &"\x1b[#}".repeat(self.pens)),
                (self.protection, "\x1b[0\"q"),
                (self.rendition, "\x1b[0m"),
            ],
        );
    }
}

impl Keyboard {
    fn undo(self, out: &mut String) {
        push_changed(out, &[(self.pushed > 0, &format!("\x1b[<{}u", self.pushed)), (self.base_changed, "\x1b[=0u")]);
    }
}

fn mode_index(mode: u16) -> Option<usize> {
    PRIVATE_MODES.iter().position(|&(known, _)| known == mode)
}

fn push_changed(out: &mut String, resets: &[(bool, &str)]) {
    out.extend(resets.iter().filter(|(changed, _)| *changed).map(|(_, reset)| *reset));
}
