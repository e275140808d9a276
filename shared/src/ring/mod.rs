//! A session's shared-memory file: its recent output, and all else that a successor of the host needs.
//!
//! The host writes it and control reads it; the few fields that go the other way say so. Either may die between any
//! two stores, so every change becomes visible with its last store.
//!
//! The header has no checksum, and refusing a ring would lose its session. So each number is brought within its bounds
//! as it is read: damage can cost that session output, but cannot make a daemon panic, spin or fill the disk.
#![allow(unsafe_code)]

mod header;
mod mark;
mod marks;
mod output;
mod slots;
#[cfg(test)]
mod tests;
mod typing;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use header::{DATA_AT, Header, MAGIC, counter};
pub use header::{NOTE_LIMIT, WINDOW};
pub use mark::{MARKS_KEPT, Mark};
pub use output::Lost;
use rustix::mm::{MapFlags, ProtFlags};
pub use slots::{SLOTS, Slot};
pub use typing::{SUSPEND, Typing, control_key};

use crate::ids::{ClientId, Incarnation, Offset};
use crate::size::Size;
use crate::status::Status;
use crate::sys::{self, ProcessId};

/// The version of the layout. It stays the same when a meaning is given to bytes that were zero.
pub const VERSION: u32 = 1;

/// The bounds of a ring's size.
pub const SIZES: std::ops::RangeInclusive<usize> = 64 << 10..=1 << 30;

/// One process's mapping of a session's file.
#[derive(Debug)]
pub struct Ring {
    file: OwnedFd,
    base: NonNull<u8>,
    /// Of the output area. Taken from the file's length, so that no content can make an access go astray.
    capacity: usize,
    /// For the host: the bytes from the head up to here are known to be zero.
    zeroed: Offset,
}

/// How far the session's first process has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// It has not been let go. If it ends like this, the program never ran.
    Gated,
    /// It is about to run the program, or does.
    Executing,
    /// It could not enter the directory, with this error number.
    BadDirectory(i32),
    /// It could not run the program, with this error number.
    BadCommand(i32),
}

impl Ring {
    /// Makes the file of a new session, which keeps at least `bytes` of output.
    pub fn create(incarnation: Incarnation, bytes: usize, size: Size, driver: Option<ClientId>) -> io::Result<Ring> {
        let capacity = (bytes.clamp(*SIZES.start(), *SIZES.end()) + WINDOW).next_multiple_of(header::LARGEST_PAGE);
        let file = sys::memory_file("ptykeep-ring")?;
        rustix::fs::ftruncate(&file, (DATA_AT + capacity) as u64)?;
        let mut ring = Ring::map(file)?;
        ring.zeroed = Offset(capacity as u64);
        let header = ring.header();
        header.version.store(VERSION, Relaxed);
        header.incarnation.store(incarnation.0, Relaxed);
        header.armed.store(u64::MAX, Relaxed);
        header.first.store(Mark { offset: Offset(0), size, driver, exit: None });
        header.magic.store(MAGIC, Release);
        Ok(ring)
    }

    /// Maps a file that another process made. A later layout is [`io::ErrorKind::Unsupported`].
    pub fn open(file: OwnedFd) -> io::Result<Ring> {
        let ring = Ring::map(file)?;
        if ring.header().magic.load(Acquire) != MAGIC {
            return Err(io::Error::other("not a session's ring"));
        }
        let version = ring.header().version.load(Relaxed);
        if version > VERSION {
            let why = format!("it has ring format {version}, and this release reads up to format {VERSION}");
            return Err(io::Error::new(io::ErrorKind::Unsupported, why));
        }
        Ok(ring)
    }

