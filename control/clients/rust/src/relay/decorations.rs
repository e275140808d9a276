//! The title, colours, hyperlink and progress bar: what a program changes by OSC, and how to undo it.

use std::collections::BTreeSet;

use super::edit::Edit;
use super::replies::number;

const PUSH_TITLE: &[u8] = b"\x1b[22;0t";
const POP_TITLE: &str = "\x1b[23;0t";
/// More than any terminal keeps.
const MAX_TITLES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Decorations {
    /// Titles pushed on the terminal's stack. The first is always the user's, which the relay pushed.
    titles: usize,
    palette: BTreeSet<u8>,
    /// The commands, from 10 to 19, whose colours were set.
    dynamic_colors: BTreeSet<u16>,
    hyperlink: bool,
    progress: bool,
}

impl Decorations {
    pub(super) fn note_osc(&mut self, body: &[u8]) -> Edit {
        let mut fields = body.split(|&byte| byte == b';');
        match fields.next().and_then(number::<u16>) {
            Some(0..=2) => return self.save_users_title(),
            Some(4) => {
                while let (Some(index), Some(value)) = (fields.next(), fields.next()) {
                    if value != b"?" {
                        self.palette.extend(number::<u8>(index));
                    }
                }
            }
            Some(8) => self.hyperlink = fields.nth(1).is_some_and(|address| !address.is_empty()),
            Some(9) if fields.next() == Some(b"4") => self.progress = fields.next().is_some_and(|state| state != b"0"),
            Some(first @ 10..=19) => {
                let set = (first..=19).zip(fields).filter(|(_, value)| value != b"?");
                self.dynamic_colors.extend(set.map(|(command, _)| command));
            }
            Some(104) if matches!(body, b"104" | b"104;") => self.palette.clear(),
            Some(104) => {
                for index in fields.filter_map(number) {
                    self.palette.remove(&index);
                }
            }
            Some(reset @ 110..=119) => self.dynamic_colors.retain(|&command| command != reset - 100),
            _ => {}
        }
        Edit::Keep
    }

    pub(super) fn note_title_push(&mut self) -> Edit {
        let edit = self.save_users_title();
        self.titles = MAX_TITLES.min(self.titles + 1);
        edit
    }

    /// A pop whose push came before the attach is removed, because it would take the user's title.
    pub(super) fn note_title_pop(&mut self) -> Edit {
        if self.titles <= 1 {
            return Edit::Remove;
        }
        self.titles -= 1;
        Edit::Keep
    }

    fn save_users_title(&mut self) -> Edit {
        if self.titles > 0 {
            return Edit::Keep;
        }
        self.titles = 1;
        Edit::Precede(PUSH_TITLE)
    }

    pub(super) fn undo(&self, out: &mut String) {
        out.extend(self.hyperlink.then_some("\x1b]8;;\x1b\\"));
        out.extend(self.progress.then_some("\x1b]9;4;0\x1b\\"));
        out.extend(self.palette.iter().map(|index| format!("\x1b]104;{index}\x1b\\")));
        out.extend(self.dynamic_colors.iter().map(|command| format!("\x1b]{}\x1b\\", command + 100)));
        out.push_str(&POP_TITLE.repeat(self.titles));
    }
}
