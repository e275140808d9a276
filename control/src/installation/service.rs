//! Installing and removing the systemd units.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, bail};
use ptykeep_api::Code;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};
use serde::Serialize;

use super::generation::Generation;
use super::launcher::Launcher;
use super::status::is_running;
use super::systemd::scope::host_name;
use super::systemd::service::{CONTROL, RESTORE, REVIVE, is_marked, link, mark};
use super::systemd::units::Units;
use super::systemd::{Manager, Service, is_lingering};
use crate::file::{self, Durability};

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
    if let Some(launcher) = launcher
        && !files.is_empty()
        && manager.is_some()
        && is_running(dir)
    {
        let relink = || was_linked.then(|| file::relink(&link(dir), &service.file(CONTROL)));
        launcher.restart().inspect_err(|_| drop(relink())).context("the service was left installed")?;
    }
    service.remove(&files, manager.as_ref())?;
    if let Some(manager) = manager
        && !files.is_empty()
    {
        change.warnings.extend(manager.order("daemon-reload", &[]).err().map(|error| format!("{error:#}")));
    }
    Ok(change)
}
