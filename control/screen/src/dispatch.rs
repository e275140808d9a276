//! What each control and sequence does to a terminal.

use ptykeep_api::escape::{Csi, osc_body};

use super::buffer::Buffer;
use super::cell::Extra;
use super::cursor::Cursor;
use super::erase::{Erasure, erase_cells, erase_in_page, erase_in_row};
use super::motion::{back_index, forward_index, move_left, tab_back, tab_forward};
use super::osc::{SizedText, split_osc};
use super::rectangle::obey_rectangle;
use super::settings::{APPLICATION_KEYPAD, SIDE_MARGINS};
use super::sized::print_sized;
use super::style::Restyle;
use super::tab_stops::TabStops;
use super::terminal::Terminal;

pub(super) const SHIFT_OUT: u8 = 0x0e;
pub(super) const SHIFT_IN: u8 = 0x0f;

/// Prints characters and obeys the controls among them.
pub(super) fn obey_text(terminal: &mut Terminal, mut text: &str) {
    while let Some(character) = text.chars().next() {
        let mut length = character.len_utf8();
        match character {
            ' '..='~' => {
                length = text.bytes().position(|byte| !matches!(byte, b' '..=b'~')).unwrap_or(text.len());
                terminal.printer.print_ascii(&mut terminal.buffer, &terminal.settings, &text.as_bytes()[..length]);
            }
            '\0'..='\x1f' => obey_control(terminal, character as u8),
            _ => terminal.print(character),
        }
        text = &text[length..];
    }
}

/// Obeys one whole sequence. Queries, and all else that leaves no trace on a screen, are ignored.
pub(super) fn obey_sequence(terminal: &mut Terminal, sequence: &[u8]) {
    let repeatable = terminal.printer.repeatable.take();
    let is_stray = |byte: &u8| !matches!(byte, b' '..=b'~' | 0x1b);
    let mut restyle = Restyle::default();
    if restyle.add(sequence) {
        restyle.apply(&mut terminal.buffer.cursor.pen);
    } else if let Some(body) = osc_body(sequence) {
        obey_osc(terminal, body);
    } else if matches!(sequence, [_, b'P' | b'X' | b'^' | b'_' | b'k', ..]) {
        // The other strings carry graphics, requests, and the name of a window of tmux or screen.
    } else if sequence.iter().any(is_stray) {
        // Controls inside a sequence act at once, and the sequence goes on without them.
        let (strays, rest): (Vec<u8>, Vec<u8>) = sequence.iter().copied().partition(is_stray);
        if !matches!(rest[..], [_, b']' | b'P' | b'X' | b'^' | b'_' | b'k', ..]) {
            for byte in strays {
                obey_control(terminal, byte);
            }
            obey_sequence(terminal, &rest);
        }
    } else if let Some(csi) = Csi::parse(sequence) {
        obey_csi(terminal, &csi, repeatable);
    } else {
        obey_escape(terminal, &sequence[1..]);
    }
    terminal.buffer.check_pending_wrap();
}

pub(super) fn obey_control(terminal: &mut Terminal, byte: u8) {
    let buffer: &mut Buffer = &mut terminal.buffer;
    terminal.printer.repeatable = None;
    match byte {
        0x08 => move_left(buffer, &terminal.settings, 1),
        b'\t' => {
            tab_forward(buffer, &terminal.tab_stops, 1);
            buffer.check_pending_wrap();
        }
        b'\n' | 0x0b | 0x0c => {
            buffer.index();
            if terminal.settings.newline {
                buffer.carriage_return();
            }
        }
        b'\r' => buffer.carriage_return(),
        SHIFT_OUT | SHIFT_IN => buffer.cursor.charsets.shift = u8::from(byte == SHIFT_OUT),
        _ => {}
    }
}

fn obey_escape(terminal: &mut Terminal, body: &[u8]) {
    let buffer: &mut Buffer = &mut terminal.buffer;
    match body {
        b"6" => back_index(buffer, &terminal.settings),
        b"9" => forward_index(buffer),
        b"7" => buffer.save_cursor(),
        b"8" => buffer.restore_cursor(),
        b"=" | b">" => terminal.settings.set(APPLICATION_KEYPAD, body == b"="),
        b"D" => buffer.index(),
        b"E" => {
            buffer.index();
            buffer.carriage_return();
        }
        b"H" => terminal.tab_stops.set(buffer.cursor.x, true),
        b"M" => buffer.reverse_index(),
        b"c" => terminal.reset(),
        b"#8" => terminal.fill_with_test_pattern(),
        b"N" => terminal.printer.single_shift = Some(2),
        b"O" => terminal.printer.single_shift = Some(3),
        b"n" => buffer.cursor.charsets.shift = 2,
        b"o" => buffer.cursor.charsets.shift = 3,
        &[designator, name] => buffer.cursor.charsets.designate(designator, name),
        _ => {}
    }
}

