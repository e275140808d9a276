//! A shell's marks around its prompts and commands (OSC 133), by which terminals jump to them and select output.

use std::fmt::Write;

/// How every mark begins.
pub(super) const START: &str = "\x1b]133;";

const PROMPT: u8 = 1;
/// With `PROMPT`: it asks for a further line of the same command.
const SECONDARY: u8 = 1 << 1;
const INPUT: u8 = 1 << 2;
const OUTPUT: u8 = 1 << 3;
const FINISHED: u8 = 1 << 4;
/// With `FINISHED`: the shell gave the exit status.
const HAS_STATUS: u8 = 1 << 5;

/// The marks that came while the cursor was on one cell. Writing or erasing the cell leaves them in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct PromptMarks {
    kinds: u8,
    status: u8,
}

impl PromptMarks {
    pub fn is_empty(self) -> bool {
        self.kinds == 0
    }

    /// Adds the mark that follows `133;`. It replaces one of the same kind.
    pub fn add(&mut self, arguments: &[u8]) {
        let mut fields = arguments.split(|&byte| byte == b';');
        match fields.next() {
            Some(b"A") => {
                let is_secondary: bool = fields.any(|option| option == b"k=s");
                self.kinds = self.kinds & !SECONDARY | PROMPT | if is_secondary { SECONDARY } else { 0 };
            }
            Some(b"B") => self.kinds |= INPUT,
            Some(b"C") => self.kinds |= OUTPUT,
            Some(b"D") => {
                let status: Option<u8> = fields.next().and_then(|field| str::from_utf8(field).ok()?.parse().ok());
                self.kinds = self.kinds & !HAS_STATUS | FINISHED | if status.is_some() { HAS_STATUS } else { 0 };
                self.status = status.unwrap_or(0);
            }
            _ => {}
        }
    }

    /// Appends them in the order of a command that prints nothing and is followed by an empty prompt.
    pub fn write(self, out: &mut String) {
        for (kind, letter) in [(OUTPUT, "C"), (FINISHED, "D"), (PROMPT, "A"), (INPUT, "B")] {
            if self.kinds & kind == 0 {
                continue;
            }
            out.extend([START, letter]);
            if kind == FINISHED && self.kinds & HAS_STATUS != 0 {
                write!(out, ";{}", self.status).expect("a string takes any text");
            } else if kind == PROMPT && self.kinds & SECONDARY != 0 {
                out.push_str(";k=s");
            }
            out.push_str("\x1b\\");
        }
    }
}
