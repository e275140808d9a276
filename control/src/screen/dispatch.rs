//! What each control and sequence does to a terminal.

use alacritty_terminal::vte::ansi::StandardCharset;
use ptykeep_shared::escape::{Csi, osc_body};

use super::cell::Extra;
use super::cursor::Cursor;
use super::settings::APPLICATION_KEYPAD;
use super::style::Restyle;
use super::terminal::{Terminal, is_default_tab_stop};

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
        } else if matches!(sequence, [_, b'P' | b'X' | b'^' | b'_', ..]) {
            // The other strings carry graphics and requests.
        } else if sequence.iter().any(is_stray) {
            // Controls inside a sequence act at once, and the sequence goes on without them.
            let (strays, rest): (Vec<u8>, Vec<u8>) = sequence.iter().copied().partition(is_stray);
            if !matches!(rest[..], [_, b']' | b'P' | b'X' | b'^' | b'_', ..]) {
                strays.into_iter().for_each(|byte| self.obey_control(byte));
                self.obey_sequence(&rest);
            }
        } else if let Some(csi) = Csi::parse(sequence) {
            self.obey_csi(&csi, repeatable);
        } else {
            self.obey_escape(&sequence[1..]);
        }
    }

    fn obey_control(&mut self, byte: u8) {
        self.repeatable = None;
        match byte {
            0x08 => self.move_to_column(self.cursor.x.saturating_sub(1)),
            b'\t' => self.tab_forward(1),
            b'\n' | 0x0b | 0x0c => {
                self.index();
                if self.settings.newline {
                    self.move_to_column(0);
                }
            }
            b'\r' => self.move_to_column(0),
            SHIFT_OUT | SHIFT_IN => self.cursor.shifted = byte == SHIFT_OUT,
            _ => {}
        }
    }

    fn obey_escape(&mut self, body: &[u8]) {
        match body {
            b"7" => self.save_cursor(),
            b"8" => self.restore_cursor(),
            b"=" | b">" => self.settings.set(APPLICATION_KEYPAD, body == b"="),
            b"D" => self.index(),
            b"E" => {
                self.index();
                self.move_to_column(0);
            }
            b"H" => self.tab_stops[self.cursor.x] = true,
            b"M" => self.reverse_index(),
            b"c" => self.reset(),
            b"#8" => self.fill_with_test_pattern(),
            &[slot @ (b'(' | b')'), name] => {
                self.cursor.charsets[usize::from(slot == b')')] =
                    if name == b'0' { StandardCharset::SpecialCharacterAndLineDrawing } else { StandardCharset::Ascii };
            }
            _ => {}
        }
    }

    fn obey_csi(&mut self, csi: &Csi<'_>, repeatable: Option<char>) {
        let first = csi.param(0);
        let on = csi.final_byte == b'h';
        match (csi.private, csi.intermediates(), csi.final_byte) {
            (None, b"", b'h' | b'l') => csi.params().for_each(|mode| match mode {
                4 => self.settings.insert = on,
                20 => self.settings.newline = on,
                _ => {}
            }),
            (None, b"", b'b') => {
                // As in tmux, a few bytes cannot print more than a row.
                let count = usize::from(first).clamp(1, self.cols());
                repeatable.into_iter().cycle().take(count).for_each(|character| self.print(character));
                self.repeatable = None;
            }
            (None, b"", _) | (Some(b'?'), b"", b'J' | b'K') => self.obey_plain_csi(csi),
            (None, b" ", b'q') if first <= 6 => self.settings.cursor_style = first,
            (None, b"!", b'p') => self.soft_reset(),
            (Some(b'?'), b"", b'h' | b'l') => csi.params().for_each(|mode| self.set_private_mode(mode, on)),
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
        let Cursor { x, y, pen, .. } = self.cursor;
        let top = self.addressable_rows().start;
        match csi.final_byte {
            b'A' | b'F' => self.move_up(count),
            b'B' | b'E' | b'e' => self.move_down(count),
            b'C' | b'a' => self.move_to_column(x + count),
            b'D' => self.move_to_column(x.saturating_sub(count)),
            b'G' | b'`' => self.move_to_column(count - 1),
            b'H' | b'f' => self.move_to(csi.param(1).saturating_sub(1).into(), top + count - 1),
            b'd' => self.move_to(x, top + count - 1),
            b'I' => self.tab_forward(count),
            b'Z' => self.tab_back(count),
            b'J' => self.erase_in_page(first),
            b'K' => self.erase_in_row(first),
            b'X' => self.page.erase(y, x..self.cols().min(x + count), pen),
            b'@' => self.page.insert_blanks(y, x, count, pen),
            b'P' => self.page.delete_cells(y, x, count, pen),
            b'L' => self.insert_rows(y, count),
            b'M' => self.delete_rows(y, count),
            b'S' => self.scroll_up(count),
            // With more parameters it is a kind of mouse tracking.
            b'T' if csi.params().count() <= 1 => self.insert_rows(self.region.start, count),
            b'g' if first == 0 => self.tab_stops[x] = false,
            b'g' if first == 3 => self.tab_stops.fill(false),
            b'r' => {
                let bottom = usize::from(csi.param(1));
                self.set_region(count - 1..if bottom == 0 { self.rows() } else { bottom.min(self.rows()) });
            }
            b's' => self.save_cursor(),
            b'u' => self.restore_cursor(),
            // A second parameter of 1 means the icon's title alone.
            b't' if first == 22 && csi.param(1) != 1 => self.title.push(),
            b't' if first == 23 && csi.param(1) != 1 => self.title.pop(),
            _ => {}
        }
        match csi.final_byte {
            b'E' | b'F' => self.move_to_column(0),
            b'X' | b'@' | b'P' => self.cursor.pending_wrap = false,
            _ => {}
        }
    }

    fn set_private_mode(&mut self, mode: u16, on: bool) {
        match (mode, on) {
            (6, _) => {
                self.cursor.origin = on;
                self.move_to(0, 0);
            }
            (47 | 1047 | 1049, true) => self.enter_alternate(mode == 1049),
            (47 | 1047 | 1049, false) => self.leave_alternate(mode == 1049),
            (1048, true) => self.save_cursor(),
            (1048, false) => self.restore_cursor(),
            _ => self.settings.set(mode, on),
        }
    }

    fn obey_osc(&mut self, body: &[u8]) {
        match split_osc(body) {
            Some((0 | 2, title)) => self.title.set(title),
            Some((8, target)) => self.link = Extra::linked(self.links.open(target)),
            Some((command, arguments)) => self.palette.obey(command, arguments),
            None => {}
        }
    }
}

/// An OSC's number, and what follows it.
pub(super) fn split_osc(body: &[u8]) -> Option<(u16, &[u8])> {
    let mut parts = body.splitn(2, |&byte| byte == b';');
    Some((str::from_utf8(parts.next()?).ok()?.parse().ok()?, parts.next().unwrap_or_default()))
}
