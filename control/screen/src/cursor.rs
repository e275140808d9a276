//! The cursor, and all that is saved with it.

use super::charset::Charsets;
use super::style::Style;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Cursor {
    /// From the top left of the screen, also in origin mode.
    pub x: usize,
    pub y: usize,
    /// The column at the right margin has just been written, and the next character wraps.
    pub pending_wrap: bool,
    pub pen: Style,
    pub charsets: Charsets,
    /// DECOM. While it is on, the cursor is inside the margins.
    pub origin: bool,
}
