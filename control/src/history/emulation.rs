//! The screen as a reader of the history: loaded when it is needed, brought up to date, saved and dropped.

use std::fs;
use std::time::{Duration, Instant};

use ptykeep_migration::checkpoint::{self, Summary};
use ptykeep_screen::Screen;
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::{MARKS_KEPT, Ring};

use super::pace::Pace;
use super::quota::NEW_FILE;
use super::{History, checkpoint_path};
use crate::file::{self, Durability};

pub(super) const PIECE: usize = 64 << 10;
/// Four bytes can repaint every cell, so the clock is looked at after fewer bytes on a larger screen.
const CELL_BYTES: usize = 2 << 20;
/// Output that costs so much to emulate that the screen falls this far behind is left out of the screen.
const HOPELESS: usize = 48 << 20;
/// For work that goes on at the next turn if it is not done.
pub const TURN: Duration = Duration::from_millis(2);
/// For a look that is made often.
pub const GLANCE: Duration = Duration::from_millis(40);
/// For an answer that is given either way, with the screen as far as it has come.
pub const ANSWER: Duration = Duration::from_millis(400);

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

pub(super) struct Emulation {
    pub screen: Screen,
    /// Of the next byte for the screen.
    pub offset: Offset,
    next_mark: u64,
    pub pace: Pace,
    /// It has failed to catch up for an answer, and has not since.
    is_outrun: bool,
}

/// Feeds a screen until the deadline, and gives how many bytes it has taken. It takes some however late it is.
pub fn feed_until(screen: &mut Screen, bytes: &[u8], deadline: Instant) -> usize {
    let cells = usize::from(screen.size().cols()) * usize::from(screen.size().rows());
    let mut taken: usize = 0;
    for part in bytes.chunks((CELL_BYTES / cells).max(16)) {
        screen.feed(part);
        taken += part.len();
        if Instant::now() >= deadline {
            break;
        }
    }
    taken
}

impl History {
    /// Without a sound checkpoint, the screen is made again from the journal, or from the last 48 MiB of a longer one.
    fn load(&mut self) -> Box<Emulation> {
        let lines = self.archive.scrollback_lines;
        let bytes = fs::read(checkpoint_path(&self.folder)).unwrap_or_default();
        let loaded = checkpoint::decode(&bytes).map(|(summary, size, snapshot)| {
            let screen = Screen::from_snapshot(size, snapshot, lines);
            Emulation {
                screen,
                offset: summary.offset,
                next_mark: summary.next_mark,
                pace: Pace::default(),
                is_outrun: false,
            }
        });
        Box::new(loaded.unwrap_or_else(|| {
            if !bytes.is_empty() && self.refusal().is_none() {
                tracing::warn!(folder = %self.folder.display(), "a checkpoint is damaged; replaying the journal");
                self.saved = Some(Summary { last_output_at: self.last_output_at(), ..Summary::default() });
            }
            Emulation {
                screen: Screen::new(self.size, lines),
                offset: self.end().back(HOPELESS),
                next_mark: 0,
                pace: Pace::default(),
                is_outrun: false,
            }
        }))
    }

