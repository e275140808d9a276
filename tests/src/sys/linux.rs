//! Linux: /proc.

use std::fs;
use std::os::unix::fs::MetadataExt;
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

/// What is a process's own: neither its executable nor the rings, which have a measure to themselves.
pub fn memory(pid: u32) -> Option<u64> {
    let status: String = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let bytes = |name: &str| -> Option<u64> {
        let kib: &str = status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
        Some(kib.parse::<u64>().ok()? << 10)
    };
    Some(bytes("RssAnon:")? + bytes("VmSwap:").unwrap_or(0))
}

/// The bytes that the rings take which a process has open.
pub fn ring_bytes(pid: u32) -> u64 {
    let is_ring = |link: &PathBuf| fs::read_link(link).is_ok_and(|it| it.to_string_lossy().contains("ptykeep-ring"));
    links(pid).filter(is_ring).filter_map(|link| Some(fs::metadata(link).ok()?.blocks() * 512)).sum()
}
