//! A terminal's size.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Columns and rows, always within [`Size::MIN`] and [`Size::MAX`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Unchecked")]
pub struct Size {
    cols: u16,
    rows: u16,
}

#[derive(Deserialize)]
struct Unchecked {
    cols: u16,
    rows: u16,
}

/// A size that is malformed or out of range.
#[derive(Debug, thiserror::Error)]
#[error("bad size {0:?}: give COLSxROWS, from {min} to {max}", min = Size::MIN, max = Size::MAX)]
pub struct BadSize(String);

impl Size {
    /// A wide character needs two columns.
    pub const MIN: Size = Size { cols: 2, rows: 1 };
    /// Bounds the memory of one screen.
    pub const MAX: Size = Size { cols: 1000, rows: 500 };
    /// The size of a session that was given none.
    pub const DEFAULT: Size = Size { cols: 80, rows: 24 };

    /// The nearest valid size. Zero, which a terminal reports when it does not know, gives the default.
    pub fn clamped(cols: u16, rows: u16) -> Size {
        if cols == 0 || rows == 0 {
            return Size::DEFAULT;
        }
        Size { cols: cols.clamp(Size::MIN.cols, Size::MAX.cols), rows: rows.min(Size::MAX.rows) }
    }

    /// Exactly this size, or an error.
    pub fn new(cols: u16, rows: u16) -> Result<Size, BadSize> {
        let size = Size::clamped(cols, rows);
        if (size.cols, size.rows) == (cols, rows) { Ok(size) } else { Err(BadSize(format!("{cols}x{rows}"))) }
    }

    /// The width in cells.
    pub const fn cols(self) -> u16 {
        self.cols
    }

    /// The height in cells.
    pub const fn rows(self) -> u16 {
        self.rows
    }
}

impl TryFrom<Unchecked> for Size {
    type Error = BadSize;

    fn try_from(size: Unchecked) -> Result<Size, BadSize> {
        Size::new(size.cols, size.rows)
    }
}

impl FromStr for Size {
    type Err = BadSize;

    fn from_str(text: &str) -> Result<Size, BadSize> {
        let parse = || {
            let (cols, rows) = text.split_once(['x', 'X'])?;
            Size::new(cols.parse().ok()?, rows.parse().ok()?).ok()
        };
        parse().ok_or_else(|| BadSize(text.to_owned()))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.cols, self.rows)
    }
}