    /// Brings the screen to within `slack` bytes of `to`, or as far as it gets by the deadline.
    pub(super) fn advance(
        &mut self,
        ring: Option<&Ring>,
        (to, slack): (Offset, usize),
        deadline: Instant,
    ) -> &mut Emulation {
        let mut emulation = self.emulation.take().unwrap_or_else(|| self.load());
        let Emulation { screen, offset, next_mark, pace, .. } = &mut *emulation;
        let (mut buffer, mut refused_until, mut has_fed) = (Vec::new(), Offset(0), false);
        loop {
            let mark = ring.and_then(|ring| ring.mark_from(*next_mark));
            if let Some((number, mark)) = mark.filter(|(_, mark)| mark.offset <= *offset) {
                if mark.size != screen.size() {
                    screen.resize(mark.size);
                }
                *next_mark = number + 1;
                continue;
            }
            if to.since(*offset) <= slack || (has_fed && Instant::now() >= deadline) {
                return self.emulation.insert(emulation);
            }
            let mut until = mark.map_or(to, |(_, mark)| mark.offset.min(to));
            let shortcut =
                self.reading.as_ref().and_then(|reading| reading.skimmer.shortcut(refused_until.max(*offset).0));
            match shortcut.filter(|shortcut| shortcut.to <= until.0) {
                Some(shortcut) if shortcut.from > offset.0 => until = Offset(shortcut.from),
                Some(shortcut) if screen.skip(&shortcut) => {
                    *offset = Offset(shortcut.to);
                    continue;
                }
                Some(shortcut) => refused_until = Offset(shortcut.to),
                None => {}
            }
            let start = self.read(ring, *offset, until.since(*offset).min(PIECE), &mut buffer);
            if start > *offset || buffer.is_empty() {
                screen.gap();
                screen.break_line();
                *offset = if buffer.is_empty() { until } else { start.min(until) };
            } else {
                *offset += pace.measure(|| feed_until(screen, &buffer, deadline));
                has_fed = true;
            }
        }
    }

    /// About how long the screen needs for the output up to `to`, once enough of it has been measured.
    pub fn time_to(&self, to: Offset) -> Duration {
        let Some(emulation) = &self.emulation else { return Duration::ZERO };
        let shortcut = self.reading.as_ref().and_then(|reading| reading.skimmer.shortcut(emulation.offset.0));
        let skipped: usize = shortcut.filter(|it| it.to <= to.0).map_or(0, |it| (it.to - it.from) as usize);
        emulation.pace.time_for(to.since(emulation.offset).saturating_sub(skipped))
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
        let (end, most) = (self.end(), (self.archive.history_size / 2).clamp(1 << 20, 16 << 20));
        let marks = self.reading.as_ref().map_or(0, |reading| reading.mark.0);
        let has_many_marks = marks.saturating_sub(self.saved().next_mark) > MARKS_KEPT / 2;
        if has_many_marks || end.since(self.saved().offset) > most {
            let slack = if has_many_marks { 0 } else { most / 2 };
            let emulation = self.advance(Some(ring), (end, slack), Instant::now() + TURN);
            if end.since(emulation.offset) > HOPELESS {
                emulation.screen.gap();
                emulation.screen.break_line();
                emulation.offset = end.back(slack);
            }
            if end.since(emulation.offset) > slack {
                return true;
            }
            self.save();
        }
        self.prune();
        false
    }

    fn prune(&mut self) {
        if self.journal.is_some() && self.refusal().is_none() {
            let (needed, keeps_copies): (Offset, bool) = (self.saved().offset, self.archive.keeps_plain_copies());
            self.journal().prune(needed, keeps_copies);
        }
    }

