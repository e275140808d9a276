//! `upgrade` on many machines: all are checked, and then they go one at a time until one fails.

use std::io::{self, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ptykeep_client::api::{Code, Error, HostStatus, Status, Upgraded, WarningKind};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::args::UpgradeArgs;
use super::context::warn;
use super::display;
use super::fleet::{self, Line, Ran};
use crate::remote::Destination;

/// For a machine to be well again after its upgrade.
const RECOVERY: Duration = Duration::from_secs(15);
const WATCH: Duration = Duration::from_secs(5);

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
}

/// What each machine is to do.
struct Order {
    words: Vec<&'static str>,
    rollback: bool,
    watch: Duration,
}

struct Checked {
    /// There is none for a rollback with nothing to go back to.
    plan: Option<Upgraded>,
    is_due: bool,
    status: Status,
}

async fn ask<T: DeserializeOwned>(to: &Destination, words: &[&str]) -> Result<T, Error> {
    let args = ["--json"].iter().chain(words).map(|&word| word.into()).collect();
    Ran::on(to, args, None).await?.json(&to.name)
}

fn unwell(fault: &str, status: &Status) -> Error {
    Code::Failed.error([&[fault.to_owned()], &status.warnings[..]].concat().join("; "))
}

fn check_hosts(status: &Status) -> Result<(), Error> {
    match status.hosts.iter().find(|host| !host.answering) {
        Some(host) => Err(Code::Unverifiable.error(format!("its host {} does not answer", host.incarnation))),
        None => Ok(()),
    }
}

/// A rollback may bring back a release that has no standby.
fn check_well(status: &Status, is_rollback: bool) -> Result<(), Error> {
    check_hosts(status)?;
    let warns = |kind: WarningKind| status.typed_warnings.iter().any(|warning| warning.kind == kind);
    let is_as_safe_as_it_can_be: bool =
        is_rollback && warns(WarningKind::NoStandby) && !warns(WarningKind::Unprotected);
    if status.control.as_ref().is_some_and(|control| !control.answering) {
        Err(unwell("its control does not answer", status))
    } else if !status.protected && !is_as_safe_as_it_can_be && status.hosts.iter().any(|host| host.sessions != Some(0))
    {
        Err(unwell("its sessions are not protected", status))
    } else {
        Ok(())
    }
}

/// Whether a standby has started it again. One that gains a standby gets a new pid too, as its process becomes that.
fn has_restarted(before: &HostStatus, now: &HostStatus) -> bool {
    before.incarnation == now.incarnation && before.standby.is_some() && before.pid.is_some() && before.pid != now.pid
}

/// A host keeps its id and its pid through an upgrade, and an empty one may go. So a new id beside a lost one is a crash.
fn check_same_hosts(before: &Status, now: &Status) -> Result<(), Error> {
    let lacks = |status: &Status, host: &HostStatus| status.hosts.iter().all(|it| it.incarnation != host.incarnation);
    let is_replaced = before.hosts.iter().any(|it| lacks(now, it)) && now.hosts.iter().any(|it| lacks(before, it));
    let is_restarted: bool = before.hosts.iter().any(|old| now.hosts.iter().any(|new| has_restarted(old, new)));
    if is_replaced || is_restarted { Err(unwell("its host has crashed", now)) } else { Ok(()) }
}

impl Order {
    async fn check(&self, to: &Destination) -> Result<Checked, Error> {
        let plan: Option<Upgraded> = match ask(to, &[&self.words[..], &["--dry-run"]].concat()).await {
            Err(error) if self.rollback && error.code == Code::NotFound => None,
            plan => Some(plan?),
        };
        let status: Status = ask(to, &["status"]).await?;
        // A rollback is the way out of trouble.
        if !self.rollback {
            check_hosts(&status)?;
        }
        let is_due = plan.as_ref().is_some_and(|plan| {
            let changes = [&plan.control, &plan.host].iter().any(|it| it.replaced && !it.identical);
            changes && !(self.rollback && plan.was_rolled_back)
        });
        Ok(Checked { plan, is_due, status })
    }

    /// Sees that a machine is well, and stays so with the same daemons.
    async fn watch(&self, to: &Destination, first: &Status) -> Result<(), Error> {
        check_well(first, self.rollback)?;
        let (began, pid) = (Instant::now(), |status: &Status| status.control.as_ref().map(|control| control.pid));
        let runs = first.control.is_some() || !first.hosts.is_empty();
        while let Some(left) = self.watch.checked_sub(began.elapsed())
            && runs
        {
            tokio::time::sleep(left.min((began.elapsed() / 4).max(Duration::from_secs(1)))).await;
            let status: Status = ask(to, &["status"]).await?;
            check_same_hosts(first, &status).and_then(|()| check_well(&status, self.rollback))?;
            if pid(first).is_some() && pid(&status) != pid(first) {
                return Err(unwell("its control has crashed, or was stopped", &status));
            }
        }
        Ok(())
    }

