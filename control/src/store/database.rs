//! All that touches sled.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use ptykeep_migration::store::{Contents, MANIFEST_KEY, Unusable, seal};
use ptykeep_shared::step;

use crate::file::draft_of;

/// A killed process can hold sled's lock for a moment after it has lost ours.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

fn open(path: &Path) -> io::Result<sled::Db> {
    let config = sled::Config::new().path(path).cache_capacity(256 << 10).flush_every_ms(None).segment_size(128 << 10);
    let deadline = Instant::now() + LOCK_PATIENCE;
    loop {
        match config.open() {
            Err(sled::Error::Io(error)) if error.to_string().contains("could not acquire lock") => {
                if Instant::now() > deadline {
                    return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another process has it open"));
                }
                std::thread::sleep(Duration::from_millis(2));
            }
            opened => return Ok(opened?),
        }
    }
}

/// Whether an error is the disk's refusal to take more.
pub fn is_no_room(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem)
}

/// Opens a database and checks all that is in it. The outer error is one that says nothing about its contents.
pub fn read(path: &Path) -> io::Result<Result<(sled::Db, Contents), Unusable>> {
    let load = || -> io::Result<Result<(sled::Db, Contents), Unusable>> {
        let database = open(path)?;
        let entries = database.iter().map(|entry| entry.map(|(key, value)| (key.to_vec(), value.to_vec())));
        let entries: Vec<(Vec<u8>, Vec<u8>)> = entries.collect::<sled::Result<_>>()?;
        Ok(Contents::from_sealed(entries).map(|contents| (database, contents)))
    };
    match std::panic::catch_unwind(load) {
        Ok(Err(error)) if error.kind() == io::ErrorKind::ResourceBusy || is_no_room(&error) => Err(error),
        Ok(Err(error)) => Ok(Err(Unusable::Damaged(error.to_string()))),
        Ok(loaded) => loaded,
        Err(_) => Ok(Err(Unusable::Damaged("the database cannot be opened".to_owned()))),
    }
}

/// What [`check`] has found.
#[derive(serde::Serialize, serde::Deserialize)]
pub enum Verdict {
    Sound {
        commits: u64,
    },
    Damaged(String),
    /// For a reason that says nothing about its contents.
    Unread(String),
}

/// Reads a database in a process of its own, which damage may abort or hang.
pub fn check(path: &Path) -> Verdict {
    crate::sys::die_after(10);
    match read(path) {
        Ok(Ok((_, contents))) => Verdict::Sound { commits: contents.manifest.commits },
        Ok(Err(Unusable::Damaged(why))) => Verdict::Damaged(why),
        Ok(Err(other)) => Verdict::Unread(other.to_string()),
        Err(error) => Verdict::Unread(error.to_string()),
    }
}

/// Writes these keys as `contents` has them, and its manifest, in one step.
pub fn write<'a>(database: &sled::Db, contents: &Contents, keys: impl Iterator<Item = &'a String>) -> io::Result<()> {
    let mut batch = sled::Batch::default();
    for key in keys {
        match contents.records().get(key) {
            Some(json) => batch.insert(key.as_bytes(), seal(key, json)),
            None => batch.remove(key.as_bytes()),
        }
    }
    batch.insert(MANIFEST_KEY, seal(MANIFEST_KEY, &contents.manifest.to_json()));
    database.apply_batch(batch)?;
    database.flush()?;
    Ok(())
}

/// sled frees the old versions of its pages only in the course of later operations, a few at a time. After an import they are
/// half of control's memory, and nothing may come for hours.
pub fn release_old_pages(database: &sled::Db, keys_written: usize) {
    for _ in 0..4 * keys_written {
        let _ = database.contains_key(MANIFEST_KEY);
    }
}

/// Removes what a rebuild of the database at `path` makes on its way.
pub fn remove_spares(path: &Path) {
    let _ = (fs::remove_dir_all(draft_of(path)), fs::remove_dir_all(path.with_added_extension("old")));
}

/// Writes a database of these contents beside the one at `path`, which it does not touch.
pub fn write_draft(path: &Path, contents: &Contents) -> io::Result<()> {
    let draft = draft_of(path);
    remove_spares(path);
    let written = open(&draft).and_then(|database| write(&database, contents, contents.records().keys()));
    written.and_then(|()| sync(&draft)).inspect_err(|_| remove_spares(path))
}

/// Puts that draft in the place of a database that is closed.
pub fn swap(path: &Path) -> io::Result<sled::Db> {
    step!("rebuild-written");
    // One of the two is whole at any moment.
    fs::rename(path, path.with_added_extension("old"))?;
    step!("rebuild-old-aside");
    fs::rename(draft_of(path), path)?;
    step!("rebuild-swapped");
    remove_spares(path);
    open(path)
}

/// Replaces whatever is at `path` with a database of these contents, once that has been written whole.
pub fn rebuild(path: &Path, contents: &Contents) -> io::Result<sled::Db> {
    if path.exists() {
        return write_draft(path, contents).and_then(|()| swap(path));
    }
    let database = open(path)?;
    write(&database, contents, contents.records().keys())?;
    Ok(database)
}

/// sled's own flush does not wait for the disk.
pub fn sync(path: &Path) -> io::Result<()> {
    for folder in [path.join("blobs"), path.to_owned()] {
        for entry in fs::read_dir(&folder)?.flatten() {
            // sled may have removed it since.
            if let Ok(file) = File::open(entry.path()) {
                file.sync_data()?;
            }
        }
    }
    File::open(path)?.sync_all()
}
