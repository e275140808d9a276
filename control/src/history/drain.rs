//! Takes output from the ring to the journal, and finds what control must act on.

use ptykeep_api::escape::Query;
use ptykeep_migration::blocks::{BLOCK_HEADER, Stamp};
use ptykeep_migration::journal::MAX_FRAME;
use ptykeep_screen::{Notice, Sign, Skimmer};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::{Lost, Mark, Ring};
use ptykeep_shared::size::Size;

use super::History;
use super::quota::NEW_FILE;
use crate::file;
use crate::time::Now;

/// No whole sequence is longer, so a new control need never go back further to find the start of one.
const LONGEST_SEQUENCE: usize = ptykeep_api::limits::ESCAPE_SEQUENCE.most;
/// Drivers' queries that are remembered, in case the driver leaves without answering.
const QUERIES_KEPT: usize = 16;

/// Something in the output.
pub enum Finding {
    /// A query that no terminal will answer, which ends at this offset.
    Query(Query, Offset),
    /// The program has turned focus reports on while nobody drove, with a sequence that ends at this offset.
    Unfocused(Offset),
    /// The mark with this number has brought the first driver, or taken the last.
    Driven(u64),
    /// The program has turned size reports on, with a sequence that ends at this offset.
    WantsSize(Offset),
    /// The mark with this number has given the terminal this size.
    Resized(u64, Size),
    /// The URL of OSC 7.
    Directory(Vec<u8>),
    /// A sign of activity, which ends at this offset.
    Sign(Sign, Offset),
    /// This output left the ring before the journal had it.
    Gap(Offset, Offset),
}

pub(super) struct Reading {
    /// Of the next byte.
    pub offset: Offset,
    pub skimmer: Skimmer,
    /// The latest mark that has been passed, with its number.
    pub mark: (u64, Mark),
    left_to_driver: Vec<(Query, Offset)>,
    /// The first mark has another size than the last control recorded, so it may have come while none was there.
    missed_resize: bool,
    /// A write to the journal has failed, and none has succeeded since.
    has_failed: bool,
    /// Output that left the ring while the journal could not take it, until that is reported.
    hole: Option<(Offset, Offset)>,
    /// Whether the journal on disk has been compared with what the ring says of it.
    compared: bool,
}

impl History {
    /// Goes on where the last control stopped.
    pub fn follow(&mut self, ring: &Ring, now: Now, recorded_size: Option<Size>) {
        self.note_time(ring, now);
        let offset = ring.scanned().max(ring.tail().min(ring.journaled()));
        let skimmer = Skimmer::new(offset.0, self.archive.scrollback_lines);
        let mark: (u64, Mark) = ring.mark_at(offset);
        self.reading.get_or_insert(Reading {
            offset,
            skimmer,
            mark,
            missed_resize: recorded_size.is_some_and(|size| size != mark.1.size),
            has_failed: false,
            hole: None,
            left_to_driver: Vec::new(),
            compared: false,
        });
    }

    /// Whether the ring has output or marks that have not been taken.
    pub fn is_behind(&self, ring: &Ring) -> bool {
        self.reading.as_ref().is_some_and(|reading| {
            reading.missed_resize || reading.offset < ring.head() || reading.mark.0 < ring.last_mark()
        })
    }

    /// Output that left the ring while the journal could not take it. Each hole is given once.
    pub fn take_hole(&mut self) -> Option<(Offset, Offset)> {
        self.reading.as_mut()?.hole.take()
    }

    /// The terminal's state at the end of what has been taken.
    pub fn state(&self) -> Option<Mark> {
        self.reading.as_ref().map(|reading| reading.mark.1)
    }

    /// Where a new control would have to begin, to find every query that this one has not.
    pub fn scanned(&self) -> Offset {
        let from = |reading: &Reading| Offset(reading.skimmer.settled()).max(reading.offset.back(LONGEST_SEQUENCE));
        self.reading.as_ref().map_or(Offset(0), from)
    }

    /// Takes one piece of output and the marks before it. The caller acts on the findings before it takes another.
    pub fn drain(&mut self, ring: &Ring, now: Now, buffer: &mut Vec<u8>) -> Vec<Finding> {
        // The head first: every mark below it can then be seen.
        let (mut until, mut findings) = (ring.head(), Vec::new());
        self.retry(Some(ring));
        if self.failure.is_some() {
            // What the journal cannot take is about to leave the ring.
            let end: Offset = self.end();
            self.advance(Some(ring), (end, 0), std::time::Instant::now() + super::GLANCE);
        }
        let Some(reading) = &mut self.reading else { return findings };
        if std::mem::take(&mut reading.missed_resize) {
            findings.push(Finding::Resized(reading.mark.0, reading.mark.1.size));
        }
        while let Some((number, mark)) = ring.mark_from(reading.mark.0 + 1) {
            if mark.offset > reading.offset {
                until = until.min(mark.offset);
                break;
            }
            if mark.size != reading.mark.1.size {
                reading.skimmer.barrier();
                findings.push(Finding::Resized(number, mark.size));
            }
            if mark.driver.is_none() {
                findings.extend(reading.left_to_driver.drain(..).map(|(query, end)| Finding::Query(query, end)));
            }
            if mark.driver.is_some() != reading.mark.1.driver.is_some() && mark.exit.is_none() {
                findings.push(Finding::Driven(number));
            }
            reading.mark = (number, mark);
        }
        let (from, size): (Offset, Size) = (reading.offset, reading.mark.1.size);
        if findings.iter().any(|finding| matches!(finding, Finding::Resized(..))) && self.refusal().is_none() {
            self.archive.quota.add(BLOCK_HEADER as u64);
            self.journal().resize(Stamp { offset: from, at: now.wall, size });
        }
        if from >= until {
            return findings;
        }
        buffer.clear();
        self.note_time(ring, now);
        let stamp = Stamp { offset: from, at: self.last_output_at.unwrap_or(now.wall), size };
        match ring.copy(from, until.since(from).min(MAX_FRAME), buffer) {
            Ok(()) => self.take(stamp, buffer, &mut findings),
            Err(Lost { tail }) => findings.extend(self.jump(tail)),
        }
        findings
    }

