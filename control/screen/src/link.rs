//! Hyperlinks (OSC 8), within a budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The usual limits of terminals: 2,083 bytes for the address and 250 for the id.
const MAX_LENGTH: usize = 2_400;
/// Each cell can have a link of its own, so the total needs a limit too.
const MAX_TOTAL: usize = 1 << 20;

/// How the sequences that open and end a link begin.
pub(super) const START: &str = "\x1b]8;";
/// Ends the link that is open.
pub(super) const CLOSE: &str = "\x1b]8;;\x1b\\";

/// Counts the bytes of one screen's living links.
#[derive(Debug, Default)]
pub(super) struct LinkBudget(Arc<AtomicUsize>);

impl LinkBudget {
    /// The link that `parameters;address` opens. `None` makes the text that follows plain.
    pub fn open(&self, target: &[u8]) -> Option<Arc<Hyperlink>> {
        let target = str::from_utf8(target).ok()?;
        let (_, address) = target.split_once(';')?;
        let fits = target.len() <= MAX_LENGTH && self.0.load(Relaxed) + target.len() <= MAX_TOTAL;
        (fits && !address.is_empty() && !target.contains(char::is_control)).then(|| {
            self.0.fetch_add(target.len(), Relaxed);
            Arc::new(Hyperlink { target: target.into(), total: self.0.clone() })
        })
    }
}

#[derive(Debug)]
pub(super) struct Hyperlink {
    target: Box<str>,
    total: Arc<AtomicUsize>,
}

impl Hyperlink {
    /// Appends the sequence that opens this link.
    pub fn write(&self, out: &mut String) {
        out.extend([START, &self.target, "\x1b\\"]);
    }
}

impl PartialEq for Hyperlink {
    fn eq(&self, other: &Hyperlink) -> bool {
        self.target == other.target
    }
}

impl Eq for Hyperlink {}

impl Drop for Hyperlink {
    fn drop(&mut self) {
        self.total.fetch_sub(self.target.len(), Relaxed);
    }
}
