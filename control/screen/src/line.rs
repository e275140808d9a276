//! A row in compact form: the bytes that paint it. In the scrollback, rows that wrap into each other share one.

use alacritty_terminal::grid::GridCell;

use super::cell::{Cell, Ending};
use super::link::{self, LinkBudget};
use super::paint::{self, RESET};
use super::prompt;

/// Rows are joined up to about this size, so that joining stays quick and a long line can be evicted in parts.
const MAX_JOINED_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Line {
    paint: Box<str>,
    /// How many rows it has. Each but the last is full, or lacks a column because a wide character comes next.
    rows: u16,
    /// The columns painted in the last row: all of a wrapped row's text, and a hard one's without trailing blanks.
    width: u16,
    starts_wide: bool,
    ending: Ending,
}

impl Line {
    pub fn from_row(row: &[Cell]) -> Line {
        match Ending::of(row) {
            Ending::Padded => Line::new(&row[..row.len() - 1], Ending::Padded),
            ending => Line::new(row, ending),
        }
    }

    /// `cells` has no padding.
    pub fn new(mut cells: &[Cell], ending: Ending) -> Line {
        if ending == Ending::Hard {
            cells = &cells[..cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)];
        }
        let starts_wide = cells.first().is_some_and(Cell::is_wide);
        Line { paint: paint::encode(cells).into(), rows: 1, width: cells.len() as u16, starts_wide, ending }
    }

    /// The cells that it was made from, without padding or trailing blanks.
    pub fn cells(&self, links: &LinkBudget) -> Vec<Cell> {
        paint::decode(&self.paint, links)
    }

    /// Appends its characters, and with `ansi` their colours and attributes.
    pub fn write_text(&self, ansi: bool, out: &mut String) {
        paint::write_text(&self.paint, ansi, out);
    }

    /// Makes a single row the end of its text, because the row that continued it is gone.
    pub fn ended(self) -> Line {
        match self.ending {
            Ending::Hard => self,
            _ => Line::new(&self.cells(&LinkBudget::default()), Ending::Hard),
        }
    }

    /// Whether printing `next` right after this line makes a terminal wrap as it did, with any marks in the new row.
    pub fn wraps_into(&self, next: &Line) -> bool {
        let wraps = match self.ending {
            Ending::Hard => false,
            Ending::Wrapped => !next.paint.is_empty(),
            Ending::Padded => next.starts_wide,
        };
        wraps && !next.paint.starts_with(prompt::START)
    }

    pub fn can_append(&self, next: &Line) -> bool {
        self.wraps_into(next) && self.paint.len() + next.paint.len() <= MAX_JOINED_BYTES
    }

    /// Adds the rows that follow. A style or link that goes on is not ended and begun again, so the size of a line
    /// does not depend on the screen's width.
    pub fn append(&mut self, next: &Line) {
        let (mut link, rest) = split_opening(&next.paint, link::START, "\x1b\\");
        let (mut style, rest) = split_opening(rest, "\x1b[0;", "m");
        let mut paint = String::from(std::mem::take(&mut self.paint));
        if cancel_ending(&mut paint, RESET, style, "\x1b[0") {
            style = "";
        }
        if cancel_ending(&mut paint, link::CLOSE, link, link::START) {
            link = "";
        }
        paint.reserve_exact(link.len() + style.len() + rest.len());
        paint.extend([link, style, rest]);
        (self.paint, self.rows) = (paint.into(), self.rows + next.rows);
        (self.width, self.ending) = (next.width, next.ending);
    }

    /// Its rows one by one, on the screen of `cols` columns that they come from.
    pub fn into_rows(self, cols: usize) -> Vec<Line> {
        if self.rows == 1 {
            return vec![self];
        }
        let cells = self.cells(&LinkBudget::default());
        let (mut rows, mut rest) = (Vec::new(), &cells[..]);
        while let Some(beyond) = rest.get(cols) {
            let (length, ending) =
                if beyond.is_spacer() { (cols - 1, Ending::Padded) } else { (cols, Ending::Wrapped) };
            rows.push(Line::new(&rest[..length], ending));
            rest = &rest[length..];
        }
        rows.push(Line::new(rest, self.ending));
        rows
    }

    pub fn is_one_row(&self) -> bool {
        self.rows == 1
    }

    pub fn paint(&self) -> &str {
        &self.paint
    }

    pub fn width(&self) -> usize {
        self.width.into()
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }
}

/// Splits off the first sequence, if it begins with `start`. It ends with `end`.
fn split_opening<'a>(paint: &'a str, start: &str, end: &str) -> (&'a str, &'a str) {
    let length: Option<usize> = if paint.starts_with(start) { paint.find(end) } else { None };
    paint.split_at(length.map_or(0, |length| length + end.len()))
}

/// Removes `ending` from the end of `paint` if `opening` would only bring back what it ends. `start` is how sequences
/// of their kind begin.
fn cancel_ending(paint: &mut String, ending: &str, opening: &str, start: &str) -> bool {
    if opening.is_empty() {
        return false;
    }
    let Some(before) = paint.strip_suffix(ending) else { return false };
    let mut sequences = memchr::memrchr_iter(0x1b, before.as_bytes()).map(|index| &before[index..]);
    let cancels: bool = sequences.find(|rest| rest.starts_with(start)).is_some_and(|rest| rest.starts_with(opening));
    if cancels {
        paint.truncate(paint.len() - ending.len());
    }
    cancels
}
