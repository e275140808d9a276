//! An incarnation's output on disk, within a bound.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, IoSlice, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use ptykeep_migration::journal::{self as format, HEADER};
use ptykeep_shared::ids::Offset;

const MAGIC: [u8; 8] = format::TAG.bytes();
/// The journal is dropped from its old end in about this many pieces.
const SEGMENTS: usize = 8;

#[derive(Clone, Copy)]
struct Segment {
    start: Offset,
    /// Of its file.
    length: u64,
}

/// Where a frame begins.
#[derive(Clone, Copy)]
struct Place {
    segment: Offset,
    position: u64,
    offset: Offset,
}

pub struct Journal {
    folder: PathBuf,
    limit: usize,
    segments: VecDeque<Segment>,
    /// Of the output in the last segment.
    end: Offset,
    /// The last segment ends with a whole frame.
    appendable: bool,
    writer: Option<File>,
    /// The last frame read, so that reading on does not walk the segment again.
    bookmark: Option<Place>,
}

impl Journal {
    /// Finds what is in a folder, which need not exist.
    pub fn open(folder: &Path, limit: usize) -> Journal {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let segment = |entry: fs::DirEntry| {
            Some(Segment {
                start: format::segment_offset(entry.file_name().to_str()?)?,
                length: entry.metadata().ok()?.len(),
            })
        };
        let mut segments: Vec<Segment> = entries.filter_map(segment).collect();
        segments.sort_by_key(|segment| segment.start);
        let (folder, last) = (folder.to_owned(), segments.last().copied());
        let segments = segments.into();
        let mut journal =
            Journal { folder, limit, segments, end: Offset(0), appendable: false, writer: None, bookmark: None };
        if let Some(last) = last {
            let end = journal.walk(last, Offset(u64::MAX), |_, _| false);
            (journal.end, journal.appendable) = (end.offset, end.position == last.length);
        }
        journal
    }

    fn path(&self, segment: Offset) -> PathBuf {
        self.folder.join(format::segment_name(segment))
    }

    pub fn start(&self) -> Option<Offset> {
        self.segments.front().map(|segment| segment.start)
    }

    pub fn end(&self) -> Offset {
        self.end
    }

    /// Gives `each` the sound frames that end above `from`, while it returns true. Returns where it stopped.
    fn walk(&self, segment: Segment, from: Offset, mut each: impl FnMut(Place, &[u8]) -> bool) -> Place {
        let first = Place { segment: segment.start, position: MAGIC.len() as u64, offset: segment.start };
        let mut place =
            self.bookmark.filter(|mark| mark.segment == segment.start && mark.offset <= from).unwrap_or(first);
        let mut walk = || -> io::Result<()> {
            let (mut file, mut magic) = (File::open(self.path(segment.start))?, [0; MAGIC.len()]);
            file.read_exact(&mut magic)?;
            if magic != MAGIC {
                place.position = u64::MAX;
                return Ok(());
            }
            file.seek(SeekFrom::Start(place.position))?;
            let (mut file, mut header, mut output) = (BufReader::with_capacity(4096, file), [0; HEADER], Vec::new());
            loop {
                file.read_exact(&mut header)?;
                let whole = |&length: &usize| place.position + (HEADER + length) as u64 <= segment.length;
                let Some(length) = format::length(&header, place.offset).filter(whole) else { return Ok(()) };
                if place.offset + length <= from {
                    file.seek_relative(length as i64)?;
                } else {
                    output.resize(length, 0);
                    file.read_exact(&mut output)?;
                    if format::header(place.offset, &output) == header && !each(place, &output) {
                        return Ok(());
                    }
                }
                place.position += (HEADER + length) as u64;
                place.offset += length;
            }
        };
        // Whatever cannot be read is a gap.
        let _ = walk();
        place
    }

    /// Fills `out` with at most `wanted` bytes without a gap, from `from` or else the first offset after it that the
    /// journal has. Gives that offset.
    pub fn read(&mut self, from: Offset, wanted: usize, out: &mut Vec<u8>) -> Option<Offset> {
        out.clear();
        let first = self.segments.partition_point(|segment| segment.start <= from).saturating_sub(1);
        for &segment in self.segments.range(first..) {
            let mut start: Option<Offset> = None;
            let stopped = self.walk(segment, from, |place, output| {
                let (offset, output) = (place.offset.max(from), &output[from.since(place.offset)..]);
                let follows = *start.get_or_insert(offset) + out.len() == offset;
                if follows {
                    out.extend(&output[..output.len().min(wanted - out.len())]);
                }
                follows && out.len() < wanted
            });
            if start.is_some() {
                self.bookmark = Some(stopped);
                return start;
            }
        }
        None
    }

    /// Adds the part of this output that is beyond the end. After a failure, the next call starts a new segment.
    pub fn append(
        &mut self,
        offset: Offset,
        output: &[u8],
        make_folder: impl Fn() -> io::Result<()>,
    ) -> io::Result<()> {
        let known = self.end.since(offset).min(output.len());
        let (mut offset, segment_size) = (offset + known, (self.limit / SEGMENTS).min(16 << 20));
        for frame in output[known..].chunks(format::MAX_FRAME.min(segment_size)) {
            let room = self.segments.back().is_some_and(|last| last.length < segment_size as u64);
            if !(std::mem::take(&mut self.appendable) && room && offset == self.end) {
                self.writer = None;
                make_folder()?;
                self.begin_segment(offset)?;
            }
            self.write(offset, frame).inspect_err(|_| self.abandon_empty_segment())?;
            offset += frame.len();
            (self.end, self.appendable) = (offset, true);
        }
        Ok(())
    }

