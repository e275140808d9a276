//! Reads a stream that may be cut anywhere, and gives the terminal only whole characters and sequences.

use ptykeep_api::escape::{Scanner, Token};

use super::dispatch::{obey_control, obey_sequence, obey_text};
use super::terminal::Terminal;

const ESC: u8 = 0x1b;

#[derive(Debug, Default)]
pub(super) struct Reader {
    scanner: Scanner,
    /// The start of a UTF-8 character.
    partial: Vec<u8>,
    fragment: Fragment,
}

/// Where the fragments so far stand in a sequence that is aborted or too long.
#[derive(Clone, Copy, Debug, Default)]
enum Fragment {
    #[default]
    AfterEscape,
    String,
    Other,
}

impl Reader {
    pub fn read(&mut self, bytes: &[u8], terminal: &mut Terminal) {
        let Reader { scanner, partial, fragment } = self;
        scanner.scan(bytes, |token, _| match token {
            Token::Text(text) => read_text(text, partial, terminal),
            Token::Sequence(sequence) => {
                abandon(partial, terminal);
                obey_sequence(terminal, sequence);
            }
            Token::Fragment(bytes) => {
                abandon(partial, terminal);
                terminal.printer.repeatable = None;
                read_fragment(bytes, fragment, terminal);
            }
        });
    }

    /// Appends what leaves another terminal's parser where this one is.
    pub fn write_unfinished(&self, out: &mut Vec<u8>) {
        out.extend(&self.partial);
        self.scanner.write_unfinished(out);
    }
}

fn read_text(mut text: &[u8], partial: &mut Vec<u8>, terminal: &mut Terminal) {
    while let (false, [byte, rest @ ..]) = (partial.is_empty(), text) {
        partial.push(*byte);
        match str::from_utf8(partial) {
            Ok(character) => {
                obey_text(terminal, character);
                partial.clear();
                text = rest;
            }
            Err(error) if error.error_len().is_none() => text = rest,
            Err(_) => abandon(partial, terminal),
        }
    }
    if let Ok(text) = str::from_utf8(text) {
        return obey_text(terminal, text);
    }
    for chunk in text.utf8_chunks() {
        abandon(partial, terminal);
        obey_text(terminal, chunk.valid());
        partial.extend(chunk.invalid());
    }
    if str::from_utf8(partial).is_err_and(|error| error.error_len().is_some()) {
        abandon(partial, terminal);
    }
}

/// The sequence itself does nothing, but the controls inside it act, unless it is a string.
fn read_fragment(bytes: &[u8], state: &mut Fragment, terminal: &mut Terminal) {
    // An image is megabytes of string, of which only an ESC matters.
    let from = if let Fragment::String = state { memchr::memchr(ESC, bytes).unwrap_or(bytes.len()) } else { 0 };
    for &byte in &bytes[from..] {
        match (*state, byte) {
            (_, ESC) => *state = Fragment::AfterEscape,
            (Fragment::String, _) | (_, 0x7f..) => {}
            (_, ..b' ') => obey_control(terminal, byte),
            (Fragment::AfterEscape, b']' | b'P' | b'X' | b'^' | b'_' | b'k') => *state = Fragment::String,
            _ => *state = Fragment::Other,
        }
    }
}

/// Shows that a character will never be finished.
fn abandon(partial: &mut Vec<u8>, terminal: &mut Terminal) {
    if !partial.is_empty() {
        partial.clear();
        terminal.print(char::REPLACEMENT_CHARACTER);
    }
}
