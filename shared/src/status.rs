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

macro_rules! signals {
    ($($name:ident)*) => { &[$((libc::$name, stringify!($name))),*] };
}

const SIGNALS: &[(i32, &str)] = signals!(
    SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM
    SIGCHLD SIGCONT SIGSTOP SIGTSTP SIGTTIN SIGTTOU SIGURG SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGWINCH SIGIO SIGSYS
);

/// A signal's name, such as `SIGHUP`; `SIG34` for one that has none.
pub fn signal_name(signal: u8) -> String {
    let known = SIGNALS.iter().find(|(number, _)| *number == i32::from(signal));
    known.map_or_else(|| format!("SIG{signal}"), |(_, name)| (*name).to_owned())
}

/// The inverse of [`signal_name`].
pub fn signal_number(name: &str) -> Option<u8> {
    match SIGNALS.iter().find(|(_, known)| *known == name) {
        Some((number, _)) => u8::try_from(*number).ok(),
        None => name.strip_prefix("SIG")?.parse().ok().filter(|number| (1..=64).contains(number)),
    }
}
