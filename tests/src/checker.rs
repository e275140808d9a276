//! What the checks look at: the sessions under test, and the little that the faults so far excuse.

use std::sync::Arc;
use std::time::Duration;

use ptykeep_api::WarningKind;

use crate::cli::{Cli, Daemon, Status};
use crate::log::{Log, locked};
use crate::readers::{Readers, Role};
use crate::rig::Installation;
use crate::rig::process::is_running;
use crate::subject::{Subject, Workload};

/// The host waits five seconds for control. Only after that may output be dropped, as a reported gap.
const LONG_ABSENCE_MS: u64 = 4500;

pub struct Checker {
    pub cli: Cli,
    pub log: Arc<Log>,
    /// `None` if only the CLI under test is to be used.
    pub readers: Option<Readers>,
    pub subjects: Vec<Subject>,
    /// Set if the installation is the drill's own, in which nothing else runs.
    pub installation: Option<Installation>,
    /// The daemons, when they last served.
    pub status: Status,
    /// The incarnation and pid of a host that the drill has stopped.
    pub frozen: Option<(String, u32)>,
    /// Whether a host has been killed, without which no input may be in doubt.
    pub host_killed: bool,
    /// Sessions that have ended and been checked, but whose records must stay.
    pub ended: Vec<Subject>,
    /// Records that may or may not be there, since the store that had them was damaged.
    pub forgotten: Vec<String>,
    pub inspections: usize,
}

/// Where the readers were before something that may keep control away.
pub struct Absence {
    at_ms: u64,
    places: Vec<(Arc<Workload>, u64)>,
}

/// Whether the one thing amiss is a host of a release without a standby. Its version has no hash of its sources.
fn has_an_older_host(status: &Status) -> bool {
    let is_older = |host: &Daemon| host.standby.is_none() && host.version.as_ref().is_some_and(|it| !it.contains('+'));
    status.hosts.iter().any(is_older)
        && status.typed_warnings.iter().all(|warning| warning.kind != WarningKind::Unprotected)
}

impl Checker {
    /// From now on the sessions' programs may be init's children.
    pub fn expect_orphans(&mut self) {
        for subject in &mut self.subjects {
            subject.orphaned = true;
        }
    }

    pub fn new(cli: Cli, log: Arc<Log>, readers: Option<Readers>, installation: Option<Installation>) -> Checker {
        let (subjects, status, frozen, host_killed, ended, forgotten, inspections) = Default::default();
        Checker {
            cli,
            log,
            readers,
            subjects,
            installation,
            status,
            frozen,
            host_killed,
            ended,
            forgotten,
            inspections,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.cli.timeout
    }

    pub fn add(&mut self, subject: Subject, role: Option<Role>) {
        if let (Some(readers), Some(workload)) = (&mut self.readers, &subject.workload) {
            readers.add(workload, role);
        }
        self.log.count(|figures| figures.sessions += 1);
        self.subjects.push(subject);
    }

    pub fn is_frozen(&self, subject: &Subject) -> bool {
        self.frozen.as_ref().is_some_and(|(host, _)| *host == subject.session.owner.incarnation)
    }

    /// The workloads whose host can serve them.
    pub fn workloads(&self) -> impl Iterator<Item = (&Subject, &Arc<Workload>)> {
        let served = self.subjects.iter().filter(|subject| !self.is_frozen(subject));
        served.filter_map(|subject| Some((subject, subject.workload.as_ref()?)))
    }

    pub fn begin_absence(&self) -> Absence {
        let workloads = self.subjects.iter().filter_map(|subject| subject.workload.clone());
        let places = workloads.map(|workload| (workload.slowest().unwrap_or(0), workload)).map(|(at, it)| (it, at));
        Absence { at_ms: self.log.now(), places: places.collect() }
    }

    /// Excuses gaps in what was printed meanwhile, if that took long enough.
    pub fn end_absence(&self, absence: Absence) {
        if self.log.now() - absence.at_ms >= LONG_ABSENCE_MS {
            for (workload, from) in absence.places {
                locked(&workload.excused).push(from..workload.printed());
            }
        }
    }

    /// The daemons if they all serve, and a host's crash would be survived; else what is amiss. Starts nothing.
    pub fn serving(&self, status: Status) -> Result<Status, String> {
        let serves = |daemon: &Daemon| daemon.answering != Some(false) && daemon.pid.is_some_and(is_running);
        let amiss: &str = if !status.control.as_ref().is_some_and(serves) {
            "control does not answer"
        } else if self.frozen.is_some() {
            return Ok(status);
        } else if status.hosts.is_empty() || !status.hosts.iter().all(serves) {
            "a host does not answer"
        } else if status.protected == Some(false) && !has_an_older_host(&status) {
            "a crash of the host would not be survived"
        } else {
            return Ok(status);
        };
        Err(std::iter::once(amiss.to_owned()).chain(status.warnings).collect::<Vec<String>>().join("; "))
    }
}
