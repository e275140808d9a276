//! macOS: libproc.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::io;
use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;

/// What [`descriptors`] calls a handle on a process.
pub const PROCESS_HANDLE: &str = "kqueue";

/// A `struct vnode_fdinfowithpath`, which the libc crate lacks.
#[repr(C)]
struct OpenFile {
    _fileinfo: [u64; 3],
    vnode: libc::vnode_info_path,
}

/// The path and the allocated bytes of the file that a process has open under a number.
fn file(pid: u32, number: i32) -> Option<(String, u64)> {
    const PROC_PIDFDVNODEPATHINFO: c_int = 2;
    const SIZE: c_int = size_of::<OpenFile>() as c_int;
    // SAFETY: the struct is plain integers, and goes with its true size.
    let found: libc::vnode_info_path = unsafe {
        let mut open: OpenFile = std::mem::zeroed();
        let filled = libc::proc_pidfdinfo(pid as i32, number, PROC_PIDFDVNODEPATHINFO, (&raw mut open).cast(), SIZE);
        (filled == SIZE).then_some(open.vnode)?
    };
    let path = found.vip_path.as_flattened().iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0);
    let bytes: u64 = found.vip_vi.vi_stat.vst_blocks as u64 * 512;
    Some((String::from_utf8_lossy(&path.collect::<Vec<u8>>()).into_owned(), bytes))
}

fn table(pid: u32) -> Vec<libc::proc_fdinfo> {
    let list = |start: *mut libc::proc_fdinfo, size: usize| -> usize {
        // SAFETY: the buffer goes with its true size in bytes. Without one, the call says how many it would fill.
        let filled = unsafe { libc::proc_pidinfo(pid as i32, libc::PROC_PIDLISTFDS, 0, start.cast(), size as c_int) };
        filled.max(0) as usize / size_of::<libc::proc_fdinfo>()
    };
    let mut open: Vec<libc::proc_fdinfo> =
        vec![libc::proc_fdinfo { proc_fd: 0, proc_fdtype: 0 }; list(std::ptr::null_mut(), 0)];
    let count: usize = list(open.as_mut_ptr(), size_of_val(&open[..]));
    open.truncate(count);
    open
}

/// What a process has open, in the order of the numbers: a file's path, or a word such as `socket:`.
pub fn descriptors(pid: u32) -> Vec<String> {
    let describe = |info: &libc::proc_fdinfo| match info.proc_fdtype as c_int {
        libc::PROX_FDTYPE_SOCKET => "socket:".to_owned(),
        libc::PROX_FDTYPE_KQUEUE => PROCESS_HANDLE.to_owned(),
        _ => file(pid, info.proc_fd).unwrap_or_default().0,
    };
    table(pid).iter().map(describe).collect()
}

/// No path leads to a file that only another process has open.
pub fn memory_file_of(_pid: u32, _name: &str) -> Option<PathBuf> {
    None
}

/// What is a process's own, compressed or not: neither its executable nor the rings.
pub fn memory(pid: u32) -> Option<u64> {
    // SAFETY: the struct is plain integers, and is the one for that flavor.
    unsafe {
        let mut usage: libc::rusage_info_v0 = std::mem::zeroed();
        let result: c_int = libc::proc_pid_rusage(pid as i32, libc::RUSAGE_INFO_V0, (&raw mut usage).cast());
        (result == 0).then_some(usage.ri_phys_footprint)
    }
}

/// The bytes that the rings take which a process has open.
pub fn ring_bytes(pid: u32) -> u64 {
    let files = table(pid).into_iter().filter_map(|info| file(pid, info.proc_fd));
    files.filter(|(path, _)| path.contains("ptykeep-ring")).map(|(_, bytes)| bytes).sum()
}

/// Always fails, so that the caller polls instead. Only the benchmark needs the exact time, and it needs Linux.
pub fn await_exit(_child: &Child, _timeout: Duration) -> io::Result<bool> {
    Err(io::ErrorKind::Unsupported.into())
}
