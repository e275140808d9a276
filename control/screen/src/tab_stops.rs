//! The columns at which a tab stops.

use std::ops::Range;

/// One flag a column.
#[derive(Debug, PartialEq)]
pub(super) struct TabStops(Vec<bool>);

impl TabStops {
    /// At every eighth column.
    pub fn new(cols: usize) -> TabStops {
        let mut stops: TabStops = TabStops(Vec::new());
        stops.resize(cols);
        stops
    }

    /// New columns get the default stops.
    pub fn resize(&mut self, cols: usize) {
        self.0.truncate(cols);
        self.0.extend((self.0.len()..cols).map(|x| x.is_multiple_of(8)));
    }

    pub fn set(&mut self, x: usize, is_stop: bool) {
        self.0[x] = is_stop;
    }

    pub fn clear(&mut self) {
        self.0.fill(false);
    }

    pub fn within(&self, columns: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        columns.filter(|&x| self.0[x])
    }
}
