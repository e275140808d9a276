//! A window's panes as tmux would place them. Nothing is drawn by this: it gives each pane its size, and callers their geometry.

use serde::{Deserialize, Serialize};

/// An index into a size or a position.
pub type Axis = usize;
pub const ACROSS: Axis = 0;
pub const DOWN: Axis = 1;
/// Cells inside cells. The stored JSON of a deeper layout could not be read again.
pub const DEEPEST: usize = 24;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub size: [i32; 2],
    content: Content,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Pane(u32),
    /// Two or more along an axis, with a border of one cell between neighbours.
    Cells(Axis, Vec<Cell>),
}

#[derive(Clone, Copy, Default)]
pub struct Rectangle {
    pub at: [i32; 2],
    pub size: [i32; 2],
}

fn with(mut pair: [i32; 2], axis: Axis, value: i32) -> [i32; 2] {
    pair[axis] = value;
    pair
}

/// Equal lengths that fill `whole` with their borders. What is left over goes to the first ones, or all to the last.
fn shares(whole: i32, count: usize, parts: usize, is_spread: bool) -> Vec<i32> {
    let each: i32 = ((whole + 1) / parts as i32 - 1).max(1);
    let over: i32 = (whole + 1 - (each + 1) * count as i32).max(0);
    let extra =
        |index: usize| if is_spread { i32::from((index as i32) < over) } else { over * i32::from(index + 1 == count) };
    (0..count).map(|index| each + extra(index)).collect()
}

impl Cell {
    pub fn of_pane(pane: u32, size: [i32; 2]) -> Cell {
        Cell { size, content: Content::Pane(pane) }
    }

    pub fn depth(&self) -> usize {
        match &self.content {
            Content::Pane(_) => 0,
            Content::Cells(_, cells) => 1 + cells.iter().map(Cell::depth).max().unwrap_or(0),
        }
    }

    /// It is as large as they need.
    fn of_cells(axis: Axis, mut cells: Vec<Cell>) -> Cell {
        if cells.len() == 1 {
            return cells.remove(0);
        }
        let breadth: i32 = cells.iter().map(|cell| cell.size[1 - axis]).max().unwrap_or(1);
        cells.iter_mut().for_each(|cell| cell.grow(1 - axis, breadth - cell.size[1 - axis]));
        let length: i32 = cells.iter().map(|cell| cell.size[axis] + 1).sum::<i32>() - 1;
        Cell { size: with([breadth; 2], axis, length), content: Content::Cells(axis, cells) }
    }

    fn line(panes: &[u32], axis: Axis, size: [i32; 2], lengths: Vec<i32>) -> Cell {
        Cell::of_cells(
            axis,
            panes.iter().zip(lengths).map(|(&pane, length)| Cell::of_pane(pane, with(size, axis, length))).collect(),
        )
    }

    pub fn even(panes: &[u32], axis: Axis, size: [i32; 2]) -> Cell {
        Cell::line(panes, axis, size, shares(size[axis], panes.len(), panes.len(), true))
    }

    /// The first pane beside all others. `wanted` is its length along the axis.
    pub fn with_main(panes: &[u32], axis: Axis, size: [i32; 2], wanted: i32) -> Cell {
        let main: i32 = wanted.min(size[axis] - 2).max(1);
        let others: Cell = Cell::even(&panes[1..], 1 - axis, with(size, axis, (size[axis] - 1 - main).max(1)));
        Cell::of_cells(axis, vec![Cell::of_pane(panes[0], with(size, axis, main)), others])
    }

    pub fn tiled(panes: &[u32], size: [i32; 2]) -> Cell {
        let rows: usize = (1..).find(|rows| rows * rows >= panes.len()).unwrap_or(1);
        let columns: usize = if rows * (rows - 1) >= panes.len() { rows - 1 } else { rows };
        let heights: Vec<i32> = shares(size[DOWN], rows, rows, false);
        let row = |(panes, height): (&[u32], i32)| {
            Cell::line(panes, ACROSS, with(size, DOWN, height), shares(size[ACROSS], panes.len(), columns, false))
        };
        Cell::of_cells(DOWN, panes.chunks(columns).zip(heights).map(row).collect())
    }

    fn has(&self, pane: u32) -> bool {
        match &self.content {
            Content::Pane(id) => *id == pane,
            Content::Cells(_, cells) => cells.iter().any(|cell| cell.has(pane)),
        }
    }

    /// How much it can shrink.
    fn slack(&self, axis: Axis) -> i32 {
        match &self.content {
            Content::Pane(_) => self.size[axis] - 1,
            Content::Cells(own, cells) if *own == axis => cells.iter().map(|cell| cell.slack(axis)).sum(),
            Content::Cells(_, cells) => cells.iter().map(|cell| cell.slack(axis)).min().unwrap_or(0),
        }
    }

    /// Along its own axis the change is dealt out a cell at a time. It must not shrink by more than its slack.
    fn grow(&mut self, axis: Axis, change: i32) {
        self.size[axis] += change;
        let Content::Cells(own, cells) = &mut self.content else { return };
        if *own != axis {
            return cells.iter_mut().for_each(|cell| cell.grow(axis, change));
        }
        let mut turns = (0..cells.len()).cycle();
        for _ in 0..change.abs() {
            if let Some(next) = turns.by_ref().take(cells.len()).find(|&at| change > 0 || cells[at].slack(axis) > 0) {
                cells[next].grow(axis, change.signum());
            }
        }
    }

