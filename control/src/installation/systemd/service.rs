//! An installation's units: which they are, and where their files are.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::stable_hash;

use super::manager::Manager;

/// The name that the default directory gets, if no other has it.
const PLAIN: &str = "ptykeep";
/// What follows the name in each unit's file name.
pub const CONTROL: &str = "";
pub const REVIVE: &str = "-revive";
pub const RESTORE: &str = "-restore";

/// The units of one installation.
pub struct Service {
    pub folder: PathBuf,
    pub name: String,
}

/// A path without symbolic links, even if it does not exist yet.
fn resolved(path: &Path) -> PathBuf {
    match (path.canonicalize(), path.parent(), path.file_name()) {
        (Ok(real), ..) => real,
        (_, Some(parent), Some(name)) => resolved(parent).join(name),
        _ => path.to_owned(),
    }
}

/// Tells installations apart, also those of machines that share a home.
fn key(dir: &Dir) -> String {
    let parts =
        [ptykeep_shared::dir::machine().as_bytes(), resolved(dir.path()).as_os_str().as_encoded_bytes()].concat();
    format!("{:016x}", stable_hash(&parts))
}

/// The line by which a unit file is known to be this installation's.
pub fn mark(dir: &Dir) -> String {
    format!("X-Installation={}", key(dir))
}

pub fn is_marked(path: &Path, dir: &Dir) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.contains(&mark(dir)))
}

/// Leads to control's unit file, so that a start needs no environment to know that there is one.
pub fn link(dir: &Dir) -> PathBuf {
    dir.path().join("service")
}

/// The plain name first.
fn possible_names(dir: &Dir) -> impl Iterator<Item = String> {
    // Only the default directory has its config.toml elsewhere.
    let is_default = !dir.config().starts_with(dir.path());
    is_default.then(|| PLAIN.to_owned()).into_iter().chain([format!("{PLAIN}-{}", key(dir))])
}

impl Service {
    pub fn installed(dir: &Dir) -> Option<Service> {
        let path = fs::read_link(link(dir)).ok().filter(|path| is_marked(path, dir))?;
        Some(Service { folder: path.parent()?.to_owned(), name: path.file_stem()?.to_str()?.to_owned() })
    }

    /// The one that is installed, or whose files are left, or else the first whose name is free.
    pub fn of(dir: &Dir) -> anyhow::Result<Service> {
        if let Some(installed) = Service::installed(dir) {
            return Ok(installed);
        }
        let given = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let config = given.or_else(|| Some(std::env::home_dir()?.join(".config"))).context("HOME is not set")?;
        let mut all: Vec<Service> =
            possible_names(dir).map(|name| Service { folder: config.join("systemd/user"), name }).collect();
        let ours = all.iter().position(|it| is_marked(&it.file(CONTROL), dir));
        let free = || all.iter().position(|it| it.file(CONTROL).symlink_metadata().is_err());
        Ok(all.swap_remove(ours.or_else(free).unwrap_or(all.len() - 1)))
    }

    /// What control's unit is called, or may be one day.
    pub(super) fn possible_units(dir: &Dir) -> impl Iterator<Item = String> {
        possible_names(dir).map(|name| name + ".service")
    }

    /// Control's unit.
    pub fn unit(&self) -> String {
        format!("{}.service", self.name)
    }

    pub fn file(&self, role: &str) -> PathBuf {
        self.folder.join(format!("{}{role}.service", self.name))
    }

    /// Those files of these roles that are there, and ours.
    pub fn existing(&self, dir: &Dir, roles: &[&str]) -> Vec<PathBuf> {
        roles.iter().map(|role| self.file(role)).filter(|path| is_marked(path, dir)).collect()
    }

    pub fn remove(&self, files: &[PathBuf], manager: Option<&Manager>) -> anyhow::Result<()> {
        let names: Vec<PathBuf> = files.iter().filter_map(|path| Some(path.file_name()?.into())).collect();
        // None of this is needed by a manager that does not run.
        if let Some(manager) = manager
            && !files.is_empty()
        {
            let _ = (manager.order("disable", &names), manager.order("reset-failed", &names));
            // It counts as active from its run on.
            if files.contains(&self.file(RESTORE)) {
                let _ = manager.order("stop", &[format!("{}{RESTORE}.service", self.name).into()]);
            }
        }
        for (path, name) in files.iter().zip(&names) {
            let _ = fs::remove_file(self.folder.join("default.target.wants").join(name));
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }
}
