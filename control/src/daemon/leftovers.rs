//! Removes the files that a crash has left: those of records that went in the commit just before it.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::Incarnation;

use crate::daemon::parts::Daemon;
use crate::{file, run_script, ssh_agent};

/// Whether a file that no record names may yet be wanted: by a silent host's session, or a store set aside.
fn may_lack_records(daemon: &Daemon) -> bool {
    daemon.store.failure.is_some() || daemon.store.has_damaged_copy() || daemon.state().hosts.unlisted().is_some()
}

/// Takes them out of the way at once, and leaves the slow part to another thread.
pub fn remove(daemon: &Daemon) {
    let (sessions, archive) = (&daemon.state().sessions, &daemon.terminals.archive);
    if !may_lack_records(daemon) {
        let named: HashSet<Incarnation> = sessions.all().flat_map(SessionRecord::incarnations).collect();
        for incarnation in archive.incarnations() {
            if !named.contains(&incarnation)
                && daemon.terminals.get(incarnation).is_none()
                && archive.refusal(incarnation).is_none()
            {
                let scratch: PathBuf = daemon.scratch();
                let _ = file::make_folder(daemon.dir.path(), &scratch)
                    .and_then(|()| fs::rename(archive.folder(incarnation), scratch));
            }
        }
        for id in ssh_agent::sessions(&daemon.dir).into_iter().filter(|&id| sessions.get(id).is_none()) {
            ssh_agent::remove(&daemon.dir, id);
        }
    }
    run_script::remove_leftovers(&daemon.dir);
    let entries = fs::read_dir(daemon.dir.path().join("scratch")).into_iter().flatten().flatten();
    let folders: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    if !folders.is_empty() {
        tokio::task::spawn_blocking(|| folders.into_iter().for_each(|folder| drop(fs::remove_dir_all(folder))));
    }
}
