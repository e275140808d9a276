//! The screen as a reader of the history, which it follows as far as its time allows.

use std::time::{Duration, Instant};

use ptykeep_migration::checkpoint::Summary;
use ptykeep_screen::{Screen, Skimmer};
use ptykeep_shared::ids::Offset;
use ptykeep_shared::ring::Ring;
use ptykeep_shared::size::Size;

use super::folder::Folder;
use super::pace::Pace;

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

/// Where the output is.
pub(super) struct Source<'a> {
    pub folder: &'a mut Folder,
    pub ring: Option<&'a Ring>,
    /// Knows the stretches that need not be emulated.
    pub skimmer: Option<&'a Skimmer>,
    pub end: Offset,
}

pub(super) struct Emulation {
    pub screen: Screen,
    /// Of the next byte for the screen.
    pub offset: Offset,
    next_mark: u64,
    pub pace: Pace,
    /// It has failed to catch up for an answer, and has not since.
    pub is_outrun: bool,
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

impl Emulation {
    /// Without a sound checkpoint, the screen is made again at this size from the output up to `end`, or from the last 48 MiB of it.
    pub fn new(checkpoint: Option<(Summary, Screen)>, size: Size, scrollback_lines: usize, end: Offset) -> Emulation {
        let (screen, offset, next_mark): (Screen, Offset, u64) = match checkpoint {
            Some((summary, screen)) => (screen, summary.offset, summary.next_mark),
            None => (Screen::new(size, scrollback_lines), end.back(HOPELESS), 0),
        };
        Emulation { screen, offset, next_mark, pace: Pace::default(), is_outrun: false }
    }

    /// Brings the screen to within `slack` bytes of `to`, or as far as it gets by the deadline.
    pub fn advance(&mut self, source: Source<'_>, (to, slack): (Offset, usize), deadline: Instant) {
        let (Source { folder, ring, skimmer, end }, Emulation { screen, offset, next_mark, pace, .. }) = (source, self);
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
                return;
            }
            let mut until = mark.map_or(to, |(_, mark)| mark.offset.min(to));
            let shortcut = skimmer.and_then(|skimmer| skimmer.shortcut(refused_until.max(*offset).0));
            match shortcut.filter(|shortcut| shortcut.to <= until.0) {
                Some(shortcut) if shortcut.from > offset.0 => until = Offset(shortcut.from),
                Some(shortcut) if screen.skip(&shortcut) => {
                    *offset = Offset(shortcut.to);
                    continue;
                }
                Some(shortcut) => refused_until = Offset(shortcut.to),
                None => {}
            }
            let start = folder.read(ring, (*offset, end), until.since(*offset).min(PIECE), &mut buffer);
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
    pub fn time_to(&self, to: Offset, skimmer: Option<&Skimmer>) -> Duration {
        let shortcut = skimmer.and_then(|skimmer| skimmer.shortcut(self.offset.0));
        let skipped: usize = shortcut.filter(|it| it.to <= to.0).map_or(0, |it| (it.to - it.from) as usize);
        self.pace.time_for(to.since(self.offset).saturating_sub(skipped))
    }

    /// Leaves out all but `slack` bytes of the output up to `end`, if the screen is hopelessly far behind that.
    pub fn skip_if_hopeless(&mut self, end: Offset, slack: usize) {
        if end.since(self.offset) > HOPELESS {
            self.screen.gap();
            self.screen.break_line();
            self.offset = end.back(slack);
        }
    }

    pub fn summary(&self, last_output_at: Option<u64>) -> Summary {
        let (title, last_line): (String, String) = (self.screen.title().to_owned(), self.screen.last_line());
        Summary { offset: self.offset, next_mark: self.next_mark, title, last_line, last_output_at }
    }
}
