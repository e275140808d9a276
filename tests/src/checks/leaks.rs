//! That nothing piles up: counted in the drill's own installation.

use std::collections::HashSet;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::sys::{arguments, environment};

use super::look::{Depth, Look};
use crate::checker::Checker;
use crate::cli::{Daemon, Status};
use crate::launches::policy_processes;
use crate::promise::Check;
use crate::rig::Installation;
use crate::rig::sys::{PROCESS_HANDLE, descriptors};
use crate::rig::wait;

/// For a daemon's own files, sockets and handles.
const SPARE: usize = 32;

fn no_stray_process(checker: &Checker, installation: &Installation, status: &Status) -> Result<(), String> {
    let daemons = status.daemons().filter_map(|daemon| daemon.pid);
    // Release 0.1.0's control does not list the standby of a later host.
    let parents = status
        .hosts
        .iter()
        .filter(|host| host.standby.is_none())
        .filter_map(|host| host.pid)
        .filter_map(ptykeep_shared::sys::parent_of);
    let known: HashSet<u32> = daemons
        .chain(parents)
        .chain(checker.subjects.iter().map(|subject| subject.leader.pid))
        .chain(policy_processes(installation))
        .collect();
    for pid in installation.processes().into_iter().filter(|pid| !known.contains(pid)) {
        // What an updater leaves running, such as its app, is its own affair. A daemon does not inherit this variable.
        if !environment(pid).iter().any(|variable| variable.0.starts_with(b"PTYKEEP_DRILL_NEW=")) {
            let command: Vec<String> = arguments(pid).iter().map(Bytes::lossy).collect();
            return Err(format!("process {pid} is left over: {}", command.join(" ")));
        }
    }
    match status.hosts.iter().rev().skip(1).find(|host| host.sessions == Some(0)) {
        Some(host) => Err(format!("the host {} has no sessions, and does not retire", host.pid.unwrap_or(0))),
        None => Ok(()),
    }
}

fn no_spare_descriptor(name: &str, daemon: &Daemon, sessions: usize, clients: usize) -> Result<(), String> {
    let open: Vec<String> = daemon.pid.map(descriptors).unwrap_or_default();
    let limits: [(&str, &str, usize); 5] = [
        ("terminals", "ptmx", sessions),
        ("rings", "ptykeep-ring", sessions),
        ("process handles", PROCESS_HANDLE, sessions + 4),
        ("sockets", "socket:", clients + SPARE / 2),
        ("descriptors", "", 4 * sessions + clients + SPARE),
    ];
    limits.into_iter().try_for_each(|(what, mark, most)| match open.iter().filter(|it| it.contains(mark)).count() {
        count if count > most => {
            Err(format!("{name} holds {count} {what}, for {sessions} sessions and {clients} clients"))
        }
        _ => Ok(()),
    })
}

fn nothing_spare(checker: &Checker, installation: &Installation) -> Result<(), String> {
    let status: Status = checker.cli.ask(&["status"]).map_err(|failure| failure.message)?;
    no_stray_process(checker, installation, &status)?;
    let sessions: usize = checker.subjects.iter().filter(|subject| subject.ending.is_none()).count()
        + policy_processes(installation).len();
    let clients: usize = checker.readers.as_ref().map_or(0, |readers| readers.attached());
    let hosts = status.hosts.iter().map(|host| ("the host", host));
    let standbys = status.hosts.iter().filter_map(|host| Some(("the standby", host.standby.as_deref()?)));
    let mut daemons = status.control.iter().map(|control| ("control", control)).chain(hosts).chain(standbys);
    daemons.try_for_each(|(name, daemon)| no_spare_descriptor(name, daemon, sessions, clients))
}

pub fn none(checker: &mut Checker, look: &Look) {
    let Some(installation) = &checker.installation else {
        return checker.log.skip(Check::Leaks, "the installation is not the drill's own".to_owned());
    };
    if look.depth == Depth::Quick || checker.frozen.is_some() {
        return;
    }
    checker.log.record(Check::Leaks, None, wait::until(checker.timeout(), || nothing_spare(checker, installation)));
    for (subject, _) in checker.workloads() {
        // Its terminal three times, and its ledger.
        let inherited: Vec<String> =
            descriptors(subject.leader.pid).into_iter().filter(|it| !it.starts_with("/proc/")).skip(4).collect();
        let leaked = |file: &String| Err(format!("its program has inherited a descriptor, and holds {file}"));
        checker.log.record(Check::Leaks, subject.name(), inherited.first().map_or(Ok(()), leaked));
    }
}
