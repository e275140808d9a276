//! Takes output from the ring to the journal, and finds what control must act on.

use ptykeep_api::escape::Query;
use ptykeep_migration::blocks::Stamp;
use ptykeep_migration::journal::MAX_FRAME;
use ptykeep_screen::{Notice, Sign, Skimmer};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::{Lost, Mark, Ring};
use ptykeep_shared::size::Size;

use super::folder::Folder;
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

/// How far the ring has been read.
pub(super) struct Reading {
    /// Of the next byte.
    pub offset: Offset,
    pub skimmer: Skimmer,
    /// The latest mark that has been passed, with its number.
    pub mark: (u64, Mark),
    left_to_driver: Vec<(Query, Offset)>,
    /// The first mark has another size than the last control recorded, so it may have come while none was there.
    missed_resize: bool,
    /// In milliseconds since 1970.
    pub last_output_at: Option<u64>,
    /// Whether the journal on disk has been compared with what the ring says of it.
    pub compared: bool,
}

impl Reading {
    /// Goes on where the last control stopped.
    pub fn new(ring: &Ring, recorded_size: Option<Size>, scrollback_lines: usize) -> Reading {
        let offset: Offset = ring.scanned().max(ring.tail().min(ring.journaled()));
        let mark: (u64, Mark) = ring.mark_at(offset);
        Reading {
            offset,
            skimmer: Skimmer::new(offset.0, scrollback_lines),
            mark,
            left_to_driver: Vec::new(),
            missed_resize: recorded_size.is_some_and(|size| size != mark.1.size),
            last_output_at: None,
            compared: false,
        }
    }

    pub fn is_behind(&self, ring: &Ring) -> bool {
        self.missed_resize || self.offset < ring.head() || self.mark.0 < ring.last_mark()
    }

    pub fn scanned(&self) -> Offset {
        Offset(self.skimmer.settled()).max(self.offset.back(LONGEST_SEQUENCE))
    }

    pub fn note_time(&mut self, ring: &Ring, now: Now) {
        self.last_output_at = ring.last_output().map(|awake| now.wall.saturating_sub(now.awake.saturating_sub(awake)));
    }

    /// Takes one piece of output and the marks before it.
    pub fn drain(&mut self, ring: &Ring, folder: &mut Folder, now: Now, buffer: &mut Vec<u8>) -> Vec<Finding> {
        let mut findings: Vec<Finding> = Vec::new();
        let until: Offset = self.pass_marks(ring, &mut findings);
        let (from, size): (Offset, Size) = (self.offset, self.mark.1.size);
        if findings.iter().any(|finding| matches!(finding, Finding::Resized(..))) {
            folder.append_resize(Stamp { offset: from, at: now.wall, size });
        }
        if from >= until {
            return findings;
        }
        buffer.clear();
        self.note_time(ring, now);
        if let Err(Lost { tail }) = ring.copy(from, until.since(from).min(MAX_FRAME), buffer) {
            findings.extend(self.jump(tail, folder));
            return findings;
        }
        // After a failure, a piece that happens to fit would leave a hole before it. A retry writes them in order.
        if folder.failure().is_none() {
            folder.append(Stamp { offset: from, at: self.last_output_at.unwrap_or(now.wall), size }, buffer);
        }
        ptykeep_shared::step!("journal-appended");
        self.skim(buffer, &mut findings);
        findings
    }

    /// Passes the marks before the next byte, and gives the offset up to which no other follows.
    fn pass_marks(&mut self, ring: &Ring, findings: &mut Vec<Finding>) -> Offset {
        // The head first: every mark below it can then be seen.
        let head: Offset = ring.head();
        if std::mem::take(&mut self.missed_resize) {
            findings.push(Finding::Resized(self.mark.0, self.mark.1.size));
        }
        while let Some((number, mark)) = ring.mark_from(self.mark.0 + 1) {
            if mark.offset > self.offset {
                return head.min(mark.offset);
            }
            if mark.size != self.mark.1.size {
                self.skimmer.barrier();
                findings.push(Finding::Resized(number, mark.size));
            }
            if mark.driver.is_none() {
                findings.extend(self.left_to_driver.drain(..).map(|(query, end)| Finding::Query(query, end)));
            }
            if mark.driver.is_some() != self.mark.1.driver.is_some() && mark.exit.is_none() {
                findings.push(Finding::Driven(number));
            }
            self.mark = (number, mark);
        }
        head
    }

    fn skim(&mut self, output: &[u8], findings: &mut Vec<Finding>) {
        let mut notices: Vec<Notice> = Vec::new();
        self.skimmer.skim(output, &mut notices);
        self.offset += output.len();
        for notice in notices {
            match notice {
                Notice::Query { query, end } if self.mark.1.driver.is_some() => {
                    self.left_to_driver.push((query, Offset(end)));
                    self.left_to_driver.drain(..self.left_to_driver.len().saturating_sub(QUERIES_KEPT));
                }
                Notice::Query { query, end } => findings.push(Finding::Query(query, Offset(end))),
                Notice::FocusReports(_) if self.mark.1.driver.is_some() => {}
                Notice::FocusReports(end) => findings.push(Finding::Unfocused(Offset(end))),
                Notice::SizeReports(end) => findings.push(Finding::WantsSize(Offset(end))),
                Notice::Directory(url) => findings.push(Finding::Directory(url)),
                Notice::Sign(sign, end) => findings.push(Finding::Sign(sign, Offset(end))),
            }
        }
    }

    /// Goes on at the ring's tail.
    fn jump(&mut self, tail: Offset, folder: &mut Folder) -> Option<Finding> {
        let from: Offset = self.offset.max(folder.journal().end());
        self.offset = tail;
        self.skimmer = Skimmer::new(tail.0, folder.archive.scrollback_lines);
        // After a failure the hole is wider, and the next write finds it.
        (from < tail && !folder.has_failed()).then_some(Finding::Gap(from, tail))
    }
}
