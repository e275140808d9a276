//! Marks: resizes, changes of driver and the exit, each at an offset, so that all readers see one order.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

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
    pub fn load(&self, latest: Offset) -> Mark {
        let size = self.size.load(Relaxed);
        Mark {
            offset: Offset(self.offset.load(Relaxed)).min(latest),
            size: Size::clamped((size >> 16) as u16, size as u16),
            driver: ClientId::from_raw(self.driver.load(Relaxed)),
            exit: Status::unpack(self.exit.load(Relaxed) as u16),
        }
    }
}
