//! Whether each daemon is there to be the other's safety net.

use std::fs;

use ptykeep_client::api::{Code, Hello, HostStatus, Status};
use ptykeep_shared::version::Range;

use super::{Fault, Installation, Report, Severity};
use crate::config::Config;
use crate::installation::{Generation, has_dead_host, is_usable};

/// How control's warnings begin. Those of a later release that begin otherwise are passed on as they are.
const UNPROTECTED: &str = "a crash of the host would not be survived: ";
const CANNOT_WRITE: &str = "cannot write ";
const FULL: &str = "the installation is full";
const LAST_GOOD_CONFIG: &str = "using the last good configuration";
const STORE_RECOVERED: &str = "the store was damaged";

pub fn check(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let status = installation.settled_status()?;
    let may_hold = status.hosts.iter().any(|host| host.sessions != Some(0)) || installation.has_unseen_terminals();
    let lacks_copies = check_copies(installation, may_hold, report);
    match &status.control {
        Some(control) if control.answering => pass_on_warnings(installation, status, lacks_copies, report),
        Some(_) => check_silent_control(installation, status, report),
        None => check_absent_control(installation, may_hold, report),
    }
    status.hosts.iter().filter(|host| !host.answering).for_each(|host| check_silent_host(status, host, report));
    Ok(())
}

/// Gives whether one is missing.
fn check_copies(installation: &Installation, may_hold: bool, report: &mut Report) -> bool {
    let current = installation.dir.current_cli();
    let copies = [current.with_file_name("ptykeep-host"), current];

    let missing: Vec<String> =
        copies.iter().filter(|path| !is_usable(path)).map(|path| path.display().to_string()).collect();
    // With no daemon running, the next start copies the executables of the command that asks for it.
    let matters = !missing.is_empty() && !installation.daemons().is_empty();
    if matters {
        let message =
            format!("a daemon that crashed could not be started again, for lack of {}", missing.join(" and "));
        let remedy = "remove what is left of the file, if anything, and run `ptykeep upgrade --host`";
        report.find(Severity::danger_if(may_hold), Fault::CopyMissing, message, remedy);
    }
    matters
}

fn pass_on_warnings(installation: &Installation, status: &Status, lacks_copies: bool, report: &mut Report) {
    let notice = Generation::current(&installation.dir).and_then(|current| current.release().notice);
    let is_found_otherwise = |warning: &String| {
        Some(warning) == notice.as_ref()
            || warning.starts_with(STORE_RECOVERED)
            || (warning.starts_with(LAST_GOOD_CONFIG) && Config::read(&installation.dir).is_err())
            || status.hosts.iter().any(|host| !host.answering && warning.starts_with(&about(host)))
            || (warning.starts_with(UNPROTECTED) && lacks_copies)
    };
    for warning in status.warnings.iter().filter(|warning| !is_found_otherwise(warning)) {
        if warning.starts_with(UNPROTECTED) {
            let remedy =
                "see to any host that does not answer and to the limit of open files; `ptykeep logs` tells more";
            report.danger(Fault::Unprotected, warning, remedy);
        } else if let Some((message, remedy)) = warning.rsplit_once(": raise").filter(|_| warning.starts_with(FULL)) {
            report.danger(Fault::DiskSpace, message, format!("raise{remedy}; then run `ptykeep control restart`"));
        } else if warning.starts_with(CANNOT_WRITE) {
            let remedy = "make room on the disk or in your quota, or lift `ulimit -f`; until then do not restart control, \
                          which has what is not stored";
            report.danger(Fault::WritesFail, format!("control {warning}"), remedy);
        } else {
            let remedy = "remove the cause, if it is still there, and run `ptykeep control restart`";
            report.warning(Fault::ControlWarning, format!("control warns: {warning}"), remedy);
        }
    }
}

fn check_silent_control(installation: &Installation, status: &Status, report: &mut Report) {
    // A control that refused the question has left its reason here, and answers at once.
    let has_spoken = status.warnings.iter().any(|warning| warning.contains("speaks"));
    match has_spoken.then(|| installation.call(&Hello::new(Range::API, crate::version()))) {
        Some(Err(error)) if error.code == Code::Unsupported => {
            let (message, remedy) =
                error.message.rsplit_once(": ").unwrap_or((&error.message, "run `ptykeep upgrade`"));
            report.warning(Fault::IncompatibleVersions, message, remedy);
        }
        _ if has_dead_host(&installation.dir) => {
            let message = "control does not answer and a host has died, so control alone may hold its terminals";
            let remedy = "do not kill it: remove what blocks it, such as a disk that hangs; `ptykeep control restart` wakes \
                          one that was stopped, and otherwise refuses";
            report.danger(Fault::ControlSilent, message, remedy);
        }
        _ => {
            let message = "control runs but does not answer, so commands fail and a crash of the host is not mended";
            report.danger(Fault::ControlSilent, message, "run `ptykeep control restart`, which ends no terminal");
        }
    }
}

fn check_absent_control(installation: &Installation, may_hold: bool, report: &mut Report) {
    let failure = fs::read_to_string(installation.dir.stopped_mark()).ok().filter(|why| !why.is_empty());
    if let Some(why) = failure {
        let remedy = "remove the cause and run `ptykeep control start`; after an upgrade, `ptykeep upgrade --rollback`";
        report.danger(Fault::ControlCannotStart, why, remedy);
    } else if may_hold {
        let message =
            "control is not running, so a crash of the host would end its terminals, and no history is written";
        report.danger(Fault::Unprotected, message, "run `ptykeep control start`");
    }
}

fn about(host: &HostStatus) -> String {
    format!("the host {} ", host.incarnation)
}

fn check_silent_host(status: &Status, host: &HostStatus, report: &mut Report) {
    let said = status.warnings.iter().find(|warning| warning.starts_with(&about(host)));
    let message = said.cloned().unwrap_or_else(|| format!("{}does not answer", about(host)));
    if let Some((message, remedy)) = message.rsplit_once(": ").filter(|_| message.contains("cannot be talked to")) {
        return report.danger(Fault::IncompatibleVersions, message, remedy);
    }
    if message.contains("is on another machine") {
        let remedy = "use its sessions there; if they have ended, run `ptykeep restore --all-apps --assume-stopped`";
        return report.warning(Fault::OwnerUnverifiable, message, remedy);
    }
    let pid = host.pid.map_or_else(|| "PID".to_owned(), |pid| pid.to_string());
    let otherwise = match status.protected {
        true => format!(
            "if it hangs for good, `kill -KILL {pid}` has another host adopt its terminals; do not restart control first"
        ),
        false => "do not kill it, since nothing else is known to hold its terminals".to_owned(),
    };
    let message = format!("{message}, so its sessions are unverifiable and their programs block");
    let remedy = format!("if it was stopped, run `kill -CONT {pid}`; {otherwise}");
    report.find(Severity::danger_if(host.sessions != Some(0)), Fault::HostSilent, message, remedy);
}
