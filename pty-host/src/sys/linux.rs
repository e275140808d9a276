//! Linux: a leader is followed through its pidfd.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, signal_process};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions};

/// The error when the system has no more terminals, and the setting that limits them.
pub const NO_MORE_TERMINALS: (i32, &str) = (libc::ENOSPC, "kernel.pty.max");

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

/// A session's first process.
pub struct Leader {
    id: ProcessId,
    handle: OwnedFd,
}

impl Leader {
    /// For a child that has not been reaped.
    pub fn of_child(id: ProcessId, _slave: OwnedFd) -> io::Result<Leader> {
        let pid = Pid::from_raw(id.pid as i32).ok_or(io::ErrorKind::InvalidData)?;
        Leader::adopt(rustix::process::pidfd_open(pid, PidfdFlags::empty())?, id)
    }

    /// From the [`Leader::descriptor`] of another host or build.
    pub fn adopt(handle: OwnedFd, id: ProcessId) -> io::Result<Leader> {
        Ok(Leader { id, handle })
    }

    /// The second of the session's descriptors.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }

    /// Becomes readable when it ends.
    pub fn events(&self) -> BorrowedFd<'_> {
        self.handle.as_fd()
    }

    pub fn signal(&self, signal: i32) -> io::Result<()> {
        signal_process(self.handle.as_fd(), signal)
    }

    /// Its status if it has ended, without reaping it.
    pub fn status(&self) -> Option<Status> {
        let (handle, peek) =
            (self.handle.as_fd(), WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
        if let Ok(ours) = rustix::process::waitid(WaitId::PidFd(handle), peek) {
            let signal = ours?.terminating_signal().map(|signal| Status::Signal(signal as u8));
            return ours?.exit_status().map(|code| Status::Code(code as u8)).or(signal);
        }
        // An adopted leader is init's child. Until init reaps it, /proc has its status; afterwards the handle does.
        let mut ended = [PollFd::new(&handle, PollFlags::IN)];
        if rustix::io::retry_on_intr(|| rustix::event::poll(&mut ended, Some(&Timespec::default()))) != Ok(1) {
            return None;
        }
        let zombie = ProcessInfo::of(self.id.pid).filter(|info| info.id == self.id).and_then(|info| info.wait_status);
        Some(zombie.or_else(|| status_after_reaping(handle)).map_or(Status::Unknown, Status::from_wait))
    }

    /// Reaps it if it has ended and is our child.
    pub fn reap(&self) {
        let _ =
            rustix::process::waitid(WaitId::PidFd(self.handle.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG);
    }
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
