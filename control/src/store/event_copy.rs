//! A second copy of the event log, which the backup leaves out. A SIGKILL can leave sled unable to open its own files.
//!
//! Events are appended before they are committed, with no fsync. A failure costs only this copy.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use ptykeep_migration::store::{Contents, EVENTS};

use crate::file::{self, Durability};

/// The file may be this much larger than twice the events that are kept.
const SLACK: u64 = 64 << 10;

fn path(folder: &Path) -> PathBuf {
    folder.join("events")
}

/// Says whether that has worked.
pub fn rewrite(folder: &Path, contents: &Contents) -> bool {
    file::replace(&path(folder), &contents.to_event_lines(contents.records().keys()), Durability::Cached).is_ok()
}

/// Adds the events among the `changed` keys. All those that are kept take `size` bytes. A file that has grown too large is written
/// anew, and so is one that lacks the event before them, as after a failed write or a rollback.
pub fn append(folder: &Path, contents: &Contents, changed: &[String], size: usize) -> io::Result<()> {
    let is_event = |key: &&String| key.starts_with(EVENTS) && contents.records().contains_key(*key);
    let Some(first) = changed.iter().filter(is_event).min() else { return Ok(()) };
    let before = contents.records().range::<String, _>(..first).next_back().map(|(key, _)| key);
    let mut file: File = OpenOptions::new().read(true).append(true).create(true).mode(0o600).open(path(folder))?;
    let length: u64 = file.metadata()?.len();
    if length > 2 * size as u64 + SLACK || !ends_with(&file, length, &contents.to_event_lines(before.into_iter())) {
        if rewrite(folder, contents) {
            return Ok(());
        }
        // Without room for all events, the copy begins again with these.
        file.set_len(0)?;
    }
    file.write_all(&contents.to_event_lines(changed.iter()))
}

fn ends_with(file: &File, length: u64, line: &[u8]) -> bool {
    let mut found: Vec<u8> = vec![0; line.len()];
    file.read_exact_at(&mut found, length.saturating_sub(line.len() as u64)).is_ok() && found == line
}

/// After damage, once `contents` has its last `seq`.
pub fn restore(folder: &Path, contents: &mut Contents) {
    contents.apply_event_lines(&fs::read(path(folder)).unwrap_or_default());
}
