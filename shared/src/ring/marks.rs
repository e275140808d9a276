//! Writing and finding a ring's marks.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;

use super::Ring;
use super::header::counter;
use super::mark::{MARKS_KEPT, Mark};
use crate::ids::{ClientId, Offset};
use crate::size::Size;
use crate::status::Status;

impl Ring {
    /// The number of the latest mark. Mark 0 is the state in which the session began.
    pub fn last_mark(&self) -> u64 {
        counter(&self.header().mark_count)
    }

    /// The first mark that is still kept from `number` on, with its own number.
    pub fn mark_from(&self, number: u64) -> Option<(u64, Mark)> {
        if number == 0 {
            return Some((0, self.header().first.load(Offset(0))));
        }
        // The place after the latest mark may be half written.
        let oldest = |last: u64| (last + 2).saturating_sub(MARKS_KEPT);
        loop {
            let last = self.last_mark();
            if number > last {
                return None;
            }
            let number = number.max(oldest(last));
            let mark = self.header().marks[((number - 1) % MARKS_KEPT) as usize].load(self.head());
            fence(Acquire);
            if number >= oldest(self.last_mark()) {
                return Some((number, mark));
            }
        }
    }

    /// The terminal's state now.
    pub fn state(&self) -> Mark {
        self.mark_from(self.last_mark()).map_or_else(|| self.header().first.load(Offset(0)), |(_, mark)| mark)
    }

    /// The mark that applies to the byte at `offset`, with its number.
    pub fn mark_at(&self, offset: Offset) -> (u64, Mark) {
        let mut wanted = self.last_mark();
        loop {
            match self.mark_from(wanted) {
                Some((number, mark)) if mark.offset <= offset || number > wanted => return (number, mark),
                _ => wanted = wanted.saturating_sub(1).min(self.last_mark()),
            }
        }
    }

    /// For the host: changes the state from the head on.
    pub fn push_mark(&self, size: Size, driver: Option<ClientId>, exit: Option<Status>) {
        let last = self.last_mark();
        self.header().marks[(last % MARKS_KEPT) as usize].store(Mark { offset: self.head(), size, driver, exit });
        self.header().mark_count.store(last + 1, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Incarnation;

    #[test]
    fn a_reader_that_missed_marks_gets_the_oldest_kept_and_the_latest_state() {
        let ring = Ring::create(Incarnation(1), 0, Size::DEFAULT, None).unwrap();
        for number in 1..=3000 {
            ring.push_mark(Size::DEFAULT, Some(ClientId(number)), None);
        }
        let (number, mark) = ring.mark_from(1).unwrap();
        assert_eq!((number, mark.driver), (1978, Some(ClientId(1978))));
        assert_eq!(ring.state().driver, Some(ClientId(3000)));
        assert_eq!(ring.mark_at(Offset(0)).0, 3000);
        assert_eq!(ring.mark_from(3001), None);
    }
}
