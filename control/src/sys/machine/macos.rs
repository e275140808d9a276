//! macOS, where little is checked.

use std::io;
use std::path::Path;

use super::{Filesystem, PtySupply, Storage, Supply};

fn unsupported<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "this is not checked on macOS"))
}

pub fn descriptors_of(_pid: u32) -> io::Result<Supply> {
    unsupported()
}

pub fn pty_supplies() -> io::Result<Vec<PtySupply>> {
    unsupported()
}

pub fn filesystem_of(path: &Path) -> io::Result<Filesystem> {
    let found = rustix::fs::statfs(path)?;
    let (flags, name) = (found.f_flags, found.f_fstypename.map(|byte| byte as u8));
    let local = if name.starts_with(b"tmpfs\0") { Storage::Memory } else { Storage::Disk };
    let kind = if flags & libc::MNT_LOCAL as u32 == 0 { Storage::Remote } else { local };
    Ok(Filesystem { kind, runs_programs: flags & libc::MNT_NOEXEC as u32 == 0 })
}

pub fn missing_features() -> io::Result<Vec<(&'static str, io::Error, &'static str)>> {
    unsupported()
}

pub fn keeps_exit_statuses() -> bool {
    false
}
