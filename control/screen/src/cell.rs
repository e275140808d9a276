//! One place in the grid.

use std::sync::Arc;

use alacritty_terminal::grid::GridCell;
use alacritty_terminal::term::cell::{Flags, ResetDiscriminant};

use super::link::Hyperlink;
use super::prompt::PromptMarks;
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
    pub prompt_marks: PromptMarks,
    /// Never present and empty.
    pub extra: Option<Arc<Extra>>,
}

/// What few cells have.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Extra {
    link: Option<Arc<Hyperlink>>,
    marks: String,
    layout: Layout,
}

/// Why a cell's characters take its columns. A snapshot has to paint them in the same way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Layout {
    /// Their widths add up to that.
    #[default]
    Plain,
    /// They are one grapheme cluster, as under mode 2027.
    Cluster,
    /// The program squeezed them into it with OSC 66.
    Sized,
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
    pub fn linked(link: Option<Arc<Hyperlink>>) -> Option<Arc<Extra>> {
        link.map(|link| Arc::new(Extra { link: Some(link), ..Extra::default() }))
    }

    pub fn link(&self) -> Option<&Arc<Hyperlink>> {
        self.link.as_ref()
    }
}

impl Cell {
    pub fn blank(style: Style) -> Cell {
        Cell { character: ' ', style, flags: Flags::empty(), prompt_marks: PromptMarks::default(), extra: None }
    }

    /// Leaves only the prompt marks.
    pub fn erase(&mut self, style: Style) {
        *self = Cell { prompt_marks: self.prompt_marks, ..Cell::blank(style) };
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
        self.character == ' ' && self.is_bare() && self.style == self.style.erased()
    }

    /// Whether it is an ASCII character in this style, and no more. It takes no branch, as every cell comes here.
    #[inline]
    pub fn is_ascii_in(&self, style: Style) -> bool {
        let others: u32 = u32::from(self.flags.bits()) | u32::from(!self.prompt_marks.is_empty());
        (u32::from(self.character) >> 7 | self.style.difference(style) | others == 0) & self.extra.is_none()
    }

    /// Whether it is narrow, and has only a character and a style.
    fn is_bare(&self) -> bool {
        self.flags.is_empty() && self.prompt_marks.is_empty() && self.extra.is_none()
    }

    pub fn link(&self) -> Option<&Arc<Hyperlink>> {
        self.extra.as_ref()?.link()
    }

    /// The characters that follow its own: combining ones, or the rest of a grapheme cluster.
    pub fn marks(&self) -> &str {
        self.extra.as_ref().map_or("", |extra| &extra.marks)
    }

    /// Its character and its marks.
    pub fn text(&self) -> String {
        std::iter::once(self.character).chain(self.marks().chars()).collect()
    }

    pub fn has_room_for(&self, mark: char) -> bool {
        self.marks().len() + mark.len_utf8() <= MAX_MARK_BYTES
    }

    pub fn add_mark(&mut self, mark: char) {
        if self.has_room_for(mark) {
            Arc::make_mut(self.extra.get_or_insert_default()).marks.push(mark);
        }
    }

    pub fn layout(&self) -> Layout {
        self.extra.as_ref().map_or(Layout::Plain, |extra| extra.layout)
    }

    pub fn set_layout(&mut self, layout: Layout) {
        if layout != self.layout() {
            Arc::make_mut(self.extra.get_or_insert_default()).layout = layout;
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
        self.character == ' ' && self.is_bare() && self.style == Style::default()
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
