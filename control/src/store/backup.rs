//! The store's second copy: `store.backup`, and a log of what has changed since that was written.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ptykeep_migration::store::{Contents, EVENTS, Unusable};

use crate::file::{self, Durability};

/// A backup up to this size is always written whole.
const SMALL: usize = 64 << 10;

pub fn path(root: &Path) -> PathBuf {
    root.join("store.backup")
}

pub fn log_path(root: &Path) -> PathBuf {
    root.join("store.backup.log")
}

/// The backup with its log, if there is one.
pub fn read(root: &Path) -> Option<Result<Contents, Unusable>> {
    let (whole, log) = (fs::read(path(root)).ok()?, fs::read(log_path(root)).unwrap_or_default());
    Some(Contents::from_backup(&whole).map(|mut contents| {
        contents.apply_backup_changes(&log);
        contents
    }))
}

/// The size and time of each of the two files. They show that somebody has deleted or changed one.
type Fingerprint = [Option<(u64, i64, i64)>; 2];

fn fingerprint(root: &Path) -> Fingerprint {
    [path(root), log_path(root)].map(|path| path.metadata().ok().map(|it| (it.size(), it.mtime(), it.mtime_nsec())))
}

/// What the files lack. The log is added to only while both are known to be as this control left them.
#[derive(Default)]
pub struct Backup {
    changed: BTreeSet<String>,
    /// How many commits the files have.
    commits: u64,
    whole_size: usize,
    log_size: usize,
    /// As the last write has left them, unless that failed.
    written: Arc<Mutex<Option<Fingerprint>>>,
}

/// One write, for another thread to make.
pub struct BackupWrite {
    root: PathBuf,
    bytes: Vec<u8>,
    is_whole: bool,
    written: Arc<Mutex<Option<Fingerprint>>>,
}

impl Backup {
    pub fn note_change(&mut self, key: &str) {
        if !key.starts_with(EVENTS) {
            self.changed.insert(key.to_owned());
        }
    }

    /// Has the next write replace both files.
    pub fn start_afresh(&mut self) {
        self.whole_size = 0;
    }

    /// The log grows to the size of the whole, so that all writes together are at most twice the changes.
    pub fn begin_write(&mut self, root: &Path, contents: &Contents) -> BackupWrite {
        let is_intact: bool = self.written.lock().is_ok_and(|mut written| written.take() == Some(fingerprint(root)));
        let is_whole: bool = !is_intact || self.whole_size <= SMALL || self.log_size > self.whole_size;
        let bytes: Vec<u8>;
        if is_whole {
            bytes = contents.to_backup();
            (self.whole_size, self.log_size) = (bytes.len(), 0);
        } else {
            bytes = contents.to_backup_change(self.commits, self.changed.iter());
            self.log_size += bytes.len();
        }
        self.changed.clear();
        self.commits = contents.manifest.commits;
        BackupWrite { root: root.to_owned(), bytes, is_whole, written: Arc::clone(&self.written) }
    }
}

impl BackupWrite {
    pub fn run(self) -> io::Result<()> {
        if self.is_whole {
            file::replace(&path(&self.root), &self.bytes, Durability::Synced)?;
            let _ = fs::remove_file(log_path(&self.root));
        } else {
            let mut log = OpenOptions::new().append(true).create(true).mode(0o600).open(log_path(&self.root))?;
            log.write_all(&self.bytes)?;
            log.sync_data()?;
        }
        if let Ok(mut written) = self.written.lock() {
            *written = Some(fingerprint(&self.root));
        }
        Ok(())
    }
}
