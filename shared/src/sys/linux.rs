//! Linux: memfd, pidfd and /proc.

use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::process::{Pid, PidfdFlags};
use rustix::pty::OpenptFlags;
use rustix::time::{ClockId, clock_gettime};

use super::{ProcessId, ProcessInfo};
use crate::bytes::Bytes;

/// For a write to a socket, which must not raise SIGPIPE.
pub const SEND: SendFlags = SendFlags::NOSIGNAL;
pub(crate) const RECEIVE: RecvFlags = RecvFlags::CMSG_CLOEXEC;
/// Its own three, and one to spare.
pub(super) const DESCRIPTORS_A_SESSION: usize = 4;
pub(crate) const FREED_PAGES_ARE_ZERO: bool = true;

impl ProcessInfo {
    /// Looks up whichever process has this pid now.
    pub fn of(pid: u32) -> Option<ProcessInfo> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
        // Numbered as in proc(5).
        let field = |number: usize| -> Option<i64> { fields.get(number - 3)?.parse().ok() };
        // A first thread that has left before the others is shown as a zombie too.
        let ended = matches!(*fields.first()?, "Z" | "X") && field(20)? <= 1;
        // Without permission the status reads as 0, and so does field 35, which is otherwise 1 for a zombie.
        let wait_status = field(52).filter(|&status| ended && (status != 0 || field(35) == Some(1)));
        Some(ProcessInfo {
            id: ProcessId { pid, started: field(22)? as u64 },
            name: name.to_owned(),
            ended,
            session: field(6)? as u32,
            foreground: u32::try_from(field(8)?).ok().filter(|&group| group != 0),
            wait_status: wait_status.map(|status| status as i32),
        })
    }
}

/// A process, which is readable once it has ended. It stays with that very process.
#[derive(Debug)]
pub struct ProcessHandle(OwnedFd);

impl ProcessHandle {
    /// Signals it.
    pub fn signal(&self, signal: i32) -> io::Result<()> {
        signal_process(self.as_fd(), signal)
    }
}

impl AsFd for ProcessHandle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A handle on that very process, if it is still there.
pub fn open_process(process: ProcessId) -> Option<ProcessHandle> {
    let handle = rustix::process::pidfd_open(Pid::from_raw(process.pid as i32)?, PidfdFlags::empty()).ok()?;
    (ProcessInfo::of(process.pid)?.id == process).then_some(ProcessHandle(handle))
}

/// Signals the process behind a pidfd.
pub fn signal_process(handle: BorrowedFd<'_>, signal: i32) -> io::Result<()> {
    // SAFETY: the descriptor is open, and a null siginfo is allowed.
    let result = unsafe { libc::syscall(libc::SYS_pidfd_send_signal, handle.as_raw_fd(), signal, 0usize, 0u32) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Every process.
pub fn pids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// A process's parent.
pub fn parent_of(pid: u32) -> Option<u32> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()
}

/// Whether a process is this user's.
pub fn is_ours(pid: u32) -> bool {
    rustix::fs::stat(format!("/proc/{pid}")).is_ok_and(|found| found.st_uid == rustix::process::geteuid().as_raw())
}

/// Whether a signal has stopped a process.
pub fn is_stopped(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains("State:\tT"))
}

/// A path at which a process's executable can be read, even if its file has been replaced or deleted.
pub fn executable_of(pid: u32) -> Option<PathBuf> {
    Some(format!("/proc/{pid}/exe").into())
}

fn strings(pid: u32, file: &str) -> Vec<Bytes> {
    let raw = fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let words = raw.split_inclusive(|&byte| byte == 0);
    words.map(|word| Bytes(word.strip_suffix(b"\0").unwrap_or(word).to_vec())).collect()
}

/// A process's arguments, exactly; none if it has ended.
pub fn arguments(pid: u32) -> Vec<Bytes> {
    strings(pid, "cmdline")
}

/// The variables that a process began with, each as `NAME=value`.
pub fn environment(pid: u32) -> Vec<Bytes> {
    strings(pid, "environ")
}

/// How many [`ticks`] a second has.
pub fn ticks_per_second() -> u64 {
    rustix::param::clock_ticks_per_second()
}

/// The time since boot, in the unit of [`ProcessId::started`].
pub fn ticks() -> u64 {
    let (now, rate) = (clock_gettime(ClockId::Boottime), ticks_per_second());
    now.tv_sec as u64 * rate + now.tv_nsec as u64 * rate / 1_000_000_000
}

/// Milliseconds awake since boot: the same in every process, and blind to sleep and to changes of the clock.
pub fn awake_ms() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// Names this boot, if the system tells.
pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

pub(crate) fn machine_id() -> Vec<u8> {
    let files = ["/etc/machine-id", "/var/lib/dbus/machine-id", "/proc/sys/kernel/hostname"];
    let mut ids = files.iter().filter_map(|path| Some(fs::read(path).ok()?.trim_ascii().to_vec()));
    ids.find(|id| !id.is_empty()).unwrap_or_default()
}

/// A file that lives in memory, for as long as somebody has it open.
pub fn memory_file(name: &str) -> io::Result<OwnedFd> {
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC)?)
}

/// Gives part of a memory file back to the system. It then reads as zeros.
pub(crate) fn free_pages(file: BorrowedFd<'_>, start: usize, length: usize) -> io::Result<()> {
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(rustix::fs::fallocate(file, punch, start as u64, length as u64)?)
}

/// # Safety
///
/// The range must be a mapping that no child of this process uses.
pub(crate) unsafe fn leave_out_of_forks(start: *mut std::ffi::c_void, length: usize) {
    // SAFETY: by the caller's word.
    let _ = unsafe { rustix::mm::madvise(start, length, rustix::mm::Advice::LinuxDontFork) };
}

/// Gives `act` a short path for a name in a directory.
pub(crate) fn within<T>(
    directory: BorrowedFd<'_>,
    name: &Path,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    act(&Path::new("/proc/self/fd").join(directory.as_raw_fd().to_string()).join(name))
}

/// The user at the other end. interprocess refuses to tell for a peer in another pid namespace, whose pid reads as 0.
pub(crate) fn peer_user(socket: BorrowedFd<'_>) -> io::Result<u32> {
    let (mut peer, mut length) =
        (libc::ucred { pid: 0, uid: u32::MAX, gid: 0 }, size_of::<libc::ucred>() as libc::socklen_t);
    // SAFETY: the pointers are valid, and the length is that of the struct.
    let result = unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &mut length)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(peer.uid) }
}

pub(crate) fn stream_socket() -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?)
}

/// A descriptor that came over a socket. [`RECEIVE`] has made it close on exec.
pub(crate) fn received(file: OwnedFd) -> OwnedFd {
    file
}

/// The highest soft limit of descriptors.
pub(super) fn most_descriptors(hard: Option<u64>) -> Option<u64> {
    hard
}

pub(super) fn close_on_exec_from(first: u32) {
    // SAFETY: this only sets a flag on descriptors.
    if unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) } < 0 {
        // Before Linux 5.11.
        for descriptor in first as i32..4096 {
            // SAFETY: as above; a number that is not open is refused.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// A new terminal: its master and its slave.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&master)?;
    let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    Ok((master, slave))
}
