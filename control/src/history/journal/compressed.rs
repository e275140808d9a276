//! The journal in blocks, compressed and with times and sizes.

use std::io;
use std::path::Path;

use ptykeep_migration::blocks::{self as format, Frame, Stamp, Window};
use ptykeep_shared::ids::Offset;

use super::reader::{Entry, Place, Reader};
use super::segments::{MakeFolder, Segment, Segments};
use super::{Gathered, SEGMENTS};

/// A block ends after this much output. That bounds what damage costs, and what is expanded to reach an offset.
const BLOCK: usize = 1 << 20;
/// After this much output that has not shrunk, the rest of a block is stored without a try.
const HOPELESS: usize = 128 << 10;

/// The block that is being written.
struct OpenBlock {
    start: Offset,
    /// Of its last frame.
    last: Stamp,
    window: Window,
    /// How much of its latest output has not shrunk.
    unshrunk: usize,
}

/// The frame in which the last read ended, so that reading on does not expand its block again.
struct Bookmark {
    segment: Offset,
    offset: Offset,
    place: Place,
    window: Window,
}

pub struct Compressed {
    pub files: Segments,
    segment_size: usize,
    block: Option<OpenBlock>,
    bookmark: Option<Bookmark>,
}

impl Compressed {
    pub fn open(folder: &Path, limit: usize) -> Compressed {
        let files: Segments = Segments::find(folder, format::TAG, format::ENDING);
        // To find an offset, its segment is walked. So they are small, unless that would make very many.
        let segment_size: usize = (limit / SEGMENTS).min((limit / 256).clamp(1 << 20, 16 << 20));
        let mut journal = Compressed { files, segment_size, block: None, bookmark: None };
        if let Some(last) = journal.files.last() {
            journal.files.end = last.start;
            if let Some(mut reader) = journal.reader(last, Place::FIRST) {
                journal.files.end = reader.by_ref().last().map_or(last.start, |entry| entry.end());
                journal.files.is_appendable = reader.place.position == last.length;
            }
        }
        journal
    }

    /// Whatever cannot be read is a gap.
    fn reader(&self, segment: Segment, place: Place) -> Option<Reader> {
        Reader::open(&self.files.path(segment.start), segment, place).ok()
    }

    /// The start of the block that has `from`, or else of the first after it.
    fn find_block(&self, segment: Segment, from: Offset) -> Option<Place> {
        let mut found: Option<Place> = None;
        for entry in self.reader(segment, Place::FIRST)? {
            if entry.frame.is_none() {
                found = Some(entry.before);
            }
            if entry.end() > from {
                return found;
            }
        }
        None
    }

    fn read_segment(&self, segment: Segment, known: Option<Bookmark>, gathered: &mut Gathered<'_>) -> Option<Bookmark> {
        let (place, mut window): (Place, Window) = match known {
            Some(bookmark) => (bookmark.place, bookmark.window),
            None => (self.find_block(segment, gathered.from)?, Window::default()),
        };
        let (mut reader, mut output): (Reader, Vec<u8>) = (self.reader(segment, place)?, Vec::new());
        let mut is_sound: bool = true;
        while let Some(Entry { before, stamp, frame }) = reader.next() {
            let Some(frame) = frame else {
                (window, is_sound) = (Window::default(), true);
                continue;
            };
            is_sound = is_sound && window.expand(frame, &reader.stored, &mut output);
            if is_sound && stamp.offset + frame.length > gathered.from && !gathered.add(stamp.offset, &output) {
                return Some(Bookmark { segment: segment.start, offset: stamp.offset, place: before, window });
            }
            window.push(&output);
        }
        None
    }

    pub fn read(&mut self, gathered: &mut Gathered<'_>) {
        let (from, mut known): (Offset, Option<Bookmark>) = (gathered.from, self.bookmark.take());
        for segment in self.files.from(from) {
            let is_near =
                |it: &Bookmark| it.segment == segment.start && it.offset <= from && from.since(it.offset) < BLOCK;
            self.bookmark = self.read_segment(segment, known.take().filter(is_near), gathered);
            if gathered.start.is_some() {
                return;
            }
        }
    }

