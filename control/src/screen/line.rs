//! A row in compact form: the bytes that paint it.

use alacritty_terminal::grid::GridCell;
use alacritty_terminal::term::cell::Flags;
use ptykeep_shared::escape::{Scanner, Token, osc_body};

use super::cell::{Cell, Ending, Extra};
use super::link::{self, LinkBudget};
use super::style::{Restyle, Style};
use super::terminal::width;

/// One link on every other cell is written out each time. Past this many bytes, a row's text goes on without links.
const MAX_LINKED_BYTES: usize = 16 * 1024;

#[derive(Debug, PartialEq)]
pub(super) struct Line {
    /// Characters, SGR and OSC 8. It begins and ends with the default pen and no link.
    paint: Box<str>,
    /// The columns painted: all of a wrapped row's text, and a hard one's without its trailing blanks.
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
        let mut paint = String::with_capacity(cells.len());
        let (mut style, mut open_link) = (Style::default(), None);
        for cell in cells.iter().filter(|cell| !cell.is_spacer()) {
            let link = cell.link().filter(|_| paint.len() < MAX_LINKED_BYTES);
            if link != open_link {
                open_link = link;
                match link {
                    Some(link) => link.write(&mut paint),
                    None => paint.push_str(link::CLOSE),
                }
            }
            if cell.style != style {
                style = cell.style;
                style.write(&mut paint);
            }
            paint.push(cell.character);
            if cell.extra.is_some() {
                paint.push_str(cell.marks());
            }
        }
        if open_link.is_some() {
            paint.push_str(link::CLOSE);
        }
        if style != Style::default() {
            Style::default().write(&mut paint);
        }
        let starts_wide = cells.first().is_some_and(Cell::is_wide);
        Line { paint: paint.into(), width: cells.len() as u16, starts_wide, ending }
    }

    /// The cells that it was made from, as far as its width.
    pub fn cells(&self, links: &LinkBudget) -> Vec<Cell> {
        let mut cells: Vec<Cell> = Vec::with_capacity(self.width());
        let mut pen = Cell::default();
        Scanner::default().scan(self.paint.as_bytes(), |token, _| {
            let Token::Text(text) = token else {
                let mut restyle = Restyle::default();
                if restyle.add(token.bytes()) {
                    restyle.apply(&mut pen.style);
                } else if let Some([b'8', b';', target @ ..]) = osc_body(token.bytes()) {
                    pen.extra = Extra::linked(links.open(target));
                }
                return;
            };
            for character in String::from_utf8_lossy(text).chars() {
                match width(character) {
                    Some(0) => {
                        if let Some(base) = cells.iter_mut().rfind(|cell| !cell.is_spacer()) {
                            base.add_mark(character);
                        }
                    }
                    Some(2) => {
                        cells.extend([Cell { character, flags: Flags::WIDE_CHAR, ..pen.clone() }, Cell::spacer()])
                    }
                    _ => cells.push(Cell { character, ..pen.clone() }),
                }
            }
        });
        cells
    }

    /// Appends its characters, and with `ansi` their colours and attributes.
    pub fn write_text(&self, ansi: bool, out: &mut String) {
        Scanner::default().scan(self.paint.as_bytes(), |token, end| {
            if matches!(token, Token::Text(_)) || (ansi && token.bytes().starts_with(b"\x1b[")) {
                out.push_str(&self.paint[end - token.bytes().len()..end]);
            }
        });
    }

    /// Makes it the end of its text, because the row that continued it is gone.
    pub fn end_here(&mut self) {
        if self.ending != Ending::Hard {
            // A styled or linked space is followed by a sequence, so only blanks are trimmed.
            let trimmed = self.paint.trim_end_matches(' ');
            self.width -= (self.paint.len() - trimmed.len()) as u16;
            (self.paint, self.ending) = (trimmed.into(), Ending::Hard);
        }
    }

    pub fn paint(&self) -> &str {
        &self.paint
    }

    pub fn width(&self) -> usize {
        self.width.into()
    }

    pub fn starts_wide(&self) -> bool {
        self.starts_wide
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }
}
