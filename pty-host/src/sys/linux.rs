//! Linux: a leader is followed through its pidfd.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};

use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions, WaitOptions};
use rustix::pty::OpenptFlags;

/// A new terminal: its master, which does not block, and its slave.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = rustix::pty::openpt(flags)?;
    rustix::pty::unlockpt(&master)?;
    let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    rustix::io::ioctl_fionbio(&master, true)?;
    Ok((master, slave))
}

/// Runs `child` in a new process, which ends with 127 if it returns. Gives that process and a handle on it.
pub fn fork(child: impl FnOnce()) -> io::Result<(ProcessId, OwnedFd)> {
    // SAFETY: the host has one thread, so the child finds no lock held, and may do anything.
    let pid = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            // SAFETY: this ends the child without running the parent's destructors.
            unsafe { libc::_exit(127) }
        }
        pid => pid,
    };
    let child = Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData)?;
    let handle = rustix::process::pidfd_open(child, PidfdFlags::empty()).inspect_err(|_| {
        // It is our own child and not yet reaped, so the pid is still its own.
        let _ = rustix::process::kill_process(child, rustix::process::Signal::KILL);
        let _ = rustix::process::waitpid(Some(child), WaitOptions::empty());
    })?;
    let unknown = ProcessId { pid: pid as u32, started: 0 };
    Ok((ProcessInfo::of(unknown.pid).map_or(unknown, |info| info.id), handle))
}

/// In a new child, which never returns to the descriptors' owners: closes all above the standard three but `keep`.
pub fn close_all_but(keep: BorrowedFd<'_>) {
    let keep = keep.as_raw_fd();
    for (first, last) in [(3, keep - 1), (keep + 1, RawFd::MAX)] {
        // SAFETY: nothing in this process uses these descriptors again.
        if first <= last && unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } < 0 {
            // Before Linux 5.9.
            let limit = ptykeep_shared::sys::raise_descriptor_limit().min(1 << 20) as RawFd;
            for descriptor in first..=last.min(limit) {
                // SAFETY: as above.
                unsafe { libc::close(descriptor) };
            }
        }
    }
}

/// The status of a leader that has ended, without reaping it.
pub fn status(handle: BorrowedFd<'_>, leader: ProcessId) -> Option<Status> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    if let Ok(ours) = rustix::process::waitid(WaitId::PidFd(handle), peek) {
        let signal = ours?.terminating_signal().map(|signal| Status::Signal(signal as u8));
        return ours?.exit_status().map(|code| Status::Code(code as u8)).or(signal);
    }
    // An adopted leader is init's child. Until init reaps it, /proc has its status; afterwards the handle does.
    let mut ended = [PollFd::new(&handle, PollFlags::IN)];
    if rustix::io::retry_on_intr(|| rustix::event::poll(&mut ended, Some(&Timespec::default()))) != Ok(1) {
        return None;
    }
    let zombie = ProcessInfo::of(leader.pid).filter(|info| info.id == leader).and_then(|info| info.wait_status);
    Some(zombie.or_else(|| status_after_reaping(handle)).map_or(Status::Unknown, Status::from_wait))
}

/// Needs Linux 6.15.
fn status_after_reaping(handle: BorrowedFd<'_>) -> Option<i32> {
    // SAFETY: the struct is plain integers, for which zeros are valid.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = libc::PIDFD_INFO_EXIT.into();
    // SAFETY: the request names the size of the struct that it fills.
    let result = unsafe { libc::ioctl(handle.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) };
    (result == 0 && info.mask & u64::from(libc::PIDFD_INFO_EXIT) != 0).then_some(info.exit_code)
}

/// Reaps a leader that has ended, if it is our child.
pub fn reap(handle: BorrowedFd<'_>) {
    let _ = rustix::process::waitid(WaitId::PidFd(handle), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
}
