//! The screen as a reader of the history: loaded when it is needed, brought up to date, saved and dropped.

use std::fs;

use ptykeep_migration::checkpoint::{self, Summary};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::Ring;

use super::{History, checkpoint_path};
use crate::file::{self, Durability};
use crate::screen::Screen;

const PIECE: usize = 256 << 10;

pub(super) struct Emulation {
    screen: Screen,
    /// Of the next byte for the screen.
    offset: Offset,
    next_mark: u64,
}

impl History {
    /// Without a sound checkpoint, the screen is made again from as much of the journal as there is.
    fn load(&mut self) -> Box<Emulation> {
        let lines = self.archive.scrollback_lines;
        let bytes = fs::read(checkpoint_path(&self.folder)).unwrap_or_default();
        let loaded = checkpoint::decode(&bytes).and_then(|(summary, screen)| {
            let screen = Screen::from_checkpoint(screen, lines).ok()?;
            Some(Emulation { screen, offset: summary.offset, next_mark: summary.next_mark })
        });
        Box::new(loaded.unwrap_or_else(|| {
            if !bytes.is_empty() {
                tracing::warn!(folder = %self.folder.display(), "a checkpoint is damaged; replaying the journal");
                self.saved = Some(Summary { last_output_at: self.last_output_at(), ..Summary::default() });
            }
            Emulation { screen: Screen::new(self.size, lines), offset: Offset(0), next_mark: 0 }
        }))
    }

    /// Brings the screen to within `slack` bytes of `to`.
    pub(super) fn advance(&mut self, ring: Option<&Ring>, to: Offset, slack: usize) -> &mut Emulation {
        let mut emulation = self.emulation.take().unwrap_or_else(|| self.load());
        let Emulation { screen, offset, next_mark } = &mut *emulation;
        let (mut buffer, mut refused_until) = (Vec::new(), Offset(0));
        loop {
            let mark = ring.and_then(|ring| ring.mark_from(*next_mark));
            if let Some((number, mark)) = mark.filter(|(_, mark)| mark.offset <= *offset) {
                if mark.size != screen.size() {
                    screen.resize(mark.size);
                }
                *next_mark = number + 1;
                continue;
            }
            if to.since(*offset) <= slack {
                return self.emulation.insert(emulation);
            }
            let mut until = mark.map_or(to, |(_, mark)| mark.offset.min(to));
            let shortcut =
                self.reading.as_ref().and_then(|reading| reading.skimmer.shortcut(refused_until.max(*offset).0));
            match shortcut.filter(|shortcut| shortcut.to <= until.0) {
                Some(shortcut) if shortcut.from > offset.0 => until = Offset(shortcut.from),
                Some(shortcut) if screen.skip(&shortcut) => {
                    *offset = Offset(shortcut.to);
                    continue;
                }
                Some(shortcut) => refused_until = Offset(shortcut.to),
                None => {}
            }
            let start = self.read(ring, *offset, until.since(*offset).min(PIECE), &mut buffer);
            if start > *offset || buffer.is_empty() {
                screen.gap();
                *offset = if buffer.is_empty() { until } else { start.min(until) };
            } else {
                screen.feed(&buffer);
                *offset += buffer.len();
            }
        }
    }

    /// The screen, as of `to` or later.
    pub fn screen(&mut self, ring: Option<&Ring>, to: Offset) -> &mut Screen {
        &mut self.advance(ring, to, 0).screen
    }

    /// The screen with all the output that has been taken, and the offset of that.
    pub fn current_screen(&mut self, ring: Option<&Ring>) -> (&mut Screen, Offset) {
        let end = self.end();
        let emulation = self.advance(ring, end, 0);
        (&mut emulation.screen, emulation.offset)
    }

    fn summarize(&mut self) -> Summary {
        let last_output_at = self.last_output_at();
        match &mut self.emulation {
            Some(emulation) => Summary {
                offset: emulation.offset,
                next_mark: emulation.next_mark,
                title: emulation.screen.title().to_owned(),
                last_line: emulation.screen.last_line(),
                last_output_at,
            },
            None => Summary { last_output_at, ..self.saved().clone() },
        }
    }

    /// The title and the last line, as of `end`; unless `fresh`, as of whenever they were last needed.
    pub fn summary(&mut self, ring: Option<&Ring>, end: Offset, fresh: bool) -> Summary {
        let summary = self.summarize();
        if !fresh || summary.offset >= end {
            return summary;
        }
        self.screen(ring, end);
        self.summarize()
    }

    /// Writes a checkpoint, and says whether the one on disk is now the screen.
    pub(super) fn save(&mut self) -> bool {
        let summary = self.summarize();
        if summary == *self.saved() {
            return true;
        }
        let Some(emulation) = &mut self.emulation else { return true };
        let bytes = checkpoint::encode(&summary, &emulation.screen.checkpoint());
        let written = file::make_folder(&self.archive.root, &self.folder)
            .and_then(|()| file::replace(&checkpoint_path(&self.folder), &bytes, Durability::Cached));
        match written {
            Ok(()) => self.saved = Some(summary),
            Err(ref error) => self.failure = Some(format!("cannot write a checkpoint: {error}")),
        }
        written.is_ok()
    }

    /// Whether the screen is in memory.
    pub fn is_loaded(&self) -> bool {
        self.emulation.is_some()
    }

    /// Whether there is output that the checkpoint lacks.
    pub fn is_unsaved(&mut self) -> bool {
        self.end() > self.saved().offset
    }

    /// For a quiet session: saves the screen, and holds neither it nor a file. On a full disk the screen stays.
    pub fn settle(&mut self, ring: Option<&Ring>) {
        self.retry(ring);
        let marks = self.reading.as_ref().map_or(0, |reading| reading.mark.0);
        let resized = ring.is_some() && self.end() > Offset(0) && marks >= self.saved().next_mark;
        if self.is_unsaved() || resized {
            self.current_screen(ring);
        }
        if self.end() == Offset(0) || self.save() {
            self.emulation = None;
        }
        let needed = self.saved().offset;
        if let Some(journal) = &mut self.journal {
            journal.prune(needed);
            journal.close();
        }
    }
}