    pub fn resize(&mut self, size: [i32; 2]) {
        for axis in [ACROSS, DOWN] {
            self.grow(axis, (size[axis] - self.size[axis]).max(-self.slack(axis)));
        }
    }

    /// `wanted` is the new pane's length. Gives whether there was room.
    pub fn split(&mut self, pane: u32, new: u32, axis: Axis, wanted: Option<i32>, is_before: bool) -> bool {
        let whole: i32 = self.size[axis];
        match &mut self.content {
            Content::Pane(_) if whole < 3 => false,
            Content::Pane(_) => {
                let second: i32 =
                    wanted.map_or((whole - 1) / 2, |length| if is_before { whole - 1 - length } else { length });
                let second: i32 = if second < 0 { whole - 2 } else { second.clamp(1, whole - 2) };
                *self = Cell::line(
                    &if is_before { [new, pane] } else { [pane, new] },
                    axis,
                    self.size,
                    vec![whole - 1 - second, second],
                );
                true
            }
            Content::Cells(own, cells) => {
                let Some(at) = cells.iter().position(|cell| cell.has(pane)) else { return false };
                let joins: bool = *own == axis && cells[at].content == Content::Pane(pane);
                let has_room: bool = cells[at].split(pane, new, axis, wanted, is_before);
                if let (true, Content::Cells(_, halves)) = (joins, cells[at].content.clone()) {
                    cells.splice(at..=at, halves);
                }
                has_room
            }
        }
    }

    /// Its room goes to the one before it, or else to the next.
    pub fn remove(&mut self, pane: u32) {
        let Content::Cells(axis, cells) = &mut self.content else { return };
        let Some(at) = cells.iter().position(|cell| cell.has(pane)) else { return };
        if cells[at].content != Content::Pane(pane) {
            return cells[at].remove(pane);
        }
        let freed: i32 = cells.remove(at).size[*axis] + 1;
        cells[at.saturating_sub(1)].grow(*axis, freed);
        if cells.len() == 1 {
            *self = cells.remove(0);
        }
    }

    /// Moves the nearest border after a pane, or else the one before it. `change` is told the length beside that border, and
    /// whether the border is before it. Gives whether there is one.
    pub fn move_border(&mut self, pane: u32, axis: Axis, change: &dyn Fn(i32, bool) -> i32) -> bool {
        let Content::Cells(own, cells) = &mut self.content else { return false };
        let Some(at) = cells.iter().position(|cell| cell.has(pane)) else { return false };
        if cells[at].move_border(pane, axis, change) {
            return true;
        } else if *own != axis {
            return false;
        }
        let is_last: bool = at + 1 == cells.len();
        let (before, by): (usize, i32) = (at - usize::from(is_last), change(cells[at].size[axis], is_last));
        let (taker, givers): (usize, Vec<usize>) = match by > 0 {
            true => (before, (before + 1..cells.len()).chain((0..before).rev()).collect()),
            false => (before + 1, (0..=before).rev().collect()),
        };
        let mut left: i32 = by.abs();
        for giver in givers {
            let amount: i32 = cells[giver].slack(axis).min(left);
            cells[giver].grow(axis, -amount);
            cells[taker].grow(axis, amount);
            left -= amount;
        }
        true
    }

    fn placed(axis: Axis, cells: &[Cell], at: [i32; 2]) -> impl Iterator<Item = (&Cell, [i32; 2])> {
        cells.iter().scan(at, move |next, cell| {
            Some((cell, std::mem::replace(next, with(*next, axis, next[axis] + cell.size[axis] + 1))))
        })
    }

    fn find(&self, pane: u32, at: [i32; 2]) -> Option<Rectangle> {
        match &self.content {
            Content::Pane(id) => (*id == pane).then_some(Rectangle { at, size: self.size }),
            Content::Cells(axis, cells) => Cell::placed(*axis, cells, at).find_map(|(cell, at)| cell.find(pane, at)),
        }
    }

    pub fn rectangle(&self, pane: u32) -> Rectangle {
        self.find(pane, [0, 0]).unwrap_or_default()
    }

    fn describe(&self, at: [i32; 2]) -> String {
        let own: String = format!("{}x{},{},{}", self.size[ACROSS], self.size[DOWN], at[ACROSS], at[DOWN]);
        match &self.content {
            Content::Pane(id) => format!("{own},{id}"),
            Content::Cells(axis, cells) => {
                let inside: String = Cell::placed(*axis, cells, at)
                    .map(|(cell, at)| cell.describe(at))
                    .collect::<Vec<String>>()
                    .join(",");
                if *axis == ACROSS { format!("{own}{{{inside}}}") } else { format!("{own}[{inside}]") }
            }
        }
    }

    /// As `window_layout` has it, after a checksum.
    pub fn text(&self) -> String {
        let text: String = self.describe([0, 0]);
        format!("{:04x},{text}", text.bytes().fold(0u16, |sum, byte| sum.rotate_right(1).wrapping_add(byte.into())))
    }
}
