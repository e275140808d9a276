//! Takes what has been deleted out of the database's files. sled keeps old values there for as long as it likes, so the
//! only way is to write a new database.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};

use ptykeep_migration::record::{PendingRecord, Record, SessionRecord};
use ptykeep_migration::store::Contents;
use serde_json::Value;

use super::database::{self, Database};
use crate::file::temporary_path;

/// This file in the store's folder says that the database has no residue. So a crash forgets no scrub.
pub const MARK: &str = "scrubbed";

/// Whether a change drops what a user would not want left behind: a session, its variables, or queued input.
fn drops_private_data(key: &str, old: &[u8], new: Option<&[u8]>) -> bool {
    let env = |json: &[u8]| serde_json::from_slice(json).map(|mut it: Value| it["run"]["env"].take()).ok();
    match (key.split_once('/').map(|(table, _)| table), new) {
        (Some(SessionRecord::TABLE | PendingRecord::TABLE), None) => true,
        (Some(SessionRecord::TABLE), Some(new)) => {
            memchr::memmem::find(old, br#""env":"#).is_some() && env(old) != env(new)
        }
        _ => false,
    }
}

/// Whether the database in a folder has residue, and the scrub that is under way.
pub struct Residue {
    folder: PathBuf,
    is_there: bool,
    /// The new database once it is written, and the keys that have changed since it was begun.
    scrub: Option<(Receiver<Database>, BTreeSet<String>)>,
}

/// The slow part, for another thread to do.
pub struct Scrub {
    path: PathBuf,
    contents: Contents,
    done: Sender<Database>,
}

impl Scrub {
    pub fn run(self) {
        let _ = fs::remove_dir_all(&self.path);
        match database::write_new(&self.path, &self.contents) {
            Ok(database) => drop(self.done.send(database)),
            Err(error) => tracing::warn!("cannot take deleted records out of the store's files: {error}"),
        }
    }
}

fn new_database(folder: &Path) -> PathBuf {
    folder.join("db.scrubbed")
}

impl Residue {
    pub fn of(folder: PathBuf) -> Residue {
        let _ = fs::remove_dir_all(new_database(&folder));
        Residue { is_there: !folder.join(MARK).exists(), folder, scrub: None }
    }

    pub fn is_there(&self) -> bool {
        self.is_there
    }

    pub fn is_scrubbing(&self) -> bool {
        self.scrub.is_some()
    }

    /// Comes before the change is written.
    pub fn note_change(&mut self, key: &str, old: Option<&[u8]>, new: Option<&[u8]>) {
        if let Some((_, changed)) = &mut self.scrub {
            changed.insert(key.to_owned());
        }
        if !self.is_there && old.is_some_and(|old| drops_private_data(key, old, new)) {
            self.is_there = true;
            let _ = fs::remove_file(self.folder.join(MARK));
        }
    }

    pub fn begin_scrub(&mut self, contents: &Contents) -> Scrub {
        let (done, database) = mpsc::channel();
        (self.is_there, self.scrub) = (false, Some((database, BTreeSet::new())));
        Scrub { path: new_database(&self.folder), contents: contents.clone(), done }
    }

    /// Brings the new database up to date, and moves it to the temporary path of the one in use. Gives whether that
    /// has worked.
    pub fn finish_scrub(&mut self, contents: &Contents) -> bool {
        let Some((database, changed)) = self.scrub.take() else { return false };
        let (path, in_use) = (new_database(&self.folder), self.folder.join("db"));
        let is_written: bool = database.try_recv().is_ok_and(|mut new| new.write(contents, changed.iter()).is_ok());
        database::remove_spares(&in_use);
        let is_ready: bool = is_written && fs::rename(&path, temporary_path(&in_use)).is_ok();
        if !is_ready {
            self.is_there = true;
            let _ = fs::remove_dir_all(path);
        }
        is_ready
    }

    pub fn abandon_scrub(&mut self) {
        self.is_there |= self.scrub.take().is_some();
    }

    /// A new database has taken the place of the old. It has residue only if something was deleted while it was written.
    pub fn handle_replaced(&mut self) {
        if !self.is_there {
            let _ = fs::write(self.folder.join(MARK), "");
        }
    }

    /// A database has been written in one go, from the contents as they are.
    pub fn handle_rebuilt(&mut self) {
        if self.scrub.is_none() {
            self.is_there = false;
            self.handle_replaced();
        }
    }
}
