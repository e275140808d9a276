//! The keys that the list knows. It reads a byte at a time, so that what is typed after Enter is left for the session.

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::stdio::stdin;

/// For the rest of an escape sequence or a character.
const REST_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 30_000_000 };
const LONGEST_SEQUENCE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Char(char),
    Enter,
    Escape,
    Backspace,
    Up,
    Down,
    PageUp,
    PageDown,
    Home,
    End,
    Interrupt,
    ClearLine,
    Redraw,
    /// Between these two, no text is a command.
    PasteStart,
    PasteEnd,
    Other,
}

fn next_byte() -> Option<u8> {
    let mut byte: [u8; 1] = [0];
    let is_there: bool = rustix::event::poll(&mut [PollFd::new(&stdin(), PollFlags::IN)], Some(&REST_TIMEOUT)) == Ok(1);
    (is_there && rustix::io::read(stdin(), &mut byte) == Ok(1)).then_some(byte[0])
}

fn read_sequence() -> Key {
    let (Some(kind), mut rest) = (next_byte(), Vec::<u8>::new()) else { return Key::Escape };
    // A late reply to a session's query may be a string, whose letters are no keys.
    let is_string: bool = b"]P_".contains(&kind);
    let is_last = |byte: u8| if is_string { byte == 0x07 || byte == b'\\' } else { (0x40..=0x7e).contains(&byte) };
    while (is_string || b"[O".contains(&kind))
        && rest.len() < LONGEST_SEQUENCE
        && let Some(byte) = next_byte()
    {
        rest.push(byte);
        if is_last(byte) {
            break;
        }
    }
    match &rest[..] {
        b"A" => Key::Up,
        b"B" => Key::Down,
        b"5~" => Key::PageUp,
        b"6~" => Key::PageDown,
        b"H" | b"1~" | b"7~" => Key::Home,
        b"F" | b"4~" | b"8~" => Key::End,
        b"200~" => Key::PasteStart,
        b"201~" => Key::PasteEnd,
        _ => Key::Other,
    }
}

/// Once standard input is readable. There is none if the terminal has gone.
pub fn read() -> Option<Key> {
    let mut byte: [u8; 1] = [0];
    match rustix::io::read(stdin(), &mut byte) {
        Err(Errno::AGAIN | Errno::INTR) => return Some(Key::Other),
        Ok(0) | Err(_) => return None,
        Ok(_) => {}
    }
    Some(match byte[0] {
        b'\r' | b'\n' => Key::Enter,
        0x1b => read_sequence(),
        0x7f | 0x08 => Key::Backspace,
        0x10 => Key::Up,
        0x0e => Key::Down,
        0x03 => Key::Interrupt,
        0x15 => Key::ClearLine,
        0x0c => Key::Redraw,
        first => {
            let rest = (1..first.leading_ones()).map_while(|_| next_byte());
            let text: Option<String> = String::from_utf8([first].into_iter().chain(rest).collect()).ok();
            text.and_then(|text| text.chars().next()).filter(|it| !it.is_control()).map_or(Key::Other, Key::Char)
        }
    })
}
