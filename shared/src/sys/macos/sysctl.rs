//! The kernel's values, by their numbers and by their names.

use std::ffi::{CStr, c_int};
use std::io;
use std::ptr::null_mut;

/// Gives the part of the buffer that was filled.
pub(super) fn read<'a>(path: &mut [c_int], buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let (start, mut length) = (buffer.as_mut_ptr().cast(), buffer.len());
    // SAFETY: both arrays go with their true lengths, and nothing is set.
    let result = unsafe { libc::sysctl(path.as_mut_ptr(), path.len() as u32, start, &mut length, null_mut(), 0) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(&buffer[..length.min(buffer.len())]) }
}

fn read_named(name: &CStr, buffer: &mut [u8]) -> Option<()> {
    let (start, mut length) = (buffer.as_mut_ptr().cast(), buffer.len());
    // SAFETY: the buffer goes with its true length, and nothing is set.
    (unsafe { libc::sysctlbyname(name.as_ptr(), start, &mut length, null_mut(), 0) } == 0).then_some(())
}

/// A value of four or eight bytes, such as `kern.maxfilesperproc`.
pub fn system_number(name: &CStr) -> Option<u64> {
    let mut bytes = [0; 8];
    read_named(name, &mut bytes).map(|()| u64::from_le_bytes(bytes))
}

/// A value that is text, such as `kern.osrelease`.
pub fn system_text(name: &CStr) -> Option<String> {
    let mut bytes = [0; 256];
    read_named(name, &mut bytes)?;
    Some(CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy().into_owned())
}
