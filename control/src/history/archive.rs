//! The folders of all histories: where they are, and how they go.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ptykeep_migration::version::Tag;
use ptykeep_migration::{backup, journal};
use ptykeep_shared::ids::Incarnation;

use super::Journal;
use super::quota::Quota;
use crate::config::Config;

/// In the folder of a session's earlier run. Its tag makes release 0.1.0, which would delete that folder, leave it as it is.
const EARLIER_MARK: &str = "earlier";

/// What all histories of an installation have in common.
pub struct Archive {
    /// The installation's directory.
    pub root: PathBuf,
    pub history_size: usize,
    pub scrollback_lines: usize,
    pub quota: Quota,
    /// Until this time, in milliseconds since 1970, crashes could bring release 0.1.0 back. Journals get plain copies for it.
    pub plain_copies_until: u64,
    /// Held while a backup is saved or loaded.
    pub backup: tokio::sync::Mutex<()>,
    /// While a backup is being written: the histories that are to go afterwards.
    spared: RefCell<Option<Vec<Incarnation>>>,
}

/// No history is deleted while this lives. There is one at a time.
pub struct Sparing<'a>(&'a Archive);

impl Drop for Sparing<'_> {
    fn drop(&mut self) {
        self.0.spared.take().into_iter().flatten().for_each(|incarnation| self.0.delete(incarnation));
    }
}

/// Why a history's folder must be left as it is, if a later release has written any file in it.
pub(super) fn refusal(folder: &Path) -> Option<String> {
    fs::read_dir(folder).ok()?.flatten().filter(|entry| entry.file_name() != EARLIER_MARK).find_map(|entry| {
        let (path, mut start) = (entry.path(), [0; Tag::LENGTH]);
        File::open(&path).and_then(|mut file| file.read_exact(&mut start)).ok()?;
        let newer = backup::newer_history(&start)?;
        Some(format!("{} is from a newer ptykeep, and was left as it is: {newer}. Use that release", path.display()))
    })
}

impl Archive {
    pub fn new(root: PathBuf, config: &Config) -> Archive {
        let Config { history_size, scrollback_lines, disk_size, .. } = *config;
        let quota = Quota::new(disk_size);
        Archive {
            root,
            history_size,
            scrollback_lines,
            quota,
            plain_copies_until: 0,
            backup: Default::default(),
            spared: RefCell::new(None),
        }
    }

    pub fn folder(&self, incarnation: Incarnation) -> PathBuf {
        self.root.join("history").join(incarnation.to_string())
    }

    /// Those that have a folder.
    pub fn incarnations(&self) -> Vec<Incarnation> {
        let entries = fs::read_dir(self.root.join("history")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub(super) fn keeps_plain_copies(&self) -> bool {
        self.plain_copies_until > 0 && crate::time::now().wall < self.plain_copies_until
    }

    /// Why a history can be neither read nor changed.
    pub fn refusal(&self, incarnation: Incarnation) -> Option<String> {
        refusal(&self.folder(incarnation))
    }

    /// Moves a history here from the folder `history` in `from`, and says whether it did. One that is here already, from
    /// before the store was lost, stays if it has more.
    pub fn take_in(&self, from: &Path, incarnation: Incarnation) -> io::Result<bool> {
        let (from, to) = (from.join("history").join(incarnation.to_string()), self.folder(incarnation));
        let end = |folder: &Path| Journal::open(folder, self.history_size).end();
        if !from.exists() || (to.exists() && end(&to) > end(&from)) {
            return Ok(false);
        }
        self.refusal(incarnation).map_or(Ok(()), |why| Err(io::Error::other(why)))?;
        let _ = fs::remove_dir_all(&to);
        fs::rename(from, to).map(|()| true)
    }

    /// Has an earlier run's history outlast a rollback.
    pub fn mark_earlier(&self, incarnation: Incarnation) {
        let mut tag: Tag = journal::TAG;
        tag.version = u16::MAX;
        let _ = fs::write(self.folder(incarnation).join(EARLIER_MARK), tag.bytes());
    }

    pub fn spare(&self) -> Sparing<'_> {
        self.spared.replace(Some(Vec::new()));
        Sparing(self)
    }

    pub fn delete(&self, incarnation: Incarnation) {
        match (&mut *self.spared.borrow_mut(), self.refusal(incarnation)) {
            (_, Some(refusal)) => tracing::warn!("{refusal}"),
            (Some(spared), None) => spared.push(incarnation),
            (None, None) => drop(fs::remove_dir_all(self.folder(incarnation))),
        }
    }
}