    fn begin_segment(&mut self, start: Offset) -> io::Result<()> {
        self.segments.retain(|segment| segment.start != start);
        self.segments.push_back(Segment { start, length: MAGIC.len() as u64 });
        let file = File::create(self.path(start)).and_then(|mut file| file.write_all(&MAGIC).map(|()| file));
        self.writer = Some(file.inspect_err(|_| self.abandon_empty_segment())?);
        Ok(())
    }

    /// On a full disk, each attempt would otherwise leave a file.
    fn abandon_empty_segment(&mut self) {
        self.writer = None;
        if let Some(empty) = self.segments.pop_back_if(|last| last.length == MAGIC.len() as u64) {
            let _ = fs::remove_file(self.path(empty.start));
        }
    }

    fn write(&mut self, offset: Offset, frame: &[u8]) -> io::Result<()> {
        let last = self.segments.back().ok_or(io::ErrorKind::NotFound)?.start;
        let mut file = self.writer.take().map_or_else(|| OpenOptions::new().append(true).open(self.path(last)), Ok)?;
        let header = format::header(offset, frame);
        if file.write_vectored(&[IoSlice::new(&header), IoSlice::new(frame)])? < HEADER + frame.len() {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if let Some(last) = self.segments.back_mut() {
            last.length += (HEADER + frame.len()) as u64;
        }
        self.writer = Some(file);
        Ok(())
    }

    /// Drops old segments while the journal is over its bound, but nothing from `needed` on.
    pub fn prune(&mut self, needed: Offset) {
        while self.segments.iter().map(|segment| segment.length).sum::<u64>() > self.limit as u64
            && self.segments.get(1).is_some_and(|second| second.start <= needed)
        {
            self.drop_oldest();
        }
    }

    /// The offsets from the start of the oldest segment to that of the next, or to the end.
    pub fn oldest(&self) -> Option<(Offset, Offset)> {
        Some((self.start()?, self.segments.get(1).map_or(self.end, |second| second.start)))
    }

    /// Drops the oldest segment, even if it is the only one.
    pub fn drop_oldest(&mut self) {
        if let Some(oldest) = self.segments.pop_front() {
            let _ = fs::remove_file(self.path(oldest.start));
        }
        if self.segments.is_empty() {
            (self.writer, self.bookmark) = (None, None);
        }
    }

    /// Lets go of the open file, until there is output again.
    pub fn close(&mut self) {
        self.writer = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(range: std::ops::Range<u64>) -> Vec<u8> {
        range.map(|offset| (offset % 251) as u8).collect()
    }

    fn append(journal: &mut Journal, range: std::ops::Range<u64>) {
        journal.append(Offset(range.start), &output(range), || Ok(())).unwrap();
    }

    /// The ranges that can be read, each checked.
    fn kept(journal: &mut Journal) -> Vec<(u64, u64)> {
        let (mut ranges, mut out) = (Vec::<(u64, u64)>::new(), Vec::new());
        while let Some(Offset(start)) = journal.read(Offset(ranges.last().map_or(0, |last| last.1)), 777, &mut out) {
            let end = start + out.len() as u64;
            assert_eq!(out, output(start..end));
            match ranges.last_mut() {
                Some(last) if last.1 == start => last.1 = end,
                _ => ranges.push((start, end)),
            }
        }
        ranges
    }

    #[test]
    fn a_repeat_is_stored_once_and_a_gap_stays_a_gap() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(folder.path(), 1 << 20);
        append(&mut journal, 0..1000);
        journal = Journal::open(folder.path(), 1 << 20);
        append(&mut journal, 500..2000);
        append(&mut journal, 5000..6000);
        assert_eq!(kept(&mut journal), [(0, 2000), (5000, 6000)]);
    }

    #[test]
    fn a_journal_torn_or_changed_at_any_byte_gives_no_wrong_output_and_goes_on() {
        for at in 0..8 + 3 * (16 + 20) {
            for tear in [true, false] {
                let folder = tempfile::tempdir().unwrap();
                let mut journal = Journal::open(folder.path(), 1 << 20);
                (0..3).for_each(|frame| append(&mut journal, frame * 20..frame * 20 + 20));
                let path = journal.path(Offset(0));
                let mut bytes = fs::read(&path).unwrap();
                if tear {
                    bytes.truncate(at)
                } else {
                    bytes[at] ^= 0x10
                }
                fs::write(path, bytes).unwrap();
                journal = Journal::open(folder.path(), 1 << 20);
                append(&mut journal, 60..100);
                let ranges = kept(&mut journal);
                assert!(ranges != [(0, 100)] && ranges.last().unwrap().1 == 100, "{at} {tear} {ranges:?}");
            }
        }
    }

    #[test]
    fn a_frame_that_would_end_beyond_the_last_offset_is_not_read() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(folder.path(), 1 << 20);
        append(&mut journal, u64::MAX - 30..u64::MAX - 10);
        journal.append(Offset(u64::MAX - 10), &[0; 20], || Ok(())).unwrap();
        assert_eq!(kept(&mut journal), [(u64::MAX - 30, u64::MAX - 10)]);
    }

    #[test]
    fn the_bound_holds_but_for_what_the_screen_still_needs() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::open(folder.path(), 64 << 10);
        append(&mut journal, 0..200_000);
        journal.prune(Offset(10_000));
        assert_eq!(journal.start(), Some(Offset(8192)));
        journal.prune(Offset(200_000));
        assert_eq!(kept(&mut journal), [(139_264, 200_000)]);
    }
}
