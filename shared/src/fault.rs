//! Crash points and planted bugs. They exist only with the cargo feature `faults`, which the tests turn on.
//!
//! A test asks for one with a file of its name in the installation's `faults` folder.

/// The name of every crash point. With the feature `faults`, [`step!`](crate::step) does not compile with any other.
#[cfg(feature = "faults")]
pub const CRASH_POINTS: &[&str] = &[
    "adopt-offered",
    "backup-begun",
    "backup-named",
    "backup-written",
    "close-recorded",
    "control-listed",
    "control-locked",
    "control-ready",
    "exit-journaled",
    "history-before-delete",
    "host-adopt-received",
    "host-adopt-recovered",
    "host-exit-recorded",
    "host-recorded",
    "host-spawn-after-gate",
    "host-spawn-before-gate",
    "host-spawn-forked",
    "host-starting",
    "host-upgrade-after-exec",
    "host-upgrade-asked",
    "host-upgrade-before-exec",
    "host-upgrade-served",
    "import-recorded",
    "journal-appended",
    "kill-recorded",
    "load-moved",
    "load-stored",
    "load-unpacked",
    "message-allowed",
    "message-pasted",
    "migration-applied",
    "reap-recorded",
    "rebuild-old-aside",
    "rebuild-swapped",
    "rebuild-written",
    "restore-midway",
    "send-recorded",
    "send-unaddressed",
    "send-written",
    "signs-taken",
    "spawn-asked",
    "spawn-held",
    "spawn-launched",
    "spawn-recorded",
    "standby-starting",
    "store-before-stamp",
    "store-before-switch",
    "store-copied",
    "store-switched",
    "upgrade-staged",
    "upgrade-stopped",
    "upgrade-switched",
];

/// The name of every planted bug. With the feature `faults`, [`planted!`](crate::planted) does not compile with any other.
#[cfg(feature = "faults")]
pub const PLANTED_BUGS: &[&str] = &[
    "drop-a-byte",
    "repeat-input",
    "forget-send-id",
    "timeout-is-exit",
    "wrong-status",
    "leak-on-delete",
    "standby-keeps-none",
];

/// A crash point. The process dies here if `faults/NAME` says `crash`, and stops if it says `hang`. The file is removed
/// unless it also says `always`.
#[cfg(feature = "faults")]
#[macro_export]
macro_rules! step {
    ($name:literal) => {{
        const _: () = assert!(
            $crate::fault::is_listed($name, $crate::fault::CRASH_POINTS),
            concat!("add ", $name, " to CRASH_POINTS in shared/src/fault.rs")
        );
        $crate::fault::step($name)
    }};
}

/// A crash point, which does nothing in this build.
#[cfg(not(feature = "faults"))]
#[macro_export]
macro_rules! step {
    ($name:literal) => {
        ()
    };
}

/// Whether the process was started with the bug `faults/NAME` planted, to show that the drill catches it.
#[cfg(feature = "faults")]
#[macro_export]
macro_rules! planted {
    ($name:literal) => {{
        const _: () = assert!(
            $crate::fault::is_listed($name, $crate::fault::PLANTED_BUGS),
            concat!("add ", $name, " to PLANTED_BUGS in shared/src/fault.rs")
        );
        static PLANTED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| $crate::fault::planted($name));
        *PLANTED
    }};
}

/// A planted bug, which this build does not have.
#[cfg(not(feature = "faults"))]
#[macro_export]
macro_rules! planted {
    ($name:literal) => {
        false
    };
}

/// `names.contains(&name)`, in a form that the compiler can evaluate.
#[cfg(feature = "faults")]
#[doc(hidden)]
pub const fn is_listed(name: &str, mut names: &[&str]) -> bool {
    while let [first, rest @ ..] = names {
        if is_equal(first.as_bytes(), name.as_bytes()) {
            return true;
        }
        names = rest;
    }
    false
}

#[cfg(feature = "faults")]
const fn is_equal(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([], []) => true,
        ([one, left @ ..], [other, right @ ..]) => *one == *other && is_equal(left, right),
        _ => false,
    }
}

#[cfg(feature = "faults")]
fn file(name: &str) -> Option<std::path::PathBuf> {
    Some(std::path::Path::new(&std::env::var_os("PTYKEEP_DIR")?).join("faults").join(name))
}

#[cfg(feature = "faults")]
#[doc(hidden)]
pub fn step(name: &str) {
    let Some(path) = file(name) else { return };
    let Ok(order) = std::fs::read_to_string(&path) else { return };
    if !order.contains("always") && std::fs::remove_file(&path).is_err() {
        return;
    }
    // To this very thread, which would otherwise run on until another had taken the signal.
    crate::sys::raise(if order.contains("hang") { libc::SIGSTOP } else { libc::SIGKILL });
}

#[cfg(feature = "faults")]
#[doc(hidden)]
pub fn planted(name: &str) -> bool {
    file(name).is_some_and(|path| path.exists())
}

/// Makes a copy of a test build stand for another release. A test appends it as a line: `stamped-release 5.0.0 1`.
#[cfg(feature = "faults")]
pub struct Stamp {
    /// In place of the package's.
    pub version: String,
    /// How many of the rehearsal's migrations that release has.
    pub migrations: usize,
}

/// The stamp on this executable.
#[cfg(feature = "faults")]
pub fn stamp() -> Option<&'static Stamp> {
    use std::io::{Read, Seek, SeekFrom};

    static STAMP: std::sync::LazyLock<Option<Stamp>> = std::sync::LazyLock::new(|| {
        let (mut executable, mut end): (_, [u8; 64]) = (std::fs::File::open("/proc/self/exe").ok()?, [0; 64]);
        executable.seek(SeekFrom::End(-64)).and_then(|_| executable.read_exact(&mut end)).ok()?;
        let end = String::from_utf8_lossy(&end);
        let (version, migrations) = end.rsplit_once("stamped-release ")?.1.trim_end().split_once(' ')?;
        Some(Stamp { version: version.to_owned(), migrations: migrations.parse().ok()? })
    });
    STAMP.as_ref()
}
