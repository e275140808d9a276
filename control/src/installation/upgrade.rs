//! Replaces the running daemons with other executables. All that can be checked is checked before anything stops.

use std::cmp::Ordering;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use ptykeep_client::api::{Code, Error, Replacement, Upgrade, UpgradeHost, Upgraded};
use ptykeep_client::{Client, Need};
use ptykeep_shared::step;

use super::generation::{Generation, MAX_FAILURES, Release, host_beside_us, same_file};
use super::launcher::Launcher;
use super::probe::{Probe, check_can_talk, check_reads_rings, check_reads_store, compare_hosts, compare_versions};
use super::status::is_running;
use crate::config::Config;

/// Control gives a new host ten seconds, and then has to bring the old one back.
const HOST_UPGRADE_TIMEOUT: Duration = Duration::from_secs(40);

fn change(from: Option<&str>, to: &Probe, is_recorded: bool, kept_because: Option<&str>) -> Replacement {
    let (from, reason) = (from.map(str::to_owned), kept_because.map(str::to_owned));
    let identical = is_recorded && from.as_ref() == Some(&to.version);
    Replacement { from, to: to.version.clone(), identical, replaced: reason.is_none(), reason, paused_ms: None }
}

/// Upgrades to this executable and the host beside it, or rolls back.
pub fn upgrade(launcher: &Launcher, options: Upgrade) -> anyhow::Result<Upgraded> {
    let dir = &launcher.dir;
    // A rollback is the way out of trouble, and the release before may not know all of today's settings.
    if !options.rollback {
        Config::read(dir).map_err(|error| Code::BadInput.error(error))?;
    }
    let current = Generation::current_or_install(dir)?;
    let (control, host): (PathBuf, PathBuf) = match current.previous() {
        Some(previous) if options.rollback => (previous.control(), previous.host()),
        None if options.rollback => bail!(Code::NotFound.error("there is no previous release to go back to")),
        _ => (crate::sys::own_executable(), host_beside_us()?),
    };
    // The copies are what is checked and what runs, whatever happens to the installed files meanwhile.
    let staged = current.stage(&control, Some(&host), &Release::default())?;
    step!("upgrade-staged");
    let result = plan(launcher, &current, &staged, options).and_then(|mut report| {
        if !options.dry_run && (report.control.replaced || report.host.replaced) {
            switch(launcher, &current, &staged, &mut report)?;
        }
        Ok(report)
    });
    if let Some(now) = Generation::current(dir) {
        now.prune_others();
    }
    result
}

/// Decides what is replaced, and leaves in `staged` only what will run.
fn plan(launcher: &Launcher, current: &Generation, staged: &Generation, options: Upgrade) -> anyhow::Result<Upgraded> {
    let (offered_control, offered_host) = (Probe::control(&staged.control())?, Probe::host(&staged.next_host())?);
    let status = ptykeep_client::status(&launcher.dir);
    // The executable that is being left may be too broken to say what it is.
    let (old_control, old_host) = (Probe::control(&current.control()).ok(), Probe::host(&current.host()).ok());
    let from_control =
        status.control.and_then(|control| control.version).or(old_control.as_ref().map(|old| old.version.clone()));
    let answering = status.hosts.iter().filter(|host| host.answering).filter_map(|host| host.version.clone());
    // Of several hosts, the one that most needs replacing.
    let host_age = |in_use: &str| compare_hosts(&offered_host.version, in_use);
    let running = answering.min_by(|a, b| host_age(b).cmp(&host_age(a)).then_with(|| compare_versions(a, b)));
    let are_all_silent = running.is_none() && status.hosts.iter().any(|host| host.sessions != Some(0));
    let from_host = running.or(old_host.as_ref().map(|old| old.version.clone()));
    // While an older host drains, the recorded one may be newer than any that runs.
    let recorded_host = old_host.as_ref().map(|old| old.version.clone());
    let control_age = from_control.as_ref().map(|from| compare_versions(&offered_control.version, from));
    let (may_go_back, is_newer) =
        (options.downgrade || options.rollback, "it is newer; `--downgrade` would replace it");
    let control = change(
        from_control.as_deref(),
        &offered_control,
        same_file(&staged.control(), &current.control()),
        (control_age == Some(Ordering::Less) && !may_go_back).then_some(is_newer),
    );
    let host = change(
        from_host.as_deref(),
        &offered_host,
        same_file(&staged.next_host(), &current.host()) && !current.is_unfinished(),
        match from_host.as_deref().map(host_age) {
            _ if recorded_host.as_deref().map(host_age) == Some(Ordering::Less) && !may_go_back => Some(is_newer),
            Some(Ordering::Less) if !may_go_back => Some(is_newer),
            Some(Ordering::Equal) if options.rollback => {
                same_file(&staged.next_host(), &current.host()).then_some("it is the same")
            }
            Some(Ordering::Equal) if !options.host && from_host.as_ref() != Some(&offered_host.version) => {
                Some("its code is unchanged; `--host` would replace it all the same")
            }
            Some(Ordering::Equal) if !options.host => {
                Some("it has this version; `--host` would replace it all the same")
            }
            _ if are_all_silent => Some("it does not answer; repeat this once it does"),
            _ => None,
        },
    );
    let next_control = if control.replaced { Some(&offered_control) } else { old_control.as_ref() };
    if let Some(next_control) = next_control {
        check_reads_store(next_control, current)?;
        // The new control has to ask the old host to upgrade, and then to talk to the new one.
        if let Some(old_host) = &old_host
            && (!status.hosts.is_empty() || !host.replaced)
        {
            check_can_talk(next_control, old_host)?;
        }
        if host.replaced {
            check_can_talk(next_control, &offered_host)?;
        }
    }
    if let Some(old_host) = old_host.as_ref()
        && host.replaced
        && !status.hosts.is_empty()
    {
        check_reads_rings(&offered_host, old_host)?;
    }
    if !control.replaced {
        std::fs::remove_file(staged.control())?;
        std::fs::hard_link(current.control(), staged.control())?;
    }
    if !host.replaced {
        std::fs::remove_file(staged.next_host())?;
    } else if status.hosts.is_empty() || old_host.is_none() {
        // There is nothing to go back to, so the new control starts hosts from it.
        staged.replace_host(&staged.next_host())?;
    }
    let was_rolled_back = current.release().by_rollback;
    let mut release = lineage(current, staged, !options.rollback && old_control.is_some());
    release.by_rollback = if options.rollback { !was_rolled_back } else { release.by_rollback };
    release.previous_needs_plain_journals |= old_control.is_some_and(|old| !old.compressed_journals);
    staged.set_release(&release)?;
    Ok(Upgraded { control, host, was_rolled_back, dry_run: options.dry_run })
}