fn obey_csi(terminal: &mut Terminal, csi: &Csi<'_>, repeatable: Option<char>) {
    let buffer: &mut Buffer = &mut terminal.buffer;
    let first = csi.param(0);
    let count = usize::from(first.max(1));
    let on = csi.final_byte == b'h';
    match (csi.private, csi.intermediates(), csi.final_byte) {
        (None, b"", b'h' | b'l') => csi.params().for_each(|mode| match mode {
            4 => terminal.settings.insert = on,
            20 => terminal.settings.newline = on,
            _ => {}
        }),
        (None, b"", b'b') => {
            if let Some(character) = repeatable {
                terminal.printer.repeat(buffer, &terminal.settings, character, count);
            }
        }
        (None, b"", _) => obey_plain_csi(terminal, csi),
        (Some(b'?'), b"", b'J') => erase_in_page(buffer, first, Erasure::Unprotected),
        (Some(b'?'), b"", b'K') => erase_in_row(buffer, first, Erasure::Unprotected),
        (None, b"\"", b'q') if first <= 2 => buffer.cursor.pen = buffer.cursor.pen.with_protection(first == 1),
        (None, b" ", b'@') => buffer.delete_columns(buffer.margins.columns.start, count),
        (None, b" ", b'A') => buffer.insert_columns(buffer.margins.columns.start, count),
        (None, b"'", b'}') => buffer.insert_columns(buffer.cursor.x, count),
        (None, b"'", b'~') => buffer.delete_columns(buffer.cursor.x, count),
        (None, b"$", _) => obey_rectangle(buffer, csi, terminal.settings.exact_rectangles),
        (None, b"*", b'x') if first <= 2 => terminal.settings.exact_rectangles = first == 2,
        (None, b"#", b'{' | b'p') => terminal.push_pen(),
        (None, b"#", b'}' | b'q') => terminal.pop_pen(),
        (None, b" ", b'q') if first <= 6 => terminal.settings.cursor_style = first,
        (None, b"!", b'p') => terminal.soft_reset(),
        (Some(b'?'), b"", b'h' | b'l') => csi.params().for_each(|mode| set_private_mode(terminal, mode, on)),
        (Some(b'?'), b"", b's') => csi.params().for_each(|mode| terminal.settings.save(mode)),
        (Some(b'?'), b"", b'r') => {
            for mode in csi.params() {
                if let Some(on) = terminal.settings.saved(mode) {
                    set_private_mode(terminal, mode, on);
                }
            }
        }
        (Some(b'?'), b"", b'W') if first == 5 => terminal.tab_stops = TabStops::new(buffer.cols()),
        (Some(b'>'), b"", b'm') if first == 4 || csi.params().next().is_none() => {
            terminal.settings.modify_other_keys = csi.param(1).min(3);
        }
        (Some(b'>'), b"", b'n') if first == 4 => terminal.settings.modify_other_keys = 0,
        (Some(b'>'), b"", b'u') => terminal.keyboard_mut().push(first),
        (Some(b'<'), b"", b'u') => terminal.keyboard_mut().pop(first.max(1).into()),
        (Some(b'='), b"", b'u') => terminal.keyboard_mut().set(first, csi.param(1)),
        _ => {}
    }
}

