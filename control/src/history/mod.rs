//! What an incarnation has printed: its journal, and the screen that lags behind that.

mod archive;
mod drain;
mod emulation;
mod folder;
mod journal;
mod pace;
mod preview;
mod quota;
pub mod rollback;

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use archive::Archive;
pub use drain::Finding;
use drain::Reading;
pub use emulation::{ANSWER, GLANCE, TURN, feed_until};
use emulation::{Emulation, Source};
use folder::Folder;
pub use journal::Journal;
pub use preview::Preview;
use ptykeep_migration::blocks::Stamp;
use ptykeep_migration::checkpoint::Summary;
use ptykeep_screen::{Screen, Skimmer};
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::ring::{MARKS_KEPT, Mark, Ring};
use ptykeep_shared::size::Size;
use quota::NEW_FILE;
pub use quota::Usage;

use crate::time::Now;

/// What a history has given up, to make room on the disk.
#[derive(Clone, Copy)]
pub enum Shed {
    Output(Offset, Offset),
    Scrollback,
    /// Output that it has twice.
    Copy,
    /// Nothing yet: its screen needs another turn first.
    Later,
}

/// Decides when the screen is loaded, brought up to date and saved. All but a summary is dropped again when the session is quiet.
pub struct History {
    folder: Folder,
    /// For a screen that has neither a checkpoint nor a ring to say.
    size: Size,
    reading: Option<Reading>,
    emulation: Option<Box<Emulation>>,
}

impl History {
    pub fn new(archive: Rc<Archive>, incarnation: Incarnation, size: Size) -> History {
        History { folder: Folder::new(archive, incarnation), size, reading: None, emulation: None }
    }

    /// Why nothing on disk may be changed: a later release has written some of it.
    pub fn refusal(&self) -> Option<&String> {
        self.folder.refusal()
    }

    /// Why the last write to disk failed.
    pub fn failure(&self) -> Option<&String> {
        self.folder.failure()
    }

    /// The end of the output that has been taken from the ring.
    pub fn end(&mut self) -> Offset {
        match &self.reading {
            Some(reading) => reading.offset,
            None => self.folder.saved().offset.max(self.folder.journal().end()),
        }
    }

    /// The oldest offset that is kept.
    pub fn start(&mut self, ring: Option<&Ring>) -> Offset {
        let end = self.end();
        self.folder.journal().start().into_iter().chain(ring.map(Ring::tail)).fold(end, Offset::min)
    }

    /// Fills `out` with at most `wanted` bytes, from `from` or else the first offset after it that is kept. Gives that
    /// offset, which is the end if there is nothing.
    pub fn read(&mut self, ring: Option<&Ring>, from: Offset, wanted: usize, out: &mut Vec<u8>) -> Offset {
        let end: Offset = self.end();
        self.folder.read(ring, (from, end), wanted, out)
    }

    /// When the output from `from` on came, and at what size.
    pub fn stamps(&mut self, from: Offset) -> impl Iterator<Item = Stamp> {
        self.folder.journal().stamps(from)
    }

    /// When the last output came, in milliseconds since 1970.
    pub fn last_output_at(&mut self) -> Option<u64> {
        let (taken, latest) = (self.reading.as_ref().map(|reading| reading.offset), self.latest_output());
        let saved = self.folder.saved();
        // The saved time is preferred while it holds, as one worked out again may differ by a millisecond.
        if Some(saved.offset) < taken { latest.or(saved.last_output_at) } else { saved.last_output_at.or(latest) }
    }

    fn latest_output(&self) -> Option<u64> {
        self.reading.as_ref()?.last_output_at
    }

    /// Goes on where the last control stopped.
    pub fn follow(&mut self, ring: &Ring, now: Now, recorded_size: Option<Size>) {
        let lines: usize = self.folder.archive.scrollback_lines;
        self.reading.get_or_insert_with(|| Reading::new(ring, recorded_size, lines)).note_time(ring, now);
    }

    /// Whether the ring has output or marks that have not been taken.
    pub fn is_behind(&self, ring: &Ring) -> bool {
        self.reading.as_ref().is_some_and(|reading| reading.is_behind(ring))
    }

    /// Output that left the ring while the journal could not take it. Each hole is given once.
    pub fn take_hole(&mut self) -> Option<(Offset, Offset)> {
        self.folder.take_hole()
    }

