//! One place in the grid.

use std::sync::Arc;

use alacritty_terminal::grid::GridCell;
use alacritty_terminal::term::cell::{Flags, ResetDiscriminant};

use super::link::Link;
use super::style::{Color, Style};

/// Room for the longest emoji tag sequence, and for any real script.
const MAX_MARK_BYTES: usize = 32;

/// Takes the place of alacritty's cell, which cannot blink and has no limit on marks or links.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Cell {
    pub character: char,
    pub style: Style,
    /// `WIDE_CHAR` is always followed by `WIDE_CHAR_SPACER`. A row's last cell also holds its [`Ending`].
    pub flags: Flags,
    /// Never present and empty.
    pub extra: Option<Arc<Extra>>,
}

/// What few cells have.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Extra {
    link: Option<Arc<Link>>,
    marks: String,
}

/// How a row relates to the one below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Hard,
    /// Its text goes on below.
    Wrapped,
    /// Wrapped a column early, because a wide character did not fit. The last cell is blank, and is not text.
    Padded,
}

impl Ending {
    pub const FLAGS: Flags = Flags::WRAPLINE.union(Flags::LEADING_WIDE_CHAR_SPACER);

    pub fn of(row: &[Cell]) -> Ending {
        match row.last().map(|cell| cell.flags & Ending::FLAGS) {
            Some(Ending::FLAGS) => Ending::Padded,
            Some(Flags::WRAPLINE) => Ending::Wrapped,
            _ => Ending::Hard,
        }
    }

    pub fn flags(self) -> Flags {
        match self {
            Ending::Hard => Flags::empty(),
            Ending::Wrapped => Flags::WRAPLINE,
            Ending::Padded => Ending::FLAGS,
        }
    }
}

impl Extra {
    /// What the cells of a link share.
    pub fn linked(link: Option<Arc<Link>>) -> Option<Arc<Extra>> {
        link.map(|link| Arc::new(Extra { link: Some(link), marks: String::new() }))
    }

    pub fn link(&self) -> Option<&Arc<Link>> {
        self.link.as_ref()
    }
}

impl Cell {
    pub fn blank(style: Style) -> Cell {
        Cell { character: ' ', style, flags: Flags::empty(), extra: None }
    }

    /// The right half of a wide character.
    pub fn spacer() -> Cell {
        Cell { flags: Flags::WIDE_CHAR_SPACER, ..Cell::default() }
    }

    pub fn is_wide(&self) -> bool {
        self.flags.contains(Flags::WIDE_CHAR)
    }

    pub fn is_spacer(&self) -> bool {
        self.flags.contains(Flags::WIDE_CHAR_SPACER)
    }

    /// Whether it has nothing but a background, as after erasing.
    pub fn is_erased(&self) -> bool {
        self.character == ' ' && self.flags.is_empty() && self.extra.is_none() && self.style == self.style.erased()
    }

    pub fn link(&self) -> Option<&Arc<Link>> {
        self.extra.as_ref()?.link()
    }

    /// The combining characters that follow its own.
    pub fn marks(&self) -> &str {
        self.extra.as_ref().map_or("", |extra| &extra.marks)
    }

    pub fn add_mark(&mut self, mark: char) {
        if self.marks().len() + mark.len_utf8() <= MAX_MARK_BYTES {
            Arc::make_mut(self.extra.get_or_insert_default()).marks.push(mark);
        }
    }
}

impl Default for Cell {
    fn default() -> Cell {
        Cell::blank(Style::default())
    }
}

impl GridCell for Cell {
    fn is_empty(&self) -> bool {
        self.character == ' ' && self.style == Style::default() && self.flags.is_empty() && self.extra.is_none()
    }

    fn reset(&mut self, template: &Cell) {
        *self = Cell::blank(template.style);
    }

    fn flags(&self) -> &Flags {
        &self.flags
    }

    fn flags_mut(&mut self) -> &mut Flags {
        &mut self.flags
    }
}

impl ResetDiscriminant<Color> for Cell {
    fn discriminant(&self) -> Color {
        self.style.background
    }
}
