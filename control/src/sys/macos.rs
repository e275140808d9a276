//! macOS: libproc and kqueue.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ptykeep_shared::sys::{Event, ProcessInfo, Queue, process_struct, system_number};

/// The longest line that a terminal in canonical mode passes on, without its newline.
pub const CANONICAL_LINE: usize = 1023;
/// Of a process's children or descriptors.
const MOST_LISTED: usize = 4096;

/// Gives freed memory back to the system.
pub fn release_memory() {
    // SAFETY: this is its declaration in <malloc/malloc.h>.
    unsafe extern "C" {
        fn malloc_zone_pressure_relief(zone: *mut libc::malloc_zone_t, goal: usize) -> usize;
    }
    // SAFETY: no zone means all of them, and no goal as much as can be.
    unsafe { malloc_zone_pressure_relief(std::ptr::null_mut(), 0) };
}

/// The path at which this executable was started. An update may have put another there since.
pub fn own_executable() -> PathBuf {
    std::env::current_exe().unwrap_or_default()
}

/// A path that opens a file again for as long as it is open here.
pub fn path_of(file: &File) -> PathBuf {
    format!("/dev/fd/{}", file.as_raw_fd()).into()
}

/// The likeliest folder to have room when the state directory's disk is full. None is in memory.
pub fn spare_folder() -> PathBuf {
    std::env::temp_dir()
}

/// A process's directory.
pub fn directory_of(pid: u32) -> Option<PathBuf> {
    // SAFETY: the struct is plain integers.
    let info: libc::proc_vnodepathinfo = unsafe { process_struct(pid, libc::PROC_PIDVNODEPATHINFO) }?;
    path_in(&info.pvi_cdir).filter(|path| path.is_dir())
}

fn path_in(node: &libc::vnode_info_path) -> Option<PathBuf> {
    let bytes: Vec<u8> = node.vip_path.as_flattened().iter().map(|&byte| byte as u8).collect();
    Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes()).into())
}

/// A process's children.
pub fn children_of(pid: u32) -> Vec<u32> {
    let mut children: Vec<u32> = vec![0; MOST_LISTED];
    // SAFETY: the buffer goes with its true size in bytes.
    unsafe { libc::proc_listchildpids(pid as i32, children.as_mut_ptr().cast(), size_of_val(&children[..]) as i32) };
    children.retain(|&child| child != 0);
    children
}

/// The paths of the files that a process has open.
pub fn open_files(pid: u32) -> Vec<PathBuf> {
    /// `struct vnode_fdinfowithpath` of <sys/proc_info.h>, which the libc crate lacks.
    #[repr(C)]
    struct OpenFile {
        /// `struct proc_fileinfo`.
        _file: [u64; 3],
        node: libc::vnode_info_path,
    }
    const PROC_PIDFDVNODEPATHINFO: i32 = 2;
    let mut all: Vec<libc::proc_fdinfo> = vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; MOST_LISTED];
    let size = size_of_val(&all[..]) as i32;
    // SAFETY: the buffer goes with its true size in bytes.
    let filled = unsafe { libc::proc_pidinfo(pid as i32, libc::PROC_PIDLISTFDS, 0, all.as_mut_ptr().cast(), size) };
    all.truncate(usize::try_from(filled).unwrap_or(0) / size_of::<libc::proc_fdinfo>());
    let path = |descriptor: &libc::proc_fdinfo| {
        let size = size_of::<OpenFile>() as i32;
        // SAFETY: the struct is plain integers, and goes with its true size.
        let (filled, file) = unsafe {
            let mut file: OpenFile = std::mem::zeroed();
            let buffer = (&raw mut file).cast();
            (libc::proc_pidfdinfo(pid as i32, descriptor.proc_fd, PROC_PIDFDVNODEPATHINFO, buffer, size), file)
        };
        if filled == size { path_in(&file.node) } else { None }
    };
    all.iter().filter(|it| it.proc_fdtype == libc::PROX_FDTYPE_VNODE as u32).filter_map(path).collect()
}

/// The nanoseconds for which a process has run.
pub fn cpu_time(pid: u32) -> Option<u64> {
    static RATE: LazyLock<Option<u64>> = LazyLock::new(|| system_number(c"hw.tbfrequency"));
    // SAFETY: the struct is plain integers.
    let info: libc::proc_taskinfo = unsafe { process_struct(pid, libc::PROC_PIDTASKINFO) }?;
    let ticks = u128::from(info.pti_total_user) + u128::from(info.pti_total_system);
    (ticks * 1_000_000_000).checked_div((*RATE)?.into())?.try_into().ok()
}

/// The name of a process's program.
pub fn name_of(pid: u32) -> Option<String> {
    ProcessInfo::of(pid).map(|info| info.name)
}

/// Becomes readable when a name in a folder comes or goes.
pub struct FolderWatcher {
    changes: Queue,
    /// The watch ends when this is closed.
    _folder: File,
}

impl FolderWatcher {
    pub fn new(folder: &Path) -> io::Result<FolderWatcher> {
        let folder = File::options().read(true).custom_flags(libc::O_EVTONLY).open(folder)?;
        let notes = libc::NOTE_WRITE | libc::NOTE_DELETE | libc::NOTE_RENAME | libc::NOTE_REVOKE;
        let changes =
            Queue::watching(folder.as_raw_fd() as usize, Event { filter: libc::EVFILT_VNODE, notes, data: 0 })?;
        Ok(FolderWatcher { changes, _folder: folder })
    }

    /// Forgets the changes so far.
    pub fn clear(&self) {
        while self.changes.take().is_some() {}
    }
}

impl AsFd for FolderWatcher {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.changes.as_fd()
    }
}

/// Where file systems are mounted. Other volumes than the system's are usually here.
pub fn mount_points() -> Vec<PathBuf> {
    std::fs::read_dir("/Volumes").into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// There is no lazy unmount.
pub fn is_directory_unmounted(_pid: u32) -> std::io::Result<bool> {
    Ok(false)
}

/// It is not read here.
pub fn private_memory_of(_pid: u32) -> Option<u64> {
    None
}

/// macOS does not tell what a process waits for.
pub fn sleeps_for_input(_pid: u32) -> bool {
    true
}
