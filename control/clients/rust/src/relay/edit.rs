//! What the relay does with a sequence on its way to the terminal.

/// What to do with a sequence so that the terminal can be restored later.
#[derive(Clone, Copy, Debug)]
pub(super) enum Edit {
    Keep,
    Precede(&'static [u8]),
    Remove,
}
