//! Linux: /proc and pidfds.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::Duration;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::rig::process::number_after;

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
    Some((number_after(&status, "RssAnon:")? + number_after(&status, "VmSwap:").unwrap_or(0)) << 10)
}

/// The bytes that the rings take which a process has open.
pub fn ring_bytes(pid: u32) -> u64 {
    let is_ring = |link: &PathBuf| fs::read_link(link).is_ok_and(|it| it.to_string_lossy().contains("ptykeep-ring"));
    links(pid).filter(is_ring).filter_map(|link| Some(fs::metadata(link).ok()?.blocks() * 512)).sum()
}

/// Sleeps until a child that has not been reaped ends, and says whether it did in time.
pub fn await_exit(child: &Child, timeout: Duration) -> io::Result<bool> {
    let handle: OwnedFd = pidfd_open(Pid::from_child(child), PidfdFlags::empty())?;
    Ok(poll(&mut [PollFd::new(&handle, PollFlags::IN)], Timespec::try_from(timeout).ok().as_ref())? > 0)
}
