//! The output area: written by the host straight from the terminal, in an order that survives a SIGKILL.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use super::Ring;
use super::header::{DATA_AT, LARGEST_PAGE, SECONDS, WINDOW, counter};
use crate::ids::Offset;
use crate::sys;

/// The wanted output has left the ring.
#[derive(Debug, PartialEq, Eq)]
pub struct Lost {
    /// The oldest offset that it still has.
    pub tail: Offset,
}

impl Ring {
    /// The offset of the next byte of output.
    pub fn head(&self) -> Offset {
        Offset(counter(&self.header().head))
    }

    /// The oldest offset that the ring has.
    pub fn tail(&self) -> Offset {
        let (tail, head) = (Offset(self.header().tail.load(Acquire)), self.head());
        tail.clamp(head.back(self.capacity), head)
    }

    /// How far the head may be ahead of a reader before the next read would overwrite that reader's output.
    pub fn reach(&self) -> usize {
        self.capacity - WINDOW
    }

    /// Where `offset` is, and how many of the `wanted` bytes from there come before the end of the area.
    fn span(&self, offset: Offset, wanted: usize) -> (*mut u8, usize) {
        let at = (offset.0 % self.capacity as u64) as usize;
        (self.base.as_ptr().wrapping_add(DATA_AT + at), wanted.min(self.capacity - at))
    }

    /// For the host: lets `read` put output at the head, and publishes it. `now` is in milliseconds awake.
    ///
    /// A kill tends to land just after the read, before its result is stored. The window is zero beforehand, so
    /// [`Ring::recover`] can see how much came.
    pub fn fill(&mut self, now: u64, read: impl FnOnce(&mut [u8]) -> io::Result<usize>) -> io::Result<usize> {
        let head = self.head();
        let (start, length) = self.span(head, WINDOW);
        let end = head + length;
        let tail = self.tail().max(end.back(self.capacity));
        if tail.0 != self.header().tail.load(Relaxed) {
            self.header().tail.store(tail.0, Relaxed);
            fence(SeqCst);
        }
        // SAFETY: `span` stays within the mapping. The window is outside tail..head, so no slice from `slice` covers
        // it, and other processes discard what they copy from it.
        let window = unsafe { std::slice::from_raw_parts_mut(start, length) };
        window[self.zeroed.since(head).min(length)..].fill(0);
        self.zeroed = self.zeroed.max(end);
        self.header().armed.store(head.0, Release);
        let count = read(window)?.min(length);
        self.publish(count, now);
        Ok(count)
    }

    fn publish(&self, count: usize, now: u64) {
        if count == 0 {
            return;
        }
        let (header, head) = (self.header(), self.head());
        let [second, began] = &header.seconds[(now / 1000) as usize % SECONDS];
        if second.load(Relaxed) != now / 1000 {
            began.store(head.0, Relaxed);
            second.store(now / 1000, Release);
        }
        header.last_output.store(now, Relaxed);
        header.head.store((head + count).0, Release);
    }

