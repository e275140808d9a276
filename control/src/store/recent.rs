//! The commits that the backup lacks. A SIGKILL can leave sled unable to open its own files, and that must lose no record.
//!
//! They are appended to `recent`, with no fsync. While the backup is being written, those that it will have are in `recent.old`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ptykeep_migration::store::{Contents, EVENTS};

fn paths(folder: &Path) -> [PathBuf; 2] {
    ["recent.old", "recent"].map(|name| folder.join(name))
}

pub fn exists(folder: &Path) -> bool {
    paths(folder).iter().any(|path| path.exists())
}

/// For the commit that has just been stored. A failure costs only this second copy.
pub fn append(folder: &Path, contents: &Contents, changed: &[String]) {
    let records = changed.iter().filter(|key| !key.starts_with(EVENTS));
    let line: Vec<u8> = contents.to_backup_change(contents.manifest.commits - 1, records);
    let [_, path] = paths(folder);
    let _ =
        OpenOptions::new().append(true).create(true).mode(0o600).open(path).and_then(|mut file| file.write_all(&line));
}

/// Before the backup is written. Gives the file to delete afterwards.
pub fn set_aside(folder: &Path) -> PathBuf {
    let [old, new] = paths(folder);
    match OpenOptions::new().append(true).open(&old) {
        // The last backup has failed, or its control was killed.
        Ok(mut file) => {
            drop(fs::read(&new).and_then(|lines| file.write_all(&lines)).and_then(|()| fs::remove_file(new)))
        }
        Err(_) => drop(fs::rename(new, &old)),
    }
    old
}

pub fn apply(folder: &Path, contents: &mut Contents) {
    for path in paths(folder) {
        contents.apply_later_changes(&fs::read(path).unwrap_or_default());
    }
}
