//! Linux: /proc and inotify.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::fs::{Mode, OFlags};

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

/// A path that opens a file again for as long as it is open here.
pub fn path_of(file: &fs::File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// A folder in memory, for when the state directory's disk is full.
pub fn spare_folder() -> PathBuf {
    "/dev/shm".into()
}

/// A process's directory.
pub fn directory_of(pid: u32) -> Option<PathBuf> {
    let path = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
    (!path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")).then_some(path)
}

/// Whether a process's directory is in a mount that has been detached from the tree. It may block.
pub fn is_directory_unmounted(pid: u32) -> io::Result<bool> {
    let directory: OwnedFd =
        rustix::fs::open(format!("/proc/{pid}/cwd"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let about: String = fs::read_to_string(format!("/proc/self/fdinfo/{}", directory.as_raw_fd()))?;
    let Some(mount) = about.lines().find_map(|line| line.strip_prefix("mnt_id:")) else { return Ok(false) };
    // A process that has changed its root does not see the mount that this is in, and one in a sandbox has mounts of its own.
    for viewer in [pid, std::process::id()] {
        let mounts: Vec<u8> = fs::read(format!("/proc/{viewer}/mountinfo"))?;
        if String::from_utf8_lossy(&mounts).lines().any(|line| line.split(' ').next() == Some(mount.trim())) {
            return Ok(false);
        }
    }
    // If control's own root is no mount's, the mount that has it is not listed either.
    Ok(mount_points().contains(&"/".into()))
}

/// Where file systems are mounted. No mount is asked, so none can hold this up.
pub fn mount_points() -> Vec<PathBuf> {
    let mounts: String = String::from_utf8_lossy(&fs::read("/proc/self/mounts").unwrap_or_default()).into_owned();
    let unescaped =
        |path: &str| path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\");
    mounts.lines().filter_map(|line| Some(unescaped(line.split(' ').nth(1)?).into())).collect()
}

/// A process's children.
pub fn children_of(pid: u32) -> Vec<u32> {
    // Not every kernel is built with these lists.
    if !Path::new("/proc/thread-self/children").exists() {
        return ptykeep_shared::sys::pids().into_iter().filter(|&it| super::parent_of(it) == Some(pid)).collect();
    }
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.split_ascii_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// The paths of the files that a process has open.
pub fn open_files(pid: u32) -> Vec<PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).filter(|path| path.is_absolute()).collect()
}

/// Whether a process sleeps, and is not known to wait for a child or a pipe. A kernel may hide what it waits for.
pub fn sleeps_for_input(pid: u32) -> bool {
    let read = |file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let sleeps: bool = read("stat").rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with('S'));
    let function: String = read("wchan");
    sleeps
        && !["do_wait", "sigsuspend", "pipe_read", "pipe_wait", "nanosleep"]
            .iter()
            .any(|other| function.contains(other))
}

/// The nanoseconds for which a process has run.
pub fn cpu_time(pid: u32) -> Option<u64> {
    // The kernel's number for that clock. `clock_getcpuclockid` gives the same, after a system call of its own.
    let (clock, mut time) = (!(pid as libc::clockid_t) << 3 | 2, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: the pointer is valid, and a clock that does not exist is refused.
    (unsafe { libc::clock_gettime(clock, &mut time) } == 0)
        .then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// A process's class and level for the disk's scheduler.
pub fn io_priority_of(pid: u32) -> i64 {
    const WHO_PROCESS: i32 = 1;
    // SAFETY: this takes no pointer.
    unsafe { libc::syscall(libc::SYS_ioprio_get, WHO_PROCESS, pid) }
}

/// The bytes of a process's memory that are resident, and are no file's.
pub fn private_memory_of(pid: u32) -> Option<u64> {
    let (file, mut text) = (fs::File::open(format!("/proc/{pid}/statm")).ok()?, [0; 128]);
    let length: usize = rustix::io::read(file, &mut text).ok()?;
    let mut pages = str::from_utf8(&text[..length]).ok()?.split(' ').skip(1).map(|count| count.parse::<u64>().ok());
    let (resident, shared): (u64, u64) = (pages.next()??, pages.next()??);
    Some(resident.saturating_sub(shared) * rustix::param::page_size() as u64)
}

/// The name of a process's program.
pub fn name_of(pid: u32) -> Option<String> {
    let (file, mut name) = (fs::File::open(format!("/proc/{pid}/comm")).ok()?, [0; 64]);
    let length = rustix::io::read(file, &mut name).ok()?;
    Some(String::from_utf8_lossy(name[..length].trim_ascii_end()).into_owned())
}

/// Becomes readable when a name in a folder comes or goes.
pub struct FolderWatcher(OwnedFd);

impl FolderWatcher {
    pub fn new(folder: &Path) -> io::Result<FolderWatcher> {
        let watcher = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let changes = WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        inotify::add_watch(&watcher, folder, changes)?;
        Ok(FolderWatcher(watcher))
    }

    /// Forgets the changes so far.
    pub fn clear(&self) {
        while rustix::io::read(&self.0, &mut [0; 4096]).is_ok() {}
    }
}

impl AsFd for FolderWatcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
