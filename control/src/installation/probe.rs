//! Asks an executable what it is, and checks that it fits the others and the store, before anything depends on it.

use std::cmp::Ordering;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ptykeep_api::Code;
use ptykeep_migration::migrations::Format;
use ptykeep_shared::version::Range;
use serde::{Deserialize, Serialize};

use super::generation::Generation;
use super::process::{first_line, stop_child};
use crate::store;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

/// What `ptykeep control probe` and `ptykeep-host probe` print.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub version: String,
    /// Of the host's protocol.
    pub protocol: Range,
    /// For control: the format of its records.
    #[serde(default)]
    pub format: u32,
    /// The newest layout of a ring that it reads. A host also makes that one.
    #[serde(default)]
    pub ring: u32,
    /// For control: it reads compressed journals.
    #[serde(default)]
    pub compressed_journals: bool,
    /// For a host: it knows of standbys.
    #[serde(default, skip_serializing)]
    pub standby: bool,
}

impl Probe {
    pub fn of_this_control() -> Probe {
        let (format, ring) = (Format::current().format, ptykeep_shared::ring::VERSION);
        Probe {
            version: crate::version().to_owned(),
            protocol: Range::HOST,
            format,
            ring,
            compressed_journals: true,
            standby: false,
        }
    }

    pub(super) fn control(path: &Path) -> anyhow::Result<Probe> {
        Probe::run(Command::new(path).args(["control", "probe"])).context("that ptykeep does not work")
    }

    pub fn host(path: &Path) -> anyhow::Result<Probe> {
        Probe::run(Command::new(path).arg("probe")).context("that ptykeep-host does not work")
    }

    fn run(command: &mut Command) -> anyhow::Result<Probe> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = ptykeep_shared::sys::isolate(command).spawn().context("it cannot be run")?;
        let line = first_line(&mut child, Instant::now() + PROBE_TIMEOUT);
        let ending = stop_child(child, line.is_some());
        match line.map(|line| serde_json::from_str(&line)) {
            Some(Ok(probe)) => Ok(probe),
            Some(Err(_)) => bail!("it did not give its version ({ending})"),
            None => bail!("it hangs: it gave no answer in {} s", PROBE_TIMEOUT.as_secs()),
        }
    }
}

/// Orders a host that is on offer against one that is in use. A host's version is a release, `+` and a hash of its
/// sources. A later release with the same sources is no newer, and other sources under the same release are.
pub fn compare_hosts(offered: &str, in_use: &str) -> Ordering {
    let [offered_sources, used_sources] = [offered, in_use].map(|it| it.split_once('+').map(|(_, hash)| hash));
    match compare_versions(offered, in_use) {
        Ordering::Greater if offered_sources.is_some() && offered_sources == used_sources => Ordering::Equal,
        Ordering::Equal if offered_sources != used_sources => Ordering::Greater,
        order => order,
    }
}

/// Orders versions as semantic versioning does. One that cannot be read is older than any that can.
pub fn compare_versions(one: &str, other: &str) -> Ordering {
    match (semver::Version::parse(one), semver::Version::parse(other)) {
        (Ok(one), Ok(other)) => one.cmp_precedence(&other),
        (one, other) => one.is_ok().cmp(&other.is_ok()),
    }
}

pub(super) fn check_reads_store(control: &Probe, current: &Generation) -> anyhow::Result<()> {
    match store::format_of(&current.store()) {
        Some(Format { format, needs }) if needs > control.format => bail!(Code::Conflict.error(format!(
            "ptykeep {} has stored format {}, and the store has format {format}, which needs {needs} or later. Nothing \
             was changed",
            control.version, control.format
        ))),
        _ => Ok(()),
    }
}

pub(super) fn check_reads_rings(reader: &Probe, host: &Probe) -> anyhow::Result<()> {
    if host.ring > reader.ring {
        bail!(Code::Conflict.error(format!(
            "release {} reads rings up to format {}, and those of host {} have format {}. Nothing was changed",
            reader.version, reader.ring, host.version, host.ring
        )));
    }
    Ok(())
}

pub(super) fn check_can_talk(control: &Probe, host: &Probe) -> anyhow::Result<()> {
    if control.protocol.agree(host.protocol).is_none() {
        bail!(Code::Unsupported.error(format!(
            "ptykeep {} speaks host protocol {}, and host {} speaks {}. Nothing was changed: go through a release that \
             speaks both, with `upgrade --host`",
            control.version, control.protocol, host.version, host.protocol
        )));
    }
    check_reads_rings(control, host)
}
