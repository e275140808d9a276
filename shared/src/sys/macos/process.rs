//! Other processes. Nothing here holds on to one as a pidfd does, so its start time is compared before each use.

use std::ffi::{CStr, OsStr, c_int};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::{Event, Queue, sysctl, system_number};
use crate::bytes::Bytes;
use crate::sys::{ProcessId, ProcessInfo};

/// A `struct kinfo_proc`, which the libc crate lacks. Unlike `proc_pidinfo`, it is given for zombies, for processes in
/// the middle of their exit, and for those of other users: a leader that has become `sudo` must not look dead.
struct Entry([u8; 648]);

impl Entry {
    // The offsets of its fields, on both 64-bit processors.
    const P_STARTTIME: usize = 0;
    const P_FLAG: usize = 32;
    const P_STAT: usize = 36;
    const P_PID: usize = 40;
    const P_COMM: usize = 243;
    const P_XSTAT: usize = 280;
    const CR_UID: usize = 420;
    const E_PPID: usize = 560;
    const E_TPGID: usize = 576;
    /// The flag of a process that is exiting.
    const P_WEXIT: u64 = 0x2000;

    fn of(pid: u32) -> Option<Entry> {
        let (mut path, mut entry) =
            ([libc::CTL_KERN, libc::KERN_PROC, libc::KERN_PROC_PID, pid.try_into().ok()?], Entry([0; _]));
        // A pid that nobody has gives no bytes.
        let length = sysctl::read(&mut path, &mut entry.0).ok()?.len();
        (length == entry.0.len() && entry.number(Entry::P_PID, 4) == u64::from(pid)).then_some(entry)
    }

    fn number(&self, at: usize, width: usize) -> u64 {
        self.0[at..at + width].iter().rfold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    fn is_in_state(&self, state: u32) -> bool {
        u32::from(self.0[Entry::P_STAT]) == state
    }
}

impl ProcessInfo {
    /// Looks up whichever process has this pid now.
    pub fn of(pid: u32) -> Option<ProcessInfo> {
        let entry = Entry::of(pid)?;
        let started = entry.number(Entry::P_STARTTIME, 8) * 1_000_000 + entry.number(Entry::P_STARTTIME + 8, 4);
        let is_zombie = entry.is_in_state(libc::SZOMB);
        Some(ProcessInfo {
            id: ProcessId { pid, started },
            name: CStr::from_bytes_until_nul(&entry.0[Entry::P_COMM..]).ok()?.to_string_lossy().into_owned(),
            ended: is_zombie || entry.number(Entry::P_FLAG, 4) & Entry::P_WEXIT != 0,
            // SAFETY: this takes no pointer. One that has ended is in no session.
            session: unsafe { libc::getsid(pid as i32) }.try_into().unwrap_or(0),
            foreground: u32::try_from(entry.number(Entry::E_TPGID, 4) as i32).ok().filter(|&group| group != 0),
            wait_status: is_zombie.then(|| entry.number(Entry::P_XSTAT, 2) as i32),
        })
    }
}

/// A process, which is readable once it has ended.
#[derive(Debug)]
pub struct ProcessHandle {
    id: ProcessId,
    exit: Queue,
}

/// A handle on that very process, if it is still there.
pub fn open_process(process: ProcessId) -> Option<ProcessHandle> {
    ProcessHandle::watch(process).ok().filter(|handle| handle.info().is_some())
}

impl ProcessHandle {
    /// A handle that is readable at once if the process is no longer there.
    pub fn watch(id: ProcessId) -> io::Result<ProcessHandle> {
        let watch = |notes: u32| Queue::watching(id.pid as usize, Event { filter: libc::EVFILT_PROC, notes, data: 0 });
        // The status is for the parent, and in later releases for whoever may signal the process.
        let exit = match watch(libc::NOTE_EXIT | libc::NOTE_EXITSTATUS).or_else(|_| watch(libc::NOTE_EXIT)) {
            // The pid is looked at after the watch has begun, so that the watch cannot be of a later process.
            Ok(exit) if ProcessInfo::of(id.pid).is_some_and(|info| info.id == id) => exit,
            Err(error) if error.raw_os_error() != Some(libc::ESRCH) => return Err(error),
            _ => Queue::triggered()?,
        };
        Ok(ProcessHandle { id, exit })
    }

    /// What the system says about it, until it has been reaped.
    pub fn info(&self) -> Option<ProcessInfo> {
        ProcessInfo::of(self.id.pid).filter(|info| info.id == self.id)
    }

