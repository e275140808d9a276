//! What an incarnation has printed: its journal, and the screen that lags behind that.

mod archive;
mod drain;
mod emulation;
mod journal;
mod pace;
mod preview;
mod quota;
pub mod rollback;
mod seed;

use std::cell::OnceCell;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

pub use archive::Archive;
pub use drain::Finding;
use drain::Reading;
use emulation::Emulation;
pub use emulation::{ANSWER, GLANCE, Shed, TURN, feed_until};
pub use journal::Journal;
pub use preview::Preview;
use ptykeep_migration::blocks::Stamp;
use ptykeep_migration::checkpoint::{self, Summary};
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::{Lost, Ring};
use ptykeep_shared::size::Size;
pub use quota::Usage;

/// Nothing is read from disk until it is needed, and all but a summary is dropped again when the session is quiet.
pub struct History {
    archive: std::rc::Rc<Archive>,
    folder: PathBuf,
    /// For a screen that has neither a checkpoint nor a ring to say.
    size: Size,
    journal: Option<Journal>,
    /// How far the ring has been read.
    reading: Option<Reading>,
    emulation: Option<Box<Emulation>>,
    /// Of the checkpoint on disk.
    saved: Option<Summary>,
    last_output_at: Option<u64>,
    refusal: OnceCell<Option<String>>,
    /// Why the last write to disk failed.
    pub failure: Option<String>,
}

fn checkpoint_path(folder: &Path) -> PathBuf {
    folder.join(checkpoint::NAME)
}

impl History {
    pub fn new(archive: std::rc::Rc<Archive>, incarnation: Incarnation, size: Size) -> History {
        let folder = archive.folder(incarnation);
        let (journal, reading, emulation, saved, last_output_at, refusal, failure) = Default::default();
        History { archive, folder, size, journal, reading, emulation, saved, last_output_at, refusal, failure }
    }

    /// Why nothing on disk may be changed: a later release has written some of it.
    pub fn refusal(&self) -> Option<&String> {
        self.refusal.get_or_init(|| archive::refusal(&self.folder)).as_ref()
    }

    fn journal(&mut self) -> &mut Journal {
        self.journal.get_or_insert_with(|| Journal::open(&self.folder, self.archive.history_size))
    }

    fn saved(&mut self) -> &Summary {
        self.saved.get_or_insert_with(|| {
            let mut line: Vec<u8> = Vec::new();
            let _ = File::open(checkpoint_path(&self.folder))
                .and_then(|file| BufReader::new(file).read_until(b'\n', &mut line));
            checkpoint::summary(&line).unwrap_or_default()
        })
    }

    /// The end of the output that has been taken from the ring.
    pub fn end(&mut self) -> Offset {
        match &self.reading {
            Some(reading) => reading.offset,
            None => self.saved().offset.max(self.journal().end()),
        }
    }

    /// The oldest offset that is kept.
    pub fn start(&mut self, ring: Option<&Ring>) -> Offset {
        let end = self.end();
        self.journal().start().into_iter().chain(ring.map(Ring::tail)).fold(end, Offset::min)
    }

    /// Fills `out` with at most `wanted` bytes, from `from` or else the first offset after it that is kept. Gives that
    /// offset, which is the end if there is nothing.
    pub fn read(&mut self, ring: Option<&Ring>, mut from: Offset, wanted: usize, out: &mut Vec<u8>) -> Offset {
        let end = self.end();
        out.clear();
        while from < end {
            let tail = match ring.map(|ring| ring.copy(from, wanted.min(end.since(from)), out)) {
                Some(Ok(())) => return from,
                Some(Err(Lost { tail })) => tail.min(end),
                None => end,
            };
            if let Some(start) = self.journal().read(from, wanted, out).filter(|&start| start < tail) {
                out.truncate(end.since(start));
                return start;
            }
            out.clear();
            from = tail;
        }
        from
    }

    /// When the output from `from` on came, and at what size.
    pub fn stamps(&mut self, from: Offset) -> impl Iterator<Item = Stamp> {
        self.journal().stamps(from)
    }

    /// When the last output came, in milliseconds since 1970.
    pub fn last_output_at(&mut self) -> Option<u64> {
        let (taken, latest) = (self.reading.as_ref().map(|reading| reading.offset), self.last_output_at);
        let saved = self.saved();
        // The saved time is preferred while it holds, as one worked out again may differ by a millisecond.
        if Some(saved.offset) < taken { latest.or(saved.last_output_at) } else { saved.last_output_at.or(latest) }
    }
}
