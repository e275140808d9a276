//! Linux: /proc, statfs, and the calls themselves.

use std::os::fd::AsFd;
use std::path::Path;
use std::{fs, io};

use ptykeep_shared::sys::{ProcessInfo, boot_id, memory_file, signal_process};
use rustix::fs::{FallocateFlags, StatVfsMountFlags};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, WaitId, WaitIdOptions, getpid, pidfd_open, waitid};
use rustix::pty::OpenptFlags;

use super::{Filesystem, PtySupply, Storage, Supply, kernel_release};

/// The inode of the first pid namespace, which is the same on every machine.
const FIRST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

fn read(path: &str) -> io::Result<String> {
    let bytes = fs::read(path).map_err(|error| io::Error::new(error.kind(), format!("cannot read {path}: {error}")))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn unexpected(path: &str) -> io::Error {
    io::Error::other(format!("{path} is not as expected"))
}

/// A process's open descriptors, and its soft limit.
pub fn descriptors_of(pid: u32) -> io::Result<Supply> {
    let path = format!("/proc/{pid}/limits");
    let soft = |line: &str| line.strip_prefix("Max open files")?.split_whitespace().next()?.parse().ok();
    let limit = read(&path)?.lines().find_map(soft).ok_or_else(|| unexpected(&path))?;
    Ok(Supply { used: fs::read_dir(format!("/proc/{pid}/fd"))?.count() as u64, limit })
}

/// The kernel's limit, and that of the mount at /dev/pts if it has one.
pub fn pty_supplies() -> io::Result<Vec<PtySupply>> {
    let number = |name: &str| -> io::Result<u64> {
        let path = format!("/proc/sys/kernel/pty/{name}");
        read(&path)?.trim().parse().map_err(|_| unexpected(&path))
    };
    // The reserve is kept from containers.
    let is_container = rustix::fs::stat("/proc/self/ns/pid").is_ok_and(|found| found.st_ino != FIRST_PID_NAMESPACE);
    let limit = number("max")?.saturating_sub(if is_container { number("reserve")? } else { 0 });
    let kernel = PtySupply { supply: Supply { used: number("nr")?, limit }, raised_by: "sysctl kernel.pty.max=" };
    let mounts = read("/proc/self/mounts")?;
    let options = mounts.lines().rev().find_map(|line| line.split_once(" /dev/pts devpts ")).map(|(_, rest)| rest);
    let most = options.and_then(|all| all.split([',', ' ']).find_map(|it| it.strip_prefix("max=")?.parse().ok()));
    let Some(limit) = most else { return Ok(vec![kernel]) };
    let used = fs::read_dir("/dev/pts")?.flatten().filter(|entry| entry.file_name() != "ptmx").count() as u64;
    Ok(vec![kernel, PtySupply { supply: Supply { used, limit }, raised_by: "mount /dev/pts -o remount,max=" }])
}

pub fn filesystem_of(path: &Path) -> io::Result<Filesystem> {
    let kind = match rustix::fs::statfs(path)?.f_type as u32 {
        // tmpfs and ramfs.
        0x0102_1994 | 0x8584_58F6 => Storage::Memory,
        // NFS, three kinds of SMB, 9P, Ceph, two of AFS, Lustre, VirtualBox's shares, and FUSE with virtiofs.
        0x6969 | 0x517B | 0xFF53_4D42 | 0xFE53_4D42 | 0x0102_1997 | 0x00C3_6400 | 0x5346_414F | 0x6B41_4653
        | 0x0BD0_0BD0 | 0x786F_4256 | 0x6573_5546 => Storage::Remote,
        _ => Storage::Disk,
    };
    Ok(Filesystem { kind, runs_programs: !rustix::fs::statvfs(path)?.f_flag.contains(StatVfsMountFlags::NOEXEC) })
}

fn try_process_handles() -> io::Result<()> {
    let handle = pidfd_open(getpid(), PidfdFlags::empty())?;
    signal_process(handle.as_fd(), 0)?;
    // No process is its own child, but a kernel that cannot wait on a handle says something else.
    match waitid(WaitId::PidFd(handle.as_fd()), WaitIdOptions::EXITED | WaitIdOptions::NOHANG) {
        Ok(_) | Err(Errno::CHILD) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn try_memory_files() -> io::Result<()> {
    let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
    Ok(rustix::fs::fallocate(memory_file("ptykeep-doctor")?, punch, 0, 4096)?)
}

fn try_terminals() -> io::Result<()> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = match rustix::pty::openpt(flags) {
        // They work, and have run out.
        Err(Errno::NOSPC | Errno::AGAIN) => return Ok(()),
        opened => opened?,
    };
    rustix::pty::unlockpt(&master)?;
    Ok(rustix::pty::ioctl_tiocgptpeer(&master, flags).map(drop)?)
}

fn try_proc() -> io::Result<()> {
    let works = ProcessInfo::of(std::process::id()).is_some() && boot_id().is_some();
    if works { Ok(()) } else { Err(io::Error::other("this process or the boot id is not in it")) }
}

/// Tries all that the daemons need. Gives what failed, why, and the remedy.
pub fn missing_features() -> io::Result<Vec<(&'static str, io::Error, &'static str)>> {
    let tried = [
        (
            "process handles (pidfd)",
            try_process_handles(),
            "use Linux 5.4 or later, and have any seccomp profile allow pidfd_open, pidfd_send_signal and waitid",
        ),
        (
            "files in memory (memfd)",
            try_memory_files(),
            "use Linux 5.4 or later, and have any seccomp profile allow memfd_create and fallocate",
        ),
        ("pseudo-terminals", try_terminals(), "mount devpts at /dev/pts, and let this user open /dev/ptmx"),
        ("/proc", try_proc(), "mount the whole proc filesystem of this pid namespace at /proc"),
    ];
    Ok(tried.into_iter().filter_map(|(what, result, remedy)| Some((what, result.err()?, remedy))).collect())
}

/// Whether a host can learn the exit status of a program that it has adopted.
pub fn keeps_exit_statuses() -> bool {
    let release = kernel_release();
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(6), Some(15))
}
