//! Walks the blocks and frames of one compressed segment, and finds the next block after damage.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Take};
use std::path::Path;

use ptykeep_migration::blocks::{BLOCK_HEADER, FRAME_HEADER, Frame, MARKER, Stamp};
use ptykeep_migration::version::Tag;
use ptykeep_shared::ids::Offset;

use super::segments::Segment;

/// A point between two entries, from which reading can go on.
#[derive(Clone, Copy)]
pub struct Place {
    pub position: u64,
    /// As of the end of the entry before. `None` if no frame can follow.
    pub stamp: Option<Stamp>,
}

impl Place {
    pub const FIRST: Place = Place { position: Tag::LENGTH as u64, stamp: None };
}

/// A block's header or a frame, whose checksum is right.
#[derive(Clone, Copy)]
pub struct Entry {
    pub before: Place,
    /// Of its first byte.
    pub stamp: Stamp,
    /// `None` for a block's header.
    pub frame: Option<Frame>,
}

impl Entry {
    pub fn end(&self) -> Offset {
        self.stamp.offset + self.frame.map_or(0, |frame| frame.length)
    }
}

pub struct Reader {
    file: BufReader<File>,
    segment: Segment,
    /// After the last sound entry.
    pub place: Place,
    /// The bytes of the last frame.
    pub stored: Vec<u8>,
}

impl Reader {
    pub fn open(path: &Path, segment: Segment, place: Place) -> io::Result<Reader> {
        let mut file: File = File::open(path)?;
        file.seek(SeekFrom::Start(place.position))?;
        Ok(Reader { file: BufReader::new(file), segment, place, stored: Vec::new() })
    }

    /// Offsets only rise within a segment.
    fn block(&self, bytes: &[u8], position: u64) -> Option<Stamp> {
        let least: Offset = self.place.stamp.map_or(self.segment.start, |stamp| stamp.offset);
        Stamp::decode(bytes, position).filter(|stamp| stamp.offset >= least)
    }

    fn read_entry(&mut self) -> Option<Entry> {
        let before: Place = self.place;
        let mut bytes = [0; BLOCK_HEADER];
        self.file.read_exact(&mut bytes[..FRAME_HEADER]).ok()?;
        if bytes.starts_with(&MARKER) {
            self.file.read_exact(&mut bytes[FRAME_HEADER..]).ok()?;
            let stamp: Stamp = self.block(&bytes, before.position)?;
            self.place = Place { position: before.position + BLOCK_HEADER as u64, stamp: Some(stamp) };
            return Some(Entry { before, stamp, frame: None });
        }
        let header: &[u8; FRAME_HEADER] = bytes.first_chunk()?;
        let (frame, last): (Frame, Stamp) = (Frame::decode(header)?, before.stamp?);
        let end = Offset(last.offset.0.checked_add(frame.length as u64)?);
        self.stored.resize(frame.stored, 0);
        self.file.read_exact(&mut self.stored).ok()?;
        if frame.encode(before.position, last.offset, &self.stored) != *header {
            return None;
        }
        let stamp = Stamp { at: last.at.saturating_add(frame.delay.into()), ..last };
        let position: u64 = before.position + (FRAME_HEADER + frame.stored) as u64;
        self.place = Place { position, stamp: Some(Stamp { offset: end, ..stamp }) };
        Some(Entry { before, stamp, frame: Some(frame) })
    }

    /// Moves to the next sound header of a block.
    fn pass_damage(&mut self) -> Option<()> {
        const PIECE: u64 = 64 << 10;
        let mut piece: Vec<u8> = Vec::new();
        for from in (self.place.position + 1..self.segment.length).step_by(PIECE as usize) {
            self.file.seek(SeekFrom::Start(from)).ok()?;
            let mut file: Take<&mut BufReader<File>> = self.file.by_ref().take(PIECE + BLOCK_HEADER as u64);
            piece.clear();
            file.read_to_end(&mut piece).ok()?;
            let is_block = |&at: &usize| self.block(&piece[at..], from + at as u64).is_some();
            if let Some(at) = memchr::memmem::find_iter(&piece, &MARKER).find(is_block) {
                self.place.position = self.file.seek(SeekFrom::Start(from + at as u64)).ok()?;
                return Some(());
            }
        }
        None
    }
}

impl Iterator for Reader {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        if self.place.position >= self.segment.length {
            return None;
        }
        self.read_entry().or_else(|| self.pass_damage().and_then(|()| self.read_entry()))
    }
}
