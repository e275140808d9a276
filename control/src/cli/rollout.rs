//! `upgrade` on many machines: all are checked, and then they go one at a time until one fails.

use std::cmp::Ordering;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use ptykeep_client::api::{Code, Error, Replacement, Status, Upgraded};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::args::UpgradeArgs;
use super::fleet::{self, Line, Ran};
use super::{display, warn};
use crate::install::compare_versions;
use crate::remote::Destination;

/// For a machine to be as well as it was before its upgrade.
const RECOVERY: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    /// It has passed the check, and has not been changed.
    Pending,
    /// There is nothing to do.
    Skipped,
    Upgraded,
    Failed,
}

#[derive(Serialize)]
struct Machine<'a> {
    #[serde(flatten)]
    line: Line<'a, Upgraded>,
    action: Action,
    #[serde(skip)]
    was_protected: bool,
}

async fn ask<T: DeserializeOwned>(to: &Destination, words: &[&str]) -> Result<T, Error> {
    let args = ["--json"].iter().chain(words).map(|&word| word.into()).collect();
    Ran::on(to, args, None).await?.json(&to.name)
}

fn check_hosts(status: &Status) -> Result<(), Error> {
    match status.hosts.iter().find(|host| !host.answering) {
        Some(host) => Err(Code::Unverifiable.error(format!("its host {} does not answer", host.incarnation))),
        None => Ok(()),
    }
}

fn is_done(plan: &Upgraded, rollback: bool) -> bool {
    let both = [&plan.control, &plan.host];
    let is_forward =
        |it: &&Replacement| it.from.as_ref().is_some_and(|from| compare_versions(&it.to, from) == Ordering::Greater);
    // A second rollback would undo the first.
    both.iter().all(|it| it.identical || !it.replaced) || (rollback && both.iter().any(is_forward))
}

async fn await_health(to: &Destination, report: &Upgraded, was_protected: bool) -> Result<(), Error> {
    let (began, wanted) = (Instant::now(), Some(&report.control.to).filter(|_| report.control.replaced));
    loop {
        let health = ask(to, &["status"]).await.and_then(|status: Status| {
            check_hosts(&status)?;
            let running = status.control.filter(|it| it.answering).map(|it| it.version.unwrap_or_default());
            let fault = match running {
                None => "control does not answer".to_owned(),
                Some(version) if wanted.is_some_and(|wanted| *wanted != version) => format!("control {version} runs"),
                _ if was_protected && !status.protected => "it is no longer protected".to_owned(),
                _ => return Ok(()),
            };
            Err(Code::Failed.error([vec![format!("after the upgrade, {fault}")], status.warnings].concat().join("; ")))
        });
        if health.is_ok() || began.elapsed() > RECOVERY {
            return health;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

impl Machine<'_> {
    fn fail(&mut self, error: Error) {
        (self.action, self.line.error) = (Action::Failed, Some(error));
    }

    async fn upgrade(&mut self, to: &Destination, words: &[&str]) -> Result<(), Error> {
        self.line.result = None;
        let report = self.line.result.insert(ask(to, words).await?);
        await_health(to, report, self.was_protected).await?;
        self.action = Action::Upgraded;
        Ok(())
    }

    fn words(&self) -> String {
        let report = self.line.result.as_ref().filter(|_| self.action != Action::Skipped).map(display::upgrade);
        let skipped = self.line.result.as_ref().filter(|_| self.action == Action::Skipped).map(|plan| {
            let [control, host] = [&plan.control, &plan.host].map(|it| it.from.as_deref().unwrap_or("unknown"));
            format!("skipped: there is nothing to do for control {control} and host {host}")
        });
        [report, skipped, self.line.error.as_ref().map(fleet::words)]
            .into_iter()
            .flatten()
            .collect::<Vec<String>>()
            .join("\n")
    }
}

pub async fn upgrade(all: &[Destination], args: &UpgradeArgs, json: bool) -> anyhow::Result<u8> {
    let &UpgradeArgs { host, downgrade, dry_run, rollback } = args;
    let flags = [(true, "upgrade"), (host, "--host"), (downgrade, "--downgrade"), (rollback, "--rollback")];
    let words: Vec<&str> = flags.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect();
    let trial = [&words[..], &["--dry-run"]].concat();
    let check = async move |to: &Destination| {
        let (plan, status): (Upgraded, Status) = (ask(to, &trial).await?, ask(to, &["status"]).await?);
        // A rollback is the way out of trouble.
        check_hosts(&status).or_else(|error| if rollback { Ok(()) } else { Err(error) })?;
        Ok((plan, status.protected))
    };
    let mut machines: Vec<Machine<'_>> = Vec::new();
    for (to, checked) in all.iter().zip(fleet::on_each(all, check)) {
        let line = Line { ssh: &to.name, result: None, error: None };
        let mut machine = Machine { line, action: Action::Pending, was_protected: false };
        match checked.await {
            Ok((plan, was_protected)) => {
                machine.action = if is_done(&plan, rollback) { Action::Skipped } else { Action::Pending };
                (machine.line.result, machine.was_protected) = (Some(plan), was_protected);
            }
            Err(error) => machine.fail(error),
        }
        machines.push(machine);
    }
    let is_sound = machines.iter().all(|machine| machine.action != Action::Failed);
    let mut goes_on = is_sound && !dry_run;
    for (to, machine) in all.iter().zip(&mut machines) {
        if goes_on
            && machine.action == Action::Pending
            && let Err(error) = machine.upgrade(to, &words).await
        {
            machine.fail(error);
            goes_on = false;
        }
        if !json {
            fleet::print_block(&to.name, &machine.words())?;
        }
    }
    let failures: Vec<u8> = machines.iter().filter_map(|it| Some(it.line.error.as_ref()?.code.exit_status())).collect();
    let pending = machines.iter().filter(|machine| machine.action == Action::Pending).count();
    if json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&machines)?)?;
    } else if !is_sound {
        warn("the check failed, so no machine was changed");
    } else if !failures.is_empty() {
        warn(format!(
            "the roll-out stopped at a failure, with {pending} more to go. A repeat skips those that are done"
        ));
    }
    Ok(fleet::worst(&failures))
}
