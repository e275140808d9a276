//! Locks that the kernel releases when their process dies, which makes them proof of life and of death.
//!
//! These are POSIX record locks: they name their holder, stay through `exec`, and do not pass to children.
//! A process must not open a file that it has locked a second time, since any close releases the lock.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;
use rustix::process::{Flock, FlockType, fcntl_getlk};

/// A lock that this process holds.
#[derive(Debug)]
pub struct Lock(File);

/// What a lock file says about its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    /// A living process holds it. The pid is absent if it is in another pid namespace.
    Alive(Option<u32>),
    /// Nobody holds it.
    Free,
    /// The file is missing or unreadable, which proves nothing.
    Unknown,
}

impl Lock {
    /// Takes the lock, or gives `None` if another process has it.
    pub fn try_take(path: &Path) -> io::Result<Option<Lock>> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
            Ok(()) => Ok(Some(Lock(file))),
            Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Takes the lock of a process that has just died, and may not have let go yet. It is an error if another keeps it. If its
    /// file cannot be made, as in a directory that has been removed, there is none.
    pub fn take_over(path: &Path) -> io::Result<Option<Lock>> {
        for _ in 0..2000 {
            match Lock::try_take(path) {
                Ok(None) => std::thread::sleep(std::time::Duration::from_millis(1)),
                taken => return Ok(taken.ok().flatten()),
            }
        }
        Err(io::ErrorKind::AddrInUse.into())
    }

    /// Writes the holder's version into the file, for when the holder cannot be asked. A full disk only loses that.
    pub fn sign(&self, version: &str) {
        let _ = self.0.write_all_at(version.as_bytes(), 0).and_then(|()| self.0.set_len(version.len() as u64));
    }

    /// Whether `path` is still the file that is locked.
    pub fn is_at(&self, path: &Path) -> bool {
        matches!((self.0.metadata(), path.metadata()), (Ok(ours), Ok(named)) if ours.ino() == named.ino())
    }
}

/// A lock that was taken before this process replaced its executable.
impl From<OwnedFd> for Lock {
    fn from(inherited: OwnedFd) -> Lock {
        Lock(inherited.into())
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Asks who holds another process's lock, without taking it.
pub fn holder(path: &Path) -> Holder {
    let Ok(file) = File::open(path) else { return Holder::Unknown };
    match fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)) {
        Ok(Some(lock)) => Holder::Alive(lock.pid.map(|pid| pid.as_raw_pid() as u32)),
        Ok(None) => Holder::Free,
        Err(_) => Holder::Unknown,
    }
}
