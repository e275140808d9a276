//! That nothing piles up: counted in the drill's own installation.

use std::collections::HashSet;

use ptykeep_shared::bytes::Bytes;
use ptykeep_shared::sys::{arguments, environment};

use super::{Check, Depth, Look};
use crate::arena::Root;
use crate::judge::Judge;
use crate::keeper::{Daemon, Status};
use crate::sys::{PROCESS_HANDLE, descriptors};
use crate::{cast, wait};

/// For a daemon's own files, sockets and handles.
const SPARE: usize = 32;

fn no_stray_process(judge: &Judge, root: &Root, status: &Status) -> Result<(), String> {
    let daemons = status.control.iter().chain(&status.hosts).filter_map(|daemon| daemon.pid);
    let known: HashSet<u32> =
        daemons.chain(judge.subjects.iter().map(|subject| subject.leader.pid)).chain(cast::processes(root)).collect();
    for pid in root.processes().into_iter().filter(|pid| !known.contains(pid)) {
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

fn nothing_spare(judge: &Judge, root: &Root) -> Result<(), String> {
    let status: Status = judge.keeper.ask(&["status"]).map_err(|failure| failure.message)?;
    no_stray_process(judge, root, &status)?;
    let sessions: usize =
        judge.subjects.iter().filter(|subject| subject.ending.is_none()).count() + cast::processes(root).len();
    let clients: usize = judge.readers.as_ref().map_or(0, |readers| readers.attached());
    let hosts = status.hosts.iter().map(|host| ("the host", host));
    let mut daemons = status.control.iter().map(|control| ("control", control)).chain(hosts);
    daemons.try_for_each(|(name, daemon)| no_spare_descriptor(name, daemon, sessions, clients))
}

pub fn none(judge: &mut Judge, look: &Look) {
    let Some(root) = &judge.root else {
        return judge.log.skip(Check::Leaks, "the installation is not the drill's own".to_owned());
    };
    if look.depth == Depth::Quick || judge.frozen.is_some() {
        return;
    }
    judge.log.judge(Check::Leaks, None, wait::until(judge.patience(), || nothing_spare(judge, root)));
    for (subject, _) in judge.workloads() {
        // Its terminal three times, and its ledger.
        let inherited: Vec<String> =
            descriptors(subject.leader.pid).into_iter().filter(|it| !it.starts_with("/proc/")).skip(4).collect();
        let leaked = |file: &String| Err(format!("its program has inherited a descriptor, and holds {file}"));
        judge.log.judge(Check::Leaks, subject.name(), inherited.first().map_or(Ok(()), leaked));
    }
}
