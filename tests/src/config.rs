//! The `config.toml` of the drill's installation.

use std::time::Duration;
use std::{fs, io};

use crate::rig::Installation;

/// A ring much smaller than a flood's lead, so that it wraps, fills and pushes back all the time.
const RING_SIZE: &str = "256KiB";
/// The size of each session's history, unless a scenario has another.
pub const HISTORY_SIZE: u64 = 4 << 20;
/// How long a closed session stays after [`shorten_window`]: the undo window and the grace together.
pub const WINDOW: Duration = Duration::from_secs(6);

/// Writes the file anew.
pub fn write(installation: &Installation, history_size: u64, scrollback_lines: Option<usize>) -> io::Result<()> {
    let lines: String = scrollback_lines.map_or(String::new(), |lines| format!("scrollback_lines = {lines}\n"));
    installation.configure(&format!("ring_size = \"{RING_SIZE}\"\nhistory_size = \"{history_size}B\"\n{lines}"))
}

pub fn append(installation: &Installation, text: &str) -> io::Result<()> {
    installation.configure(&(fs::read_to_string(installation.dir.join("config.toml"))? + text))
}

/// Has closed sessions reaped after [`WINDOW`].
pub fn shorten_window(installation: &Installation) -> io::Result<()> {
    append(installation, &format!("undo_window = \"{}s\"\nreap_grace = \"1s\"\n", WINDOW.as_secs() - 1))
}
