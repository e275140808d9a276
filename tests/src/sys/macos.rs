//! macOS: libproc.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::path::PathBuf;

/// What [`descriptors`] calls a handle on a process.
pub const PROCESS_HANDLE: &str = "kqueue";

/// The path of the file that a process has open under a number.
fn path(pid: u32, number: i32) -> Option<String> {
    // `struct vnode_fdinfowithpath` and its flavor, which the libc crate lacks. The path is its last field.
    const PROC_PIDFDVNODEPATHINFO: c_int = 2;
    const SIZE: usize = 24 + size_of::<libc::vnode_info_path>();
    let mut info: [u8; SIZE] = [0; SIZE];
    let start = info.as_mut_ptr().cast();
    // SAFETY: the buffer goes with its true size.
    let filled: c_int =
        unsafe { libc::proc_pidfdinfo(pid as i32, number, PROC_PIDFDVNODEPATHINFO, start, SIZE as c_int) };
    let path = std::ffi::CStr::from_bytes_until_nul(&info[SIZE - libc::PATH_MAX as usize..]).ok()?;
    (filled as usize == SIZE).then(|| path.to_string_lossy().into_owned())
}

/// What a process has open, in the order of the numbers: a file's path, or a word such as `socket:`.
pub fn descriptors(pid: u32) -> Vec<String> {
    // SAFETY: the buffer goes with its true size in bytes. Without one, the call says how many it would fill.
    let list = |start: *mut libc::proc_fdinfo, size: usize| unsafe {
        libc::proc_pidinfo(pid as i32, libc::PROC_PIDLISTFDS, 0, start.cast(), size as c_int).max(0) as usize
            / size_of::<libc::proc_fdinfo>()
    };
    let mut open: Vec<libc::proc_fdinfo> =
        vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; list(std::ptr::null_mut(), 0)];
    let count: usize = list(open.as_mut_ptr(), size_of_val(&open[..]));
    let describe = |info: &libc::proc_fdinfo| match info.proc_fdtype as c_int {
        libc::PROX_FDTYPE_SOCKET => "socket:".to_owned(),
        libc::PROX_FDTYPE_KQUEUE => PROCESS_HANDLE.to_owned(),
        _ => path(pid, info.proc_fd).unwrap_or_else(|| "a file without a name".to_owned()),
    };
    open.iter().take(count).map(describe).collect()
}

/// No path leads to a file that only another process has open.
pub fn memory_file_of(_pid: u32, _name: &str) -> Option<PathBuf> {
    None
}
