//! The files of one form of journal, each named for its first offset.

use std::collections::VecDeque;
use std::fs::{self, File, OpenOptions};
use std::io::{self, IoSlice, Write};
use std::path::{Path, PathBuf};

use ptykeep_migration::journal::{segment_name, segment_offset};
use ptykeep_migration::version::Tag;
use ptykeep_shared::ids::Offset;

#[derive(Clone, Copy)]
pub struct Segment {
    pub start: Offset,
    /// Of its file.
    pub length: u64,
}

/// Makes the folder for a new segment, if need be.
pub type MakeFolder<'a> = &'a dyn Fn() -> io::Result<()>;

pub struct Segments {
    folder: PathBuf,
    tag: Tag,
    ending: &'static str,
    list: VecDeque<Segment>,
    writer: Option<File>,
    /// Of the output in the last segment.
    pub end: Offset,
    /// The last segment ends with a whole frame.
    pub is_appendable: bool,
}

impl Segments {
    /// Finds what is in a folder, which need not exist. The caller sets `end`.
    pub fn find(folder: &Path, tag: Tag, ending: &'static str) -> Segments {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let segment = |entry: fs::DirEntry| {
            let start: Offset = segment_offset(entry.file_name().to_str()?, ending)?;
            Some(Segment { start, length: entry.metadata().ok()?.len() })
        };
        let mut list: Vec<Segment> = entries.filter_map(segment).collect();
        list.sort_by_key(|segment| segment.start);
        let (folder, list) = (folder.to_owned(), list.into());
        Segments { folder, tag, ending, list, writer: None, end: Offset(0), is_appendable: false }
    }

    /// One that knows none of these files, and so can write between them.
    pub fn blank(&self) -> Segments {
        let (folder, list): (PathBuf, VecDeque<Segment>) = (self.folder.clone(), VecDeque::new());
        Segments { folder, list, writer: None, end: Offset(0), is_appendable: false, ..*self }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, start: Offset) -> PathBuf {
        self.folder.join(segment_name(start, self.ending))
    }

    pub fn last(&self) -> Option<Segment> {
        self.list.back().copied()
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    /// The bytes in all files.
    pub fn size(&self) -> u64 {
        self.list.iter().map(|segment| segment.length).sum()
    }

    /// The segment that would have this offset, and all later ones.
    pub fn from(&self, offset: Offset) -> impl Iterator<Item = Segment> {
        self.list.range(self.list.partition_point(|segment| segment.start <= offset).saturating_sub(1)..).copied()
    }

    /// The offsets from the start of each segment to that of the next, or to the end.
    pub fn spans(&self) -> impl Iterator<Item = (Offset, Offset)> {
        let starts = || self.list.iter().map(|segment| segment.start);
        starts().zip(starts().skip(1).chain([self.end]))
    }

    /// Begins a segment, unless output at this offset can follow in the last one and that is below `most` bytes. Says whether
    /// it did. Unless a write follows and succeeds, the next call begins another.
    pub fn prepare(&mut self, offset: Offset, most: usize, make_folder: MakeFolder<'_>) -> io::Result<bool> {
        let has_room: bool = self.last().is_some_and(|last| last.length < most as u64 || last.start == offset);
        if std::mem::take(&mut self.is_appendable) && has_room && offset == self.end {
            return Ok(false);
        }
        self.writer = None;
        make_folder()?;
        self.list.retain(|segment| segment.start != offset);
        self.list.push_back(Segment { start: offset, length: Tag::LENGTH as u64 });
        let file =
            File::create(self.path(offset)).and_then(|mut file| file.write_all(&self.tag.bytes()).map(|()| file));
        self.writer = Some(file.inspect_err(|_| self.abandon_empty())?);
        Ok(true)
    }

    /// On a full disk, each attempt would otherwise leave a file.
    fn abandon_empty(&mut self) {
        self.writer = None;
        if let Some(empty) = self.list.pop_back_if(|last| last.length == Tag::LENGTH as u64) {
            let _ = fs::remove_file(self.path(empty.start));
        }
    }

    /// Adds to the last segment, whose output then ends at `end`.
    pub fn write(&mut self, header: &[u8], body: &[u8], end: Offset) -> io::Result<()> {
        let path: PathBuf = self.path(self.last().ok_or(io::ErrorKind::NotFound)?.start);
        let write = |mut file: File| match file.write_vectored(&[IoSlice::new(header), IoSlice::new(body)])? {
            written if written < header.len() + body.len() => Err(io::ErrorKind::StorageFull.into()),
            _ => Ok(file),
        };
        let file: io::Result<File> = self.writer.take().map_or_else(|| OpenOptions::new().append(true).open(path), Ok);
        self.writer = Some(file.and_then(write).inspect_err(|_| self.abandon_empty())?);
        if let Some(last) = self.list.back_mut() {
            last.length += (header.len() + body.len()) as u64;
        }
        (self.end, self.is_appendable) = (end, true);
        Ok(())
    }

    pub fn remove(&mut self, start: Offset) {
        if self.last().is_some_and(|last| last.start == start) {
            (self.writer, self.is_appendable) = (None, false);
        }
        self.list.retain(|segment| segment.start != start);
        let _ = fs::remove_file(self.path(start));
    }

    /// Lets go of the open file, until there is output again.
    pub fn close(&mut self) {
        self.writer = None;
    }
}
