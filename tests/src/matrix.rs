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
use crate::checks::{self, Check, Depth, Message};
use crate::faults::{Action, Fault, Player, Releases, Trouble};
use crate::keeper::{self, Failure, Keeper, Status};
use crate::log::{Log, locked};
use crate::report::{Outcome, Report, Verdict, Violation};
use crate::stage::{Program, Stage};
use crate::wait;
use crate::workload::last_line;

#[derive(Clone, Copy)]
struct Mix<'a> {
    client: &'a Build,
    control: &'a Build,
    host: &'a Build,
}

/// The versions of the host's protocol that a build speaks, if it tells.
fn range(build: &Build, keeper: &Keeper) -> Option<Range> {
    #[derive(Deserialize)]
    struct Probe {
        protocol: Range,
    }
    let said = keeper::capture(Command::new(&build.host.path).arg("probe"), keeper.patience).ok()?;
    serde_json::from_str::<Probe>(&said.stdout).ok().map(|probe| probe.protocol)
}

fn pids(status: &Status) -> Vec<Option<u32>> {
    status.control.iter().chain(&status.hosts).map(|daemon| daemon.pid).collect()
}

fn fail(check: Check, why: impl ToString) -> Trouble {
    Trouble::Broken(check, why.to_string())
}

/// A refusal is clean if it names both versions, and the same daemons still serve.
fn refused(player: &mut Player, failure: Failure, versions: [&str; 2]) -> Result<Option<String>, Trouble> {
    if failure.code != "unsupported" {
        return Err(fail(Check::Recovery, failure));
    }
    if let Some(version) = versions.iter().find(|version| !failure.message.contains(**version)) {
        return Err(fail(Check::Update, format!("the refusal does not name the version {version}: {failure}")));
    }
    let before: Vec<Option<u32>> = pids(&player.stage.judge.status);
    player.recover()?;
    if pids(&player.stage.judge.status) != before {
        return Err(fail(Check::Recovery, format!("a daemon was replaced, in spite of the refusal: {failure}")));
    }
    Ok(Some(failure.message))
}

/// Attaches the client's own CLI on a real terminal, sees new output through it, and types. Gives what it printed if
/// it ends instead.
fn attach(stage: &Stage, client: &Keeper) -> Result<Option<String>, Trouble> {
    let Some((_, workload)) = stage.judge.workloads().next() else { return Ok(None) };
    let open = || -> std::io::Result<(File, Child)> {
        let (master, slave) = ptykeep_shared::sys::open_pty()?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let size = rustix::termios::Winsize { ws_col: 80, ws_row: 24, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&master, size)?;
        let mut command: Command = client.command();
        command.args(["attach", &workload.id, "--no-create"]).stdin(slave.try_clone()?).stdout(slave.try_clone()?);
        Ok((master.into(), keeper::spawn(command.stderr(slave))?))
    };
    let (mut master, mut child): (File, Child) = open()?;
    let (mut shown, mut wanted): (Vec<u8>, Option<(u64, u64)>) = (Vec::new(), None);
    let mut has_ended: bool = false;
    let works: bool = wait::holds(client.patience, || {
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
    stage.judge.log.judge(Check::Attached, Some(&workload.name), verdict);
    Ok(None)
}

/// Gives the refusal, if there is one.
fn try_mix(player: &mut Player, Mix { client, control, host }: Mix<'_>) -> Result<Option<String>, Trouble> {
    player.recover()?;
    let keeper: Keeper = player.stage.judge.keeper.clone();
    let have_common = |one: &Build| Some(range(one, &keeper)?.agree(range(host, &keeper)?).is_some());
    if control.folder != host.folder {
        let mixed: Build = Build { host: host.host.clone(), ..control.clone() };
        mixed.install(&player.stage.root().join("installed"))?;
        match player.stage.installed().tell(&["upgrade", "--downgrade"]) {
            Ok(()) => player.recover()?,
            Err(failure) if have_common(control) == Some(true) => return Err(fail(Check::Update, failure)),
            Err(failure) => return refused(player, failure, [&control.control.version, &host.host.version]),
        }
    }
    player.accept_builds();
    let (cli, before) = (keeper.through(client.control.path.clone()), pids(&player.stage.judge.status));
    if let Err(failure) = cli.tell(&["ls"]) {
        return refused(player, failure, [&client.control.version, &control.control.version]);
    }
    if let Some(message) = attach(&player.stage, &cli)? {
        let code: &str = if have_common(client) == Some(true) { "failed" } else { "unsupported" };
        let failure: Failure = Failure { code: code.to_owned(), message, count: None };
        return refused(player, failure, [&client.control.version, &host.host.version]);
    }
    player.pinned_client = Some(cli.executable.clone());
    player.stage.judge.keeper = cli;
    player.stage.start_session(Program::Exit).map_err(|error| fail(Check::Recovery, format!("{error:#}")))?;
    let judge = &player.stage.judge;
    judge.workloads().for_each(|(_, workload)| Message::new(workload).settle(judge));
    player.recover()?;
    if pids(&player.stage.judge.status) != before {
        return Err(fail(Check::Update, "a client has replaced a daemon by itself"));
    }
    // The mix must also recover, and be a way station for the rest of the upgrade.
    let finishes: bool = control.folder != host.folder;
    let faults = [Fault::KillHost, Fault::KillControl].into_iter().chain(finishes.then_some(Fault::Upgrade));
    for fault in faults {
        if !player.play(Action::Inject(fault, None), Depth::Thorough) {
            break;
        }
    }
    Ok(None)
}

fn judge_mix(mix: Mix<'_>, args: &MatrixArgs) -> anyhow::Result<(Option<String>, Report)> {
    let log: Arc<Log> = Arc::new(Log::new(true));
    let mut stage: Stage = Stage::new(mix.host, Arc::clone(&log), args.report.patience, false)?;
    stage.installed().tell(&["control", "start"]).with_context(|| format!("cannot start {}", mix.host.describe()))?;
    [Program::Lines, Program::Screen, Program::Shell]
        .into_iter()
        .try_for_each(|program| stage.start_session(program))?;
    let mut player: Player = Player::new(stage, Releases::new(mix.host.clone(), mix.control.clone(), None), 0);
    checks::inspect(&mut player.stage.judge, Depth::Quick);
    let refusal: Option<String> = try_mix(&mut player, mix).unwrap_or_else(|trouble| match trouble {
        Trouble::Skipped(why) => Some(why),
        Trouble::Broken(check, why) => log.judge(check, None, Err(why)).then(String::new),
    });
    checks::inspect(&mut player.stage.judge, if log.has_violations() { Depth::Quick } else { Depth::Final });
    let logs: Option<String> = log.has_violations().then(|| player.stage.logs()).flatten();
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
        let (refusal, mut found) = judge_mix(mix, args).inspect_err(|_| log.end_progress())?;
        log.end_step(refusal.clone(), false);
        log.count(|figures| figures.add(&found.figures));
        if let Some(message) = refusal.clone().filter(|_| args.strict) {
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
