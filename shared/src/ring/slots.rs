//! What is remembered of each client: its place in the output and how much of its input the terminal has taken.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::ids::{ClientId, Incarnation, Offset};

/// Slot 0 is control's; the others are for attached clients.
pub const SLOTS: usize = 33;

/// Reads a count of input, which the protocol keeps within `i64`.
fn position(field: &AtomicU64) -> u64 {
    field.load(Acquire).min(i64::MAX as u64)
}

/// One client's entry. Only the host writes it.
#[repr(C)]
pub struct Slot {
    client: AtomicU64,
    taken: AtomicU64,
    /// Above `taken` only while a write to the terminal is under way: where that write would end.
    pending: AtomicU64,
    doubtful: AtomicU64,
    place: AtomicU64,
    inside: AtomicU64,
    /// When the client was last active, shifted left by one; the low bit says that it is attached.
    presence: AtomicU64,
}

impl Slot {
    /// Whose slot this is.
    pub fn client(&self) -> Option<ClientId> {
        ClientId::from_raw(self.client.load(Acquire))
    }

    /// Gives the slot to another client.
    pub fn assign(&self, client: ClientId) {
        for field in [&self.client, &self.pending, &self.taken, &self.doubtful, &self.presence] {
            field.store(0, Release);
        }
        self.client.store(client.0, Release);
    }

    /// The position in the client's input below which nothing will be written again.
    pub fn taken(&self) -> u64 {
        position(&self.taken)
    }

    /// How many of those bytes were being written when a host died, and may not have arrived.
    pub fn doubtful(&self) -> u64 {
        position(&self.doubtful)
    }

    /// Announces a write to the terminal that would end at this position.
    pub fn begin_write(&self, end: u64) {
        self.pending.store(end, Release);
    }

    /// Records where that write did end.
    pub fn end_write(&self, end: u64) {
        self.pending.store(end, Release);
        self.taken.store(end, Release);
    }

    /// At adoption: a write that was under way counts as done, so that it arrives at most once, and as doubtful.
    pub fn settle(&self) {
        let (pending, taken) = (position(&self.pending), self.taken());
        if pending > taken {
            self.doubtful.store(self.doubtful() + (pending - taken), Release);
            self.taken.store(pending, Release);
        }
    }

    /// Up to where output has been sent to the client.
    pub fn place(&self) -> Offset {
        Offset(self.place.load(Acquire))
    }

    /// Records [`Slot::place`].
    pub fn set_place(&self, place: Offset) {
        self.place.store(place.0, Release);
    }

    /// The session in whose terminal the client runs, by its own word.
    pub fn inside(&self) -> Option<Incarnation> {
        Incarnation::from_raw(self.inside.load(Acquire))
    }

    /// Records [`Slot::inside`].
    pub fn set_inside(&self, inside: Option<Incarnation>) {
        self.inside.store(Incarnation::to_raw(inside), Release);
    }

    /// Whether the client is attached, or was when its host went.
    pub fn is_attached(&self) -> bool {
        self.presence.load(Acquire) & 1 != 0
    }

    /// When the client last attached or left, in milliseconds awake.
    pub fn seen(&self) -> u64 {
        self.presence.load(Acquire) >> 1
    }

    /// Records that the client has attached or left.
    pub fn set_attached(&self, attached: bool, now: u64) {
        self.presence.store(now << 1 | u64::from(attached), Release);
    }
}
