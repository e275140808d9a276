//! Linux: a leader is followed through its pidfd.

use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::net::UnixStream;

use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessId, ProcessInfo, signal_process};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, WaitId, WaitIdOptions};

/// The error when the system has no more terminals, and the setting that limits them.
pub const NO_MORE_TERMINALS: (i32, &str) = (libc::ENOSPC, "kernel.pty.max");

pub const OWN_EXECUTABLE: &str = "/proc/self/exe";
pub const STOP_SIGNALS: &[i32] = &[libc::SIGTERM, libc::SIGINT, libc::SIGHUP];

/// As [`super::fork_and_close`], at a cost that does not grow with the sessions: the child shares the table of descriptors, and
/// then copies only the first three. The host's standard output and error, which lead nowhere, carry the two that it needs.
pub(super) fn fork_with_only(
    slave: BorrowedFd<'_>,
    far_end: BorrowedFd<'_>,
    gate: &UnixStream,
) -> io::Result<Option<i32>> {
    // SAFETY: no descriptor has this number. It needs Linux 5.9.
    if unsafe { libc::syscall(libc::SYS_close_range, u32::MAX, u32::MAX, 0) } < 0 {
        return super::fork_and_close(slave, far_end);
    }
    let nowhere: OwnedFd = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(slave).and(rustix::stdio::dup2_stderr(far_end))?;
    // SAFETY: this is `fork` with one more flag, and the host has one thread. The child changes no descriptor until it has its own.
    let forked: io::Result<i32> = unsafe {
        match libc::syscall(libc::SYS_clone, libc::CLONE_FILES | libc::SIGCHLD, 0usize, 0usize, 0usize, 0usize) {
            -1 => Err(io::Error::last_os_error()),
            0 if libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_UNSHARE) < 0 => libc::_exit(127),
            0 => {
                libc::fcntl(2, libc::F_DUPFD_CLOEXEC, 3);
                libc::write(3, [0u8].as_ptr().cast(), 1);
                std::mem::forget(nowhere);
                return Ok(None);
            }
            pid => Ok(pid as i32),
        }
    };
    if let Ok(Some(child)) = forked.as_ref().map(|&pid| Pid::from_raw(pid)) {
        let timeout: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };
        let _ =
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut [PollFd::new(gate, PollFlags::IN)], Some(&timeout)));
        if rustix::io::read(gate, &mut [0]) != Ok(1) {
            let _ = rustix::process::kill_process(child, rustix::process::Signal::KILL);
        }
    }
    rustix::stdio::dup2_stdout(&nowhere).and(rustix::stdio::dup2_stderr(&nowhere))?;
    forked.map(Some)
}

/// Orphans among this process's descendants become its children, and not init's.
pub fn become_subreaper() -> io::Result<()> {
    drop(watch_signals(&[])?);
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

/// What `ps` and `pkill` go by.
pub fn set_name(name: &CStr) {
    // SAFETY: the name ends in a NUL.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Becomes readable when one of these blocked signals comes.
pub fn watch_signals(signals: &[i32]) -> io::Result<OwnedFd> {
    // SAFETY: the set is valid, and a new descriptor has no other owner.
    match unsafe { libc::signalfd(-1, &super::signal_set(signals), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: as above.
        descriptor => Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }),
    }
}

/// The signals that have come, each with its sender's pid.
pub fn take_signals(watcher: &OwnedFd) -> Vec<(i32, u32)> {
    // Of `signalfd_siginfo`'s 32 words, the first is the signal and the fourth its sender.
    let mut bytes: [u8; 1024] = [0; 1024];
    let length: usize = rustix::io::read(watcher, &mut bytes).unwrap_or(0);
    let infos = bytes[..length].as_chunks::<4>().0.chunks(32);
    infos.map(|words| (i32::from_ne_bytes(words[0]), u32::from_ne_bytes(words[3]))).collect()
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
