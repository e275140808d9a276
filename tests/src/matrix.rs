//! `ptykeep-drill matrix`: each mix of two builds either works, or is refused by name with nothing ended.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::Arc;

use anyhow::Context;
use ptykeep_shared::version::Range;
use serde::Deserialize;

use crate::args::{MatrixArgs, replay};
use crate::builds::Build;
use crate::checks::{self, Depth, Message};
use crate::cli::{Cli, Failure, Status};
use crate::faults::{self, Injector, Releases, StepError};
use crate::log::{Log, locked};
use crate::promise::Check;
use crate::report::{Outcome, Report, Verdict, Violation};
use crate::rig::command::{capture, give_terminal, spawn};
use crate::rig::wait;
use crate::schedule::{Action, Fault, Program};
use crate::testbed::Testbed;
use crate::workload::last_line;

#[derive(Clone, Copy)]
struct Mix<'a> {
    client: &'a Build,
    control: &'a Build,
    host: &'a Build,
}

/// The versions of the host's protocol that a build speaks, if it tells.
fn range(build: &Build, cli: &Cli) -> Option<Range> {
    #[derive(Deserialize)]
    struct Probe {
        protocol: Range,
    }
    let said = capture(Command::new(&build.host.path).arg("probe"), cli.timeout).ok()?;
    serde_json::from_slice::<Probe>(&said.stdout).ok().map(|probe| probe.protocol)
}

fn pids(status: &Status) -> Vec<Option<u32>> {
    status.control.iter().chain(&status.hosts).map(|daemon| daemon.pid).collect()
}

fn fail(check: Check, why: impl ToString) -> StepError {
    StepError::Broken(check, why.to_string())
}

/// A refusal is clean if it names both versions, and the same daemons still serve.
fn refused(injector: &mut Injector, failure: Failure, versions: [&str; 2]) -> Result<Option<String>, StepError> {
    if failure.code != "unsupported" {
        return Err(fail(Check::Recovery, failure));
    }
    if let Some(version) = versions.iter().find(|version| !failure.message.contains(**version)) {
        return Err(fail(Check::Update, format!("the refusal does not name the version {version}: {failure}")));
    }
    let before: Vec<Option<u32>> = pids(&injector.testbed.checker.status);
    injector.recover()?;
    if pids(&injector.testbed.checker.status) != before {
        return Err(fail(Check::Recovery, format!("a daemon was replaced, in spite of the refusal: {failure}")));
    }
    Ok(Some(failure.message))
}

/// Attaches the client's own CLI on a real terminal, sees new output through it, and types. Gives what it printed if
/// it ends instead.
fn attach(testbed: &Testbed, client: &Cli) -> Result<Option<String>, StepError> {
    let Some((_, workload)) = testbed.checker.workloads().next() else { return Ok(None) };
    let open = || -> std::io::Result<(File, Child)> {
        let mut command: Command = client.command();
        let master: File = give_terminal(command.args(["attach", &workload.id, "--no-create"]), 80, 24)?;
        Ok((master, spawn(&mut command)?))
    };
    let (mut master, mut child): (File, Child) = open()?;
    let (mut shown, mut wanted): (Vec<u8>, Option<(u64, u64)>) = (Vec::new(), None);
    let mut has_ended: bool = false;
    let works: bool = wait::holds(client.timeout, || {
        has_ended = !matches!(child.try_wait(), Ok(None));
        let _ = master.read_to_end(&mut shown);
        let Some((_, _, number)) = last_line(&shown) else { return has_ended };
        // The first lines come from control's snapshot; only later ones prove the host's stream.
        let (line, input): (u64, u64) = *wanted.get_or_insert_with(|| {
            let (before, word): (u64, Vec<u8>) = (workload.ledger.input_length(), locked(&workload.typed).write_word());
            let _ = master.write_all(&word);
            (workload.ledger.pattern.number_at(workload.printed()) + 2, before + word.len() as u64)
        });
        has_ended || (number >= line && workload.ledger.input_length() >= input)
    });
    let _ = (child.kill(), child.wait());
    if has_ended {
        locked(&workload.typed).abandon();
        return Ok(Some(String::from_utf8_lossy(&shown).trim().lines().last().unwrap_or_default().to_owned()));
    }
    let verdict = works.then_some(()).ok_or_else(|| "`ptykeep attach` shows no output, or passes no input".to_owned());
    testbed.checker.log.record(Check::Attached, Some(&workload.name), verdict);
    Ok(None)
}

