//! How much of `disk_size` is in use. What is written is only added up, and the disk is looked at when that sum is high.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ptykeep_shared::ids::Incarnation;

/// A new file or folder takes whole blocks.
pub const NEW_FILE: usize = 8 << 10;

/// The beginnings of the names that take room. `PTYKEEP_DIR` may also hold files that are not ours, and no history is given
/// up for a backup or an import that is only passing through.
const OURS: [&str; 5] = ["bin", "store", "ssh", "control.log", "host.log"];

/// What is on the disk, as `du` counts it.
pub struct Usage {
    pub total: u64,
    pub histories: Vec<(u64, Incarnation)>,
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

fn size_of(entry: fs::DirEntry) -> u64 {
    let Ok(found) = entry.metadata() else { return 0 };
    if found.is_dir() { Usage::of_folder(&entry.path()) } else { found.blocks() * 512 }
}

impl Usage {
    pub fn of_folder(folder: &Path) -> u64 {
        fs::metadata(folder).map_or(0, |found| found.blocks() * 512) + entries(folder).map(size_of).sum::<u64>()
    }

    pub fn measure(root: &Path) -> Usage {
        let is_ours = |entry: &fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            OURS.iter().any(|ours| name.strip_prefix(ours).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
        };
        let history = |entry: fs::DirEntry| {
            let incarnation: Incarnation = entry.file_name().to_str()?.parse().ok()?;
            Some((size_of(entry), incarnation))
        };
        let histories: Vec<(u64, Incarnation)> = entries(&root.join("history")).filter_map(history).collect();
        let others = entries(root).filter(is_ours).map(size_of);
        Usage { total: others.chain(histories.iter().map(|(size, _)| *size)).sum(), histories }
    }
}

pub struct Quota {
    /// Room is made from here on, which leaves some for what is written meanwhile, and for the logs.
    high: u64,
    /// It is made down to here, so that it is seldom needed.
    low: u64,
    measured: Cell<u64>,
    /// Since then, with nothing taken off for what has been deleted.
    written: Cell<u64>,
    /// Room is being made, a turn at a time.
    is_under_way: Cell<bool>,
}

impl Quota {
    pub fn new(disk_size: usize) -> Quota {
        let sixteenth: u64 = disk_size as u64 / 16;
        Quota {
            high: 15 * sixteenth,
            low: 14 * sixteenth,
            measured: Cell::new(0),
            written: Cell::new(0),
            is_under_way: Cell::new(false),
        }
    }

    /// How much more fits before room would soon have to be made.
    pub fn room_beside(&self, used: u64) -> u64 {
        self.low.saturating_sub(used)
    }

    pub fn add(&self, bytes: u64) {
        self.written.update(|written| written + bytes);
    }

    pub fn set(&self, measured: u64, is_under_way: bool) {
        self.is_under_way.set(is_under_way);
        self.measured.set(measured);
        self.written.set(0);
    }

    /// What is to be left of so much. Close below `high`, the next look would be due at once. Where little but what is
    /// `fixed` fits, history keeps half of the rest.
    pub fn goal(&self, used: u64, fixed: u64) -> u64 {
        let goal: u64 = if fixed < self.high { self.low.max(fixed.midpoint(self.high)) } else { self.low };
        if used > self.low.midpoint(self.high) || self.is_under_way.get() { goal } else { used }
    }

    /// Whether so much is close enough to `disk_size` for room to be made at any cost.
    pub fn is_urgent(&self, used: u64) -> bool {
        used > self.high + (self.high - self.low) / 2
    }

    /// Whether the disk has to be looked at.
    pub fn is_due(&self) -> bool {
        if self.is_under_way.get() {
            return self.is_urgent(self.measured.get() + self.written.get());
        }
        self.measured.get().min(self.low.midpoint(self.high)) + self.written.get() > self.high
    }

    /// Whether the last attempt to make room has failed.
    pub fn is_full(&self) -> bool {
        self.measured.get() > self.high && !self.is_under_way.get()
    }
}
