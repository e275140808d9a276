//! The old and the new build of a drill, and which of them the daemons should be running.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::builds::{Build, fingerprint};
use crate::cli::{Daemon, Status};

/// The fingerprints of what control and the newest host run.
pub type Running = (Option<u32>, Option<u32>);

pub struct Releases {
    old: Build,
    pub(super) new: Build,
    pub(super) updater: Option<String>,
    /// Whether the last change was an upgrade.
    pub(super) upgraded: bool,
    pub(super) expected: Running,
    /// What a rollback may bring back. An upgrade that changes nothing may or may not count as the last one.
    pub(super) previous: Vec<Running>,
    pub(super) can_roll_back: bool,
    /// How many daemons have been killed since the builds last changed.
    pub(super) crashes: usize,
    /// Fingerprints by inode and time of change, since the executables are large.
    known: Vec<((u64, i64, i64), Option<u32>)>,
}

impl Releases {
    pub fn new(old: Build, new: Build, updater: Option<String>) -> Releases {
        let (upgraded, expected, previous, can_roll_back, crashes, known) = Default::default();
        Releases { old, new, updater, upgraded, expected, previous, can_roll_back, crashes, known }
    }

    pub(super) fn fingerprint(&mut self, daemon: &Daemon) -> Option<u32> {
        let path: PathBuf = ptykeep_shared::sys::executable_of(daemon.pid?)?;
        let file = path.metadata().map(|file| (file.ino(), file.mtime(), file.mtime_nsec())).ok()?;
        if let Some((_, known)) = self.known.iter().find(|(known, _)| *known == file) {
            return *known;
        }
        fingerprint(&path).inspect(|&found| self.known.push((file, Some(found))))
    }

    pub(super) fn build_of(&mut self, control: &Daemon) -> Option<&Build> {
        let found: Option<u32> = self.fingerprint(control);
        [&self.new, &self.old].into_iter().find(|build| build.control.is(found, control.version.as_deref()))
    }

    pub(super) fn all_have_standbys(&self) -> bool {
        self.old.has_standby && self.new.has_standby
    }

    /// Whether control is of a release that knows of them.
    pub(super) fn control_has_standbys(&mut self, status: &Status) -> bool {
        status.control.as_ref().and_then(|control| self.build_of(control)).is_some_and(|build| build.has_standby)
    }

    pub(super) fn running(&self) -> &Build {
        if self.upgraded { &self.new } else { &self.old }
    }
}
