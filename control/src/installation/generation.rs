//! An installation's private copies of the executables.
//!
//! Each generation is a folder `bin/N` with both executables, and goes with the store in `store/N`. The link
//! `bin/current` names the one in use, so one rename switches executables and store together.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};
use serde::{Deserialize, Serialize};

use crate::file::{self, Durability};

const CONTROL: &str = "ptykeep";
const HOST: &str = "ptykeep-host";
/// After an upgrade, repeated crashes bring the previous release back for this long.
const PROBATION_MS: u64 = 10 * 60 * 1000;
/// So many failures in a row end the attempts with one executable.
pub const MAX_FAILURES: usize = 5;

/// A generation's `release.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Release {
    /// The generation that a rollback brings back.
    pub previous: Option<u64>,
    /// Set if an upgrade from a control that works made this generation: when, in milliseconds since 1970.
    pub upgraded_at: Option<u64>,
    /// For `status`: why this generation is not the one that was asked for.
    pub notice: Option<String>,
    /// `upgrade --rollback` made it, so the previous one is the later release.
    pub by_rollback: bool,
    /// The previous control reads no compressed journal.
    pub previous_needs_plain_journals: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Generation {
    root: PathBuf,
    pub number: u64,
}

fn numbers_in(folder: &Path) -> impl Iterator<Item = u64> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Whether a private copy is there, and could be run.
pub fn is_usable(executable: &Path) -> bool {
    executable.metadata().is_ok_and(|found| found.mode() & 0o100 != 0 && found.len() > 0)
}

/// Whether two paths are one file. Equal executables are, since they are linked and not copied.
pub fn same_file(one: &Path, other: &Path) -> bool {
    matches!((one.metadata(), other.metadata()), (Ok(one), Ok(other)) if (one.dev(), one.ino()) == (other.dev(), other.ino()))
}

fn same_content(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (File::open(one)?, File::open(other)?);
    let mut left = one.metadata()?.len();
    let (mut same, mut pieces) = (left == other.metadata()?.len(), (vec![0; 1 << 16], vec![0; 1 << 16]));
    while same && left > 0 {
        let length = left.min(1 << 16) as usize;
        one.read_exact(&mut pieces.0[..length])?;
        other.read_exact(&mut pieces.1[..length])?;
        (same, left) = (pieces.0[..length] == pieces.1[..length], left - length as u64);
    }
    Ok(same)
}

/// Puts a private copy of `from` at `to`; a link to `known`, if that is such a copy already.
fn place(from: &Path, to: &Path, known: Option<&Path>) -> anyhow::Result<()> {
    let copy = || -> io::Result<()> {
        if known.is_some_and(|known| same_content(from, known).unwrap_or(false) && fs::hard_link(known, to).is_ok()) {
            return Ok(());
        }
        fs::copy(from, to)?;
        fs::set_permissions(to, fs::Permissions::from_mode(0o700))?;
        File::open(to)?.sync_data()
    };
    copy().with_context(|| format!("cannot copy {}", from.display()))
}

/// The host executable that was installed with this one.
pub fn host_beside_us() -> anyhow::Result<PathBuf> {
    Ok(std::env::current_exe().context("cannot find this executable")?.with_file_name(HOST))
}

/// The executable of the daemon that holds a lock, which is still there when its file has been deleted.
fn running_executable(lock: &Path) -> Option<File> {
    let Holder::Alive(Some(pid)) = lock::holder(lock) else { return None };
    let executable = File::open(ptykeep_shared::sys::executable_of(pid)?).ok()?;
    (lock::holder(lock) == Holder::Alive(Some(pid))).then_some(executable)
}

impl Generation {
    pub fn numbered(dir: &Dir, number: u64) -> Generation {
        Generation { root: dir.path().to_owned(), number }
    }

    /// The one in use.
    pub fn current(dir: &Dir) -> Option<Generation> {
        let number = fs::read_link(dir.path().join("bin/current")).ok()?.to_str()?.parse().ok()?;
        Some(Generation::numbered(dir, number))
    }

    /// The one in use. A file that it lacks is taken from the running daemon, which may be newer than we are, or else
    /// from this executable and its host. Not for control itself, which would lose its lock by looking at it.
    pub fn current_or_install(dir: &Dir) -> anyhow::Result<Generation> {
        let recorded = Generation::current(dir);
        let number =
            recorded.as_ref().map(|current| current.number).or_else(|| numbers_in(&dir.path().join("store")).max());
        let generation = Generation::numbered(dir, number.unwrap_or(1));
        // With no store yet, they may be the first half of an installation that was given up.
        let is_wanted = |path: &Path| number.is_none() || !path.exists();
        let install = |running: Option<File>, ours: PathBuf, to: PathBuf| -> anyhow::Result<()> {
            let from = running.as_ref().map_or(ours, crate::sys::path_of);
            let temporary = file::temporary_path(&to);
            file::make_folder(dir.path(), &generation.folder())?;
            place(&from, &temporary, None).inspect_err(|_| drop(fs::remove_file(&temporary)))?;
            Ok(fs::rename(temporary, to)?)
        };
        if is_wanted(&generation.host()) {
            let running = dir.hosts().into_iter().find_map(|host| running_executable(&dir.host_lock(host)));
            let ours = host_beside_us()?;
            if running.is_none() && !ours.exists() {
                anyhow::bail!("{} is missing: both executables must be installed side by side", ours.display());
            }
            install(running, ours, generation.host())?;
        }
        if is_wanted(&generation.control()) {
            install(running_executable(&dir.control_lock()), crate::sys::own_executable(), generation.control())?;
        }
        if recorded.is_none() {
            generation.make_current()?;
        }
        Ok(generation)
    }