    /// Once, when it has ended: its status as `wait` gives it, if that is known.
    pub fn take_exit(&self) -> Option<Option<i32>> {
        let event = self.exit.take()?;
        let has_status = event.filter == libc::EVFILT_PROC && event.notes & libc::NOTE_EXITSTATUS != 0;
        Some(if has_status { Some(event.data as i32 & 0xffff) } else { self.info().and_then(|info| info.wait_status) })
    }

    /// Signals it. Its pid would have to be given to another between these two calls for that one to be hit.
    pub fn signal(&self, signal: i32) -> io::Result<()> {
        let pid = self.info().map(|info| info.id.pid as i32).filter(|&pid| pid > 0);
        let pid = pid.ok_or(io::Error::from_raw_os_error(libc::ESRCH))?;
        // SAFETY: this takes no pointer.
        if unsafe { libc::kill(pid, signal) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}

impl AsFd for ProcessHandle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.exit.as_fd()
    }
}

/// The struct that `proc_pidinfo` gives for a flavor. It allocates nothing.
///
/// # Safety
///
/// Any bytes must be a valid `T`.
pub unsafe fn process_struct<T>(pid: u32, flavor: c_int) -> Option<T> {
    let (mut found, size) = (std::mem::MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    // SAFETY: the buffer goes with its true size, and by the caller's word holds a `T` afterwards.
    unsafe {
        (libc::proc_pidinfo(pid as i32, flavor, 0, found.as_mut_ptr().cast(), size) == size)
            .then(|| found.assume_init())
    }
}

/// No descriptor of this process has this number or a higher one. It can be asked between a fork and an exec.
pub fn descriptor_table_size() -> i32 {
    // SAFETY: the struct is plain integers, and the other call takes nothing.
    unsafe {
        let info: Option<libc::proc_bsdinfo> = process_struct(std::process::id(), libc::PROC_PIDTBSDINFO);
        info.map_or_else(|| libc::getdtablesize(), |info| info.pbi_nfiles as i32)
    }
}

/// Every process.
pub fn pids() -> Vec<u32> {
    let mut pids: Vec<u32> = vec![0; system_number(c"kern.maxproc").unwrap_or(1 << 16) as usize + 1024];
    // SAFETY: the buffer goes with its true size in bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as c_int) };
    pids.truncate(count.try_into().unwrap_or(0));
    pids.retain(|&pid| pid != 0);
    pids
}

/// A process's parent.
pub fn parent_of(pid: u32) -> Option<u32> {
    Entry::of(pid).map(|entry| entry.number(Entry::E_PPID, 4) as u32)
}

/// Whether a process is this user's.
pub fn is_ours(pid: u32) -> bool {
    Entry::of(pid).is_some_and(|entry| entry.number(Entry::CR_UID, 4) == u64::from(rustix::process::geteuid().as_raw()))
}

/// Whether a signal has stopped a process.
pub fn is_stopped(pid: u32) -> bool {
    Entry::of(pid).is_some_and(|entry| entry.is_in_state(libc::SSTOP))
}

/// A path at which a process's executable can be read. There is none once its file has been deleted.
pub fn executable_of(pid: u32) -> Option<PathBuf> {
    let mut path = [0; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer goes with its true size.
    let length = unsafe { libc::proc_pidpath(pid as i32, path.as_mut_ptr().cast(), path.len() as u32) };
    (length > 0).then(|| OsStr::from_bytes(&path[..length as usize]).into())
}

/// The arguments and the environment. The kernel gives their count, the executable's path, NULs, and then both lists.
fn strings(pid: u32) -> Option<(Vec<Bytes>, Vec<Bytes>)> {
    let mut buffer: Vec<u8> = vec![0; system_number(c"kern.argmax")? as usize];
    let found = sysctl::read(&mut [libc::CTL_KERN, libc::KERN_PROCARGS2, pid as i32], &mut buffer).ok()?;
    let (count, rest) = found.split_first_chunk()?;
    let mut words = rest.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    let arguments = words.by_ref().take(u32::from_le_bytes(*count) as usize).map(|word| Bytes(word.into())).collect();
    Some((arguments, words.take_while(|word| !word.is_empty()).map(|word| Bytes(word.into())).collect()))
}

/// A process's arguments; none if it has ended.
pub fn arguments(pid: u32) -> Vec<Bytes> {
    strings(pid).unwrap_or_default().0
}

/// The variables that a process began with, each as `NAME=value`. The system hides those of its own programs.
pub fn environment(pid: u32) -> Vec<Bytes> {
    strings(pid).unwrap_or_default().1
}
