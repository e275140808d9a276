//! How a program ended.

/// The exit status of a session's leader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It exited with this code.
    Code(u8),
    /// This signal ended it.
    Signal(u8),
    /// It has ended, and the system no longer says how. A code is never invented.
    Unknown,
}

impl Status {
    /// Reads a status as `wait` gives it.
    pub fn from_wait(raw: i32) -> Status {
        if libc::WIFEXITED(raw) {
            Status::Code(libc::WEXITSTATUS(raw) as u8)
        } else {
            Status::Signal(libc::WTERMSIG(raw) as u8)
        }
    }

    /// The form in the ring and on the wire: the kind in the high byte, and zero for "has not ended".
    pub(crate) fn pack(status: Option<Status>) -> u16 {
        match status {
            None => 0,
            Some(Status::Code(code)) => 0x100 | u16::from(code),
            Some(Status::Signal(signal)) => 0x200 | u16::from(signal),
            Some(Status::Unknown) => 0x300,
        }
    }

    pub(crate) fn unpack(raw: u16) -> Option<Status> {
        match raw.to_be_bytes() {
            [0, _] => None,
            [1, code] => Some(Status::Code(code)),
            [2, signal] => Some(Status::Signal(signal)),
            _ => Some(Status::Unknown),
        }
    }
}
