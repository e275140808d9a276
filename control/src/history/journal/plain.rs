//! The journal as release 0.1.0 reads and writes it: not compressed, and without times.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use ptykeep_migration::journal::{self as format, HEADER};
use ptykeep_shared::ids::Offset;

use super::segments::{MakeFolder, Segment, Segments};
use super::{Gathered, SEGMENTS};

const MAGIC: [u8; 8] = format::TAG.bytes();

/// Where a frame begins.
#[derive(Clone, Copy)]
struct Place {
    segment: Offset,
    position: u64,
    offset: Offset,
}

pub struct Plain {
    pub files: Segments,
    segment_size: usize,
    /// The last frame read, so that reading on does not walk the segment again.
    bookmark: Option<Place>,
}

impl Plain {
    pub fn open(folder: &Path, limit: usize) -> Plain {
        let files: Segments = Segments::find(folder, format::TAG, format::ENDING);
        let mut plain = Plain { files, segment_size: (limit / SEGMENTS).min(16 << 20), bookmark: None };
        if let Some(last) = plain.files.last() {
            let end: Place = plain.walk(last, Offset(u64::MAX), |_, _| false);
            (plain.files.end, plain.files.is_appendable) = (end.offset, end.position == last.length);
        }
        plain
    }

    /// See [`Segments::blank`].
    pub fn blank(&self) -> Plain {
        Plain { files: self.files.blank(), segment_size: self.segment_size, bookmark: None }
    }

    /// Gives `each` the sound frames that end above `from`, while it returns true. Returns where it stopped.
    fn walk(&self, segment: Segment, from: Offset, mut each: impl FnMut(Offset, &[u8]) -> bool) -> Place {
        let first = Place { segment: segment.start, position: MAGIC.len() as u64, offset: segment.start };
        let mut place =
            self.bookmark.filter(|mark| mark.segment == segment.start && mark.offset <= from).unwrap_or(first);
        let mut walk = || -> io::Result<()> {
            let (mut file, mut magic) = (File::open(self.files.path(segment.start))?, [0; MAGIC.len()]);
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
                    if format::header(place.offset, &output) == header && !each(place.offset, &output) {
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

    pub fn read(&mut self, gathered: &mut Gathered<'_>) {
        for segment in self.files.from(gathered.from) {
            let stopped: Place = self.walk(segment, gathered.from, |offset, output| gathered.add(offset, output));
            if gathered.start.is_some() {
                self.bookmark = Some(stopped);
                return;
            }
        }
    }

    /// Adds the part of this output that is beyond the end, and gives how many bytes that took.
    pub fn append(&mut self, offset: Offset, output: &[u8], make_folder: MakeFolder<'_>) -> io::Result<usize> {
        let known: usize = self.files.end.since(offset).min(output.len());
        let (mut offset, mut written): (Offset, usize) = (offset + known, 0);
        for frame in output[known..].chunks(format::MAX_FRAME.min(self.segment_size)) {
            if self.files.prepare(offset, self.segment_size, make_folder)? {
                self.bookmark = None;
            }
            self.files.write(&format::header(offset, frame), frame, offset + frame.len())?;
            offset += frame.len();
            written += HEADER + frame.len();
        }
        Ok(written)
    }
}
