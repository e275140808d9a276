//! Whether the daemons are those of this release.

use std::cmp::Ordering;

use anyhow::anyhow;

use super::phrases::quoted;
use super::{Fault, Installation, Report};
use crate::installation::{Generation, compare_hosts, compare_versions};

pub fn check(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let status = installation.settled_status()?;
    if let Some(current) = Generation::current(&installation.dir) {
        if let Some(notice) = current.release().notice {
            let remedy = "find the cause in `ptykeep logs`, install a release without it, and run `ptykeep upgrade`";
            report.warning(Fault::RolledBack, notice, remedy);
        }
        if current.next_host().exists() && !installation.is_changing() {
            let message = "an upgrade was cut short after it had replaced control, and before it had replaced the host";
            report.warning(Fault::UpgradeUnfinished, message, "run that `ptykeep upgrade` again");
        }
    }
    type Compare = fn(&str, &str) -> Ordering;
    let mut daemons: Vec<(String, &Option<String>, &str, Compare)> = Vec::new();
    if let Some(control) = &status.control {
        daemons.push(("control".to_owned(), &control.version, crate::version(), compare_versions));
    }
    for host in &status.hosts {
        daemons.push((format!("the host {}", host.incarnation), &host.version, ptykeep_host::version(), compare_hosts));
    }
    let (mut older, mut newer): (Vec<String>, Vec<String>) = Default::default();
    let mut unknown: Option<String> = None;
    for (name, version, ours, compare) in daemons {
        match version.as_ref().map(|version| (compare(ours, version).reverse(), version)) {
            Some((Ordering::Less, version)) => older.push(format!("{name} is {version}, not {ours}")),
            Some((Ordering::Greater, version)) => newer.push(format!("{name} is {version}, not {ours}")),
            Some((Ordering::Equal, _)) => {}
            None => unknown = Some(name),
        }
    }
    if !older.is_empty() {
        let message = format!("this release is installed but not in use: {}", older.join("; "));
        report.warning(Fault::MixedVersions, message, "run `ptykeep upgrade`, which ends no terminal");
    }
    if !newer.is_empty() {
        let message = format!("this ptykeep is older than what runs: {}", newer.join("; "));
        let remedy = format!("install the newer release here too, or use {}", quoted(&installation.dir.current_cli()));
        report.warning(Fault::MixedVersions, message, remedy);
    }
    unknown.map_or(Ok(()), |name| Err(anyhow!("{name} has not told its version")))
}
