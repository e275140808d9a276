//! Linux: /proc and inotify.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use ptykeep_shared::bytes::Bytes;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

/// The longest line that a terminal in canonical mode passes on, without its newline.
pub const CANONICAL_LINE: usize = 4095;

/// Gives freed memory back to the system, which the allocator does not do by itself.
pub fn release_memory() {
    // SAFETY: this takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// This very executable, even if its file has been replaced or deleted since it started.
pub fn own_executable() -> PathBuf {
    format!("/proc/{}/exe", std::process::id()).into()
}

/// Every process, with the leader of its process session.
pub fn processes() -> Vec<(u32, u32)> {
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
    // SAFETY: this takes no pointer.
    pids.filter_map(|pid| Some((pid, u32::try_from(unsafe { libc::getsid(pid as i32) }).ok()?))).collect()
}

/// A process's directory.
pub fn directory_of(pid: u32) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
    (!path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")).then_some(path)
}

/// The nanoseconds for which a process has run.
pub fn cpu_time(pid: u32) -> Option<u64> {
    // The kernel's number for that clock. `clock_getcpuclockid` gives the same, after a system call of its own.
    let (clock, mut time) = (!(pid as libc::clockid_t) << 3 | 2, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the pointer is valid, and a clock that does not exist is refused.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The name of a process's program.
pub fn name_of(pid: u32) -> Option<String> {
    let (file, mut name) = (fs::File::open(format!("/proc/{pid}/comm")).ok()?, [0; 64]);
    let length = rustix::io::read(file, &mut name).ok()?;
    Some(String::from_utf8_lossy(name[..length].trim_ascii_end()).into_owned())
}

/// A descriptor that becomes readable when a name in the folder comes or goes.
pub fn watch_folder(folder: &Path) -> io::Result<OwnedFd> {
    let watcher = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
    let changes = WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
    inotify::add_watch(&watcher, folder, changes)?;
    Ok(watcher)
}

/// A process's arguments, exactly; none if it has ended.
pub fn arguments(pid: u32) -> Vec<Bytes> {
    let raw = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let words = raw.split_inclusive(|&byte| byte == 0);
    words.map(|word| Bytes(word.strip_suffix(b"\0").unwrap_or(word).to_vec())).collect()
}

/// Whether a process is this user's.
pub fn is_ours(pid: u32) -> bool {
    rustix::fs::stat(format!("/proc/{pid}")).is_ok_and(|found| found.st_uid == rustix::process::geteuid().as_raw())
}

pub fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}
