//! An incarnation's output on disk, within a bound.
//!
//! It is written compressed. Plain segments are from release 0.1.0, or are copies for a rollback to it. So the two forms may take
//! turns, and may overlap.

mod compressed;
mod plain;
mod reader;
mod segments;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

use compressed::Compressed;
use plain::Plain;
use ptykeep_migration::blocks::Stamp;
use ptykeep_migration::journal::MAX_FRAME;
use ptykeep_shared::ids::Offset;
use segments::{MakeFolder, Segments};

/// The journal is dropped from its old end in at least about this many pieces.
const SEGMENTS: usize = 8;

/// The output that a read has found so far, without a gap in it.
struct Gathered<'a> {
    from: Offset,
    wanted: usize,
    start: Option<Offset>,
    out: &'a mut Vec<u8>,
}

impl Gathered<'_> {
    fn new(from: Offset, wanted: usize, out: &mut Vec<u8>) -> Gathered<'_> {
        out.clear();
        Gathered { from, wanted, start: None, out }
    }

    /// Takes a frame that ends above `from`, and says whether more is wanted.
    fn add(&mut self, offset: Offset, output: &[u8]) -> bool {
        let (offset, output): (Offset, &[u8]) = (offset.max(self.from), &output[self.from.since(offset)..]);
        let follows: bool = *self.start.get_or_insert(offset) + self.out.len() == offset;
        if follows {
            self.out.extend(&output[..output.len().min(self.wanted - self.out.len())]);
        }
        follows && self.out.len() < self.wanted
    }
}

pub struct Journal {
    limit: usize,
    compressed: Compressed,
    plain: Plain,
    /// The plain segments that begin below this are known not to be mere copies.
    examined: Offset,
}

impl Journal {
    /// Finds what is in a folder, which need not exist.
    pub fn open(folder: &Path, limit: usize) -> Journal {
        Journal {
            limit,
            compressed: Compressed::open(folder, limit),
            plain: Plain::open(folder, limit),
            examined: Offset(0),
        }
    }

    pub fn start(&self) -> Option<Offset> {
        self.oldest().map(|(start, _)| start)
    }

    pub fn end(&self) -> Offset {
        self.compressed.files.end.max(self.plain.files.end)
    }

    fn read_compressed(&mut self, from: Offset, wanted: usize, out: &mut Vec<u8>) -> Option<Offset> {
        let mut gathered: Gathered<'_> = Gathered::new(from, wanted, out);
        self.compressed.read(&mut gathered);
        gathered.start
    }

    /// Fills `out` with at most `wanted` bytes without a gap, from `from` or else the first offset after it that the
    /// journal has. Gives that offset.
    pub fn read(&mut self, from: Offset, wanted: usize, out: &mut Vec<u8>) -> Option<Offset> {
        let mut gathered: Gathered<'_> = Gathered::new(from, wanted, out);
        if from < self.plain.files.end {
            self.plain.read(&mut gathered);
        }
        let Some(plain) = gathered.start else { return self.read_compressed(from, wanted, out) };
        let mut earlier: Vec<u8> = Vec::new();
        if plain > from
            && let Some(start) = self.read_compressed(from, wanted, &mut earlier).filter(|&start| start < plain)
        {
            *out = earlier;
            return Some(start);
        }
        Some(plain)
    }

    /// When the output from `from` on came, and at what size. Plain segments have neither.
    pub fn stamps(&self, from: Offset) -> impl Iterator<Item = Stamp> {
        self.compressed.stamps(from)
    }

    /// Adds the part of this output that is beyond the end, and gives how many bytes that took.
    pub fn append(&mut self, stamp: Stamp, output: &[u8], make_folder: MakeFolder<'_>) -> io::Result<usize> {
        let known: usize = self.end().since(stamp.offset).min(output.len());
        self.compressed.append(Stamp { offset: stamp.offset + known, ..stamp }, &output[known..], make_folder)
    }

