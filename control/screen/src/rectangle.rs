//! The functions that fill, erase, copy and restyle a rectangle of cells. tmux uses them when it finds an xterm.

use std::ops::Range;

use ptykeep_api::escape::Csi;

use super::buffer::Buffer;
use super::cell::Cell;
use super::style::Style;
use super::width::width;

/// Terminals ignore the parameters beyond about this many. Each one costs a pass over the cells.
const MAX_ATTRIBUTES: usize = 26;

struct Rectangle {
    rows: Range<usize>,
    columns: Range<usize>,
}

/// Obeys a CSI whose intermediate byte is `$`. `is_exact` is the setting of DECSACE.
pub(super) fn obey_rectangle(buffer: &mut Buffer, csi: &Csi<'_>, is_exact: bool) {
    let corners_from: usize = usize::from(csi.final_byte == b'x');
    let Some(area) = rectangle(buffer, [0, 1, 2, 3].map(|index| csi.param(corners_from + index))) else { return };
    match csi.final_byte {
        b'x' => fill_rectangle(buffer, area, csi.param(0)),
        b'z' => area.rows.for_each(|y| buffer.page.erase(y, area.columns.clone(), buffer.cursor.pen)),
        b'{' => wipe_rectangle(buffer, area),
        b'v' => copy_rectangle(buffer, area, csi.param(5), csi.param(6)),
        b'r' | b't' => restyle_rectangle(buffer, area, csi, is_exact),
        _ => {}
    }
}

/// Reads corners that count from 1, as the cursor's do. Zero stands for the edge.
fn rectangle(buffer: &Buffer, [top, left, bottom, right]: [u16; 4]) -> Option<Rectangle> {
    let span = |first: u16, last: u16, within: Range<usize>| -> Range<usize> {
        let place = |number: u16| (within.start + usize::from(number)).min(within.end);
        place(first.max(1)) - 1..if last == 0 { within.end } else { place(last) }
    };
    let (rows, columns) =
        (span(top, bottom, buffer.addressable_rows()), span(left, right, buffer.addressable_columns()));
    (!rows.is_empty() && !columns.is_empty()).then_some(Rectangle { rows, columns })
}

/// DECFRA.
fn fill_rectangle(buffer: &mut Buffer, area: Rectangle, code: u16) {
    let Some(sent) = char::from_u32(code.into()).filter(|&sent| width(sent) == Some(1)) else { return };
    let character: char = buffer.cursor.charsets.map(buffer.cursor.charsets.shift, sent);
    let cell = Cell { character, ..Cell::blank(buffer.cursor.pen) };
    area.rows.for_each(|y| buffer.page.write(y, area.columns.clone(), |cells| cells.fill(cell.clone())));
}

/// DECSERA: the characters that are not protected go, and their style stays.
fn wipe_rectangle(buffer: &mut Buffer, area: Rectangle) {
    for y in area.rows {
        for x in area.columns.clone() {
            if !buffer.page.is_protected(y, x) {
                buffer.page.write(y, x..x + 1, |cells| cells[0].erase(cells[0].style));
            }
        }
    }
}

/// DECCRA. What would land beyond the edge is left out.
fn copy_rectangle(buffer: &mut Buffer, source: Rectangle, top: u16, left: u16) {
    let Some(room) = rectangle(buffer, [top, left, 0, 0]) else { return };
    let width: usize = source.columns.len().min(room.columns.len());
    let columns: Range<usize> = source.columns.start..source.columns.start + width;
    let copies: Vec<Vec<Cell>> = source.rows.map(|y| buffer.page.excerpt(y, columns.clone())).collect();
    for (y, copy) in room.rows.zip(copies) {
        buffer.page.write(y, room.columns.start..room.columns.start + width, |cells| cells.clone_from_slice(&copy));
    }
}

/// DECCARA and DECRARA. Unless DECSACE asks for a rectangle, they take the text from one corner to the other.
fn restyle_rectangle(buffer: &mut Buffer, area: Rectangle, csi: &Csi<'_>, is_exact: bool) {
    let codes: Vec<u16> = csi.params().skip(4).take(MAX_ATTRIBUTES).collect();
    let change = if csi.final_byte == b'r' { Style::change_attribute } else { Style::reverse_attribute };
    for y in area.rows.clone() {
        let start: usize = if is_exact || y == area.rows.start { area.columns.start } else { 0 };
        let end: usize = if is_exact || y + 1 == area.rows.end { area.columns.end } else { buffer.cols() };
        buffer.page.restyle(y, start..end, |cell| {
            if is_exact || !cell.is_erased() {
                for &code in codes.iter() {
                    change(&mut cell.style, code);
                }
            }
        });
    }
}
