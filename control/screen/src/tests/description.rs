//! A screen as the comparison with xterm.js sees it. `test/xterm/describe.mjs` in the Node package is its counterpart.

use std::sync::Arc;

use serde_json::{Value, json};

use super::super::cell::{Cell, Ending};
use super::super::link::{Hyperlink, LinkBudget};
use super::super::page::Page;
use super::super::style::Style;
use super::*;

/// The DEC modes that xterm.js has too, and 2027.
const MODES: [u16; 16] = [1, 6, 7, 9, 12, 25, 45, 66, 1000, 1002, 1003, 1004, 1006, 1016, 2004, 2027];

#[derive(Debug, PartialEq)]
pub struct Description {
    pub history: Vec<Row>,
    pub primary: Vec<Row>,
    /// Empty unless it is in view.
    pub alternate: Vec<Row>,
    /// The cursor and the modes.
    pub state: Value,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    /// `text|style` for each cell, and nothing for the right half of a wide character.
    pub cells: Vec<String>,
    /// The row above wraps into it.
    pub continues: bool,
}

impl Description {
    pub fn from_json(mut json: Value) -> Description {
        let row = |row: &Value| Row {
            cells: serde_json::from_value(row["cells"].clone()).unwrap(),
            continues: row["continues"].as_bool().unwrap(),
        };
        let [history, primary, alternate] =
            ["history", "primary", "alternate"].map(|name| json[name].as_array().unwrap().iter().map(row).collect());
        Description { history, primary, alternate, state: json["state"].take() }
    }

    pub fn of(screen: &Screen) -> Description {
        let terminal: &Terminal = &screen.terminal;
        let (primary, alternate) = all_rows(terminal);
        let mut history: Vec<Row> = describe_rows(&primary);
        let primary: Vec<Row> = history.split_off(history.len() - terminal.buffer.rows());
        let (cursor, settings) = (terminal.buffer.cursor, &terminal.settings);
        let is_on = |&mode: &u16| if mode == 6 { cursor.origin } else { settings.is_on(mode) };
        let state: Value = json!({
            "x": cursor.x,
            "y": cursor.y,
            "pendingWrap": cursor.pending_wrap,
            "pen": describe_style(cursor.pen, terminal.printer.link.as_ref().and_then(|extra| extra.link().map(Arc::as_ref))),
            "region": [terminal.buffer.margins.rows.start, terminal.buffer.margins.rows.end],
            "tabStops": terminal.tab_stops.within(1..terminal.buffer.cols()).collect::<Vec<usize>>(),
            "modes": MODES.into_iter().filter(is_on).collect::<Vec<u16>>(),
            "insert": settings.insert,
            "newline": settings.newline,
            "cursorStyle": settings.cursor_style,
            "title": screen.title(),
        });
        Description { history, primary, alternate: describe_rows(&alternate), state }
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut Row> {
        self.history.iter_mut().chain(&mut self.primary).chain(&mut self.alternate)
    }
}

/// For each row of the description, whether its last cell was left free by a wide character that did not fit.
pub fn padded_rows(screen: &Screen) -> Vec<bool> {
    let (primary, alternate) = all_rows(&screen.terminal);
    primary.iter().chain(&alternate).map(|row| Ending::of(row) == Ending::Padded).collect()
}

/// The scrollback with the primary screen, and the alternate screen.
fn all_rows(terminal: &Terminal) -> (Vec<Vec<Cell>>, Vec<Vec<Cell>>) {
    let lines =
        terminal.buffer.scrollback.pieces().flat_map(|(_, piece)| piece.clone().into_rows(terminal.buffer.cols()));
    let history = lines.map(|line| {
        let mut cells: Vec<Cell> = line.cells(&LinkBudget::default());
        cells.resize(terminal.buffer.cols(), Cell::default());
        cells[terminal.buffer.cols() - 1].flags |= line.ending().flags();
        cells
    });
    let rows = |page: &Page| -> Vec<Vec<Cell>> { page.rows().map(<[Cell]>::to_vec).collect() };
    match &terminal.buffer.covered {
        Some(primary) => (history.chain(rows(primary)).collect(), rows(&terminal.buffer.page)),
        None => (history.chain(rows(&terminal.buffer.page)).collect(), Vec::new()),
    }
}

fn describe_rows(rows: &[Vec<Cell>]) -> Vec<Row> {
    let describe = |cell: &Cell| match cell.is_spacer() {
        true => String::new(),
        false => format!("{}|{}", cell.text(), describe_style(cell.style, cell.link().map(Arc::as_ref))),
    };
    let row = |y: usize| Row {
        cells: rows[y].iter().map(describe).collect(),
        continues: y > 0 && Ending::of(&rows[y - 1]) != Ending::Hard,
    };
    (0..rows.len()).map(row).collect()
}

fn describe_style(style: Style, link: Option<&Hyperlink>) -> String {
    let mut text = String::new();
    style.write_params(&mut text);
    // xterm.js keeps an underline's colour only with the underline.
    if !style.is_underlined() {
        text.truncate(text.find(";58:").unwrap_or(text.len()));
    }
    if style.is_protected() {
        text.push_str(" protected");
    }
    if let Some(link) = link {
        let mut opening = String::new();
        link.write(&mut opening);
        text.extend([" ", opening.trim_end_matches("\x1b\\").splitn(3, ';').last().unwrap()]);
    }
    text
}