/// Gives the refusal, if there is one.
fn try_mix(injector: &mut Injector, Mix { client, control, host }: Mix<'_>) -> Result<Option<String>, StepError> {
    injector.recover()?;
    let cli: Cli = injector.testbed.checker.cli.clone();
    let have_common = |one: &Build| Some(range(one, &cli)?.agree(range(host, &cli)?).is_some());
    if control.folder != host.folder {
        let mixed: Build = Build { host: host.host.clone(), ..control.clone() };
        mixed.install(&injector.testbed.installation().root().join("installed"))?;
        match injector.testbed.installed().tell(&["upgrade", "--downgrade"]) {
            Ok(()) => injector.recover()?,
            Err(failure) if have_common(control) == Some(true) => return Err(fail(Check::Update, failure)),
            Err(failure) => return refused(injector, failure, [&control.control.version, &host.host.version]),
        }
    }
    faults::accept_builds(injector);
    let (client_cli, before) = (cli.through(client.control.path.clone()), pids(&injector.testbed.checker.status));
    if let Err(failure) = client_cli.tell(&["ls"]) {
        return refused(injector, failure, [&client.control.version, &control.control.version]);
    }
    if let Some(message) = attach(&injector.testbed, &client_cli)? {
        let code: &str = if have_common(client) == Some(true) { "failed" } else { "unsupported" };
        let failure: Failure = Failure { code: code.to_owned(), message, count: None };
        return refused(injector, failure, [&client.control.version, &host.host.version]);
    }
    injector.pinned_client = Some(client_cli.executable.clone());
    injector.testbed.checker.cli = client_cli;
    injector.testbed.start_session(Program::Exit).map_err(|error| fail(Check::Recovery, format!("{error:#}")))?;
    let checker = &injector.testbed.checker;
    checker.workloads().for_each(|(_, workload)| Message::new(workload).settle(checker));
    injector.recover()?;
    if pids(&injector.testbed.checker.status) != before {
        return Err(fail(Check::Update, "a client has replaced a daemon by itself"));
    }
    // The mix must also recover, and be a way station for the rest of the upgrade.
    let finishes: bool = control.folder != host.folder;
    let faults = [Fault::KillHost, Fault::KillControl].into_iter().chain(finishes.then_some(Fault::Upgrade));
    for fault in faults {
        if !faults::run_step(injector, Action::Inject(fault, None), Depth::Thorough) {
            break;
        }
    }
    Ok(None)
}

fn check_mix(mix: Mix<'_>, args: &MatrixArgs) -> anyhow::Result<(Option<String>, Report)> {
    let log: Arc<Log> = Arc::new(Log::new(true));
    let mut testbed: Testbed = Testbed::new(mix.host, Arc::clone(&log), args.report.patience, false)?;
    testbed.installed().tell(&["control", "start"]).with_context(|| format!("cannot start {}", mix.host.describe()))?;
    [Program::Lines, Program::Screen, Program::Shell]
        .into_iter()
        .try_for_each(|program| testbed.start_session(program))?;
    let mut injector: Injector = Injector::new(testbed, Releases::new(mix.host.clone(), mix.control.clone(), None), 0);
    checks::inspect(&mut injector.testbed.checker, Depth::Quick);
    let refusal: Option<String> = try_mix(&mut injector, mix).unwrap_or_else(|trouble| match trouble {
        StepError::Skipped(why) => Some(why),
        StepError::Broken(check, why) => log.record(check, None, Err(why)).then(String::new),
    });
    checks::inspect(&mut injector.testbed.checker, if log.has_violations() { Depth::Quick } else { Depth::Final });
    let logs: Option<String> = log.has_violations().then(|| injector.testbed.logs()).flatten();
    Ok((refusal, Report { logs, ..log.report(String::new(), String::new()) }))
}

pub fn matrix(args: &MatrixArgs) -> anyhow::Result<Report> {
    let builds = args.builds.iter().map(|folder| Build::at(Some(folder), args.report.patience));
    let builds: Vec<Build> = builds.collect::<Result<_, _>>()?;
    let count: usize = builds.len();
    let triples = (0..count.pow(3)).map(|number| [number % count, number / count % count, number / count / count]);
    let triples: Vec<[usize; 3]> = triples.filter(|[a, b, c]| a == b || b == c || a == c).collect();
    let log: Log = Log::new(args.report.quiet);
    let (mut verdicts, mut violations, mut logs): (Vec<Verdict>, Vec<Violation>, Option<String>) = Default::default();
    for (step, &[client, control, host]) in (1..).zip(&triples) {
        let label = |index: usize| args.builds[index].display();
        let name: String = format!("client {}, control {}, host {}", label(client), label(control), label(host));
        log.progress(&format!("mix {step} of {}: {name}", triples.len()), true);
        log.begin_step(name.clone());
        let mix: Mix<'_> = Mix { client: &builds[client], control: &builds[control], host: &builds[host] };
        let (refusal, mut found) = check_mix(mix, args).inspect_err(|_| log.end_progress())?;
        log.end_step(refusal.clone(), false);
        log.count(|figures| figures.add(&found.figures));
        if args.strict
            && let Some(message) = refusal.clone()
        {
            found.violations.push(Violation { at_ms: 0, step, check: "refused".to_owned(), session: None, message });
        }
        let (outcome, detail): (Outcome, String) = match refusal {
            _ if !found.violations.is_empty() => (Outcome::Failed, "does not work".to_owned()),
            Some(message) => (Outcome::Refused, format!("nothing was ended; {message}")),
            None => (Outcome::Passed, "works".to_owned()),
        };
        violations.extend(found.violations.into_iter().map(|it| Violation {
            at_ms: log.now(),
            step,
            message: format!("{}: {}", it.check, it.message),
            check: name.clone(),
            ..it
        }));
        logs = logs.or(found.logs);
        verdicts.push(Verdict { name, outcome, detail, looks: found.checks.iter().map(|check| check.looks).sum() });
    }
    let described: Vec<String> = builds.iter().map(Build::describe).collect();
    let report: Report = log.report(format!("{} mixes of {}", triples.len(), described.join(" and ")), replay(&[]));
    Ok(Report { passed: violations.is_empty(), checks: verdicts, violations, logs, ..report })
}
