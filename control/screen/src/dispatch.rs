//! What each control and sequence does to a terminal.

use ptykeep_api::escape::{Csi, osc_body};

use super::cell::Extra;
use super::cursor::Cursor;
use super::osc::{SizedText, split_osc};
use super::settings::{APPLICATION_KEYPAD, SIDE_MARGINS};
use super::style::Restyle;
use super::terminal::{Erasure, Terminal, is_default_tab_stop};

pub(super) const SHIFT_OUT: u8 = 0x0e;
pub(super) const SHIFT_IN: u8 = 0x0f;

impl Terminal {
    /// Prints characters and obeys the controls among them.
    pub fn obey_text(&mut self, mut text: &str) {
        while let Some(character) = text.chars().next() {
            let mut length = character.len_utf8();
            match character {
                ' '..='~' => {
                    length = text.bytes().position(|byte| !matches!(byte, b' '..=b'~')).unwrap_or(text.len());
                    self.print_ascii(&text.as_bytes()[..length]);
                }
                '\0'..='\x1f' => self.obey_control(character as u8),
                _ => self.print(character),
            }
            text = &text[length..];
        }
    }

    /// Obeys one whole sequence. Queries, and all else that leaves no trace on a screen, are ignored.
    pub fn obey_sequence(&mut self, sequence: &[u8]) {
        let repeatable = self.repeatable.take();
        let is_stray = |byte: &u8| !matches!(byte, b' '..=b'~' | 0x1b);
        let mut restyle = Restyle::default();
        if restyle.add(sequence) {
            restyle.apply(&mut self.cursor.pen);
        } else if let Some(body) = osc_body(sequence) {
            self.obey_osc(body);
        } else if matches!(sequence, [_, b'P' | b'X' | b'^' | b'_' | b'k', ..]) {
            // The other strings carry graphics, requests, and the name of a window of tmux or screen.
        } else if sequence.iter().any(is_stray) {
            // Controls inside a sequence act at once, and the sequence goes on without them.
            let (strays, rest): (Vec<u8>, Vec<u8>) = sequence.iter().copied().partition(is_stray);
            if !matches!(rest[..], [_, b']' | b'P' | b'X' | b'^' | b'_' | b'k', ..]) {
                for byte in strays {
                    self.obey_control(byte);
                }
                self.obey_sequence(&rest);
            }
        } else if let Some(csi) = Csi::parse(sequence) {
            self.obey_csi(&csi, repeatable);
        } else {
            self.obey_escape(&sequence[1..]);
        }
        self.check_pending_wrap();
    }

    pub fn obey_control(&mut self, byte: u8) {
        self.repeatable = None;
        match byte {
            0x08 => self.move_left(1),
            b'\t' => {
                self.tab_forward(1);
                self.check_pending_wrap();
            }
            b'\n' | 0x0b | 0x0c => {
                self.index();
                if self.settings.newline {
                    self.carriage_return();
                }
            }
            b'\r' => self.carriage_return(),
            SHIFT_OUT | SHIFT_IN => self.cursor.charsets.shift = u8::from(byte == SHIFT_OUT),
            _ => {}
        }
    }

    fn obey_escape(&mut self, body: &[u8]) {
        match body {
            b"6" => self.back_index(),
            b"9" => self.forward_index(),
            b"7" => self.save_cursor(),
            b"8" => self.restore_cursor(),
            b"=" | b">" => self.settings.set(APPLICATION_KEYPAD, body == b"="),
            b"D" => self.index(),
            b"E" => {
                self.index();
                self.carriage_return();
            }
            b"H" => self.tab_stops[self.cursor.x] = true,
            b"M" => self.reverse_index(),
            b"c" => self.reset(),
            b"#8" => self.fill_with_test_pattern(),
            b"N" => self.single_shift = Some(2),
            b"O" => self.single_shift = Some(3),
            b"n" => self.cursor.charsets.shift = 2,
            b"o" => self.cursor.charsets.shift = 3,
            &[designator, name] => self.cursor.charsets.designate(designator, name),
            _ => {}
        }
    }

    fn obey_csi(&mut self, csi: &Csi<'_>, repeatable: Option<char>) {
        let first = csi.param(0);
        let count = usize::from(first.max(1));
        let on = csi.final_byte == b'h';
        match (csi.private, csi.intermediates(), csi.final_byte) {
            (None, b"", b'h' | b'l') => csi.params().for_each(|mode| match mode {
                4 => self.settings.insert = on,
                20 => self.settings.newline = on,
                _ => {}
            }),
            (None, b"", b'b') => {
                if let Some(character) = repeatable {
                    self.repeat(character, count);
                }
            }
            (None, b"", _) => self.obey_plain_csi(csi),
            (Some(b'?'), b"", b'J') => self.erase_in_page(first, Erasure::Unprotected),
            (Some(b'?'), b"", b'K') => self.erase_in_row(first, Erasure::Unprotected),
            (None, b"\"", b'q') if first <= 2 => self.cursor.pen = self.cursor.pen.with_protection(first == 1),
            (None, b" ", b'@') => self.delete_columns(self.columns.start, count),
            (None, b" ", b'A') => self.insert_columns(self.columns.start, count),
            (None, b"'", b'}') => self.insert_columns(self.cursor.x, count),
            (None, b"'", b'~') => self.delete_columns(self.cursor.x, count),
            (None, b"$", _) => self.obey_rectangle(csi),
            (None, b"*", b'x') if first <= 2 => self.settings.exact_rectangles = first == 2,
            (None, b"#", b'{' | b'p') => self.push_pen(),
            (None, b"#", b'}' | b'q') => self.pop_pen(),
            (None, b" ", b'q') if first <= 6 => self.settings.cursor_style = first,
            (None, b"!", b'p') => self.soft_reset(),
            (Some(b'?'), b"", b'h' | b'l') => csi.params().for_each(|mode| self.set_private_mode(mode, on)),
            (Some(b'?'), b"", b's') => csi.params().for_each(|mode| self.settings.save(mode)),
            (Some(b'?'), b"", b'r') => {
                for mode in csi.params() {
                    if let Some(on) = self.settings.saved(mode) {
                        self.set_private_mode(mode, on);
                    }
                }
            }
            (Some(b'?'), b"", b'W') if first == 5 => {
                self.tab_stops = (0..self.cols()).map(is_default_tab_stop).collect();
            }
            (Some(b'>'), b"", b'm') if first == 4 || csi.params().next().is_none() => {
                self.settings.modify_other_keys = csi.param(1).min(3);
            }
            (Some(b'>'), b"", b'n') if first == 4 => self.settings.modify_other_keys = 0,
            (Some(b'>'), b"", b'u') => self.keyboard_mut().push(first),
            (Some(b'<'), b"", b'u') => self.keyboard_mut().pop(first.max(1).into()),
            (Some(b'='), b"", b'u') => self.keyboard_mut().set(first, csi.param(1)),
            _ => {}
        }
    }

