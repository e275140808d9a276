//! macOS shows nothing of another process's sandbox, so all callers count as having one context.

use std::io;
use std::os::fd::BorrowedFd;

pub fn attributes_of(_pid: u32) -> io::Result<String> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn confinement_of(_pid: u32) -> Option<(u32, u32)> {
    None
}

pub fn is_freer_than(_pid: u32) -> bool {
    false
}

pub fn shares_our_pids(_peer: Option<u32>) -> bool {
    true
}

pub fn pid_as_seen_by(_peer: Option<u32>, pid: u32) -> Option<u32> {
    Some(pid)
}

pub fn pid_of_handle(_handle: BorrowedFd<'_>) -> Option<u32> {
    None
}
