//! A second copy of the event log, which the backup leaves out. A SIGKILL can leave sled unable to open its own files.
//!
//! Events are appended before they are committed, with no fsync. A failure costs only this copy.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ptykeep_migration::store::{Contents, EVENTS};

use crate::file::{self, Durability};

/// The file may be this much larger than twice the events that are kept.
const SLACK: u64 = 64 << 10;

fn path(folder: &Path) -> PathBuf {
    folder.join("events")
}

pub fn rewrite(folder: &Path, contents: &Contents) {
    let _ = file::replace(&path(folder), &contents.to_event_lines(contents.records().keys()), Durability::Cached);
}

/// Adds the events among the `changed` keys. All those that are kept take `size` bytes.
pub fn append(folder: &Path, contents: &Contents, changed: &[String], size: usize) {
    if !changed.iter().any(|key| key.starts_with(EVENTS)) {
        return;
    }
    let has_room = |file: &File| file.metadata().is_ok_and(|found| found.len() <= 2 * size as u64 + SLACK);
    match OpenOptions::new().append(true).open(path(folder)) {
        Ok(mut file) if has_room(&file) => drop(file.write_all(&contents.to_event_lines(changed.iter()))),
        Err(error) if error.kind() != io::ErrorKind::NotFound => {}
        _ => rewrite(folder, contents),
    }
}

/// After damage, once `contents` has its last `seq`.
pub fn restore(folder: &Path, contents: &mut Contents) {
    contents.apply_event_lines(&fs::read(path(folder)).unwrap_or_default());
}
