//! A kqueue that watches one thing, and stands in for a pidfd or an inotify descriptor.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::{null, null_mut};

/// What to watch, or what has happened, in the terms of kevent(2).
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// Such as `EVFILT_PROC`.
    pub filter: i16,
    /// Such as `NOTE_EXIT`.
    pub notes: u32,
    /// The filter's own.
    pub data: isize,
}

/// It is readable while an event waits. It can be neither sent to another process nor inherited.
#[derive(Debug)]
pub struct Queue(OwnedFd);

impl Queue {
    /// Watches a process, a descriptor or a timer of this number.
    pub fn watching(number: usize, event: Event) -> io::Result<Queue> {
        let queue = Queue(rustix::event::kqueue::kqueue()?);
        queue.change(number, libc::EV_ADD | libc::EV_CLEAR, event).map(|()| queue)
    }

    /// One that is readable from the start.
    pub(super) fn triggered() -> io::Result<Queue> {
        let event = Event { filter: libc::EVFILT_USER, notes: 0, data: 0 };
        let queue = Queue::watching(0, event)?;
        queue.change(0, 0, Event { notes: libc::NOTE_TRIGGER, ..event }).map(|()| queue)
    }

    fn change(&self, ident: usize, flags: u16, Event { filter, notes, data }: Event) -> io::Result<()> {
        let change = libc::kevent { ident, filter, flags, fflags: notes, data, udata: null_mut() };
        // SAFETY: there is one change, and no room for events.
        let result = unsafe { libc::kevent(self.0.as_raw_fd(), &change, 1, null_mut(), 0, null()) };
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Takes the event that waits, if one does.
    pub fn take(&self) -> Option<Event> {
        let mut found = libc::kevent { ident: 0, filter: 0, flags: 0, fflags: 0, data: 0, udata: null_mut() };
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: there is no change, and room for one event.
        let count = unsafe { libc::kevent(self.0.as_raw_fd(), null(), 0, &mut found, 1, &at_once) };
        (count == 1).then_some(Event { filter: found.filter, notes: found.fflags, data: found.data })
    }
}

impl AsFd for Queue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
