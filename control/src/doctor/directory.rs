//! The directory: who may use it, what it is on, and the room there.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;
use indicatif::HumanBytes;
use rustix::fs::Access;

use super::phrases::quoted;
use super::{Fault, Installation, Report, Severity, supervision};
use crate::sys::machine::{self, Storage};

/// Eight sessions' histories, at the default size.
const LITTLE_ROOM: u64 = 256 << 20;
const NO_ROOM: u64 = 1 << 20;
const FEW_FILES: u64 = 1000;
const NO_FILES: u64 = 16;
const MOVE: &str = "set PTYKEEP_DIR to a lasting directory on a local disk; `ptykeep backup` carries the records there";

/// The directory, or the one in which it would be made.
pub fn nearest(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

pub fn check(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let (path, exists) = (installation.dir.path(), installation.exists());
    let (place, shown) = (nearest(path), path.display());
    let found = place.metadata().with_context(|| format!("cannot look at {}", place.display()))?;
    let filesystem = machine::filesystem_of(place).with_context(|| format!("cannot look at {}", place.display()))?;
    if place == path && (found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o1000 != 0) {
        let message = format!("{shown} is shared or belongs to another user, so control refuses to start in it");
        let remedy = "run ptykeep as its owner, or set PTYKEEP_DIR to a directory of your own";
        report.danger(Fault::DirectoryNotPrivate, message, remedy);
    } else if exists && found.mode() & 0o077 != 0 {
        let message = format!("{shown} has the mode {:o}, which lets other users in", found.mode() & 0o777);
        let severity = Severity::danger_if(found.mode() & 0o022 != 0);
        report.find(severity, Fault::DirectoryNotPrivate, message, format!("run `chmod 700 {}`", quoted(path)));
    }
    if !found.is_dir() {
        let message = format!("{} is not a directory", place.display());
        report.danger(Fault::DirectoryUnusable, message, "move that file away, or set PTYKEEP_DIR to a directory");
    } else if let Err(error) = rustix::fs::access(place, Access::WRITE_OK | Access::EXEC_OK) {
        let message = format!("{} cannot be written: {error}", place.display());
        report.danger(Fault::DirectoryUnusable, message, format!("make it writable, or {MOVE}"));
    } else if !filesystem.runs_programs {
        let message =
            format!("{shown} is on a filesystem that is mounted noexec, and the daemons run from copies in it");
        report.danger(Fault::DirectoryUnusable, message, format!("mount it with exec, or {MOVE}"));
    }
    let real = place.canonicalize().unwrap_or_else(|_| place.to_owned());
    let is_cleaned = supervision::has_systemd() && (real.starts_with("/tmp") || real.starts_with("/var/tmp"));
    let volatile = match filesystem.kind {
        Storage::Memory if real.starts_with("/run/user") => Some("in the runtime directory, which a logout removes"),
        Storage::Memory => Some("in memory, which a reboot clears"),
        _ => is_cleaned.then_some("among the temporary files, which systemd cleans up"),
    };
    if let Some(place) = volatile {
        report.warning(Fault::DirectoryVolatile, format!("{shown} is {place}: nothing could be restored then"), MOVE);
    }
    if filesystem.kind == Storage::Remote {
        let message = format!("{shown} is on a network or FUSE filesystem, whose locks and sockets may fail or stall");
        report.warning(Fault::DirectoryRemote, message, MOVE);
    }
    if !exists && report.findings.is_empty() {
        report.notes.push(format!("there is no installation at {shown} yet, so only this machine was checked"));
    }
    Ok(())
}

/// The bytes and files that this user can still add. Some filesystems count neither.
pub fn room(path: &Path) -> std::io::Result<(Option<u64>, Option<u64>)> {
    let found = rustix::fs::statvfs(nearest(path))?;
    Ok(((found.f_blocks > 0).then(|| found.f_bavail * found.f_frsize), (found.f_files > 0).then_some(found.f_favail)))
}

pub fn check_room(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let (bytes, files) = room(installation.dir.path())?;
    let bytes = bytes.context("the filesystem does not tell its size")?;
    let (left, is_full) = match files {
        Some(files) if files < FEW_FILES && bytes >= NO_ROOM => (format!("{files} more files"), files < NO_FILES),
        _ if bytes < LITTLE_ROOM => (HumanBytes(bytes).to_string(), bytes < NO_ROOM),
        _ => return Ok(()),
    };
    let path = installation.dir.path().display();
    let message =
        format!("the disk of {path} has room for {left}; once it is full, no session starts and no history is kept");
    let remedy = "make room on that disk; a lower `history_size` in config.toml makes ptykeep take less";
    report.find(Severity::danger_if(is_full), Fault::DiskSpace, message, remedy);
    Ok(())
}
