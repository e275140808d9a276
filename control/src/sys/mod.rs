//! What depends on the system, and the calls that need `unsafe`.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
pub mod machine;
#[cfg(target_os = "macos")]
mod macos;
mod supervision;

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
use ptykeep_shared::bytes::Bytes;
pub use ptykeep_shared::sys::{arguments, is_ours, parent_of};
pub use supervision::*;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// The resource limits that a session takes from its creator.
#[allow(clippy::unnecessary_cast, reason = "the type differs between C libraries")]
pub const LIMITS: [(&str, u32); 8] = [
    ("as", libc::RLIMIT_AS as u32),
    ("core", libc::RLIMIT_CORE as u32),
    ("cpu", libc::RLIMIT_CPU as u32),
    ("data", libc::RLIMIT_DATA as u32),
    ("fsize", libc::RLIMIT_FSIZE as u32),
    ("nofile", libc::RLIMIT_NOFILE as u32),
    ("nproc", libc::RLIMIT_NPROC as u32),
    ("stack", libc::RLIMIT_STACK as u32),
];

/// This process's soft limits.
pub fn soft_limits() -> BTreeMap<String, Option<u64>> {
    let read = |&(name, resource): &(&str, u32)| {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is valid.
        let known = unsafe { libc::getrlimit(resource as _, &mut limit) } == 0;
        known.then(|| (name.to_owned(), Some(limit.rlim_cur).filter(|&soft| soft != libc::RLIM_INFINITY)))
    };
    LIMITS.iter().filter_map(read).collect()
}

/// This user's shell and home, from the password database.
pub fn account() -> Option<(Bytes, Bytes)> {
    account_fields(|entry| [entry.pw_shell, entry.pw_dir]).map(|[shell, home]| (shell, home))
}

/// This user's login name.
pub fn account_name() -> Option<Bytes> {
    account_fields(|entry| [entry.pw_name]).map(|[name]| name)
}

fn account_fields<const N: usize>(choose: fn(&libc::passwd) -> [*mut libc::c_char; N]) -> Option<[Bytes; N]> {
    let mut strings: Vec<libc::c_char> = vec![0; 16 << 10];
    // SAFETY: zeros are valid for the struct, and the call gets the true length of the buffer. On success the struct's
    // strings end with a NUL and lie in that buffer, which outlives the copies.
    unsafe {
        let (mut entry, mut found): (libc::passwd, *mut libc::passwd) = (std::mem::zeroed(), std::ptr::null_mut());
        libc::getpwuid_r(libc::geteuid(), &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        let fields = Some(choose(&entry)).filter(|all| !found.is_null() && all.iter().all(|text| !text.is_null()))?;
        Some(fields.map(|text| Bytes(CStr::from_ptr(text).to_bytes().to_vec())))
    }
}

/// Has the kernel end this process after so many seconds, unless this is called again. Zero cancels.
pub fn die_after(seconds: u32) {
    // SAFETY: this takes no pointer.
    unsafe { libc::alarm(seconds) };
}

/// Ends this process some time after a signal comes, since it may be stuck in a write by then.
pub fn die_after_signal(signal: i32, seconds: u32) -> io::Result<()> {
    // SAFETY: the handler makes one async-signal-safe call.
    unsafe { signal_hook::low_level::register(signal, move || die_after(seconds)) }.map(drop)
}

/// Has the runtime report when a descriptor is ready.
pub fn register(file: OwnedFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open and the same for as long as it is owned.
    Ok(unsafe { AsyncFd::register(file) }?)
}

/// A handle on a process or a folder, as the runtime holds it.
pub struct Watched<T>(pub T);

impl<T: AsFd> AsRawFd for Watched<T> {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

/// Has the runtime report when such a handle is readable. A kqueue refuses to be watched for anything else.
pub fn watch<T: AsFd>(handle: T) -> io::Result<AsyncFd<Watched<T>>> {
    // SAFETY: these handles own their descriptors, and never change them.
    Ok(unsafe { AsyncFd::register_with_interest(Watched(handle), Interest::READABLE) }?)
}

/// Every process, with the leader of its process session.
pub fn processes() -> Vec<(u32, u32)> {
    let pids = ptykeep_shared::sys::pids().into_iter();
    // SAFETY: this takes no pointer.
    pids.filter_map(|pid| Some((pid, u32::try_from(unsafe { libc::getsid(pid as i32) }).ok()?))).collect()
}

/// A process's arguments that are not empty, as text.
pub fn command_line(pid: u32) -> Vec<String> {
    arguments(pid).iter().filter(|word| !word.0.is_empty()).map(Bytes::lossy).collect()
}

/// The variables that a process began with.
pub fn environment_of(pid: u32) -> BTreeMap<String, Bytes> {
    let split = |variable: Bytes| {
        let at = variable.0.iter().position(|&byte| byte == b'=')?;
        Some((str::from_utf8(&variable.0[..at]).ok()?.to_owned(), Bytes(variable.0[at + 1..].to_vec())))
    };
    ptykeep_shared::sys::environment(pid).into_iter().filter_map(split).collect()
}

/// How many bytes have been written to a terminal that no program has read yet.
pub fn unread_input(master: std::os::fd::BorrowedFd<'_>) -> io::Result<u64> {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{Mode, OFlags};
    let flags = OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let terminal = rustix::fs::open(rustix::pty::ptsname(master, Vec::new())?, flags, Mode::empty())?;
    // Linux moves written bytes to the input queue in the background, and a poll waits for that.
    poll(&mut [PollFd::new(&terminal, PollFlags::IN)], Some(&Timespec::default()))?;
    Ok(rustix::io::ioctl_fionread(&terminal)?)
}
