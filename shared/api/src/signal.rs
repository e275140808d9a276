//! The names of signals.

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
