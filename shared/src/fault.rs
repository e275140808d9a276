//! Crash points and planted bugs. They exist only with the cargo feature `faults`, which the tests turn on.
//!
//! A test asks for one with a file of its name in the installation's `faults` folder.

/// A crash point. The process dies here if `faults/NAME` says `crash`, and stops if it says `hang`. The file is removed
/// unless it also says `always`.
#[cfg(feature = "faults")]
#[macro_export]
macro_rules! step {
    ($name:literal) => {
        $crate::fault::step($name)
    };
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