    /// The terminal's state at the end of what has been taken.
    pub fn state(&self) -> Option<Mark> {
        self.reading.as_ref().map(|reading| reading.mark.1)
    }

    /// Where a new control would have to begin, to find every query that this one has not.
    pub fn scanned(&self) -> Offset {
        self.reading.as_ref().map_or(Offset(0), Reading::scanned)
    }

    /// Takes one piece of output and the marks before it. The caller acts on the findings before it takes another.
    pub fn drain(&mut self, ring: &Ring, now: Now, buffer: &mut Vec<u8>) -> Vec<Finding> {
        self.retry(Some(ring));
        if self.failure().is_some() {
            // What the journal cannot take is about to leave the ring.
            let end: Offset = self.end();
            self.advance(Some(ring), (end, 0), Instant::now() + GLANCE);
        }
        self.reading.as_mut().map_or_else(Vec::new, |reading| reading.drain(ring, &mut self.folder, now, buffer))
    }

    /// Gives the journal what it has missed, as far as the ring still has that: after a failed write, and once for
    /// what the control before this one may have failed to write.
    pub fn retry(&mut self, ring: Option<&Ring>) {
        let is_first = self.reading.as_mut().is_some_and(|reading| !std::mem::replace(&mut reading.compared, true));
        let (is_due, end): (bool, Offset) = (self.folder.forget_failure() || is_first, self.end());
        let Some(ring) = ring else { return };
        if is_first {
            self.folder.compare_with(ring);
        }
        if is_due && ring.tail() < end {
            self.folder.mend(ring, end, self.latest_output().unwrap_or_else(|| crate::time::now().wall));
        }
    }

    fn emulation(&mut self) -> &mut Emulation {
        let emulation: Box<Emulation> = self.take_emulation();
        self.emulation.insert(emulation)
    }

    fn take_emulation(&mut self) -> Box<Emulation> {
        self.emulation.take().unwrap_or_else(|| {
            // Damage to the checkpoint can change where the output is believed to end.
            let checkpoint: Option<(Summary, Screen)> = self.folder.read_checkpoint();
            Box::new(Emulation::new(checkpoint, self.size, self.folder.archive.scrollback_lines, self.end()))
        })
    }

    /// Brings the screen to within so many bytes of an offset, or as far as it gets by the deadline.
    fn advance(&mut self, ring: Option<&Ring>, goal: (Offset, usize), deadline: Instant) -> &mut Emulation {
        let (mut emulation, end): (Box<Emulation>, Offset) = (self.take_emulation(), self.end());
        let skimmer: Option<&Skimmer> = self.reading.as_ref().map(|reading| &reading.skimmer);
        emulation.advance(Source { folder: &mut self.folder, ring, skimmer, end }, goal, deadline);
        self.emulation.insert(emulation)
    }

    /// About how long the screen needs for the output up to `to`, once enough of it has been measured.
    pub fn time_to(&self, to: Offset) -> Duration {
        let skimmer: Option<&Skimmer> = self.reading.as_ref().map(|reading| &reading.skimmer);
        self.emulation.as_ref().map_or(Duration::ZERO, |emulation| emulation.time_to(to, skimmer))
    }

    /// Brings the screen up to `to`, or as far as it gets by the deadline. If `may_give_up`, or if the last attempt has failed, it
    /// stops after a turn when the rest seems hopeless. So a program that outruns the emulator holds control up once at most.
    fn try_to_reach(
        &mut self,
        ring: Option<&Ring>,
        to: Offset,
        deadline: Instant,
        may_give_up: bool,
    ) -> &mut Emulation {
        let was_outrun: bool = self.is_outrun();
        let mut is_outrun: bool = was_outrun;
        let mut is_late: bool = was_outrun && Instant::now() >= deadline;
        while !is_late && self.take_turn(ring, to) < to {
            let rest: Duration = if may_give_up || was_outrun { self.time_to(to) } else { Duration::ZERO };
            is_late = Instant::now() + rest >= deadline;
            is_outrun |= is_late && !may_give_up;
        }
        let emulation: &mut Emulation = self.advance(ring, (Offset(0), 0), deadline);
        emulation.is_outrun = is_outrun && emulation.offset < to;
        emulation
    }

