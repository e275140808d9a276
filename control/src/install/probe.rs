//! Asks an executable what it is, before anything depends on it.

use std::cmp::Ordering;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use ptykeep_migration::migrations::Format;
use ptykeep_shared::version::Range;
use serde::{Deserialize, Serialize};

use super::launch::{first_line, stop_child};

const PATIENCE: Duration = Duration::from_secs(5);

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
}

impl Probe {
    pub fn of_this_control() -> Probe {
        let (format, ring) = (Format::current().format, ptykeep_shared::ring::VERSION);
        Probe { version: crate::version().to_owned(), protocol: Range::HOST, format, ring }
    }

    pub(super) fn control(path: &Path) -> anyhow::Result<Probe> {
        Probe::run(Command::new(path).args(["control", "probe"])).context("that ptykeep does not work")
    }

    pub(super) fn host(path: &Path) -> anyhow::Result<Probe> {
        Probe::run(Command::new(path).arg("probe")).context("that ptykeep-host does not work")
    }

    fn run(command: &mut Command) -> anyhow::Result<Probe> {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = ptykeep_shared::sys::isolate(command).spawn().context("it cannot be run")?;
        let line = first_line(&mut child, Instant::now() + PATIENCE);
        let ending = stop_child(child, line.is_some());
        match line.map(|line| serde_json::from_str(&line)) {
            Some(Ok(probe)) => Ok(probe),
            Some(Err(_)) => bail!("it did not give its version ({ending})"),
            None => bail!("it hangs: it gave no answer in {} s", PATIENCE.as_secs()),
        }
    }
}

/// Orders versions as semantic versioning does. One that cannot be read is older than any that can.
pub fn compare_versions(one: &str, other: &str) -> Ordering {
    match (semver::Version::parse(one), semver::Version::parse(other)) {
        (Ok(one), Ok(other)) => one.cmp_precedence(&other),
        (one, other) => one.is_ok().cmp(&other.is_ok()),
    }
}