    async fn verify(&self, to: &Destination, report: &Upgraded, before: &Status) -> Result<(), Error> {
        let (began, wanted) = (Instant::now(), report.control.replaced.then_some(&report.control.to));
        let is_back = |status: Status| match status.control.as_ref().map(|control| control.version.as_ref()) {
            None => Err(unwell("its control does not run", &status)),
            Some(version) if wanted.is_some() && version != wanted => Err(unwell("another control runs", &status)),
            Some(_) => check_well(&status, self.rollback).map(|()| status),
        };
        let status = loop {
            match ask(to, &["status"]).await.and_then(is_back) {
                Err(_) if began.elapsed() < RECOVERY => tokio::time::sleep(Duration::from_millis(500)).await,
                status => break status?,
            }
        };
        if !self.rollback {
            check_same_hosts(before, &status)?;
        }
        self.watch(to, &status).await
    }
}

impl Machine<'_> {
    fn fail(&mut self, error: Error) {
        (self.action, self.line.error) = (Action::Failed, Some(error));
    }

    /// Gives its status.
    fn take(&mut self, Checked { plan, is_due, status }: Checked) -> Status {
        (self.line.result, self.action) = (plan, if is_due { Action::Pending } else { Action::Skipped });
        status
    }

    async fn upgrade(&mut self, to: &Destination, order: &Order) -> Result<(), Error> {
        // Its turn may come long after the check, or after its turn under another name.
        let before = self.take(order.check(to).await?);
        if self.action == Action::Pending {
            self.line.result = None;
            let report = self.line.result.insert(ask(to, &order.words).await?);
            let verified = order.verify(to, report, &before).await;
            verified.map_err(|error| error.code.error(format!("after the change, {error}")))?;
            self.action = Action::Upgraded;
        }
        Ok(())
    }

    fn words(&self) -> String {
        let result = match (&self.line.result, self.action) {
            (None, Action::Skipped) => Some("skipped: there is nothing to go back to".to_owned()),
            (Some(plan), Action::Skipped) => {
                let [control, host] = [&plan.control, &plan.host].map(|it| it.from.as_deref().unwrap_or("unknown"));
                Some(format!("skipped: it already has control {control} and host {host}"))
            }
            (result, _) => result.as_ref().map(display::upgrade),
        };
        result.into_iter().chain(self.line.error.as_ref().map(fleet::words)).collect::<Vec<String>>().join("\n")
    }
}

pub async fn upgrade(all: &[Destination], args: &UpgradeArgs, json: bool) -> anyhow::Result<u8> {
    let &UpgradeArgs { host, downgrade, dry_run, rollback, watch } = args;
    let flags = [(true, "upgrade"), (host, "--host"), (downgrade, "--downgrade"), (rollback, "--rollback")];
    let words = flags.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect();
    let order = Rc::new(Order { words, rollback, watch: watch.unwrap_or(WATCH) });
    let same = Rc::clone(&order);
    let check = async move |to: &Destination| {
        let checked = same.check(to).await?;
        // It may be the one at which the last roll-out stopped.
        if !checked.is_due && !rollback {
            same.watch(to, &checked.status).await?;
        }
        Ok(checked)
    };
    let mut machines: Vec<Machine<'_>> = Vec::new();
    for (to, checked) in all.iter().zip(fleet::on_each(all, check)) {
        let mut machine = Machine { line: Line { ssh: &to.name, result: None, error: None }, action: Action::Pending };
        match checked.await {
            Ok(checked) => drop(machine.take(checked)),
            Err(error) => machine.fail(error),
        }
        machines.push(machine);
    }
    let is_sound = machines.iter().all(|machine| machine.action != Action::Failed);
    let mut goes_on = is_sound && !dry_run;
    for (to, machine) in all.iter().zip(&mut machines) {
        if goes_on
            && machine.action == Action::Pending
            && let Err(error) = machine.upgrade(to, &order).await
        {
            machine.fail(error);
            goes_on = false;
        }
        if !json {
            fleet::print_block(&to.name, &machine.words());
        }
    }
    let failures: Vec<u8> = machines.iter().filter_map(|it| Some(it.line.error.as_ref()?.code.exit_status())).collect();
    let pending = machines.iter().filter(|machine| machine.action == Action::Pending).count();
    if json {
        let _ = writeln!(io::stdout(), "{}", serde_json::to_string(&machines)?);
    } else if !is_sound {
        warn("the check failed, so no machine was changed");
    } else if !failures.is_empty() {
        warn(format!(
            "the roll-out stopped at a failure, with {pending} more to go. A repeat skips those that are done"
        ));
    }
    Ok(fleet::worst(&failures))
}