fn obey_plain_csi(terminal: &mut Terminal, csi: &Csi<'_>) {
    let buffer: &mut Buffer = &mut terminal.buffer;
    let first = csi.param(0);
    let count = usize::from(first.max(1));
    let Cursor { x, y, .. } = buffer.cursor;
    let (left, top) = (buffer.addressable_columns().start, buffer.addressable_rows().start);
    // The margins that two parameters set, on a screen of this length.
    let margins = |length: usize| match usize::from(csi.param(1)) {
        0 => count - 1..length,
        last => count - 1..last.min(length),
    };
    match csi.final_byte {
        b'A' | b'F' => buffer.cursor.move_up(count, &buffer.margins),
        b'B' | b'E' => buffer.cursor.move_down(count, &buffer.margins),
        b'C' => buffer.cursor.move_right(count, &buffer.margins),
        b'D' => move_left(buffer, &terminal.settings, count),
        b'G' | b'`' => buffer.move_to(left + count - 1, y),
        b'H' | b'f' => buffer.move_to(left + usize::from(csi.param(1).saturating_sub(1)), top + count - 1),
        b'a' => buffer.move_to(x + count, y),
        b'd' => buffer.move_to(x, top + count - 1),
        b'e' => buffer.move_to(x, y + count),
        b'I' => tab_forward(buffer, &terminal.tab_stops, count),
        b'Z' => tab_back(buffer, &terminal.tab_stops, count),
        b'J' => erase_in_page(buffer, first, Erasure::All),
        b'K' => erase_in_row(buffer, first, Erasure::All),
        b'X' => erase_cells(buffer, count),
        b'@' => buffer.insert_cells(count),
        b'P' => buffer.delete_cells(count),
        b'L' => buffer.insert_rows(count),
        b'M' => buffer.delete_rows(count),
        b'S' => buffer.scroll_up(count),
        // With more parameters it is a kind of mouse tracking.
        b'T' | b'^' if csi.params().count() <= 1 => buffer.scroll_down(count),
        b'g' if first == 0 => terminal.tab_stops.set(x, false),
        b'g' if first == 3 => terminal.tab_stops.clear(),
        b'r' => buffer.set_region(margins(buffer.rows())),
        b's' if terminal.settings.is_on(SIDE_MARGINS) => buffer.set_side_margins(margins(buffer.cols())),
        b's' if csi.params().next().is_none() => buffer.save_cursor(),
        b'u' if csi.params().next().is_none() => buffer.restore_cursor(),
        // A second parameter of 1 means the icon's title alone.
        b't' if first == 22 && csi.param(1) != 1 => terminal.title.push(),
        b't' if first == 23 && csi.param(1) != 1 => terminal.title.pop(),
        _ => {}
    }
    if matches!(csi.final_byte, b'E' | b'F') {
        buffer.carriage_return();
    }
}

fn set_private_mode(terminal: &mut Terminal, mode: u16, on: bool) {
    let buffer: &mut Buffer = &mut terminal.buffer;
    match (mode, on) {
        (6, _) => {
            buffer.cursor.origin = on;
            buffer.move_to(0, 0);
        }
        (47 | 1047, true) => buffer.enter_alternate(),
        (47 | 1047, false) => buffer.leave_alternate(),
        (1049, true) => {
            buffer.save_cursor();
            buffer.enter_alternate();
            erase_in_page(buffer, 2, Erasure::All);
        }
        (1049, false) => {
            buffer.leave_alternate();
            buffer.restore_cursor();
        }
        (SIDE_MARGINS, false) => {
            terminal.settings.set(mode, on);
            buffer.margins.columns = 0..buffer.cols();
        }
        (1048, true) => buffer.save_cursor(),
        (1048, false) => buffer.restore_cursor(),
        _ => terminal.settings.set(mode, on),
    }
}

fn obey_osc(terminal: &mut Terminal, body: &[u8]) {
    match split_osc(body) {
        Some((0 | 2, title)) => terminal.title.set(title),
        Some((8, target)) => terminal.printer.link = Extra::linked(terminal.links.open(target)),
        Some((7, url)) => terminal.window.set_directory(url),
        Some((9, arguments)) => {
            if let Some((4, progress)) = split_osc(arguments) {
                terminal.window.set_progress(progress);
            }
        }
        Some((66, arguments)) => {
            if let Some(sized) = SizedText::parse(arguments) {
                print_sized(&mut terminal.printer, &mut terminal.buffer, &terminal.settings, &sized);
            }
        }
        Some((133, mark @ [b'A'..=b'D'] | mark @ [b'A'..=b'D', b';', ..])) => {
            terminal.buffer.page.cell_mut(terminal.buffer.cursor.y, terminal.buffer.cursor.x).prompt_marks.add(mark);
        }
        Some((command, arguments)) => terminal.palette.obey(command, arguments),
        None => {}
    }
}
