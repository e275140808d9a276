//! The layout of a session's file. An idle session with a usual note touches its first page, and perhaps one of marks.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::mark::{MARKS_KEPT, StoredMark};
use super::slots::{SLOTS, Slot};

pub(super) const MAGIC: u64 = u64::from_le_bytes(*b"ptykring");
pub(super) const LARGEST_PAGE: usize = 64 << 10;
/// Where the output area begins.
pub(super) const DATA_AT: usize = 2 * LARGEST_PAGE;
pub(super) const SECONDS: usize = 8;
/// The longest note.
pub const NOTE_LIMIT: usize = 96 << 10;
/// The most that one read takes from the terminal.
pub const WINDOW: usize = 16 << 10;

/// Reads an offset, a count or a time. None gets near the top bits, so without them it can be added to and still grow.
pub(super) fn counter(field: &AtomicU64) -> u64 {
    field.load(Acquire) & (u64::MAX >> 2)
}

#[repr(C)]
pub(super) struct Header {
    pub magic: AtomicU64,
    pub version: AtomicU32,
    pub launch: AtomicU32,
    pub incarnation: AtomicU64,
    pub pid: AtomicU32,
    pub status: AtomicU32,
    pub started: AtomicU64,
    pub ended_at: AtomicU64,
    /// Output from `tail` to `head` is in the ring.
    pub head: AtomicU64,
    pub tail: AtomicU64,
    /// Equal to `head` from when the window after it is zero until a read into it has been published.
    pub armed: AtomicU64,
    /// When the last output came, in milliseconds awake.
    pub last_output: AtomicU64,
    /// How many marks there have been, without `first`.
    pub mark_count: AtomicU64,
    /// The sequence of the last reply that was written to the terminal.
    pub replied: AtomicU64,
    /// Control writes these three.
    pub journaled: AtomicU64,
    pub scanned: AtomicU64,
    pub watched: AtomicU64,
    /// The note's checksum in the high half, and its length in the low one.
    pub note_seal: AtomicU64,
    pub first: StoredMark,
    /// For each of the last seconds with output: that second, and the offset at which its output began.
    pub seconds: [[AtomicU64; 2]; SECONDS],
    /// The head when a client last typed.
    pub typed_offset: AtomicU64,
    /// When that was, in milliseconds awake, shifted left by eight; the low byte is the last key if it was a control key.
    pub typed_at: AtomicU64,
    /// Follows `scanned`, unless a control that knows nothing of activity moves that on.
    pub signs_scanned: AtomicU64,
    _spare: [AtomicU64; 26],
    pub slots: [Slot; SLOTS],
    pub note: [AtomicU8; NOTE_LIMIT],
    pub marks: [StoredMark; MARKS_KEPT as usize],
}

// Running sessions outlive the build that made them, so nothing here may move.
const _: () = {
    use std::mem::offset_of;
    assert!(offset_of!(Header, head) == 48 && offset_of!(Header, journaled) == 96);
    assert!(offset_of!(Header, first) == 128 && offset_of!(Header, slots) == 512);
    assert!(offset_of!(Header, note) == 2360 && offset_of!(Header, marks) == 100_664);
    assert!(size_of::<Header>() <= DATA_AT);
};
