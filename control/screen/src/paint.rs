//! Turns cells into the text and sequences that paint them, and back.
//!
//! A paint begins and ends with the default pen, no link, and mode 2027 off.

use alacritty_terminal::term::cell::Flags;
use ptykeep_api::escape::{Scanner, Token, osc_body};

use super::cell::{Cell, Extra, Layout};
use super::link::{self, LinkBudget};
use super::osc::{SizedText, split_osc};
use super::style::{PROTECT, Restyle, Style, UNPROTECT};
use super::width::{cluster_width, width};

/// One link on every other cell is written out each time. Past this many bytes, a row's text goes on without links.
const MAX_LINKED_BYTES: usize = 16 * 1024;

pub(super) const RESET: &str = "\x1b[0m";
const CLUSTERS_ON: &str = "\x1b[?2027h";
const CLUSTERS_OFF: &str = "\x1b[?2027l";

pub(super) fn encode(mut cells: &[Cell]) -> String {
    let mut paint = String::with_capacity(cells.len());
    let (mut style, mut open_link) = (Style::default(), None);
    while let [cell, rest @ ..] = cells {
        if open_link.is_none() && cell.is_ascii_in(style) {
            cells = &cells[write_ascii(cells, style, &mut paint)..];
            continue;
        }
        cells = rest;
        if cell.is_spacer() {
            continue;
        }
        if !cell.prompt_marks.is_empty() {
            cell.prompt_marks.write(&mut paint);
        }
        let link = if paint.len() < MAX_LINKED_BYTES { cell.link() } else { None };
        if link != open_link {
            open_link = link;
            match link {
                Some(link) => link.write(&mut paint),
                None => paint.push_str(link::CLOSE),
            }
        }
        if cell.style != style {
            cell.style.write_change(style, &mut paint);
            style = cell.style;
        }
        if cell.extra.is_some() {
            write_characters(cell, &mut paint);
        } else {
            paint.push(cell.character);
        }
    }
    if open_link.is_some() {
        paint.push_str(link::CLOSE);
    }
    if style != Style::default() {
        Style::default().write_change(style, &mut paint);
    }
    paint
}

/// Appends the first cells that need nothing but an ASCII character, as most do, and counts them.
fn write_ascii(cells: &[Cell], style: Style, out: &mut String) -> usize {
    // Between the words of other scripts there is only a space, for which the buffer is not worth setting up.
    if !cells.get(1).is_some_and(|next| next.is_ascii_in(style)) {
        out.push(cells[0].character);
        return 1;
    }
    let (mut bytes, mut count) = ([0_u8; 128], 0_usize);
    for (byte, cell) in bytes.iter_mut().zip(cells).take_while(|(_, cell)| cell.is_ascii_in(style)) {
        *byte = cell.character as u8;
        count += 1;
    }
    out.push_str(str::from_utf8(&bytes[..count]).expect("ASCII is UTF-8"));
    count
}

fn write_characters(cell: &Cell, out: &mut String) {
    let (before, after) = match cell.layout() {
        Layout::Plain => ("", ""),
        Layout::Cluster => (CLUSTERS_ON, CLUSTERS_OFF),
        Layout::Sized => (if cell.is_wide() { "\x1b]66;w=2;" } else { "\x1b]66;w=1;" }, "\x1b\\"),
    };
    out.push_str(before);
    out.push(cell.character);
    out.extend([cell.marks(), after]);
}

pub(super) fn decode(paint: &str, links: &LinkBudget) -> Vec<Cell> {
    let mut decoder = Decoder { cells: Vec::with_capacity(paint.len()), pen: Cell::default(), in_cluster: false };
    scan(paint, |token, text| match token {
        Token::Text(_) => decoder.add_text(text),
        _ => decoder.obey(text, links),
    });
    decoder.cells
}

/// Appends the characters of a paint, and with `ansi` its SGR sequences.
pub(super) fn write_text(paint: &str, ansi: bool, out: &mut String) {
    scan(paint, |token, text| {
        if matches!(token, Token::Text(_)) || (ansi && text.ends_with('m')) {
            out.push_str(text);
        } else if let Some((_, sized)) = text.strip_prefix("\x1b]66;").and_then(|rest| rest.split_once(';')) {
            out.push_str(sized.trim_end_matches("\x1b\\"));
        }
    });
}

/// Gives each token, and the same as a string.
fn scan(paint: &str, mut each: impl FnMut(Token<'_>, &str)) {
    Scanner::default().scan(paint.as_bytes(), |token, end| each(token, &paint[end - token.bytes().len()..end]));
}

struct Decoder {
    cells: Vec<Cell>,
    /// The style, link and prompt marks of the next cell.
    pen: Cell,
    in_cluster: bool,
}

impl Decoder {
    fn add_text(&mut self, text: &str) {
        if self.in_cluster {
            return self.add_whole(text, cluster_width(text), Layout::Cluster);
        }
        for character in text.chars() {
            match width(character) {
                Some(width @ 1..) => self.add(Cell { character, ..self.pen.clone() }, width),
                _ => {
                    if let Some(base) = self.cells.iter_mut().rfind(|cell| !cell.is_spacer()) {
                        base.add_mark(character);
                    }
                }
            }
        }
    }

    fn obey(&mut self, sequence: &str, links: &LinkBudget) {
        let mut restyle = Restyle::default();
        match sequence {
            CLUSTERS_ON | CLUSTERS_OFF => self.in_cluster = sequence == CLUSTERS_ON,
            PROTECT | UNPROTECT => self.pen.style = self.pen.style.with_protection(sequence == PROTECT),
            _ if restyle.add(sequence.as_bytes()) => restyle.apply(&mut self.pen.style),
            _ => match osc_body(sequence.as_bytes()).and_then(split_osc) {
                Some((8, target)) => self.pen.extra = Extra::linked(links.open(target)),
                Some((66, arguments)) => {
                    if let Some(sized) = SizedText::parse(arguments) {
                        self.add_whole(&sized.text, sized.width, Layout::Sized);
                    }
                }
                Some((133, mark)) => self.pen.prompt_marks.add(mark),
                _ => {}
            },
        }
    }

    /// Adds one cell with all of `text`.
    fn add_whole(&mut self, text: &str, width: usize, layout: Layout) {
        let mut characters = text.chars();
        let mut cell = Cell { character: characters.next().unwrap_or(' '), ..self.pen.clone() };
        characters.for_each(|mark| cell.add_mark(mark));
        cell.set_layout(layout);
        self.add(cell, width);
    }

    fn add(&mut self, cell: Cell, width: usize) {
        self.pen.prompt_marks = Default::default();
        if width == 2 {
            self.cells.extend([Cell { flags: Flags::WIDE_CHAR, ..cell }, Cell::spacer()]);
        } else {
            self.cells.push(cell);
        }
    }
}
