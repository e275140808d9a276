//! What depends on the system, and the calls that need `unsafe`.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::convert::Infallible;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
use ptykeep_shared::status::Status;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal, WaitOptions};

/// Runs `child` in a new process that has only a terminal's slave and `far_end` of the gate. It ends with 127 if that returns.
pub fn fork(
    slave: OwnedFd,
    far_end: UnixStream,
    gate: &UnixStream,
    child: impl FnOnce(BorrowedFd<'_>, &UnixStream),
) -> io::Result<(ProcessId, Leader)> {
    let Some(pid) = fork_with_only(slave.as_fd(), far_end.as_fd(), gate)? else {
        // SAFETY: in the new process these two are open, and nothing else owns them.
        let (slave, gate) = unsafe { (BorrowedFd::borrow_raw(1), UnixStream::from_raw_fd(3)) };
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| child(slave, &gate)));
        // SAFETY: this ends the child without running the parent's destructors.
        unsafe { libc::_exit(127) }
    };
    let (child, unknown) =
        (Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidData)?, ProcessId { pid: pid as u32, started: 0 });
    let id = ProcessInfo::of(unknown.pid).map_or(unknown, |info| info.id);
    let leader = Leader::of_child(id, slave).inspect_err(|_| {
        // It is our own child and not yet reaped, so the pid is still its own.
        let _ = rustix::process::kill_process(child, Signal::KILL);
        let _ = rustix::process::waitpid(Some(child), WaitOptions::empty());
    })?;
    Ok((id, leader))
}

/// As `fork`, with the slave as the child's descriptor 1 and the gate as its 3. Each of the host's descriptors is copied and closed.
fn fork_and_close(slave: BorrowedFd<'_>, far_end: BorrowedFd<'_>) -> io::Result<Option<i32>> {
    // SAFETY: the host has one thread, so the child finds no lock held. It never returns to the owners of what it closes.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {}
            pid => return Ok(Some(pid)),
        }
        libc::dup2(slave.as_raw_fd(), 1);
        libc::dup2(far_end.as_raw_fd(), 3);
        libc::fcntl(3, libc::F_SETFD, libc::FD_CLOEXEC);
        for descriptor in 4..ptykeep_shared::sys::raise_descriptor_limit().min(1 << 20) as RawFd {
            libc::close(descriptor);
        }
    }
    Ok(None)
}

/// This very build, even if its file has been replaced or deleted.
pub fn own_command() -> Command {
    let mut command: Command = Command::new(OWN_EXECUTABLE);
    command.arg0(std::env::args_os().next().unwrap_or_default());
    command
}

pub fn exec(command: &mut Command) -> io::Result<Infallible> {
    Err(command.exec())
}

/// A child that has ended, and is left to be reaped.
pub fn ended_child() -> Option<(u32, Status)> {
    // SAFETY: zeros are valid for the struct, and the call fills in a child's pid and status.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
        let kind = if info.si_code == libc::CLD_EXITED { Status::Code } else { Status::Signal };
        (info.si_pid() != 0).then(|| (info.si_pid() as u32, kind(info.si_status() as u8)))
    }
}

pub fn reap(pid: u32) {
    let _ = rustix::process::waitpid(Pid::from_raw(pid as i32), WaitOptions::NOHANG);
}

fn signal_set(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: the set is initialised before it is added to.
    unsafe {
        let mut set: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// They stay blocked through an exec, so none finds a process that is between two roles. With SIGXFSZ blocked, a limit on the
/// size of files fails a write.
pub fn block_signals() {
    let signals = [STOP_SIGNALS, &[libc::SIGUSR1, libc::SIGCHLD, libc::SIGXFSZ]].concat();
    // SAFETY: the set is valid.
    unsafe { libc::sigprocmask(libc::SIG_BLOCK, &signal_set(&signals), std::ptr::null_mut()) };
}

pub fn unblock_signal(signal: i32) {
    // SAFETY: the set is valid.
    unsafe { libc::sigprocmask(libc::SIG_UNBLOCK, &signal_set(&[signal]), std::ptr::null_mut()) };
}

/// Sets a soft resource limit, as far as the hard one allows.
pub fn set_soft_limit(resource: u32, soft: u64) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid pointer, and refuse an unknown resource.
    unsafe {
        if libc::getrlimit(resource as _, &mut limit) == 0 {
            limit.rlim_cur = soft.min(limit.rlim_max);
            libc::setrlimit(resource as _, &limit);
        }
    }
}

/// Takes a descriptor that the last build left open. Each number must be taken once.
pub fn inherit(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: this only asks whether the descriptor is open.
    if number < 3 || unsafe { libc::fcntl(number, libc::F_GETFD) } < 0 {
        return Err(io::Error::other(format!("descriptor {number} was not handed over")));
    }
    // SAFETY: it is open, and nothing else in this new process owns it.
    let file = unsafe { OwnedFd::from_raw_fd(number) };
    rustix::io::fcntl_setfd(&file, FdFlags::CLOEXEC)?;
    Ok(file)
}
