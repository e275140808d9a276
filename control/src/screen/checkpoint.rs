//! A screen is stored as its size and its snapshot. Any emulator can load that, whatever its internals.

use ptykeep_shared::size::Size;

use super::Screen;

impl Screen {
    /// The screen that gave a snapshot with its scrollback, ready for the byte that came next.
    pub fn from_snapshot(size: Size, snapshot: &[u8], scrollback_lines: usize) -> Screen {
        let mut screen = Screen::new(size, scrollback_lines);
        screen.feed(snapshot);
        screen
    }
}