    fn map(file: OwnedFd) -> io::Result<Ring> {
        let length = rustix::fs::fstat(&file)?.st_size as usize;
        if length <= DATA_AT + WINDOW {
            return Err(io::Error::other("too short for a session's ring"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs no other memory.
        let base = unsafe { rustix::mm::mmap(std::ptr::null_mut(), length, access, MapFlags::SHARED, &file, 0)? };
        let base = NonNull::new(base.cast()).ok_or_else(|| io::Error::other("the ring was mapped at address 0"))?;
        Ok(Ring { file, base, capacity: length - DATA_AT, zeroed: Offset(0) })
    }

    fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned, longer than a header, and lives as long as `self`. A header is
        // nothing but atomics, for which any bits and any concurrent access are valid.
        unsafe { self.base.cast().as_ref() }
    }

    /// Leaves the mapping out of children, or each fork would take longer with every session.
    pub fn keep_from_children(&self) {
        // SAFETY: this is the mapping that `map` made. A child uses only its own ring, and is forked before this.
        unsafe { sys::leave_out_of_forks(self.base.as_ptr().cast(), DATA_AT + self.capacity) };
    }

    /// Whose ring this is.
    pub fn incarnation(&self) -> Incarnation {
        Incarnation(self.header().incarnation.load(Relaxed))
    }

    /// The session's first process.
    pub fn leader(&self) -> ProcessId {
        ProcessId { pid: self.header().pid.load(Acquire), started: self.header().started.load(Relaxed) }
    }

    /// Records the session's first process.
    pub fn set_leader(&self, leader: ProcessId) {
        self.header().started.store(leader.started, Relaxed);
        self.header().pid.store(leader.pid, Release);
    }

    /// How far the first process has come.
    pub fn launch(&self) -> Launch {
        let raw = self.header().launch.load(Acquire);
        match raw & 0xff {
            0 => Launch::Gated,
            2 => Launch::BadDirectory((raw >> 8) as i32),
            3 => Launch::BadCommand((raw >> 8) as i32),
            _ => Launch::Executing,
        }
    }

    /// For the first process itself, before it becomes the program.
    pub fn set_launch(&self, launch: Launch) {
        let raw: i32 = match launch {
            Launch::Gated => 0,
            Launch::Executing => 1,
            Launch::BadDirectory(errno) => 2 | errno << 8,
            Launch::BadCommand(errno) => 3 | errno << 8,
        };
        self.header().launch.store(raw as u32, Release);
    }

    /// The leader's status, known before its last output is in the ring and its exit is marked.
    pub fn status(&self) -> Option<Status> {
        Status::unpack(self.header().status.load(Acquire) as u16)
    }

    /// When the host saw that the leader had ended, in [`sys::ticks`].
    pub fn ended_at(&self) -> u64 {
        self.header().ended_at.load(Acquire)
    }

    /// Records the leader's status, before it is reaped.
    pub fn set_status(&self, status: Status, ended_at: u64) {
        self.header().ended_at.store(ended_at, Relaxed);
        self.header().status.store(Status::pack(Some(status)).into(), Release);
    }

    /// Up to where control has copied the output.
    pub fn journaled(&self) -> Offset {
        Offset(self.header().journaled.load(Acquire)).min(self.head())
    }

    /// Up to where control has acted on queries and bells.
    pub fn scanned(&self) -> Offset {
        Offset(self.header().scanned.load(Acquire)).min(self.head())
    }

    /// For control: publishes how far it has come.
    pub fn set_progress(&self, journaled: Offset, scanned: Offset) {
        self.header().signs_scanned.store(scanned.0, Release);
        self.header().scanned.store(scanned.0, Release);
        self.header().journaled.store(journaled.0, Release);
    }

    /// Whether a control of a release that knows nothing of activity has read output since any other did.
    pub fn has_missed_signs(&self) -> bool {
        self.header().signs_scanned.load(Acquire) < self.scanned().0
    }

    /// For control: asks to be told of the next change. It must then look once more, for one that came just before.
    pub fn watch(&self) {
        self.header().watched.store(1, SeqCst);
        std::sync::atomic::fence(SeqCst);
    }

    /// For the host, after a change: whether control wants to be told. It is told once.
    pub fn take_watch(&self) -> bool {
        std::sync::atomic::fence(SeqCst);
        self.header().watched.load(Relaxed) != 0 && self.header().watched.swap(0, SeqCst) != 0
    }

    /// All slots.
    pub fn slots(&self) -> &[Slot; SLOTS] {
        &self.header().slots
    }

    /// The sequence of the last reply that the terminal was given.
    pub fn replied(&self) -> Offset {
        Offset(self.header().replied.load(Acquire)).min(self.head())
    }

    /// For the host: records a reply.
    pub fn set_replied(&self, sequence: Offset) {
        self.header().replied.store(sequence.0, Release);
    }

    /// For the host: records that a client has typed these bytes.
    pub fn set_typing(&self, bytes: &[u8], now: u64) {
        let key = control_key(bytes).unwrap_or(0);
        self.header().typed_offset.store(self.head().0, Release);
        self.header().typed_at.store(now << 8 | u64::from(key), Release);
    }

    /// The last typing, if there has been any.
    pub fn typing(&self) -> Option<Typing> {
        let (stamp, offset) = (counter(&self.header().typed_at), self.header().typed_offset.load(Acquire));
        let control_key = Some(stamp as u8).filter(|&key| key != 0);
        (stamp != 0).then_some(Typing { offset: Offset(offset), at: stamp >> 8, control_key })
    }

    /// Replaces the note, which is what control needs to know a session again if its store is gone. The host does not
    /// read it. One that is too long, or whose writer dies, leaves none.
    pub fn set_note(&self, note: &[u8]) {
        let header = self.header();
        for (stored, &byte) in header.note.iter().zip(note) {
            stored.store(byte, Relaxed);
        }
        header.note_seal.store(u64::from(crc32fast::hash(note)) << 32 | note.len() as u64, Release);
    }

    /// The note, if it is whole.
    pub fn note(&self) -> Option<Vec<u8>> {
        let seal = self.header().note_seal.load(Acquire);
        let note: Vec<u8> = self.header().note.get(..seal as u32 as usize)?.iter().map(|b| b.load(Relaxed)).collect();
        (u64::from(crc32fast::hash(&note)) == seal >> 32).then_some(note)
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and every reference into it borrows `self`.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), DATA_AT + self.capacity) };
    }
}
