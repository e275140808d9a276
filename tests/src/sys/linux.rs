//! Linux: /proc.

use std::fs;
use std::path::{Path, PathBuf};

/// What [`descriptors`] calls a handle on a process.
pub const PROCESS_HANDLE: &str = "pidfd";

fn links(pid: u32) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// What a process has open, in the order of the numbers: a file's path, or a word such as `socket:`.
pub fn descriptors(pid: u32) -> Vec<String> {
    links(pid).filter_map(|link| Some(fs::read_link(link).ok()?.to_string_lossy().into_owned())).collect()
}

/// A path to another process's memory file of this name.
pub fn memory_file_of(pid: u32, name: &str) -> Option<PathBuf> {
    let target: String = format!("/memfd:{name} (deleted)");
    links(pid).find(|link| fs::read_link(link).is_ok_and(|found| found == Path::new(&target)))
}
