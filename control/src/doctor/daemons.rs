//! Whether each daemon is there to be the other's safety net.

use std::fs;

use ptykeep_client::api::{HostStatus, Status, Warning, WarningKind};

use super::{Fault, Installation, Report, Severity};
use crate::config::Config;
use crate::installation::{has_dead_host, is_usable};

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

/// Control 0.1.0 gives its warnings no kinds.
fn warnings_of(status: &Status) -> Vec<Warning> {
    if status.typed_warnings.is_empty() {
        return status.warnings.iter().map(|message| WarningKind::Other.warning(message)).collect();
    }
    status.typed_warnings.clone()
}

/// Parts a message that ends in a colon and what to do, as those of `DiskFull` and `Incompatible` do.
fn split_remedy(message: &str) -> (&str, &str) {
    message.rsplit_once(": ").unwrap_or((message, "see `ptykeep logs`"))
}

fn pass_on_warnings(installation: &Installation, status: &Status, lacks_copies: bool, report: &mut Report) {
    for Warning { kind, message, host } in warnings_of(status) {
        match kind {
            // Other checks report these.
            WarningKind::RolledBack | WarningKind::StoreRecovered => {}
            WarningKind::BadConfig if Config::read(&installation.dir).is_err() => {}
            WarningKind::Unprotected if lacks_copies => {}
            _ if status.hosts.iter().any(|it| !it.answering && Some(it.incarnation) == host) => {}

            WarningKind::Unprotected => {
                let remedy =
                    "see to any host that does not answer and to the limit of open files; `ptykeep logs` tells more";
                report.danger(Fault::Unprotected, message, remedy);
            }
            WarningKind::NoStandby => {
                let standby =
                    status.hosts.iter().find(|it| Some(it.incarnation) == host).and_then(|it| it.standby.as_ref());
                let remedy: String = match standby {
                    Some(standby) => format!("run `kill -CONT {}`", standby.pid),
                    None => "run `ptykeep upgrade --host`; if that gives it none, `ptykeep logs` says why".to_owned(),
                };
                report.warning(Fault::NoStandby, message, remedy);
            }
            WarningKind::DiskFull => {
                let (message, remedy) = split_remedy(&message);
                report.danger(Fault::DiskSpace, message, format!("{remedy}; then run `ptykeep control restart`"));
            }
            WarningKind::WritesFail => {
                let remedy = "make room on the disk or in your quota, or lift `ulimit -f`; until then do not restart \
                              control, which has what is not stored";
                report.danger(Fault::WritesFail, format!("control {message}"), remedy);
            }
            _ => {
                let remedy = "remove the cause, if it is still there, and run `ptykeep control restart`";
                report.warning(Fault::ControlWarning, format!("control warns: {message}"), remedy);
            }
        }
    }
}

fn check_silent_control(installation: &Installation, status: &Status, report: &mut Report) {
    if let Some(refusal) = status.typed_warnings.iter().find(|it| it.kind == WarningKind::Incompatible) {
        let (message, remedy) = split_remedy(&refusal.message);
        report.warning(Fault::IncompatibleVersions, message, remedy);
    } else if has_dead_host(&installation.dir) {
        let message = "control does not answer and a host has died, so control alone may hold its terminals";
        let remedy = "do not kill it: remove what blocks it, such as a disk that hangs; `ptykeep control restart` wakes \
                      one that was stopped, and otherwise refuses";
        report.danger(Fault::ControlSilent, message, remedy);
    } else {
        let message = "control runs but does not answer, so commands fail and no history is written";
        report.danger(Fault::ControlSilent, message, "run `ptykeep control restart`, which ends no terminal");
    }
}

fn check_absent_control(installation: &Installation, may_hold: bool, report: &mut Report) {
    let failure = fs::read_to_string(installation.dir.stopped_mark()).ok().filter(|why| !why.is_empty());
    if let Some(why) = failure {
        let remedy = "remove the cause and run `ptykeep control start`; after an upgrade, `ptykeep upgrade --rollback`";
        report.danger(Fault::ControlCannotStart, why, remedy);
    } else if may_hold {
        let message = "control is not running, so no history is written, and output beyond a session's ring is lost";
        report.danger(Fault::Unprotected, message, "run `ptykeep control start`");
    }
}

fn check_silent_host(status: &Status, host: &HostStatus, report: &mut Report) {
    let Warning { kind, message, .. } = match status.typed_warnings.iter().find(|it| it.host == Some(host.incarnation))
    {
        Some(warning) => warning.clone(),
        None => WarningKind::HostSilent.warning(format!("the host {} does not answer", host.incarnation)),
    };
    if kind == WarningKind::Incompatible {
        let (message, remedy) = split_remedy(&message);
        return report.danger(Fault::IncompatibleVersions, message, remedy);
    }
    if kind == WarningKind::HostElsewhere {
        let remedy = "use its sessions there; if they have ended, run `ptykeep restore --all-apps --assume-stopped`";
        return report.warning(Fault::OwnerUnverifiable, message, remedy);
    }
    if let (None, Some(standby)) = (host.pid, &host.standby) {
        let message: String = format!(
            "the host {} does not start, so its programs block. Its standby keeps their terminals",
            host.incarnation
        );
        let remedy: String = format!(
            "do not kill the standby: remove the cause that `ptykeep logs` gives, and run `kill -USR1 {}` to have it try again",
            standby.pid
        );
        return report.danger(Fault::HostCannotStart, message, remedy);
    }
    let pid = host.pid.map_or_else(|| "PID".to_owned(), |pid| pid.to_string());
    let otherwise = match status.protected || host.standby.is_some() {
        true => format!(
            "if it hangs for good, `kill -KILL {pid}` has another host take over its terminals; do not restart control first"
        ),
        false => "do not kill it, since nothing else is known to hold its terminals".to_owned(),
    };
    let message = format!("{message}, so its sessions are unverifiable and their programs block");
    let remedy = format!("if it was stopped, run `kill -CONT {pid}`; {otherwise}");
    report.find(Severity::danger_if(host.sessions != Some(0)), Fault::HostSilent, message, remedy);
}

#[cfg(test)]
mod tests {
    use ptykeep_shared::dir::Dir;

    use super::*;

    fn findings(status: &Status) -> Vec<(String, String)> {
        let (folder, mut report) = (tempfile::tempdir().unwrap(), Report::default());
        pass_on_warnings(&Installation::new(Dir::at(folder.path()).unwrap()), status, false, &mut report);
        report.findings.into_iter().map(|finding| (finding.id, finding.message)).collect()
    }

    #[test]
    fn a_warning_is_judged_by_its_kind_whatever_its_words() {
        let mut status = Status::default();
        status.warn(WarningKind::Unprotected.warning("new words"));
        status.warn(WarningKind::StoreRecovered.warning("other new words"));
        assert_eq!(findings(&status), [("unprotected".to_owned(), "new words".to_owned())]);
    }

    #[test]
    fn warnings_without_kinds_are_passed_on_as_they_are() {
        let status = Status { warnings: vec!["cannot write the store".to_owned()], ..Status::default() };
        let passed_on = ("control-warning".to_owned(), "control warns: cannot write the store".to_owned());
        assert_eq!(findings(&status), [passed_on]);
    }
}
