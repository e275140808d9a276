//! How much of `disk_size` is in use. What is written is only added up, and the disk is looked at when that sum is high.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ptykeep_shared::ids::Incarnation;

/// A new file or folder takes whole blocks.
pub const NEW_FILE: usize = 8 << 10;

/// The beginnings of the names that take room. `PTYKEEP_DIR` may also hold files that are not ours.
const OURS: [&str; 7] = ["bin", "store", "scratch", "ssh", "import.draft", "control.log", "host.log"];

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
}

impl Quota {
    pub fn new(disk_size: usize) -> Quota {
        let sixteenth: u64 = disk_size as u64 / 16;
        Quota { high: 15 * sixteenth, low: 14 * sixteenth, measured: Cell::new(0), written: Cell::new(0) }
    }

    pub fn add(&self, bytes: u64) {
        self.written.update(|written| written + bytes);
    }

    pub fn set(&self, measured: u64) {
        self.measured.set(measured);
        self.written.set(0);
    }

    /// What is to be left of so much. Close below `high`, the next look would be due at once.
    pub fn goal(&self, used: u64) -> u64 {
        if used > self.low.midpoint(self.high) { self.low } else { used }
    }

    /// Whether the disk has to be looked at.
    pub fn is_due(&self) -> bool {
        self.measured.get().min(self.low.midpoint(self.high)) + self.written.get() > self.high
    }

    /// Whether the last attempt to make room has failed.
    pub fn is_full(&self) -> bool {
        self.measured.get() > self.high
    }
}
