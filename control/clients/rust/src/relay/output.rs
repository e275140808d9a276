//! Passes output on in whole sequences, without the queries that are another terminal's to answer.

use std::ops::Range;

use ptykeep_api::escape::{Query, Scanner, Skimmed, Token};

use super::changes::Changes;
use super::edit::Edit;

/// CAN discards a sequence. ST ends it in terminals that ignore CAN in a string, but alone it would make a query whole.
const ABORT: &[u8] = b"\x18\x1b\\";

#[derive(Debug, Default)]
pub(super) struct OutputFilter {
    scanner: Scanner,
    changes: Changes,
    /// The last bytes passed on were a fragment, so the terminal may stand inside a sequence.
    after_fragment: bool,
}

impl OutputFilter {
    /// Appends `bytes` to `out`. `passes` is given each query, its bytes and its end in `bytes`, and decides on it.
    pub(super) fn filter(
        &mut self,
        bytes: &[u8],
        out: &mut Vec<u8>,
        mut passes: impl FnMut(&Query, &[u8], usize) -> bool,
    ) {
        // Copying everything at once and mending the rare exceptions is much faster than copying token by token.
        let mut position = out.len();
        out.extend_from_slice(self.scanner.held());
        out.extend_from_slice(bytes);
        let mut replacements = Vec::new();
        self.changes.note_shifts(bytes);
        self.scanner.skim(bytes, |skimmed, end| {
            let token = match skimmed {
                Skimmed::Token(token) => token,
                Skimmed::Styled(lines) => {
                    (position, self.after_fragment) = (position + lines.len(), false);
                    return self.changes.note_styled();
                }
            };
            let start = position;
            position += token.bytes().len();
            match token {
                Token::Text(text) => self.changes.note_text(text),
                Token::Fragment(_) => {}
                Token::Sequence(sequence) => {
                    let edit = match Query::parse(sequence) {
                        Some(query) if !passes(&query, sequence, end) => Edit::Remove,
                        _ => self.changes.note_sequence(sequence),
                    };
                    match edit {
                        Edit::Keep => {}
                        Edit::Precede(prefix) => replacements.push((start..start, prefix.to_vec())),
                        Edit::Remove => replacements.push((start..position, residue(sequence, self.after_fragment))),
                    }
                }
            }
            self.after_fragment = matches!(token, Token::Fragment(_));
        });
        out.truncate(position);
        replace(out, &replacements);
    }

    /// Drops an unfinished sequence, and gets the terminal out of one that it has seen a part of.
    pub(super) fn abandon_sequence(&mut self, out: &mut Vec<u8>) {
        // With bytes held after it, the fragment was cut short by an ESC that the terminal has not been given.
        if self.scanner.in_fragment() || self.after_fragment && !self.scanner.held().is_empty() {
            out.extend_from_slice(ABORT);
        }
        self.scanner.reset();
        self.after_fragment = false;
    }

    pub(super) fn held(&self) -> &[u8] {
        self.scanner.held()
    }

    pub(super) fn restore(mut self, rows: u16) -> Vec<u8> {
        let mut out = Vec::new();
        self.abandon_sequence(&mut out);
        out.extend_from_slice(self.changes.undo(rows).as_bytes());
        out
    }
}

/// The side effects of a removed sequence: its ESC cut off the fragment before it, and controls inside a CSI are executed.
fn residue(sequence: &[u8], after_fragment: bool) -> Vec<u8> {
    let mut residue = if after_fragment { ABORT.to_vec() } else { Vec::new() };
    if let Some(body) = sequence.strip_prefix(b"\x1b[") {
        residue.extend(body.iter().filter(|&&byte| byte < b' '));
    }
    residue
}

/// Replaces ranges, which are in rising order, in one pass.
fn replace(out: &mut Vec<u8>, replacements: &[(Range<usize>, Vec<u8>)]) {
    let Some(base) = replacements.first().map(|(range, _)| range.start) else { return };
    let tail = out.split_off(base);
    let mut copied = 0;
    for (range, replacement) in replacements {
        out.extend_from_slice(&tail[copied..range.start - base]);
        out.extend_from_slice(replacement);
        copied = range.end - base;
    }
    out.extend_from_slice(&tail[copied..]);
}
