//! Removes the files that a crash has left: those of records that went in the commit just before it.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{ClientId, Incarnation};

use super::{Daemon, ssh};
use crate::file;

impl Daemon {
    /// A new name for a folder that the next control removes.
    pub(super) fn scratch(&self) -> PathBuf {
        self.dir.path().join("scratch").join(ClientId::random().to_string())
    }

    /// Whether a file that no record names may yet be wanted: by a silent host's session, or a store set aside.
    fn may_lack_records(&self) -> bool {
        self.store.failure.is_some() || self.store.has_damaged_copy() || self.core.hosts().iter().any(|it| it.unlisted)
    }

    /// Takes them out of the way at once, and leaves the slow part to another thread.
    pub(super) fn remove_leftovers(&self) {
        if !self.may_lack_records() {
            let named: HashSet<Incarnation> = self.core.sessions().flat_map(SessionRecord::incarnations).collect();
            let mut left = self.archive.incarnations();
            left.retain(|it| !named.contains(it) && !self.terminals.contains_key(it));
            for incarnation in left.into_iter().filter(|&it| self.archive.refusal(it).is_none()) {
                let scratch = self.scratch();
                let _ = file::make_folder(self.dir.path(), &scratch)
                    .and_then(|()| fs::rename(self.archive.folder(incarnation), scratch));
            }
            let unknown = ssh::sessions(&self.dir).into_iter().filter(|&id| self.core.session(id).is_none());
            unknown.for_each(|id| ssh::remove(&self.dir, id));
        }
        let entries = fs::read_dir(self.dir.path().join("scratch")).into_iter().flatten().flatten();
        let folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        if !folders.is_empty() {
            tokio::task::spawn_blocking(|| folders.into_iter().for_each(|folder| drop(fs::remove_dir_all(folder))));
        }
    }
}
