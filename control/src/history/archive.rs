//! The folders of all histories: where they are, and how they go.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use ptykeep_migration::version::Tag;
use ptykeep_migration::{checkpoint, journal};
use ptykeep_shared::ids::Incarnation;

/// What all histories of an installation have in common.
pub struct Archive {
    /// The installation's directory.
    pub root: PathBuf,
    pub history_size: usize,
    pub scrollback_lines: usize,
}

/// Why a history's folder must be left as it is, if a later release has written any file in it.
pub(super) fn refusal(folder: &Path) -> Option<String> {
    fs::read_dir(folder).ok()?.flatten().find_map(|entry| {
        let (path, mut start) = (entry.path(), [0; Tag::LENGTH]);
        File::open(&path).and_then(|mut file| file.read_exact(&mut start)).ok()?;
        let newer = journal::TAG.newer(&start).or(checkpoint::TAG.newer(&start))?;
        Some(format!("{} is from a newer ptykeep, and was left as it is: {newer}. Use that release", path.display()))
    })
}

impl Archive {
    pub fn new(root: PathBuf, history_size: usize, scrollback_lines: usize) -> Archive {
        Archive { root, history_size, scrollback_lines }
    }

    pub fn folder(&self, incarnation: Incarnation) -> PathBuf {
        self.root.join("history").join(incarnation.to_string())
    }

    /// Those that have a folder.
    pub fn incarnations(&self) -> Vec<Incarnation> {
        let entries = fs::read_dir(self.root.join("history")).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    /// Why a history can be neither read nor changed.
    pub fn refusal(&self, incarnation: Incarnation) -> Option<String> {
        refusal(&self.folder(incarnation))
    }

    pub fn delete(&self, incarnation: Incarnation) {
        match self.refusal(incarnation) {
            Some(refusal) => tracing::warn!("{refusal}"),
            None => drop(fs::remove_dir_all(self.folder(incarnation))),
        }
    }
}
