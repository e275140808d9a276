//! macOS: a leader is followed through a kqueue, which each host makes anew from the pid and start time in the ring.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessHandle, ProcessId};
use rustix::process::{Pid, WaitOptions};

/// The error when the system has no more terminals, and the setting that limits them.
pub const NO_MORE_TERMINALS: (i32, &str) = (libc::ENXIO, "kern.tty.ptmx_max");

/// Only a standby or a spare would be started from it.
pub const OWN_EXECUTABLE: &str = "";
/// None is held back, since nothing would tell launchd's from a user's.
pub const STOP_SIGNALS: &[i32] = &[];

pub(super) fn fork_with_only(
    slave: BorrowedFd<'_>,
    far_end: BorrowedFd<'_>,
    _: &UnixStream,
) -> io::Result<Option<i32>> {
    super::fork_and_close(slave, far_end)
}

pub fn become_subreaper() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn set_name(_: &std::ffi::CStr) {}

pub fn watch_signals(_: &[i32]) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn take_signals(_: &OwnedFd) -> Vec<(i32, u32)> {
    Vec::new()
}

/// A session's first process.
pub struct Leader {
    /// Goes from host to host in a pidfd's place. The kernel drops unread output when a slave is closed for the last time.
    slave: OwnedFd,
    process: ProcessHandle,
}

impl Leader {
    /// For a child that has not been reaped.
    pub fn of_child(id: ProcessId, slave: OwnedFd) -> io::Result<Leader> {
        Leader::adopt(slave, id)
    }

    /// From the [`Leader::descriptor`] of another host or build.
    pub fn adopt(slave: OwnedFd, id: ProcessId) -> io::Result<Leader> {
        Ok(Leader { slave, process: ProcessHandle::watch(id)? })
    }

    /// The second of the session's descriptors.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.slave.as_fd()
    }

    /// Becomes readable when it ends.
    pub fn events(&self) -> BorrowedFd<'_> {
        self.process.as_fd()
    }

    pub fn signal(&self, signal: i32) -> io::Result<()> {
        self.process.signal(signal)
    }

    /// Its status if it has ended, without reaping it. That is given once.
    pub fn status(&self) -> Option<Status> {
        Some(self.process.take_exit()?.map_or(Status::Unknown, Status::from_wait))
    }

    /// Reaps it if it has ended and is our child.
    pub fn reap(&self) {
        if let Some(pid) = self.process.info().and_then(|info| Pid::from_raw(info.id.pid as i32)) {
            let _ = rustix::process::waitpid(Some(pid), WaitOptions::NOHANG);
        }
    }
}

/// An exit is reported a moment before the process can be reaped, and the host must not wait for that.
impl Drop for Leader {
    fn drop(&mut self) {
        self.reap();
    }
}