/// What `staged` goes back to. An app may upgrade at each launch, and a repeat must not displace the release before.
fn lineage(current: &Generation, staged: &Generation, on_probation: bool) -> Release {
    let has_new_host = staged.next_host().exists() && !same_file(&staged.next_host(), &current.host());
    let is_repeat = same_file(&staged.control(), &current.control()) && (!has_new_host || current.is_unfinished());
    if is_repeat && current.previous().is_some() {
        return Release { notice: None, ..current.release() };
    }
    Release {
        previous: Some(current.number),
        upgraded_at: on_probation.then(|| crate::time::now().wall),
        ..Release::default()
    }
}

/// Stops the running control, and starts that of `staged`; if that fails, the current one again.
fn switch_control(launcher: &Launcher, current: &Generation, staged: &Generation) -> anyhow::Result<()> {
    launcher.stop(true)?;
    step!("upgrade-stopped");
    let _ = std::fs::remove_file(launcher.dir.stopped_mark());
    let Err(failure) = launcher.run(staged) else { return Ok(()) };
    // It may have died just after the switch.
    let now = Generation::current(&launcher.dir).unwrap_or_else(|| current.clone());
    launcher
        .start_current(&now)
        .with_context(|| format!("the new control failed: {failure}, and then the old one failed too"))?;
    if Generation::current(&launcher.dir).as_ref() == Some(staged) {
        Ok(())
    } else {
        Err(anyhow!("the new control failed: {failure}. The old one serves"))
    }
}

fn switch(launcher: &Launcher, current: &Generation, staged: &Generation, report: &mut Upgraded) -> anyhow::Result<()> {
    let (began, was_running) = (Instant::now(), is_running(&launcher.dir));
    match launcher.stop(true) {
        // Control holds terminals for which no host starts. The one on offer is their way out.
        Err(error)
            if report.host.replaced && error.downcast_ref().is_some_and(|e: &Error| e.code == Code::Conflict) =>
        {
            current.replace_host(&staged.next_host())?;
            staged.replace_host(&staged.next_host())?;
        }
        stopped => stopped?,
    }
    switch_control(launcher, current, staged)?;
    report.control.paused_ms = was_running.then(|| began.elapsed().as_micros() as f64 / 1000.0);
    step!("upgrade-switched");
    if !report.host.replaced {
        return Ok(());
    }
    let Err(failure) = switch_host(launcher, staged).map(|paused_ms| report.host.paused_ms = paused_ms) else {
        return Ok(());
    };
    staged.replace_host(&current.host())?;
    let undone = Probe::control(&current.control())
        .map_or(Ok(()), |old| check_reads_store(&old, staged))
        .and_then(|()| staged.stage(&current.control(), None, &current.release()))
        .and_then(|old| switch_control(launcher, staged, &old));
    match undone {
        Ok(()) => bail!("the new host failed: {failure}. The old control and the old host serve"),
        Err(error) => bail!("the new host failed: {failure}. The old host serves, under the new control ({error:#})"),
    }
}

fn switch_host(launcher: &Launcher, staged: &Generation) -> anyhow::Result<Option<f64>> {
    // Nobody else can start control while we hold the lock, so a control that crashes is started again here.
    let mut client =
        Client::with_starter(launcher.dir.clone(), |_, _| Err(Code::OutcomeUnknown.error("control has died")));
    for _ in 0..MAX_FAILURES {
        if !staged.next_host().exists() {
            return Ok(None);
        }
        match client.call_until(&UpgradeHost {}, Need::Command, Some(Instant::now() + HOST_UPGRADE_TIMEOUT)) {
            Err(error) if error.code == Code::OutcomeUnknown => drop(launcher.start(Need::Command)?),
            result => return Ok(Some(result?.paused_ms)),
        }
    }
    bail!("control keeps dying")
}
