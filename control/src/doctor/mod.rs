//! Looks for what loses terminals, and for the figures of `status --metrics`. Nothing here starts or changes anything.

pub mod bundle;
mod daemons;
mod damage;
mod directory;
mod fault;
mod installation;
mod logind;
pub mod metrics;
mod phrases;
mod report;
mod resources;
mod sessions;
mod supervision;
mod versions;

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use fault::Fault;
pub use installation::Installation;
use report::Unchecked;
pub use report::{Report, Severity};
pub use sessions::sessions_elsewhere;

/// Longer than it takes to give up on stopped daemons.
const CHECK_TIMEOUT: Duration = Duration::from_secs(9);

/// An error says why the check, or the rest of it, could not be made.
type Check = fn(&Installation, &mut Report) -> anyhow::Result<()>;

const CHECKS: [(&str, Check); 13] = [
    ("directory", directory::check),
    ("disk", directory::check_room),
    ("kernel", resources::check_kernel),
    ("ptys", resources::check_ptys),
    ("descriptors", resources::check_descriptors),
    ("supervision", supervision::check),
    ("daemons", daemons::check),
    ("versions", versions::check),
    ("config", damage::check_config),
    ("store", damage::check_store),
    ("owners", sessions::check_owners),
    ("duplicates", sessions::check_duplicates),
    ("installations", sessions::check_other_installations),
];

/// These need nothing that is in the directory.
const FROM_OUTSIDE: [&str; 4] = ["directory", "disk", "kernel", "ptys"];

/// Each check has a thread, so that a filesystem or a daemon that hangs holds up only those that need it.
pub fn examine(installation: &Arc<Installation>) -> Report {
    let deadline = Instant::now() + CHECK_TIMEOUT;
    let begin = |(name, check): (&'static str, Check)| {
        let (installation, (done, result)) = (Arc::clone(installation), mpsc::channel());
        let _ = std::thread::Builder::new().spawn(move || {
            let mut part = Report::default();
            let access = if FROM_OUTSIDE.contains(&name) { Ok(()) } else { installation.check_access() };
            let outcome = access.and_then(|()| check(&installation, &mut part));
            let _ = done.send((part, outcome));
        });
        (name, result)
    };
    let mut report = Report::default();
    for (name, result) in CHECKS.map(begin) {
        let reason = match result.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok((part, outcome)) => {
                report.findings.extend(part.findings);
                report.notes.extend(part.notes);
                outcome.err().map(|error| format!("{error:#}"))
            }
            Err(mpsc::RecvTimeoutError::Timeout) => {
                if name == "directory" {
                    let path = installation.dir.path().display();
                    let remedy =
                        "bring its filesystem or that one's server back, and do not kill the daemons meanwhile";
                    report.danger(Fault::DirectoryHangs, format!("the filesystem of {path} does not answer"), remedy);
                }
                Some(format!("it did not end in {} s", CHECK_TIMEOUT.as_secs()))
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => Some("its thread failed".to_owned()),
        };
        report.unchecked.extend(reason.map(|reason| Unchecked { check: name.to_owned(), reason }));
    }
    report.findings.sort_by_key(|finding| finding.severity);
    report
}
