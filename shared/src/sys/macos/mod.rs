//! macOS: unlinked files, sysctl and kqueue. This is type-checked and has never been run: see docs/platforms.md.

mod process;
mod queue;
mod sysctl;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;

pub use process::*;
pub use queue::{Event, Queue};
use rustix::fs::{Mode, OFlags};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType};
use rustix::pty::OpenptFlags;
pub use sysctl::{system_number, system_text};

use crate::ids::ClientId;

/// For a write to a socket. SIGPIPE is turned off in the socket itself.
pub const SEND: SendFlags = SendFlags::empty();
pub(crate) const RECEIVE: RecvFlags = RecvFlags::empty();
/// Its own three, the kqueue for its leader, and one to spare.
pub(super) const DESCRIPTORS_A_SESSION: usize = 5;
/// Only whole blocks are freed, and only by some file systems.
pub(crate) const FREED_PAGES_ARE_ZERO: bool = false;

/// The time in the unit of [`super::ProcessId::started`]. The kernel stamps a process with the wall clock.
pub fn ticks() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// How many [`ticks`] a second has.
pub fn ticks_per_second() -> u64 {
    1_000_000
}

/// Milliseconds awake since boot: the same in every process, and blind to sleep and to changes of the clock.
pub fn awake_ms() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is valid. CLOCK_MONOTONIC would go on during sleep.
    unsafe { libc::clock_gettime(libc::CLOCK_UPTIME_RAW, &mut now) };
    now.tv_sec as u64 * 1000 + now.tv_nsec as u64 / 1_000_000
}

/// Names this boot, if the system tells.
pub fn boot_id() -> Option<String> {
    system_text(c"kern.bootsessionuuid")
}

pub(crate) fn machine_id() -> Vec<u8> {
    let (mut id, timeout) = ([0; 16], libc::timespec { tv_sec: 5, tv_nsec: 0 });
    // SAFETY: the call fills 16 bytes, and reads the time.
    if unsafe { libc::gethostuuid(id.as_mut_ptr(), &timeout) } == 0 { id.into() } else { Vec::new() }
}

/// A file without a name, for as long as somebody has it open. `shm_open` would give one that cannot be read or written.
pub fn memory_file(name: &str) -> io::Result<OwnedFd> {
    let path = std::env::temp_dir().join(format!("{name}-{}", ClientId::random()));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    fs::remove_file(path).map(|()| file.into())
}

/// Gives the whole blocks within part of a memory file back to the system.
pub(crate) fn free_pages(file: BorrowedFd<'_>, start: usize, length: usize) -> io::Result<()> {
    /// A multiple of every page and block.
    const UNIT: usize = 64 << 10;
    let (start, end) = (start.next_multiple_of(UNIT) as i64, ((start + length) / UNIT * UNIT) as i64);
    let hole = libc::fpunchhole_t { fp_flags: 0, reserved: 0, fp_offset: start, fp_length: end - start };
    // SAFETY: the request reads that struct.
    if start >= end || unsafe { libc::fcntl(file.as_raw_fd(), libc::F_PUNCHHOLE, &hole) } == 0 {
        return Ok(());
    }
    Some(io::Error::last_os_error()).filter(|error| error.raw_os_error() != Some(libc::ENOTSUP)).map_or(Ok(()), Err)
}

/// # Safety
///
/// The range must be a mapping that no child of this process uses.
pub(crate) unsafe fn leave_out_of_forks(start: *mut std::ffi::c_void, length: usize) {
    // SAFETY: by the caller's word.
    unsafe { libc::minherit(start, length, libc::VM_INHERIT_NONE) };
}

/// Gives `act` a short path for a name in a directory, which for that time is this thread's own working directory.
pub(crate) fn within<T>(
    directory: BorrowedFd<'_>,
    name: &Path,
    act: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    // SAFETY: libSystem has had this since macOS 10.12. It takes a descriptor, or -1 for the process's directory.
    unsafe extern "C" {
        safe fn pthread_fchdir_np(directory: libc::c_int) -> libc::c_int;
    }
    if pthread_fchdir_np(directory.as_raw_fd()) != 0 {
        return Err(io::Error::last_os_error());
    }
    let outcome = act(name);
    pthread_fchdir_np(-1);
    outcome
}

/// The user at the other end, by LOCAL_PEERCRED.
pub(crate) fn peer_user(socket: BorrowedFd<'_>) -> io::Result<u32> {
    let (mut user, mut group) = (u32::MAX, u32::MAX);
    // SAFETY: the pointers are valid.
    let result = unsafe { libc::getpeereid(socket.as_raw_fd(), &mut user, &mut group) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(user) }
}

pub(crate) fn stream_socket() -> io::Result<OwnedFd> {
    let socket = rustix::net::socket(AddressFamily::UNIX, SocketType::STREAM, None)?;
    fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    rustix::net::sockopt::set_socket_nosigpipe(&socket, true)?;
    Ok(socket)
}

/// Makes a descriptor that came over a socket close on exec, which no flag of the call can.
pub(crate) fn received(file: OwnedFd) -> OwnedFd {
    let _ = fcntl_setfd(&file, FdFlags::CLOEXEC);
    file
}

/// The highest soft limit of descriptors. The hard one is often unlimited, and the kernel has its own.
pub(super) fn most_descriptors(hard: Option<u64>) -> Option<u64> {
    hard.into_iter().chain(system_number(c"kern.maxfilesperproc")).min()
}

pub(super) fn close_on_exec_from(first: u32) {
    for descriptor in first as i32..descriptor_table_size() {
        // SAFETY: this only sets a flag, and a number that is not open is refused.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// A new terminal: its master and its slave.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let master = rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    fcntl_setfd(&master, FdFlags::CLOEXEC)?;
    rustix::pty::grantpt(&master)?;
    rustix::pty::unlockpt(&master)?;
    let name = rustix::pty::ptsname(&master, Vec::new())?;
    let slave = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    Ok((master, slave))
}