    /// Whether the screen has failed to catch up for an answer, and still needs longer than the next one may take.
    pub fn is_outrun(&self) -> bool {
        let end: Option<Offset> = self.reading.as_ref().map(|reading| reading.offset);
        self.emulation.as_ref().is_some_and(|it| it.is_outrun) && end.is_some_and(|end| self.time_to(end) > ANSWER)
    }

    /// Brings the screen nearer to `to` for one turn, and gives its offset.
    pub fn take_turn(&mut self, ring: Option<&Ring>, to: Offset) -> Offset {
        self.advance(ring, (to, 0), Instant::now() + TURN).offset
    }

    /// The screen as of `to` or later, if it gets there by the deadline.
    pub fn screen(&mut self, ring: Option<&Ring>, to: Offset, deadline: Instant) -> &mut Screen {
        &mut self.try_to_reach(ring, to, deadline, false).screen
    }

    /// The screen with all output if it takes that in this time, and the offset of that.
    pub fn current_screen(&mut self, ring: Option<&Ring>, time: Duration) -> (&mut Screen, Offset) {
        let end = self.end();
        let emulation = self.try_to_reach(ring, end, Instant::now() + time, time < ANSWER);
        (&mut emulation.screen, emulation.offset)
    }

    /// Moves the screen on before what it needs is dropped: the journal's old end, or the ring's old marks. Gives
    /// whether it needs another turn.
    pub fn bound_lag(&mut self, ring: &Ring) -> bool {
        let (end, most) = (self.end(), (self.folder.archive.history_size / 2).clamp(1 << 20, 16 << 20));
        let marks = self.reading.as_ref().map_or(0, |reading| reading.mark.0);
        let has_many_marks = marks.saturating_sub(self.folder.saved().next_mark) > MARKS_KEPT / 2;
        if has_many_marks || end.since(self.folder.saved().offset) > most {
            let slack = if has_many_marks { 0 } else { most / 2 };
            let emulation = self.advance(Some(ring), (end, slack), Instant::now() + TURN);
            emulation.skip_if_hopeless(end, slack);
            if end.since(emulation.offset) > slack {
                return true;
            }
            self.save();
        }
        self.folder.prune();
        false
    }

    fn summarize(&mut self) -> Summary {
        let last_output_at = self.last_output_at();
        match &self.emulation {
            Some(emulation) => emulation.summary(last_output_at),
            None => Summary { last_output_at, ..self.folder.saved().clone() },
        }
    }

    /// The title and the last line, as of `end`; unless `fresh`, as of whenever they were last needed.
    pub fn summary(&mut self, ring: Option<&Ring>, end: Offset, fresh: bool) -> Summary {
        let summary = self.summarize();
        if !fresh || summary.offset >= end {
            return summary;
        }
        self.try_to_reach(ring, end, Instant::now() + ANSWER, true);
        self.summarize()
    }

    /// Writes a checkpoint, and says whether the one on disk is now the screen.
    fn save(&mut self) -> bool {
        let summary = self.summarize();
        summary == *self.folder.saved() || self.write_checkpoint(summary)
    }

    fn write_checkpoint(&mut self, summary: Summary) -> bool {
        self.emulation.as_ref().is_none_or(|emulation| self.folder.save(summary, &emulation.screen))
    }

    /// Gives up the oldest part that is on disk, if any but the screen is left. The screen gets to see output before that
    /// goes: until the deadline, and unless it `is_urgent`, in later turns too.
    pub fn shed(&mut self, ring: Option<&Ring>, deadline: Instant, is_urgent: bool) -> Option<Shed> {
        if self.refusal().is_some() {
            return None;
        }
        if self.folder.journal().drop_copy() {
            return Some(Shed::Copy);
        }
        let (was_loaded, oldest) = (self.is_loaded(), self.folder.journal().oldest());
        let shed = match oldest {
            Some((from, to)) => {
                if self.folder.saved().offset < to && Instant::now() < deadline {
                    self.advance(ring, (to, 0), deadline);
                    self.save();
                }
                if self.folder.saved().offset < to && Instant::now() >= deadline && !is_urgent {
                    return Some(Shed::Later);
                }
                self.folder.journal().drop_oldest();
                Some(Shed::Output(from, to))
            }
            None => self.shed_scrollback().then_some(Shed::Scrollback),
        };
        // There may be thousands of these in a row.
        self.emulation.take_if(|_| !was_loaded);
        shed
    }

