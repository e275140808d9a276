//! Sessions that nobody vouches for, and things that are there twice.

use std::collections::BTreeMap;
use std::fs;

use ptykeep_client::api::{Liveness, Session};
use ptykeep_migration::record::{AgentRecord, SessionRecord, WorkspaceRecord};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::sys::{ProcessId, ProcessInfo};

use super::installation::running_leader;
use super::phrases::{quoted, some_of};
use super::{Fault, Installation, Report};
use crate::agents::processes;
use crate::config::Config;
use ptykeep_engine::record::{conversation_of, is_killed};
use ptykeep_engine::shell::is_shell;

pub fn check_owners(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let status = installation.settled_status()?;
    if status.control.is_none() && status.hosts.is_empty() && installation.records::<SessionRecord>()?.is_empty() {
        return Ok(());
    }
    let sessions = installation.sessions().inspect_err(|_| note_the_gone(installation, report))?;
    // A host that is silent has a finding of its own, and one that answers is only in the middle of a start.
    let has_host =
        |session: &Session| status.hosts.iter().any(|host| Some(host.incarnation) == session.owner.incarnation);
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for session in sessions.iter().filter(|it| it.liveness == Liveness::Unverifiable && !it.closed && !has_host(it)) {
        by_reason.entry(session.reason.as_deref().unwrap_or_default()).or_default().push(session.name.to_string());
    }
    for (reason, names) in by_reason {
        let message = format!("whether {} still runs cannot be told: {reason}", some_of(&names));
        let remedy = "if it has stopped where it was, run `ptykeep restore NAME --assume-stopped`; \
                      if it is no longer wanted, `ptykeep close NAME`";
        report.warning(Fault::OwnerUnverifiable, message, remedy);
    }
    for (name, pid) in sessions.iter().filter_map(|session| Some((&session.name, session.orphan_pid?))) {
        let message = format!("the process {pid} has outlived the terminal of {name}, and nothing can reach it");
        report.warning(Fault::OrphanedProcess, message, format!("let it finish or run `kill {pid}`, before a restore"));
    }
    let lost: Vec<&Session> = sessions.iter().filter(|it| it.lost && !it.closed).collect();
    if !lost.is_empty() {
        let (records, is_lost) = (installation.records::<SessionRecord>()?, |id| lost.iter().any(|it| it.id == id));
        note_remedies(installation, records.iter().filter(|it| is_lost(it.id)), "was lost", report);
    }
    Ok(())
}

/// With no control to ask: the sessions that were running, and have neither their program nor their host any more.
fn note_the_gone(installation: &Installation, report: &mut Report) {
    let is_listed = |host| installation.status().hosts.iter().any(|listed| listed.incarnation == host);
    let is_gone = |it: &SessionRecord| {
        it.run.ended.is_none() && it.run.host().is_some_and(|host| !is_listed(host)) && running_leader(it).is_none()
    };
    let records: Vec<SessionRecord> = installation.records().unwrap_or_default();
    note_remedies(installation, records.iter().filter(|it| is_gone(it) && !is_killed(it)), "seems lost", report);
}

/// A command that is neither a shell nor an agent runs again only when it is named.
fn note_remedies<'a>(
    installation: &Installation,
    lost: impl Iterator<Item = &'a SessionRecord>,
    what: &str,
    report: &mut Report,
) {
    let (config, _) = Config::read_or_last_good(&installation.dir);
    let can_resume = |agent: &AgentRecord| config.agents.get(&agent.kind).is_none_or(|kind| kind.can_resume());
    let directory = |record: &'a SessionRecord| {
        let last = if is_shell(&record.run) { record.run.last_cwd.as_ref() } else { None };
        std::path::Path::new(last.unwrap_or(&record.run.cwd).as_os_str())
    };
    let (lost, without_directory): (Vec<&SessionRecord>, Vec<&SessionRecord>) =
        lost.partition(|it| directory(it).is_dir());
    for record in without_directory.into_iter() {
        let (name, path) = (crate::quoting::command_line(&[record.name.to_string()]), quoted(directory(record)));
        report.notes.push(match is_shell(&record.run) && record.agent.is_none() {
            true => {
                format!("`ptykeep open {name}` brings back a shell that {what}, in another directory: {path} is gone")
            }
            false => format!("{name} {what}, and its directory is gone: `mkdir -p {path}; ptykeep restore -- {name}`"),
        });
    }
    let (all, named): (Vec<&SessionRecord>, Vec<&SessionRecord>) =
        lost.into_iter().partition(|it| is_shell(&it.run) || it.agent.as_deref().is_some_and(can_resume));
    let names = |records: Vec<&SessionRecord>| records.iter().map(|it| it.name.to_string()).collect::<Vec<String>>();
    if !all.is_empty() {
        report.notes.push(format!("`ptykeep restore --all-apps` brings back what {what}: {}", some_of(&names(all))));
    }
    if !named.is_empty() {
        let names = crate::quoting::command_line(&names(named));
        report.notes.push(format!("`ptykeep restore -- {names}` runs again each command that {what}"));
    }
}