    /// At adoption: publishes a read that the last host did not. Only NULs at its very end cannot be seen.
    pub fn recover(&mut self, now: u64) {
        let head = self.head();
        if self.header().armed.load(Acquire) == head.0 {
            let (start, length) = self.span(head, WINDOW);
            // SAFETY: `span` stays within the mapping, and the only other writer is dead.
            let window = unsafe { std::slice::from_raw_parts(start, length) };
            self.publish(window.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1), now);
        }
    }

    /// For the host alone, as no other process can keep it from changing: at most `wanted` bytes from `offset`.
    pub fn slice(&self, offset: Offset, wanted: usize) -> Result<&[u8], Lost> {
        if offset < self.tail() {
            return Err(Lost { tail: self.tail() });
        }
        let (start, length) = self.span(offset, wanted.min(self.head().since(offset)));
        // SAFETY: `span` stays within the mapping, and output changes only through `&mut self` in the host.
        Ok(unsafe { std::slice::from_raw_parts(start, length) })
    }

    /// Appends at most `wanted` bytes from `offset` to `out`, while the host goes on writing.
    pub fn copy(&self, offset: Offset, wanted: usize, out: &mut Vec<u8>) -> Result<(), Lost> {
        if offset < self.tail() {
            return Err(Lost { tail: self.tail() });
        }
        let (start, length) = self.span(offset, wanted.min(self.head().since(offset)));
        out.reserve(length);
        // SAFETY: `span` stays within the mapping, and `out` has the room. The host may overwrite or free these bytes
        // meanwhile, but it moves the tail first, and then the copy is never looked at.
        unsafe { start.copy_to_nonoverlapping(out.as_mut_ptr().add(out.len()), length) };
        fence(SeqCst);
        if offset < self.tail() {
            return Err(Lost { tail: self.tail() });
        }
        // SAFETY: the bytes were just written.
        unsafe { out.set_len(out.len() + length) };
        Ok(())
    }

    /// For the host: gives up the output below `offset`, and the memory that holds nothing else.
    pub fn trim(&mut self, offset: Offset) -> io::Result<()> {
        let (head, tail) = (self.head(), offset.clamp(self.tail(), self.head()));
        self.header().tail.store(tail.0, Relaxed);
        fence(SeqCst);
        let mut from = head;
        let end = tail + self.capacity;
        if tail == head {
            // Only whole pages are freed, so the one that the head is in must not be cut in two.
            from = Offset(head.0 / LARGEST_PAGE as u64 * LARGEST_PAGE as u64);
        }
        while from < end {
            let length = self.span(from, end.since(from)).1;
            sys::free_pages(self.as_fd(), DATA_AT + (from.0 % self.capacity as u64) as usize, length)?;
            from += length;
        }
        if sys::FREED_PAGES_ARE_ZERO {
            self.zeroed = end;
        }
        Ok(())
    }

    /// When the last output came, in milliseconds awake.
    pub fn last_output(&self) -> Option<u64> {
        Some(counter(&self.header().last_output)).filter(|&time| time != 0)
    }

    /// The offset from which all output is younger than five seconds.
    pub fn recent(&self, now: u64) -> Offset {
        let head = self.head();
        let young = self.header().seconds.iter().filter(|[second, _]| counter(second) + 5 > now / 1000);
        young.map(|[_, began]| Offset(began.load(Relaxed))).fold(head, Offset::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ids::Incarnation;
    use crate::size::Size;

    fn ring() -> Ring {
        Ring::create(Incarnation(1), 0, Size::DEFAULT, None).unwrap()
    }

    fn byte_at(offset: u64) -> u8 {
        (offset % 251) as u8 + 1
    }

    fn print(ring: &mut Ring, count: usize, published: bool) {
        let head = ring.head().0;
        let _ = ring.fill(9000, |window| {
            let count = count.min(window.len());
            (0..count).for_each(|index| window[index] = byte_at(head + index as u64));
            if published { Ok(count) } else { Err(io::Error::other("killed")) }
        });
    }

    fn assert_intact(ring: &Ring) {
        let mut out = Vec::new();
        while ring.tail() + out.len() < ring.head() {
            ring.copy(ring.tail() + out.len(), usize::MAX, &mut out).unwrap();
        }
        assert!(out.iter().zip(ring.tail().0..).all(|(&byte, offset)| byte == byte_at(offset)));
    }

    #[test]
    fn a_successor_finds_an_unpublished_read_and_nothing_of_the_lap_before() {
        let mut ring = ring();
        for round in 0..300 {
            print(&mut ring, 4000, true);
            if round % 37 == 0 {
                ring.trim(ring.head().back(round)).unwrap();
            }
            let (head, count) = (ring.head(), round % 3 * 100);
            print(&mut ring, count, false);
            ring = Ring::open(ring.as_fd().try_clone_to_owned().unwrap()).unwrap();
            ring.recover(9000);
            assert_eq!(ring.head(), head + ring.span(head, count).1);
            assert_intact(&ring);
        }
    }

    #[test]
    fn overwritten_output_is_lost_and_not_wrong() {
        let mut ring = ring();
        (0..100).for_each(|_| print(&mut ring, 4000, true));
        assert!(ring.head().since(ring.tail()) >= ring.reach());
        assert_eq!(ring.copy(Offset(0), 10, &mut Vec::new()), Err(Lost { tail: ring.tail() }));
    }

    #[test]
    fn trimming_everything_frees_every_page_of_output() {
        let mut ring = ring();
        let blocks = |ring: &Ring| rustix::fs::fstat(ring).unwrap().st_blocks;
        let empty = blocks(&ring);
        (0..100).for_each(|_| print(&mut ring, 4001, true));
        assert!(blocks(&ring) > empty);
        ring.trim(ring.head()).unwrap();
        assert_eq!(blocks(&ring), empty);
    }

    #[test]
    fn output_stops_being_recent_after_five_seconds() {
        let mut ring = ring();
        print(&mut ring, 10, true);
        assert_eq!((ring.recent(13_999), ring.recent(14_000)), (Offset(0), Offset(10)));
    }
}
