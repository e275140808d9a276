//! The state of reading a terminal's output.

use ptykeep_shared::ids::Offset;

/// Well over what the kernel buffers. More than this after the leader's end comes from a background process.
const LAST_DRAIN: usize = 256 << 10;

#[derive(Default)]
pub struct Pump {
    pub readable: bool,
    /// The last read was of a flood.
    pub floods: bool,
    /// It waits for an echo from another session.
    pub gives_way: bool,
    /// After the leader has ended: how much more may be read before the exit is marked.
    pub last_drain: Option<usize>,
    /// Since when output has waited, and at which limit. Any progress moves the limit and starts the time again.
    pub blocked: Option<(u64, Offset)>,
    /// Control is passed over for as long as it stays at this offset.
    pub control_stalled: Option<Offset>,
}

impl Pump {
    pub fn begin_last_drain(&mut self) {
        self.readable = true;
        self.last_drain.get_or_insert(LAST_DRAIN);
    }
}
