//! Carries a lost incarnation's screen over to the one that restores it.

use ptykeep_migration::checkpoint::{self, Summary};
use ptykeep_screen::Screen;
use ptykeep_shared::ring::Ring;
use ptykeep_shared::size::Size;

use super::quota::NEW_FILE;
use super::{History, checkpoint_path};
use crate::file::{self, Durability};

impl History {
    /// The last screen, as a new program of this size finds it: the text stays, and the modes are reset.
    pub fn screen_for_successor(&mut self, ring: Option<&Ring>, size: Size) -> Screen {
        let lines = self.archive.scrollback_lines;
        let end = self.end();
        let last: &Screen = &self.advance(ring, (end, 0), std::time::Instant::now() + 5 * super::ANSWER).screen;
        let mut screen = Screen::from_snapshot(last.size(), &last.checkpoint(), lines);
        screen.restart();
        screen.resize(size);
        screen
    }

    /// Makes a screen the one before the first byte. Nothing of this history has been looked at yet.
    pub fn begin_with(&mut self, screen: &Screen) -> std::io::Result<()> {
        let summary = Summary { last_line: screen.last_line(), ..Summary::default() };
        file::make_folder(&self.archive.root, &self.folder)?;
        let bytes = checkpoint::encode(&summary, screen.size(), &screen.checkpoint());
        self.archive.quota.add((NEW_FILE + bytes.len()) as u64);
        file::replace(&checkpoint_path(&self.folder), &bytes, Durability::Cached)
    }
}