    /// Makes a generation that is not in use yet. Until it has been tried, `host` waits beside the current host.
    pub(super) fn stage(&self, control: &Path, host: Option<&Path>, release: &Release) -> anyhow::Result<Generation> {
        let used = numbers_in(&self.root.join("bin")).chain(numbers_in(&self.root.join("store")));
        let staged = Generation { root: self.root.clone(), number: used.fold(self.number, u64::max) + 1 };
        let fill = || -> anyhow::Result<()> {
            fs::create_dir_all(staged.folder().join("next"))?;
            place(control, &staged.control(), Some(&self.control()))?;
            place(&self.host(), &staged.host(), Some(&self.host()))?;
            host.map_or(Ok(()), |host| place(host, &staged.next_host(), Some(&self.host())))?;
            Ok(staged.set_release(release)?)
        };
        fill().inspect_err(|_| staged.remove())?;
        Ok(staged)
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.root.join("bin").join(self.number.to_string())
    }

    pub fn control(&self) -> PathBuf {
        self.folder().join(CONTROL)
    }

    pub fn store(&self) -> PathBuf {
        self.root.join("store").join(self.number.to_string())
    }

    pub fn release(&self) -> Release {
        fs::read(self.folder().join("release.json"))
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default()
    }

    pub(super) fn set_release(&self, release: &Release) -> io::Result<()> {
        file::replace(&self.folder().join("release.json"), &serde_json::to_vec(release)?, Durability::Synced)
    }

    pub fn previous(&self) -> Option<Generation> {
        let previous = Generation { root: self.root.clone(), number: self.release().previous? };
        previous.control().exists().then_some(previous)
    }

    /// The one that an upgrade is about to make current.
    pub(super) fn staged(&self) -> Option<Generation> {
        let number: u64 = numbers_in(&self.root.join("bin")).max().filter(|&number| number > self.number)?;
        Some(Generation { root: self.root.clone(), number })
    }

    /// Until when crashes could bring back a control that needs plain journals, in milliseconds since 1970. Zero if they cannot.
    pub fn plain_journals_until(&self) -> u64 {
        match self.release() {
            Release { upgraded_at: Some(at), previous_needs_plain_journals: true, .. } => {
                at.saturating_add(PROBATION_MS)
            }
            _ => 0,
        }
    }

    pub(super) fn is_on_probation(&self) -> bool {
        self.release().upgraded_at.is_some_and(|at| crate::time::now().wall.abs_diff(at) < PROBATION_MS)
    }

    /// Whether an upgrade to it stopped between control and the host.
    pub(super) fn is_unfinished(&self) -> bool {
        self.next_host().exists()
    }

    /// The executable that the host runs to start control again: after an upgrade, one that is known to run.
    pub fn reviver(&self) -> PathBuf {
        match self.previous() {
            Some(previous) if self.release().upgraded_at.is_some() => previous.control(),
            _ => self.root.join("bin/current").join(CONTROL),
        }
    }

    pub fn make_current(&self) -> io::Result<()> {
        file::relink(&self.root.join("bin/current"), Path::new(&self.number.to_string()))
    }

    fn remove(&self) {
        let _ = (fs::remove_dir_all(self.folder()), fs::remove_dir_all(self.store()));
    }

    /// Removes all but this generation and the executables of the previous one.
    pub(super) fn prune_others(&self) {
        // A power cut must not find the old store gone and the link still naming it.
        if File::open(self.root.join("bin")).and_then(|folder| folder.sync_all()).is_err() {
            return;
        }
        let previous = self.release().previous;
        for number in numbers_in(&self.root.join("bin")).chain(numbers_in(&self.root.join("store"))) {
            let other = Generation { root: self.root.clone(), number };
            if Some(number) == previous {
                let _ = fs::remove_dir_all(other.store());
            } else if number != self.number {
                other.remove();
            }
        }
    }
}

/// The host executable. The one in place is always the last that is known to be good.
impl Generation {
    /// What a new host is started from.
    pub fn host(&self) -> PathBuf {
        self.folder().join(HOST)
    }

    /// What the running hosts are about to become.
    pub fn next_host(&self) -> PathBuf {
        self.folder().join("next").join(HOST)
    }

    /// The hosts run the next executable, and serve.
    pub fn accept_next_host(&self) -> io::Result<()> {
        fs::rename(self.next_host(), self.host())?;
        // Renaming one link of a file to another leaves both.
        let _ = fs::remove_file(self.next_host());
        Ok(())
    }

    /// Has new hosts start from another private copy. There is no moment without one.
    pub(super) fn replace_host(&self, other: &Path) -> io::Result<()> {
        if same_file(other, &self.host()) {
            return Ok(());
        }
        let temporary = file::temporary_path(&self.host());
        let _ = fs::remove_file(&temporary);
        fs::hard_link(other, &temporary)?;
        fs::rename(temporary, self.host())
    }

    /// Goes back to the previous host executable, if an upgrade has just replaced it. Gives a notice if it did.
    pub fn fall_back_to_previous_host(&self) -> Option<String> {
        let previous =
            self.previous().filter(|previous| self.is_on_probation() && !same_file(&previous.host(), &self.host()))?;
        self.replace_host(&previous.host()).ok()?;
        let notice = "the upgraded host kept crashing, so the previous one was brought back".to_owned();
        let _ = self.set_release(&Release { notice: Some(notice.clone()), ..self.release() });
        Some(notice)
    }
}
