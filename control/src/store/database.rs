//! All that touches sled.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ptykeep_migration::store::{Contents, MANIFEST_KEY, Unusable, seal};
use ptykeep_shared::step;

use rustix::fs::StatVfs;

use crate::file::temporary_path;

/// A killed process can hold sled's lock for a moment after it has lost ours.
const DATABASE_LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// sled puts a value of more than this in a file of its own.
const LARGE_WRITE: usize = 16 << 10;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// An open database.
pub struct Database {
    path: PathBuf,
    /// There is none after a write has failed, since sled then fails for good.
    sled: Option<sled::Db>,
}

impl Database {
    /// Writes these keys as `contents` has them, and its manifest, in one step.
    pub fn write<'a>(&mut self, contents: &Contents, keys: impl Iterator<Item = &'a String>) -> io::Result<()> {
        let (mut batch, mut size): (sled::Batch, usize) = Default::default();
        for key in keys {
            match contents.records().get(key) {
                Some(json) => {
                    size += json.len();
                    batch.insert(key.as_bytes(), seal(key, json));
                }
                None => batch.remove(key.as_bytes()),
            }
        }
        batch.insert(MANIFEST_KEY, seal(MANIFEST_KEY, &contents.manifest.to_json()));
        let is_short = |disk: StatVfs| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < size as u64;
        if size > LARGE_WRITE && rustix::fs::statvfs(&self.path).is_ok_and(is_short) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let sled: sled::Db = self.sled.take().ok_or(io::ErrorKind::BrokenPipe)?;
        match sled.apply_batch(batch).and_then(|()| sled.flush()) {
            Ok(_) => self.sled = Some(sled),
            Err(error) => {
                close_failed(sled);
                return Err(error.into());
            }
        }
        Ok(())
    }

    /// sled frees the old versions of its pages only in the course of later operations, a few at a time. After an import they
    /// are half of control's memory, and nothing may come for hours.
    pub fn release_old_pages(&self, keys_written: usize) {
        let Some(sled) = &self.sled else { return };
        for _ in 0..4 * keys_written {
            let _ = sled.contains_key(MANIFEST_KEY);
        }
    }
}

/// sled never finishes closing once it has failed to write a large value. So that is avoided, and if it happens all the
/// same, it costs a thread and not control.
fn close_failed(sled: sled::Db) {
    let (closed, is_closed) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || drop((sled, closed)));
    let _ = is_closed.recv_timeout(CLOSE_TIMEOUT);
}

fn open(path: &Path) -> io::Result<Database> {
    let config = sled::Config::new().path(path).cache_capacity(256 << 10).flush_every_ms(None).segment_size(128 << 10);
    let deadline = Instant::now() + DATABASE_LOCK_TIMEOUT;
    // sled's error for a lock that is held cannot be told from one for damage.
    while File::open(path.join("db")).is_ok_and(|file| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock))) {
        if Instant::now() > deadline {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another process has it open"));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(Database { path: path.to_owned(), sled: Some(config.open()?) })
}

/// Whether an error is the disk's refusal to take more.
pub fn is_no_room(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem)
}

/// Opens a database and checks all that is in it. The outer error is one that says nothing about its contents.
pub fn read(path: &Path) -> io::Result<Result<(Database, Contents), Unusable>> {
    let load = || -> io::Result<Result<(Database, Contents), Unusable>> {
        let database = open(path)?;
        let entries = database
            .sled
            .iter()
            .flat_map(|sled| sled.iter())
            .map(|entry| entry.map(|(key, value)| (key.to_vec(), value.to_vec())));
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

/// Removes what a rebuild of the database at `path` makes on its way.
pub fn remove_spares(path: &Path) {
    let _ = (fs::remove_dir_all(temporary_path(path)), fs::remove_dir_all(path.with_added_extension("old")));
}

/// Writes a database of these contents beside the one at `path`, which it does not touch.
pub fn write_temporary(path: &Path, contents: &Contents) -> io::Result<()> {
    remove_spares(path);
    write_new(&temporary_path(path), contents).map(drop)
}

/// Writes and syncs a database of these contents where there is none. A failure leaves nothing there.
pub fn write_new(path: &Path, contents: &Contents) -> io::Result<Database> {
    let written = open(path).and_then(|mut database| {
        database.write(contents, contents.records().keys())?;
        sync(path)?;
        Ok(database)
    });
    written.inspect_err(|_| drop(fs::remove_dir_all(path)))
}

/// Puts the database at the temporary path in the place of a database that is closed.
pub fn swap(path: &Path) -> io::Result<Database> {
    step!("rebuild-written");
    // One of the two is whole at any moment.
    fs::rename(path, path.with_added_extension("old"))?;
    step!("rebuild-old-aside");
    fs::rename(temporary_path(path), path)?;
    step!("rebuild-swapped");
    remove_spares(path);
    open(path)
}

/// Replaces whatever is at `path` with a database of these contents, once that has been written whole.
pub fn rebuild(path: &Path, contents: &Contents) -> io::Result<Database> {
    if path.exists() {
        return write_temporary(path, contents).and_then(|()| swap(path));
    }
    let mut database = open(path)?;
    database.write(contents, contents.records().keys())?;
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