    fn note_time(&mut self, ring: &Ring, now: Now) {
        self.last_output_at = ring.last_output().map(|awake| now.wall.saturating_sub(now.awake.saturating_sub(awake)));
    }

    /// Gives the journal what it has missed, as far as the ring still has that: after a failed write, and once for
    /// what the control before this one may have failed to write.
    pub fn retry(&mut self, ring: Option<&Ring>) {
        let is_first = self.reading.as_mut().is_some_and(|reading| !std::mem::replace(&mut reading.compared, true));
        let (is_due, end) = (self.failure.take().is_some() || is_first, self.end());
        if is_first
            && ring.is_some_and(|ring| self.journal().end() < ring.journaled())
            && let Some(reading) = &mut self.reading
        {
            reading.has_failed = true;
        }
        if let Some(ring) = ring.filter(|ring| is_due && ring.tail() < end) {
            self.mend_journal(ring, end, &mut Vec::new());
        }
    }

    /// Gives a torn journal whatever the ring still has.
    fn mend_journal(&mut self, ring: &Ring, until: Offset, buffer: &mut Vec<u8>) {
        let mut from = self.journal().end().max(ring.tail());
        let at: u64 = self.last_output_at.unwrap_or_else(|| crate::time::now().wall);
        while from < until && self.failure.is_none() {
            let (number, mark): (u64, Mark) = ring.mark_at(from);
            let next_mark: Option<Offset> = ring.mark_from(number + 1).map(|(_, next)| next.offset);
            let to: Offset = next_mark.filter(|&next| next > from).map_or(until, |next| next.min(until));
            buffer.clear();
            if ring.copy(from, to.since(from).min(MAX_FRAME), buffer).is_err() || buffer.is_empty() {
                return;
            }
            self.append(Stamp { offset: from, at, size: mark.size }, buffer);
            from += buffer.len();
        }
    }

    fn append(&mut self, stamp: Stamp, output: &[u8]) {
        if let Some(refusal) = self.refusal() {
            return self.failure = Some(refusal.clone());
        }
        let (root, folder) = (std::rc::Rc::clone(&self.archive), self.folder.clone());
        let begin_segment = || {
            root.quota.add(NEW_FILE as u64);
            file::make_folder(&root.root, &folder)
        };
        let (kept, offset): (Offset, Offset) = (self.journal().end(), stamp.offset);
        let appended: std::io::Result<usize> = self.journal().append(stamp, output, &begin_segment);
        root.quota.add(*appended.as_ref().unwrap_or(&output.len()) as u64);
        if appended.is_ok() && root.keeps_plain_copies() {
            root.quota.add(self.journal().append_copy(offset, output, &begin_segment).unwrap_or(0) as u64);
        }
        if let Some(reading) = &mut self.reading
            && std::mem::replace(&mut reading.has_failed, appended.is_err())
            && appended.is_ok()
            && kept < offset
        {
            reading.hole = Some((kept, offset));
        }
        self.failure = appended.err().map(|error| format!("cannot write history: {error}"));
    }

    fn take(&mut self, stamp: Stamp, output: &[u8], findings: &mut Vec<Finding>) {
        // After a failure, a piece that happens to fit would leave a hole before it. `retry` writes them in order.
        if self.failure.is_none() {
            self.append(stamp, output);
        }
        ptykeep_shared::step!("journal-appended");
        let Some(reading) = &mut self.reading else { return };
        let mut notices: Vec<Notice> = Vec::new();
        reading.skimmer.skim(output, &mut notices);
        reading.offset += output.len();
        for notice in notices {
            match notice {
                Notice::Query { query, end } if reading.mark.1.driver.is_some() => {
                    reading.left_to_driver.push((query, Offset(end)));
                    reading.left_to_driver.drain(..reading.left_to_driver.len().saturating_sub(QUERIES_KEPT));
                }
                Notice::Query { query, end } => findings.push(Finding::Query(query, Offset(end))),
                Notice::FocusReports(_) if reading.mark.1.driver.is_some() => {}
                Notice::FocusReports(end) => findings.push(Finding::Unfocused(Offset(end))),
                Notice::SizeReports(end) => findings.push(Finding::WantsSize(Offset(end))),
                Notice::Directory(url) => findings.push(Finding::Directory(url)),
                Notice::Sign(sign, end) => findings.push(Finding::Sign(sign, Offset(end))),
            }
        }
    }

    /// Goes on at the ring's tail.
    fn jump(&mut self, tail: Offset) -> Option<Finding> {
        let (kept, lines) = (self.journal().end(), self.archive.scrollback_lines);
        let reading = self.reading.as_mut()?;
        let from = reading.offset.max(kept);
        reading.offset = tail;
        reading.skimmer = Skimmer::new(reading.offset.0, lines);
        // After a failure the hole is wider, and the next write finds it.
        (from < reading.offset && !reading.has_failed).then_some(Finding::Gap(from, reading.offset))
    }
}
