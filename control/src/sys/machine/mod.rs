//! What `doctor` asks of the machine. An error says that something cannot be told, and never that all is well.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod this_system;

use std::ffi::CStr;

pub use this_system::*;

/// How much of something is taken.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Supply {
    pub used: u64,
    pub limit: u64,
}

/// A limit on pseudo-terminals.
#[derive(Clone, Debug)]
pub struct PtySupply {
    pub supply: Supply,
    /// The command that raises it, but for the number at its end.
    pub raised_by: &'static str,
}

#[derive(Clone, Debug, serde::Serialize)]
pub struct Filesystem {
    pub kind: Storage,
    pub runs_programs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Storage {
    Disk,
    Memory,
    /// Another machine or a process serves it.
    Remote,
}

/// The kernel's release.
pub fn kernel_release() -> String {
    // SAFETY: zeros are valid for the struct, and its strings end with a NUL whether or not the call fills them.
    unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    }
}
