//! `ptykeep-drill watch`: checks somebody's own sessions across a command. It signals nothing, resizes nothing, and
//! types only into workloads.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use anyhow::Context;
use ptykeep_api::Liveness;
use ptykeep_shared::dir::Dir;
use ptykeep_shared::sys::{ProcessId, ProcessInfo};

use crate::args::{WatchArgs, replay};
use crate::bad_usage::BadUsage;
use crate::builds::{self, CONTROL};
use crate::checker::Checker;
use crate::checks::{self, Depth, Message};
use crate::cli::{Cli, Session, Status};
use crate::log::Log;
use crate::promise::Check;
use crate::readers::{Readers, Role};
use crate::report::Report;
use crate::rig::wait;
use crate::subject::{Subject, Workload};
use crate::workload::{Ledger, last_line};

/// The workload that is printing in a session, wherever in the session's life it began.
fn find_workload(cli: &Cli, session: &Session, leader: u32) -> Option<Workload> {
    let look = || {
        let now: Session = cli.ask(&["show", &session.id]).ok()?;
        let (start, tail) = checks::joined(cli.output(&session.id, now.offset.saturating_sub(4096)).ok()?);
        let (at, pid, number) = last_line(&tail)?;
        // A session may also be showing another one's output.
        if ProcessInfo::of(pid)?.session != leader {
            return None;
        }
        let ledger: Ledger = Ledger::of_process(pid)?;
        let base: u64 = (start + at as u64).checked_sub(ledger.pattern.position_of(number))?;
        Some(Workload::new(session, ledger, base, crate::config::HISTORY_SIZE))
    };
    // One that has only just been started has yet to print its first line.
    let command: Vec<ptykeep_shared::bytes::Bytes> = ptykeep_shared::sys::arguments(leader);
    let is_one: bool =
        command.windows(2).any(|words| words[0].0.ends_with(b"ptykeep-drill") && words[1].0 == b"workload");
    if is_one { wait::until(cli.timeout, || look().ok_or(())).ok() } else { look() }
}

fn chosen(cli: &Cli, dir: &Dir, names: &[String]) -> anyhow::Result<Vec<Session>> {
    let nothing = || {
        let example: &str = "ptykeep new canary -- ptykeep-drill workload";
        BadUsage(format!("no session is live in {}: start your app, or try `{example}`", dir.path().display()))
    };
    // `status` starts nothing, so a mistaken PTYKEEP_DIR does not get daemons of its own.
    let status: Status = cli.ask(&["status"]).context("cannot ask ptykeep")?;
    if status.hosts.is_empty() {
        return Err(nothing().into());
    }
    let mut sessions: Vec<Session> = cli.ask(&["ls"]).context("cannot list the sessions")?;
    sessions.retain(|session| session.liveness == Liveness::Live);
    let is_named = |session: &Session, name: &String| *name == session.name || *name == session.id;
    if let Some(name) = names.iter().find(|name| !sessions.iter().any(|session| is_named(session, name))) {
        return Err(BadUsage(format!("there is no live session {name:?}: see `ptykeep ls`")).into());
    }
    sessions.retain(|session| names.is_empty() || names.iter().any(|name| is_named(session, name)));
    if sessions.is_empty() { Err(nothing().into()) } else { Ok(sessions) }
}

fn run_command(args: &WatchArgs) -> io::Result<ExitStatus> {
    let mut command: Command = Command::new(&args.command[0]);
    if args.report.json {
        command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
    }
    command.args(&args.command[1..]).status()
}

pub fn watch(args: &WatchArgs) -> anyhow::Result<Report> {
    let dir: Dir = Dir::from_env()?;
    let own_copy: Option<PathBuf> = Some(dir.current_cli()).filter(|path| path.exists());
    let executable = args.ptykeep.clone().or(own_copy).or_else(|| Some(builds::installed()?.join(CONTROL)));
    let executable: PathBuf = executable.ok_or_else(|| BadUsage("cannot find ptykeep: give --ptykeep".to_owned()))?;
    if !executable.is_file() {
        return Err(BadUsage(format!("{} is not a file", executable.display())).into());
    }
    let cli: Cli = Cli { executable, installation: None, timeout: args.report.patience };
    let sessions: Vec<Session> = chosen(&cli, &dir, &args.session)?;
    let log: Arc<Log> = Arc::new(Log::new(args.report.quiet));
    let mut checker: Checker = Checker::new(cli, Arc::clone(&log), Some(Readers::start(dir, Arc::clone(&log))), None);
    for session in sessions {
        let unseen =
            || format!("the process of {} cannot be seen from here: leave it out with --session", session.name);
        let leader: ProcessId = session.pid.and_then(ProcessInfo::of).with_context(unseen)?.id;
        let workload: Option<Workload> = find_workload(&checker.cli, &session, leader.pid);
        checker.add(Subject::new(session, leader, workload), Some(Role::Viewer));
    }
    let (sessions, workloads): (usize, usize) = (checker.subjects.len(), checker.workloads().count());
    log.progress(&format!("watching {sessions} sessions, {workloads} of them workloads"), true);
    if workloads == 0 {
        for check in [Check::Attached, Check::Input] {
            log.skip(check, "no session runs `ptykeep-drill workload`".to_owned());
        }
    }
    // The same message before and after must arrive once.
    let messages: Vec<Message> = checker.workloads().map(|(_, workload)| Message::new(workload)).collect();
    checks::inspect(&mut checker, Depth::Quick);
    for message in messages.iter() {
        _ = message.send(&checker.cli);
    }

    let words: Vec<_> = args.command.iter().map(|word| word.to_string_lossy()).collect();
    let absence = checker.begin_absence();
    log.end_progress();
    log.begin_step(words.join(" "));
    let status: ExitStatus =
        run_command(args).map_err(|error| BadUsage(format!("cannot run {}: {error}", words[0])))?;
    if !status.success() {
        log.record(Check::Update, None, Err(format!("the command ended with {status}")));
    }
    if !checker.cli.executable.exists()
        && let Some(installed) = builds::installed()
    {
        checker.cli.executable = installed.join(CONTROL);
    }
    // The command may leave control stopped, for the app's next request to start.
    let serving = wait::until(checker.timeout(), || {
        let status = checker.cli.tell(&["control", "start"]).and_then(|()| checker.cli.ask(&["status"]));
        let all_ended: bool = checker.subjects.iter().all(|subject| !subject.leader.is_running());
        checker
            .serving(status.map_err(|failure| failure.message)?)
            .map(drop)
            .or_else(|why| if all_ended { Ok(()) } else { Err(why) })
    });
    log.end_step(None, false);
    checker.end_absence(absence);
    log.progress("checking that everything has arrived", true);
    // Whether the command has killed a host is not known.
    checker.host_killed = true;
    if log.record(Check::Recovery, None, serving) && checks::inspect(&mut checker, Depth::Quick) {
        let fresh: Vec<Message> = checker.workloads().map(|(_, workload)| Message::new(workload)).collect();
        messages.into_iter().chain(fresh).for_each(|message| message.settle(&checker));
        checks::inspect(&mut checker, Depth::Final);
    }
    drop(checker);
    Ok(log.report(format!("{sessions} sessions across `{}`", words.join(" ")), replay(&[])))
}