    fn shed_scrollback(&mut self) -> bool {
        if fs::metadata(self.folder.checkpoint_path()).map_or(0, |found| found.len()) <= NEW_FILE as u64 {
            return false;
        }
        let lines: usize = self.folder.archive.scrollback_lines;
        let screen: &mut Screen = &mut self.emulation().screen;
        let bare = screen.snapshot(false);
        if bare.len() >= screen.snapshot(true).len() {
            return false;
        }
        *screen = Screen::from_snapshot(screen.size(), &bare, lines);
        let summary = self.summarize();
        self.write_checkpoint(summary)
    }

    /// Whether the screen is in memory.
    pub fn is_loaded(&self) -> bool {
        self.emulation.is_some()
    }

    /// Whether there is output that the checkpoint lacks.
    pub fn is_unsaved(&mut self) -> bool {
        self.end() > self.folder.saved().offset
    }

    /// The checkpoint's path, if the screen is not in memory and is as that has it.
    pub fn current_checkpoint(&mut self) -> Option<PathBuf> {
        (!self.is_loaded() && !self.is_unsaved()).then(|| self.folder.checkpoint_path())
    }

    /// For a quiet session: saves the screen, and holds neither it nor a file. On a full disk the screen stays.
    /// Gives `false` if it needs another turn.
    pub fn settle(&mut self, ring: Option<&Ring>) -> bool {
        self.retry(ring);
        let marks = self.reading.as_ref().map_or(0, |reading| reading.mark.0);
        let resized = ring.is_some() && self.end() > Offset(0) && marks >= self.folder.saved().next_mark;
        let end: Offset = self.end();
        if (self.is_unsaved() || resized) && self.take_turn(ring, end) < end {
            return false;
        }
        if self.end() == Offset(0) || self.save() {
            self.emulation = None;
        }
        self.folder.prune();
        self.folder.close();
        true
    }

    /// Begins a preview of the screen at the end of the output.
    pub fn preview(&mut self, ring: Option<&Ring>) -> Preview {
        let (end, lines): (Offset, usize) = (self.end(), self.folder.archive.scrollback_lines);
        Preview::new(self.advance(ring, (Offset(0), 0), Instant::now()), ring, end, lines)
    }

    /// Works on a preview for a turn. Gives the offset of the end once its screen is there.
    pub fn advance_preview(&mut self, preview: &mut Preview, ring: Option<&Ring>) -> Option<Offset> {
        preview.take_turn(&mut self.folder, ring)
    }

    /// The last screen, as a new program of this size finds it: the text stays, and the modes are reset.
    pub fn screen_for_successor(&mut self, ring: Option<&Ring>, size: Size) -> Screen {
        let (end, lines): (Offset, usize) = (self.end(), self.folder.archive.scrollback_lines);
        let last: &Screen = &self.advance(ring, (end, 0), Instant::now() + 5 * ANSWER).screen;
        let mut screen = Screen::from_snapshot(last.size(), &last.checkpoint(), lines);
        screen.restart();
        screen.resize(size);
        screen
    }

    /// Makes a screen the one before the first byte. Nothing of this history has been looked at yet.
    pub fn begin_with(&mut self, screen: &Screen) -> std::io::Result<()> {
        self.folder.write_checkpoint(&Summary { last_line: screen.last_line(), ..Summary::default() }, screen)
    }
}

#[cfg(test)]
mod tests {
    use ptykeep_migration::checkpoint;

    use super::*;

    #[test]
    fn a_checkpoint_with_impossible_numbers_still_gives_its_screen() {
        let (folder, ring) =
            (tempfile::tempdir().unwrap(), Ring::create(Incarnation(1), 0, Size::DEFAULT, None).unwrap());
        let archive = Archive::new(folder.path().to_owned(), &Default::default());
        let mut history = History::new(archive.into(), Incarnation(1), Size::DEFAULT);
        let summary = Summary { offset: Offset(u64::MAX), next_mark: u64::MAX, ..Summary::default() };
        fs::create_dir_all(history.folder.checkpoint_path().parent().unwrap()).unwrap();
        fs::write(history.folder.checkpoint_path(), checkpoint::encode(&summary, Size::DEFAULT, b"kept")).unwrap();
        history.follow(&ring, crate::time::now(), None);
        assert!(!history.bound_lag(&ring));
        assert_eq!(history.current_screen(Some(&ring), TURN).0.last_line(), "kept");
    }
}
