//! What depends on the system, and the few calls that need `unsafe`.
#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

#[cfg(target_os = "linux")]
pub use linux::*;
#[cfg(target_os = "macos")]
pub use macos::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

/// One process of one boot. A pid alone may have been given to another since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProcessId {
    /// Its number.
    pub pid: u32,
    /// When it started, in [`ticks`].
    pub started: u64,
}

/// What the system says about a process.
#[derive(Clone, Debug)]
pub struct ProcessInfo {
    /// Which process this is.
    pub id: ProcessId,
    /// The short name of its program.
    pub name: String,
    /// Whether it has ended and waits to be reaped.
    pub ended: bool,
    /// The pid of its process session's leader.
    pub session: u32,
    /// The process group in the foreground of its terminal.
    pub foreground: Option<u32>,
    /// The status of one that has ended, as `wait` gives it, if we may see it.
    pub wait_status: Option<i32>,
}

impl ProcessId {
    /// Whether that very process is running. A zombie is not.
    pub fn is_running(self) -> bool {
        ProcessInfo::of(self.pid).is_some_and(|info| info.id == self && !info.ended)
    }
}

/// Raises this process's limit of descriptors as far as it may, and gives the result.
pub fn raise_descriptor_limit() -> usize {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most_descriptors(maximum), maximum });
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize)
}

/// How many sessions a daemon with so many descriptors can hold. Room is left for connections and files.
pub const fn session_capacity(descriptors: usize) -> usize {
    descriptors.saturating_sub(48) / DESCRIPTORS_A_SESSION
}

/// Undoes every signal disposition and the signal mask, which a new program would otherwise inherit.
pub fn reset_signals() {
    // SAFETY: these calls are async-signal-safe, and get valid pointers. Invalid signal numbers are only refused.
    unsafe {
        for signal in 1..=64 {
            libc::signal(signal, libc::SIG_DFL);
        }
        let mut none: libc::sigset_t = std::mem::zeroed();
        libc::sigemptyset(&mut none);
        libc::sigprocmask(libc::SIG_SETMASK, &none, std::ptr::null_mut());
    }
}

/// Makes `command` start in a process session of its own, with no descriptor but its standard three and no signal
/// settings of ours.
pub fn isolate(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe {
        command.current_dir("/").pre_exec(|| {
            rustix::process::setsid()?;
            reset_signals();
            close_on_exec_from(3);
            Ok(())
        })
    }
}

/// Starts `command` as nobody's child, so that its starter need not reap it.
pub fn spawn_orphan(command: &mut Command) -> io::Result<()> {
    // SAFETY: the closure makes only async-signal-safe calls.
    unsafe {
        command.pre_exec(|| match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            _ => libc::_exit(0),
        });
    }
    // The wait fails if our own starter left SIGCHLD ignored, and then there is nothing to reap.
    let _ = command.spawn()?.wait();
    Ok(())
}

/// Signals the calling thread.
#[cfg(feature = "faults")]
pub(crate) fn raise(signal: i32) {
    // SAFETY: it takes a number, and touches no memory.
    unsafe { libc::raise(signal) };
}