pub fn check_duplicates(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    let (records, workspaces): (Vec<SessionRecord>, Vec<WorkspaceRecord>) =
        (installation.records()?, installation.records()?);
    let running: Vec<(&SessionRecord, ProcessId)> =
        records.iter().filter_map(|it| Some((it, running_leader(it)?))).collect();
    let mut conversations: BTreeMap<(String, String), Vec<String>> = BTreeMap::new();
    let mut agent_names: BTreeMap<(&str, &str, &str), Vec<String>> = BTreeMap::new();
    for (record, _) in &running {
        if let Some(conversation) = conversation_of(record) {
            conversations.entry(conversation).or_default().push(format!("the session {}", record.name));
        }
        for (app, view) in &record.views {
            let Some(name) = &view.agent_name else { continue };
            let of_workspace =
                || workspaces.iter().find(|it| it.name == view.workspace)?.apps.get(app)?.project.as_ref();
            if let Some(project) = view.project.as_ref().or(record.project.as_ref()).or_else(of_workspace) {
                agent_names.entry((app, project, name)).or_default().push(record.name.to_string());
            }
        }
    }
    for ((app, project, name), sessions) in agent_names.into_iter().filter(|(_, sessions)| sessions.len() > 1) {
        let message = format!("the app {app} has the agent {name} of {project} more than once: {}", some_of(&sessions));
        report.warning(Fault::DuplicateAgentName, message, "see which to keep, and `ptykeep close` the others");
    }
    let kinds = Config::read_or_last_good(&installation.dir).0.agents;
    // A command line in one of our sessions may name a conversation that its agent has left. There the record counts.
    let is_outside = |&(process, session): &(ProcessId, u32)| {
        let holds = |leader: ProcessId| leader.pid == session || processes::ancestry(process.pid, leader).is_some();
        !running.iter().any(|&(_, leader)| holds(leader))
    };
    for ((kind, conversation), mut holders) in conversations {
        let found = kinds.get(&kind).map(|kind| processes::holders(kind, &conversation)).transpose()?;
        holders.extend(
            found
                .into_iter()
                .flatten()
                .map(|it| (it.process, it.leader))
                .filter(is_outside)
                .map(|(it, _)| format!("the process {}", it.pid)),
        );
        if holders.len() > 1 {
            let message = format!("the {kind} conversation {conversation} runs more than once: {}", some_of(&holders));
            let remedy = "quit all but one, since each would write over the others' turns";
            report.warning(Fault::DuplicateConversation, message, remedy);
        }
    }
    Ok(())
}

/// The default directory is named after the machine. When that gets another id or name, a second installation begins.
fn other_installations(dir: &Dir) -> Vec<Dir> {
    if !dir.path().ends_with(ptykeep_shared::dir::machine()) {
        return Vec::new();
    }
    let others = dir.path().parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
    others.map(|entry| entry.path()).filter(|other| other != dir.path()).filter_map(|it| Dir::at(it).ok()).collect()
}

fn has_host_here(dir: &Dir) -> bool {
    // In a home that machines share, a lock may be held on another.
    dir.hosts().into_iter().any(|host| match lock::holder(&dir.host_lock(host)) {
        Holder::Alive(Some(pid)) => ProcessInfo::of(pid).is_some_and(|info| info.name.starts_with("ptykeep")),
        _ => false,
    })
}

/// Names each other installation that has sessions and nothing running here, and how they are brought back.
pub fn sessions_elsewhere(dir: &Dir) -> Vec<String> {
    let is_unfinished = |it: &SessionRecord| it.closed.is_none() && it.run.ended.as_ref().is_none_or(|it| it.lost);
    let describe = |other: Dir| {
        let records: Vec<SessionRecord> = Installation::new(other.clone()).records().ok()?;
        let names: Vec<String> = records.iter().filter(|it| is_unfinished(it)).map(|it| it.name.to_string()).collect();
        let path = quoted(other.path());
        (!names.is_empty()).then(|| {
            format!(
                "{path} has sessions of another machine, or of this one under another id or name: {}. If they have \
                 stopped, take them over with `export PTYKEEP_DIR={path}; ptykeep restore --all-apps --assume-stopped`",
                some_of(&names)
            )
        })
    };
    other_installations(dir).into_iter().filter(|other| !has_host_here(other)).filter_map(describe).collect()
}

pub fn check_other_installations(installation: &Installation, report: &mut Report) -> anyhow::Result<()> {
    for other in other_installations(&installation.dir).into_iter().filter(has_host_here) {
        let message =
            format!("a host runs in {}, from when this machine had another id or name", other.path().display());
        let remedy = format!(
            "reach its sessions with `PTYKEEP_DIR={} ptykeep ls`, and `ptykeep shutdown` it once they have ended",
            quoted(other.path())
        );
        report.warning(Fault::DuplicateInstallation, message, remedy);
    }
    report.notes.extend(sessions_elsewhere(&installation.dir));
    Ok(())
}
