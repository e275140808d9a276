//! What depends on the system, and the calls that need `unsafe`.
#![allow(unsafe_code)]

mod linux;

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

pub use linux::*;
use rustix::io::FdFlags;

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
