//! The cursor, and all that is saved with it.

use alacritty_terminal::vte::ansi::StandardCharset;

use super::style::Style;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Cursor {
    /// From the top left of the screen, also in origin mode.
    pub x: usize,
    pub y: usize,
    /// The last column has just been written, and the next character wraps. Not saved, as in tmux.
    pub pending_wrap: bool,
    pub pen: Style,
    /// G0 and G1.
    pub charsets: [StandardCharset; 2],
    /// G1 is in use.
    pub shifted: bool,
    /// DECOM. While it is on, the cursor is inside the scroll region.
    pub origin: bool,
}

impl Cursor {
    pub fn charset(&self) -> StandardCharset {
        self.charsets[usize::from(self.shifted)]
    }
}
