//! An incarnation's folder, with its journal and its checkpoint. Nothing is read until it is needed.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;
use std::rc::Rc;

use ptykeep_migration::blocks::{BLOCK_HEADER, Stamp};
use ptykeep_migration::checkpoint::{self, Summary};
use ptykeep_migration::journal::MAX_FRAME;
use ptykeep_screen::Screen;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::{Lost, Mark, Ring};

use super::archive::{self, Archive};
use super::journal::Journal;
use super::quota::NEW_FILE;
use crate::file::{self, Durability};

pub(super) struct Folder {
    pub archive: Rc<Archive>,
    path: PathBuf,
    journal: Option<Journal>,
    /// Of the checkpoint on disk.
    saved: Option<Summary>,
    refusal: OnceCell<Option<String>>,
    /// Why the last write to disk failed.
    failure: Option<String>,
    /// A write to the journal has failed, and none has succeeded since.
    has_failed: bool,
    /// Output that left the ring while the journal could not take it, until that is reported.
    hole: Option<(Offset, Offset)>,
}

impl Folder {
    pub fn new(archive: Rc<Archive>, incarnation: Incarnation) -> Folder {
        let path: PathBuf = archive.folder(incarnation);
        let (journal, saved, refusal, failure, has_failed, hole) = Default::default();
        Folder { archive, path, journal, saved, refusal, failure, has_failed, hole }
    }

    /// Why nothing on disk may be changed: a later release has written some of it.
    pub fn refusal(&self) -> Option<&String> {
        self.refusal.get_or_init(|| archive::refusal(&self.path)).as_ref()
    }

    pub fn failure(&self) -> Option<&String> {
        self.failure.as_ref()
    }

    /// Lets writes be tried again, and says whether one had failed.
    pub fn forget_failure(&mut self) -> bool {
        self.failure.take().is_some()
    }

    pub fn journal(&mut self) -> &mut Journal {
        self.journal.get_or_insert_with(|| Journal::open(&self.path, self.archive.history_size))
    }

    /// Fills `out` with at most `wanted` bytes of the output up to `end`, from the ring where that still has them. Gives
    /// their offset: `from`, or else the first after it that is kept, which is the end if there is nothing.
    pub fn read(
        &mut self,
        ring: Option<&Ring>,
        (mut from, end): (Offset, Offset),
        wanted: usize,
        out: &mut Vec<u8>,
    ) -> Offset {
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

    pub fn append(&mut self, stamp: Stamp, output: &[u8]) {
        if let Some(refusal) = self.refusal() {
            return self.failure = Some(refusal.clone());
        }
        let (archive, path): (Rc<Archive>, PathBuf) = (Rc::clone(&self.archive), self.path.clone());
        let begin_segment = || {
            archive.quota.add(NEW_FILE as u64);
            file::make_folder(&archive.root, &path)
        };
        let (kept, offset): (Offset, Offset) = (self.journal().end(), stamp.offset);
        let appended: io::Result<usize> = self.journal().append(stamp, output, &begin_segment);
        archive.quota.add(*appended.as_ref().unwrap_or(&output.len()) as u64);
        if appended.is_ok() && archive.keeps_plain_copies() {
            archive.quota.add(self.journal().append_copy(offset, output, &begin_segment).unwrap_or(0) as u64);
        }
        if std::mem::replace(&mut self.has_failed, appended.is_err()) && appended.is_ok() && kept < offset {
            self.hole = Some((kept, offset));
        }
        self.failure = appended.err().map(|error| format!("cannot write history: {error}"));
    }

    pub fn append_resize(&mut self, stamp: Stamp) {
        if self.refusal().is_none() {
            self.archive.quota.add(BLOCK_HEADER as u64);
            self.journal().resize(stamp);
        }
    }

    /// Finds out whether the control before this one has failed to write something that the ring counts as written.
    pub fn compare_with(&mut self, ring: &Ring) {
        self.has_failed |= self.journal().end() < ring.journaled();
    }

    /// Gives a torn journal whatever the ring still has, as output that came `at` this time.
    pub fn mend(&mut self, ring: &Ring, until: Offset, at: u64) {
        let (mut from, mut buffer): (Offset, Vec<u8>) = (self.journal().end().max(ring.tail()), Vec::new());
        while from < until && self.failure.is_none() {
            let (number, mark): (u64, Mark) = ring.mark_at(from);
            let next_mark: Option<Offset> = ring.mark_from(number + 1).map(|(_, next)| next.offset);
            let to: Offset = next_mark.filter(|&next| next > from).map_or(until, |next| next.min(until));
            buffer.clear();
            if ring.copy(from, to.since(from).min(MAX_FRAME), &mut buffer).is_err() || buffer.is_empty() {
                return;
            }
            self.append(Stamp { offset: from, at, size: mark.size }, &buffer);
            from += buffer.len();
        }
    }

    /// Whether the next write that succeeds will find out what the journal lacks.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn take_hole(&mut self) -> Option<(Offset, Offset)> {
        self.hole.take()
    }

    pub fn prune(&mut self) {
        if self.journal.is_some() && self.refusal().is_none() {
            let (needed, keeps_copies): (Offset, bool) = (self.saved().offset, self.archive.keeps_plain_copies());
            self.journal().prune(needed, keeps_copies);
        }
    }

    pub fn close(&mut self) {
        if let Some(journal) = &mut self.journal {
            journal.close();
        }
    }

    pub fn checkpoint_path(&self) -> PathBuf {
        self.path.join(checkpoint::NAME)
    }

    pub fn saved(&mut self) -> &Summary {
        self.saved.get_or_insert_with(|| {
            let mut line: Vec<u8> = Vec::new();
            let _ = File::open(self.path.join(checkpoint::NAME))
                .and_then(|file| BufReader::new(file).read_until(b'\n', &mut line));
            checkpoint::summary(&line).unwrap_or_default()
        })
    }

    /// Of a damaged checkpoint's summary, only the time of the last output is believed.
    pub fn read_checkpoint(&mut self) -> Option<(Summary, Screen)> {
        let bytes: Vec<u8> = fs::read(self.checkpoint_path()).unwrap_or_default();
        if let Some((summary, size, snapshot)) = checkpoint::decode(&bytes) {
            return Some((summary, Screen::from_snapshot(size, snapshot, self.archive.scrollback_lines)));
        }
        if !bytes.is_empty() && self.refusal().is_none() {
            tracing::warn!(folder = %self.path.display(), "a checkpoint is damaged; replaying the journal");
            self.saved = Some(Summary { last_output_at: self.saved().last_output_at, ..Summary::default() });
        }
        None
    }

    /// Says whether the checkpoint on disk is now this screen. If not, `failure` says why.
    pub fn save(&mut self, summary: Summary, screen: &Screen) -> bool {
        if let Some(refusal) = self.refusal() {
            self.failure = Some(refusal.clone());
            return false;
        }
        let written: io::Result<()> = self.write_checkpoint(&summary, screen);
        match &written {
            Ok(()) => self.saved = Some(summary),
            Err(error) => self.failure = Some(format!("cannot write a checkpoint: {error}")),
        }
        written.is_ok()
    }

    pub fn write_checkpoint(&self, summary: &Summary, screen: &Screen) -> io::Result<()> {
        let bytes: Vec<u8> = checkpoint::encode(summary, screen.size(), &screen.checkpoint());
        self.archive.quota.add((NEW_FILE + bytes.len()) as u64);
        file::make_folder(&self.archive.root, &self.path)?;
        file::replace(&self.checkpoint_path(), &bytes, Durability::Cached)
    }
}
