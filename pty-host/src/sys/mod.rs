//! What depends on the system, and the calls that need `unsafe`.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal, WaitOptions};

/// Runs `child` with a terminal's slave in a new process, which ends with 127 if it returns.
pub fn fork(slave: OwnedFd, child: impl FnOnce(&OwnedFd)) -> io::Result<(ProcessId, Leader)> {
    // SAFETY: the host has one thread, so the child finds no lock held, and may do anything.
    let pid = match unsafe { libc::fork() } {
        -1 => return Err(io::Error::last_os_error()),
        0 => {
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| child(&slave)));
            // SAFETY: this ends the child without running the parent's destructors.
            unsafe { libc::_exit(127) }
        }
        pid => pid,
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