    /// The times and sizes from `from` on: one for each frame, and for each resize that no output has followed at once.
    pub fn stamps(&self, from: Offset) -> impl Iterator<Item = Stamp> {
        let entries = self.files.from(from.back(1)).filter_map(|segment| self.reader(segment, Place::FIRST)).flatten();
        let is_wanted = move |entry: &Entry| entry.stamp.offset >= from || entry.end() > from;
        entries.filter(is_wanted).map(move |entry| Stamp { offset: entry.stamp.offset.max(from), ..entry.stamp })
    }

    /// Writes one frame, or with no output only a block's header. Gives how many bytes that took.
    fn write(&mut self, stamp: Stamp, output: &[u8], make_folder: MakeFolder<'_>) -> io::Result<usize> {
        let open: Option<OpenBlock> = self.block.take();
        let is_new_segment: bool = self.files.prepare(stamp.offset, self.segment_size, make_folder)?;
        self.bookmark.take_if(|bookmark| is_new_segment && bookmark.segment == stamp.offset);
        let position: u64 = self.files.last().map_or(0, |last| last.length);
        let delay = |block: &OpenBlock| u16::try_from(stamp.at.saturating_sub(block.last.at)).ok();
        let goes_on = |block: &OpenBlock| {
            !is_new_segment
                && block.last.size == stamp.size
                && stamp.offset.since(block.start) < BLOCK
                && delay(block).is_some()
        };
        let (mut block, mut header): (OpenBlock, Vec<u8>) = match open.filter(goes_on) {
            Some(block) => (block, Vec::new()),
            None => (
                OpenBlock { start: stamp.offset, last: stamp, window: Window::default(), unshrunk: 0 },
                stamp.encode(position),
            ),
        };
        let compressed: Option<Vec<u8>> = if block.unshrunk < HOPELESS { block.window.compress(output) } else { None };
        let stored: &[u8] = compressed.as_deref().unwrap_or(output);
        if !output.is_empty() {
            let frame = Frame { length: output.len(), stored: stored.len(), delay: delay(&block).unwrap_or(0) };
            header.extend(frame.encode(position + header.len() as u64, stamp.offset, stored));
            block.last.at = block.last.at.max(stamp.at);
            block.unshrunk = if stored.len() * 16 > output.len() * 15 { block.unshrunk + output.len() } else { 0 };
            if block.unshrunk < HOPELESS {
                block.window.push(output);
            }
        }
        self.files.write(&header, stored, stamp.offset + output.len())?;
        self.block = Some(block);
        Ok(header.len() + stored.len())
    }

    /// Adds this output, and gives how many bytes that took. After a failure, the next call starts a new segment.
    pub fn append(&mut self, mut stamp: Stamp, output: &[u8], make_folder: MakeFolder<'_>) -> io::Result<usize> {
        let mut written: usize = 0;
        for piece in output.chunks(format::MAX_FRAME.min(self.segment_size)) {
            written += self.write(stamp, piece, make_folder)?;
            stamp.offset += piece.len();
        }
        Ok(written)
    }

    /// Records a new size at the end. If that fails, the next output records it.
    pub fn resize(&mut self, stamp: Stamp) {
        let has_room: bool = self.files.last().is_some_and(|last| last.length < 2 * self.segment_size as u64);
        let is_known: bool = self.block.as_ref().is_some_and(|block| block.last.size == stamp.size);
        if has_room && !is_known && self.files.is_appendable && stamp.offset == self.files.end {
            let _ = self.write(stamp, &[], &|| Ok(()));
        }
    }

    /// Holds no file and no output, until there is output again.
    pub fn close(&mut self) {
        self.files.close();
        (self.block, self.bookmark) = (None, None);
    }
}
