//! An installation's units: which they are, and installing and removing them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use ptykeep_api::Code;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::stable_hash;
use ptykeep_shared::lock::{self, Holder};
use serde::Serialize;

use super::scope::host_name;
use super::units::Units;
use super::{Manager, is_lingering};
use crate::file::{self, Durability};
use crate::install::Generation;
use crate::install::launch::{Launcher, is_running};

/// The name that the default directory gets, if no other has it.
const PLAIN: &str = "ptykeep";
const CONTROL: &str = "";
const REVIVE: &str = "-revive";
const RESTORE: &str = "-restore";

/// The units of one installation.
pub struct Service {
    folder: PathBuf,
    name: String,
}

/// What `service install` and `service uninstall` print.
#[derive(Default, Serialize)]
pub struct Change {
    /// Control's unit. An uninstall that finds none has none.
    pub unit: Option<String>,
    pub written: Vec<UnitFile>,
    pub removed: Vec<String>,
    pub dry_run: bool,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct UnitFile {
    pub path: String,
    pub content: String,
}

/// The same by whichever links a path is reached, and before it exists.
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
fn mark(dir: &Dir) -> String {
    format!("X-Installation={}", key(dir))
}

fn is_marked(path: &Path, dir: &Dir) -> bool {
    fs::read_to_string(path).is_ok_and(|text| text.contains(&mark(dir)))
}

/// Leads to control's unit file, so that a start needs no environment to know that there is one.
fn link(dir: &Dir) -> PathBuf {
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
    fn of(dir: &Dir) -> anyhow::Result<Service> {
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

    fn file(&self, role: &str) -> PathBuf {
        self.folder.join(format!("{}{role}.service", self.name))
    }

    /// Those files of these roles that are there, and ours.
    fn existing(&self, dir: &Dir, roles: &[&str]) -> Vec<PathBuf> {
        roles.iter().map(|role| self.file(role)).filter(|path| is_marked(path, dir)).collect()
    }

    fn remove(&self, files: &[PathBuf], manager: Option<&Manager>) -> anyhow::Result<()> {
        let names: Vec<PathBuf> = files.iter().filter_map(|path| Some(path.file_name()?.into())).collect();
        // None of this is needed by a manager that does not run.
        if let Some(manager) = manager.filter(|_| !files.is_empty()) {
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

fn shown(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path.display().to_string()).collect()
}

fn warnings(dir: &Dir) -> Vec<String> {
    let mut warnings: Vec<String> = Vec::new();
    if !is_lingering() {
        let warning = "the service and every terminal under it start only at your first login, and end at your last \
                       logout: run `loginctl enable-linger`";
        warnings.push(warning.to_owned());
    }
    for host in dir.hosts() {
        if let Holder::Alive(Some(pid)) = lock::holder(&dir.host_lock(host))
            && !crate::sys::cgroups_of(pid).contains(&host_name(host))
        {
            let after_logout =
                ". If they outlast your last logout, they are unprotected until the next login or command";
            let after_logout: &str = if is_lingering() { "" } else { after_logout };
            warnings.push(format!(
                "the host (pid {pid}) and its terminals stay in the cgroup of whatever started them: after \
                 `ptykeep shutdown`, the next host has a scope of its own{after_logout}"
            ));
        }
    }
    warnings
}

/// Writes and enables the units, and restarts control in its own. Without a launcher this is a dry run.
pub fn install(dir: &Dir, restore_at_boot: bool, launcher: Option<&Launcher>) -> anyhow::Result<Change> {
    let service = Service::of(dir)?;
    let units = Units::new(dir, &service.name, mark(dir))?;
    let mut files = vec![(service.file(CONTROL), units.control()), (service.file(REVIVE), units.revive())];
    files.extend(restore_at_boot.then(|| (service.file(RESTORE), units.restore())));
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok() && !is_marked(path, dir)) {
        let message = format!("{} is masked, or is not this installation's: unmask or remove it", path.display());
        bail!(Code::Conflict.error(message));
    }
    let unwanted: Vec<PathBuf> = if restore_at_boot { Vec::new() } else { service.existing(dir, &[RESTORE]) };
    if let Some(launcher) = launcher {
        let manager = Manager::require()?;
        Generation::current_or_install(dir)?;
        let added: Vec<PathBuf> = files.iter().map(|(path, _)| path.clone()).filter(|path| !path.exists()).collect();
        let enable = || -> anyhow::Result<()> {
            fs::create_dir_all(&service.folder).with_context(|| format!("cannot make {}", service.folder.display()))?;
            for (path, content) in &files {
                file::replace(path, content.as_bytes(), Durability::Synced)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            service.remove(&unwanted, Some(&manager))?;
            // By path, which links them if the manager looks in another folder. It reloads too.
            manager.order("enable", &files.iter().map(|(path, _)| path.clone()).collect::<Vec<PathBuf>>())?;
            Ok(file::relink(&link(dir), &service.file(CONTROL))?)
        };
        enable().inspect_err(|_| drop(service.remove(&added, Some(&manager))))?;
        launcher.restart().context("the units are installed, but control was not restarted")?;
        if manager.order("is-active", &[service.unit().into()]).is_err() {
            bail!(
                "the units are installed, but control runs outside: see `systemctl --user status {}`",
                service.unit()
            );
        }
    }
    let written = files.into_iter().map(|(path, content)| UnitFile { path: path.display().to_string(), content });
    Ok(Change {
        unit: Some(service.unit()),
        written: written.collect(),
        removed: shown(&unwanted),
        dry_run: launcher.is_none(),
        warnings: warnings(dir),
    })
}

/// Removes the units. A control that runs is restarted outside them, for which it takes a launcher.
pub fn uninstall(dir: &Dir, dry_run: bool, launcher: Option<&Launcher>) -> anyhow::Result<Change> {
    let service = Service::of(dir)?;
    let files: Vec<PathBuf> = service.existing(dir, &[CONTROL, REVIVE, RESTORE]);
    let mut change = Change { removed: shown(&files), dry_run, ..Change::default() };
    change.unit = (!files.is_empty()).then(|| service.unit());
    if dry_run {
        return Ok(change);
    }
    let (manager, was_linked) = (Manager::find(), fs::remove_file(link(dir)).is_ok());
    if let Some(launcher) = launcher.filter(|_| !files.is_empty() && manager.is_some() && is_running(dir)) {
        let relink = || was_linked.then(|| file::relink(&link(dir), &service.file(CONTROL)));
        launcher.restart().inspect_err(|_| drop(relink())).context("the service was left installed")?;
    }
    service.remove(&files, manager.as_ref())?;
    if let Some(manager) = manager.filter(|_| !files.is_empty()) {
        change.warnings.extend(manager.order("daemon-reload", &[]).err().map(|error| format!("{error:#}")));
    }
    Ok(change)
}
