//! Processes, records, liveness and exit statuses.

use std::collections::HashSet;
use std::fs;

use ptykeep_api::Liveness;

use super::look::Look;
use crate::checker::Checker;
use crate::cli::{Exit, Session};
use crate::launches::POLICY_PREFIX;
use crate::promise::Check;
use crate::subject::{Route, Subject};
use crate::workload::Order;

fn describe(exit: &Exit) -> String {
    let status: Option<String> = exit.code.map(|code| format!("code {code}")).or(exit.signal.clone());
    format!("{} ({})", status.as_deref().unwrap_or("no status"), exit.cause)
}

fn same_process(subject: &Subject, listed: Option<&Session>) -> Result<(), String> {
    let pid: u32 = subject.leader.pid;
    let launches: usize = subject.launches.iter().flat_map(fs::read_dir).flatten().count();
    if launches > 1 {
        return Err(format!("its program has been started {launches} times"));
    }
    if subject.ending.is_none() && !subject.leader.is_running() {
        let said: Option<String> = listed.and_then(|session| session.exit.as_ref()).map(describe);
        return Err(format!(
            "its process {pid} has ended{}",
            said.map_or(String::new(), |said| format!(", with {said}"))
        ));
    }
    match listed.and_then(|session| session.pid) {
        Some(said) if said != pid => Err(format!("its pid is given as {said}, and is {pid}")),
        _ => Ok(()),
    }
}

pub fn processes(checker: &mut Checker, look: &Look) {
    for subject in &checker.subjects {
        checker.log.record(Check::Processes, subject.name(), same_process(subject, look.find(&subject.session.id)));
    }
}

fn same_record(before: &Session, look: &Look) -> Result<(), String> {
    let now: &Session = look.find(&before.id).ok_or("its record is gone")?;
    let is_twin =
        |other: &&Session| other.id == before.id || (other.name == before.name && !other.closed && !now.closed);
    if let count @ 2.. = look.sessions.iter().filter(is_twin).count() {
        return Err(format!("it has {count} records"));
    }
    let fields = |session: &Session| {
        let Session { name, incarnation, workspace, closed, .. } = session.clone();
        [("name", name), ("incarnation", incarnation), ("workspace", workspace), ("`closed`", closed.to_string())]
    };
    let changed = fields(before).into_iter().zip(fields(now)).find(|(before, now)| before != now);
    changed.map_or(Ok(()), |((field, before), (_, now))| Err(format!("its {field} has changed from {before} to {now}")))
}

pub fn records(checker: &mut Checker, look: &Look) {
    let mut known: HashSet<&str> = checker.forgotten.iter().map(String::as_str).collect();
    for subject in checker.subjects.iter().chain(&checker.ended) {
        known.insert(&subject.session.id);
        checker.log.record(Check::Records, subject.name(), same_record(&subject.session, look));
    }
    // The policy workload's records are reaped and deleted, and have checks of their own.
    let others = look.sessions.iter().filter(|session| !session.name.starts_with(POLICY_PREFIX));
    for stranger in others.filter(|session| checker.installation.is_some() && !known.contains(&*session.id)) {
        checker.log.record(Check::Records, Some(&stranger.name), Err("nobody made this record".to_owned()));
    }
    for subject in &mut checker.subjects {
        if let Some(now) = look.find(&subject.session.id) {
            (subject.session.owner, subject.session.cols, subject.session.rows) =
                (now.owner.clone(), now.cols, now.rows);
        }
    }
}

pub fn liveness(checker: &mut Checker, look: &Look) {
    for subject in checker.subjects.iter().chain(&checker.ended) {
        let Some(listed) = look.find(&subject.session.id) else { continue };
        let (pid, runs): (u32, bool) = (subject.leader.pid, subject.leader.is_running());
        let is_frozen: bool = checker.is_frozen(subject) && runs;
        let verdict: Result<(), String> = match listed.liveness {
            Liveness::Exited if runs => Err(format!("it is given as exited, and its process {pid} runs")),
            Liveness::Live if !runs => Err(format!("it is given as live, and its process {pid} has ended")),
            Liveness::Live if is_frozen => Err("it is given as live, and its host is stopped".to_owned()),
            Liveness::Unverifiable if !is_frozen => {
                Err(format!("it stays unverifiable: {}", listed.reason.as_deref().unwrap_or("no reason is given")))
            }
            _ => Ok(()),
        };
        checker.log.record(Check::Liveness, subject.name(), verdict);
    }
}

/// Before Linux 6.15, the status of a process is gone once init has reaped it.
fn orphans_keep_status() -> bool {
    let release: String = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let numbers = release.split(|c: char| !c.is_ascii_digit()).take(2).filter_map(|number| number.parse().ok());
    numbers.collect::<Vec<u32>>() >= vec![6, 15]
}

fn true_status(subject: &Subject, said: &Exit) -> Result<(), String> {
    let (code, signal): (Option<u8>, Option<String>) = match subject.ending {
        Some(Order::Exit(code)) => (Some(code), None),
        _ => (None, Some("SIGTERM".to_owned())),
    };
    let truth: Exit = Exit { cause: "reported".to_owned(), code, signal };
    let is_unknown: bool = *said == Exit { code: None, signal: None, ..truth.clone() };
    if *said == truth || (is_unknown && subject.orphaned && !orphans_keep_status()) {
        return Ok(());
    }
    Err(format!("it ended with {}, which is given as {}", describe(&truth), describe(said)))
}

pub fn statuses(checker: &mut Checker, look: &Look) {
    for subject in checker.subjects.iter().chain(&checker.ended).filter(|subject| subject.ending.is_some()) {
        let listed: Option<Exit> = look.find(&subject.session.id).and_then(|session| session.exit.clone());
        let attached: Option<Exit> = subject.workload.as_ref().and_then(|it| it.reading(Route::Attached).exit.clone());
        for said in listed.iter().chain(&attached) {
            checker.log.record(Check::Statuses, subject.name(), true_status(subject, said));
        }
    }
}

/// From now on only the records of the sessions that have ended are looked at.
pub fn retire_ended(checker: &mut Checker, look: &Look) {
    statuses(checker, look);
    for mut subject in checker.subjects.extract_if(.., |subject| subject.ending.is_some()) {
        if let (Some(readers), Some(workload)) = (&checker.readers, subject.workload.take()) {
            readers.remove(&workload);
        }
        checker.log.count(|figures| figures.exits += 1);
        checker.ended.push(subject);
    }
}