    fn summarize(&mut self) -> Summary {
        let last_output_at = self.last_output_at();
        match &mut self.emulation {
            Some(emulation) => Summary {
                offset: emulation.offset,
                next_mark: emulation.next_mark,
                title: emulation.screen.title().to_owned(),
                last_line: emulation.screen.last_line(),
                last_output_at,
            },
            None => Summary { last_output_at, ..self.saved().clone() },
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
    pub(super) fn save(&mut self) -> bool {
        let summary = self.summarize();
        summary == *self.saved() || self.write_checkpoint(summary)
    }

    fn write_checkpoint(&mut self, summary: Summary) -> bool {
        let Some(Emulation { screen, .. }) = self.emulation.as_deref() else { return true };
        if let Some(refusal) = self.refusal() {
            self.failure = Some(refusal.clone());
            return false;
        }
        let bytes = checkpoint::encode(&summary, screen.size(), &screen.checkpoint());
        self.archive.quota.add((NEW_FILE + bytes.len()) as u64);
        let written = file::make_folder(&self.archive.root, &self.folder)
            .and_then(|()| file::replace(&checkpoint_path(&self.folder), &bytes, Durability::Cached));
        match written {
            Ok(()) => self.saved = Some(summary),
            Err(ref error) => self.failure = Some(format!("cannot write a checkpoint: {error}")),
        }
        written.is_ok()
    }

    /// Gives up the oldest part that is on disk, if any but the screen is left. The screen gets to see output before that
    /// goes: until the deadline, and unless it `is_urgent`, in later turns too.
    pub fn shed(&mut self, ring: Option<&Ring>, deadline: Instant, is_urgent: bool) -> Option<Shed> {
        if self.refusal().is_some() {
            return None;
        }
        if self.journal().drop_copy() {
            return Some(Shed::Copy);
        }
        let (was_loaded, oldest) = (self.is_loaded(), self.journal().oldest());
        let shed = match oldest {
            Some((from, to)) => {
                if self.saved().offset < to && Instant::now() < deadline {
                    self.advance(ring, (to, 0), deadline);
                    self.save();
                }
                if self.saved().offset < to && Instant::now() >= deadline && !is_urgent {
                    return Some(Shed::Later);
                }
                self.journal().drop_oldest();
                Some(Shed::Output(from, to))
            }
            None => self.shed_scrollback().then_some(Shed::Scrollback),
        };
        // There may be thousands of these in a row.
        self.emulation.take_if(|_| !was_loaded);
        shed
    }

    fn shed_scrollback(&mut self) -> bool {
        if fs::metadata(checkpoint_path(&self.folder)).map_or(0, |found| found.len()) <= NEW_FILE as u64 {
            return false;
        }
        let emulation = self.emulation.take().unwrap_or_else(|| self.load());
        let screen = &mut self.emulation.insert(emulation).screen;
        let bare = screen.snapshot(false);
        if bare.len() >= screen.snapshot(true).len() {
            return false;
        }
        *screen = Screen::from_snapshot(screen.size(), &bare, self.archive.scrollback_lines);
        let summary = self.summarize();
        self.write_checkpoint(summary)
    }

    /// Whether the screen is in memory.
    pub fn is_loaded(&self) -> bool {
        self.emulation.is_some()
    }

    /// Whether there is output that the checkpoint lacks.
    pub fn is_unsaved(&mut self) -> bool {
        self.end() > self.saved().offset
    }

    /// The checkpoint's path, if the screen is not in memory and is as that has it.
    pub fn current_checkpoint(&mut self) -> Option<std::path::PathBuf> {
        (!self.is_loaded() && !self.is_unsaved()).then(|| checkpoint_path(&self.folder))
    }

    /// For a quiet session: saves the screen, and holds neither it nor a file. On a full disk the screen stays.
    /// Gives `false` if it needs another turn.
    pub fn settle(&mut self, ring: Option<&Ring>) -> bool {
        self.retry(ring);
        let marks = self.reading.as_ref().map_or(0, |reading| reading.mark.0);
        let resized = ring.is_some() && self.end() > Offset(0) && marks >= self.saved().next_mark;
        let end: Offset = self.end();
        if (self.is_unsaved() || resized) && self.take_turn(ring, end) < end {
            return false;
        }
        if self.end() == Offset(0) || self.save() {
            self.emulation = None;
        }
        self.prune();
        if let Some(journal) = &mut self.journal {
            journal.close();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use ptykeep_shared::ids::Incarnation;
    use ptykeep_shared::size::Size;

    use super::*;
    use crate::history::Archive;

    #[test]
    fn a_checkpoint_with_impossible_numbers_still_gives_its_screen() {
        let (folder, ring) =
            (tempfile::tempdir().unwrap(), Ring::create(Incarnation(1), 0, Size::DEFAULT, None).unwrap());
        let archive = Archive::new(folder.path().to_owned(), &Default::default());
        let mut history = History::new(archive.into(), Incarnation(1), Size::DEFAULT);
        let summary = Summary { offset: Offset(u64::MAX), next_mark: u64::MAX, ..Summary::default() };
        fs::create_dir_all(&history.folder).unwrap();
        fs::write(checkpoint_path(&history.folder), checkpoint::encode(&summary, Size::DEFAULT, b"kept")).unwrap();
        history.follow(&ring, crate::time::now(), None);
        assert!(!history.bound_lag(&ring));
        assert_eq!(history.current_screen(Some(&ring), TURN).0.last_line(), "kept");
    }
}
