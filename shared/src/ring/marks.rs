//! Marks: resizes, changes of driver and the exit, each at an offset, so that all readers see one order.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use super::Ring;
use super::header::counter;
use crate::ids::{ClientId, Offset};
use crate::size::Size;
use crate::status::Status;

/// The room for marks. Each holds the whole state, so a reader that has missed some loses only their order.
pub const MARKS_KEPT: u64 = 1024;

/// The state of a terminal from an offset on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// Output before this offset came before the mark.
    pub offset: Offset,
    /// The terminal's size.
    pub size: Size,
    /// The client that sets the size and answers queries.
    pub driver: Option<ClientId>,
    /// Set in the last mark, after which there is no output.
    pub exit: Option<Status>,
}

#[repr(C)]
pub(super) struct StoredMark {
    offset: AtomicU64,
    driver: AtomicU64,
    size: AtomicU32,
    exit: AtomicU32,
}

impl StoredMark {
    pub fn store(&self, mark: Mark) {
        self.offset.store(mark.offset.0, Relaxed);
        self.driver.store(ClientId::to_raw(mark.driver), Relaxed);
        self.size.store(u32::from(mark.size.cols()) << 16 | u32::from(mark.size.rows()), Relaxed);
        self.exit.store(Status::pack(mark.exit).into(), Relaxed);
    }

    /// No mark lies beyond `latest`.
    fn load(&self, latest: Offset) -> Mark {
        let size = self.size.load(Relaxed);
        Mark {
            offset: Offset(self.offset.load(Relaxed)).min(latest),
            size: Size::clamped((size >> 16) as u16, size as u16),
            driver: ClientId::from_raw(self.driver.load(Relaxed)),
            exit: Status::unpack(self.exit.load(Relaxed) as u16),
        }
    }
}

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