    fn obey_plain_csi(&mut self, csi: &Csi<'_>) {
        let first = csi.param(0);
        let count = usize::from(first.max(1));
        let Cursor { x, y, .. } = self.cursor;
        let (left, top) = (self.addressable_columns().start, self.addressable_rows().start);
        // The margins that two parameters set, on a screen of this length.
        let margins = |length: usize| match usize::from(csi.param(1)) {
            0 => count - 1..length,
            last => count - 1..last.min(length),
        };
        match csi.final_byte {
            b'A' | b'F' => self.move_up(count),
            b'B' | b'E' => self.move_down(count),
            b'C' => self.move_right(count),
            b'D' => self.move_left(count),
            b'G' | b'`' => self.move_to(left + count - 1, y),
            b'H' | b'f' => self.move_to(left + usize::from(csi.param(1).saturating_sub(1)), top + count - 1),
            b'a' => self.move_to(x + count, y),
            b'd' => self.move_to(x, top + count - 1),
            b'e' => self.move_to(x, y + count),
            b'I' => self.tab_forward(count),
            b'Z' => self.tab_back(count),
            b'J' => self.erase_in_page(first, Erasure::All),
            b'K' => self.erase_in_row(first, Erasure::All),
            b'X' => self.erase_cells(count),
            b'@' => self.insert_cells(count),
            b'P' => self.delete_cells(count),
            b'L' => self.insert_rows(count),
            b'M' => self.delete_rows(count),
            b'S' => self.scroll_up(count),
            // With more parameters it is a kind of mouse tracking.
            b'T' | b'^' if csi.params().count() <= 1 => self.scroll_down(count),
            b'g' if first == 0 => self.tab_stops[x] = false,
            b'g' if first == 3 => self.tab_stops.fill(false),
            b'r' => self.set_region(margins(self.rows())),
            b's' if self.settings.is_on(SIDE_MARGINS) => self.set_side_margins(margins(self.cols())),
            b's' if csi.params().next().is_none() => self.save_cursor(),
            b'u' if csi.params().next().is_none() => self.restore_cursor(),
            // A second parameter of 1 means the icon's title alone.
            b't' if first == 22 && csi.param(1) != 1 => self.title.push(),
            b't' if first == 23 && csi.param(1) != 1 => self.title.pop(),
            _ => {}
        }
        if matches!(csi.final_byte, b'E' | b'F') {
            self.carriage_return();
        }
    }

    fn set_private_mode(&mut self, mode: u16, on: bool) {
        match (mode, on) {
            (6, _) => {
                self.cursor.origin = on;
                self.move_to(0, 0);
            }
            (47 | 1047, true) => self.enter_alternate(),
            (47 | 1047, false) => self.leave_alternate(),
            (1049, true) => {
                self.save_cursor();
                self.enter_alternate();
                self.erase_in_page(2, Erasure::All);
            }
            (1049, false) => {
                self.leave_alternate();
                self.restore_cursor();
            }
            (SIDE_MARGINS, false) => {
                self.settings.set(mode, on);
                self.columns = 0..self.cols();
            }
            (1048, true) => self.save_cursor(),
            (1048, false) => self.restore_cursor(),
            _ => self.settings.set(mode, on),
        }
    }

    fn obey_osc(&mut self, body: &[u8]) {
        match split_osc(body) {
            Some((0 | 2, title)) => self.title.set(title),
            Some((8, target)) => self.link = Extra::linked(self.links.open(target)),
            Some((7, url)) => self.window.set_directory(url),
            Some((9, arguments)) => {
                if let Some((4, progress)) = split_osc(arguments) {
                    self.window.set_progress(progress);
                }
            }
            Some((66, arguments)) => {
                if let Some(sized) = SizedText::parse(arguments) {
                    self.print_sized(&sized);
                }
            }
            Some((133, mark @ [b'A'..=b'D'] | mark @ [b'A'..=b'D', b';', ..])) => {
                self.page.cell_mut(self.cursor.y, self.cursor.x).prompt_marks.add(mark);
            }
            Some((command, arguments)) => self.palette.obey(command, arguments),
            None => {}
        }
    }
}