    /// Adds a plain copy of what has just been appended.
    pub fn append_copy(&mut self, offset: Offset, output: &[u8], make_folder: MakeFolder<'_>) -> io::Result<usize> {
        // Control's limit on sessions reckons with one open file for each.
        self.plain.append(offset, output, make_folder).inspect(|_| self.plain.files.close())
    }

    pub fn resize(&mut self, stamp: Stamp) {
        self.compressed.resize(stamp);
    }

    /// Makes plain copies of whatever the plain segments lack of the last `most` bytes of output.
    pub fn copy_latest(&mut self, most: usize) -> io::Result<()> {
        let (mut from, mut output, mut copies): (Offset, Vec<u8>, Plain) =
            (self.end().back(most), Vec::new(), self.plain.blank());
        while from < self.compressed.files.end {
            let mut gathered: Gathered<'_> = Gathered::new(from, MAX_FRAME, &mut output);
            self.plain.read(&mut gathered);
            let next: Offset = gathered.start.unwrap_or(self.compressed.files.end);
            let after_next: Offset = next + output.len();
            while from < next
                && let Some(start) = self.read_compressed(from, MAX_FRAME, &mut output).filter(|&start| start < next)
            {
                output.truncate(next.since(start));
                copies.append(start, &output, &|| Ok(()))?;
                from = start + output.len();
            }
            from = after_next;
        }
        self.plain = Plain::open(self.plain.files.folder(), self.limit);
        Ok(())
    }

    /// Drops a plain segment that is only a copy, and says whether there was one.
    pub fn drop_copy(&mut self) -> bool {
        let spans: Vec<(Offset, Offset)> =
            self.plain.files.spans().filter(|&(start, _)| start >= self.examined).collect();
        for (start, end) in spans {
            let (mut from, mut output): (Offset, Vec<u8>) = (start, Vec::new());
            while from < end && self.read_compressed(from, MAX_FRAME, &mut output) == Some(from) {
                from += output.len();
            }
            self.examined = start + 1;
            if start < end && from >= end {
                self.plain.files.remove(start);
                return true;
            }
        }
        false
    }

    /// Drops old segments while the journal is over its bound, but nothing from `needed` on. While it `keeps_copies`, each
    /// form has the whole bound. After that they go first.
    pub fn prune(&mut self, needed: Offset, keeps_copies: bool) {
        let limit: u64 = self.limit as u64;
        if keeps_copies {
            for files in [&mut self.plain.files, &mut self.compressed.files] {
                while files.size() > limit
                    && files.count() > 1
                    && let Some((start, _)) = { files.spans().next() }.filter(|&(_, end)| end <= needed)
                {
                    files.remove(start);
                }
            }
        } else {
            while self.drop_copy() {}
            while self.plain.files.size() + self.compressed.files.size() > limit
                && self.oldest().is_some_and(|(_, end)| end <= needed && end < self.end())
            {
                self.drop_oldest();
            }
        }
    }

    /// The offsets that `drop_oldest` would cost.
    pub fn oldest(&self) -> Option<(Offset, Offset)> {
        let spans = [&self.plain.files, &self.compressed.files].map(|files| files.spans().next());
        let (start, end): (Offset, Offset) = spans.into_iter().flatten().min()?;
        Some(match spans {
            [Some((plain, _)), Some((compressed, _))] => (start, end.min(plain.max(compressed))),
            _ => (start, end),
        })
    }

    /// Drops the oldest segment, even if it is the only one.
    pub fn drop_oldest(&mut self) {
        let forms: [&mut Segments; 2] = [&mut self.plain.files, &mut self.compressed.files];
        let firsts = forms.into_iter().filter_map(|files| Some(({ files.spans().next()?.0 }, files)));
        if let Some((start, files)) = firsts.min_by_key(|(start, _)| *start) {
            files.remove(start);
        }
    }

    /// Holds no file and no output, until there is output again.
    pub fn close(&mut self) {
        self.plain.files.close();
        self.compressed.close();
    }
}
