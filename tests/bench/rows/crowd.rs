//! Hundreds of idle sessions.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use crate::figures::{Id, PTYKEEP, Row, quantile};
use crate::keeper::{Keeper, Kind};
use crate::run::{QUIET, Run};
use crate::session::Session;
use crate::usage;
use crate::wait::{self, WAIT_TIMEOUT, ms};

const WATCH: Duration = ms(2000);

struct Crowd {
    keeper: Keeper,
    first: Session,
    size: usize,
    /// The memory with the first session alone.
    alone_kib: f64,
}

pub fn measure(run: &Run) -> anyhow::Result<()> {
    let still = run.wants(Row::Idle) || run.wants(Row::Wakeups);
    let quiet = || wait::pause(if still { QUIET } else { ms(300) });
    for round in 0..run.rounds {
        // The keepers idle side by side, and so share the waits. Those in no target come once.
        let mut kinds = run.turns(round);
        kinds.retain(|&kind| matches!(kind, Kind::Tmux | Kind::Ptykeep) || (round == 0 && kind != Kind::Bare));
        let mut crowds: Vec<Crowd> =
            kinds.into_iter().filter_map(|kind| run.attempt(kind, || begin(run, kind))).collect();
        let mut each = |step: fn(&Run, &mut Crowd) -> anyhow::Result<()>| {
            crowds.retain_mut(|crowd| run.attempt(crowd.keeper.kind, || step(run, crowd)).is_some());
        };
        quiet();
        each(|_, crowd| usage::memory_kib(&crowd.keeper.pids()?).map(|kib| crowd.alone_kib = kib));
        each(wakeups_alone);
        each(|_, crowd| (1..crowd.size).try_for_each(|number| Session::start(&mut crowd.keeper, number).map(drop)));
        quiet();
        each(memory);
        each(wakeups);
        each(list);
        each(operate);
        run.clear()?;
    }
    Ok(())
}

fn begin(run: &Run, kind: Kind) -> anyhow::Result<Crowd> {
    // These take too long to make more, and so give only the memory of each session.
    let size = match kind {
        Kind::Shpool => run.sizes.sessions.min(25),
        Kind::Zellij => 4,
        _ => run.sizes.sessions,
    };
    let mut keeper = run.boot(kind, None)?;
    Ok(Crowd { first: Session::start(&mut keeper, 0)?, keeper, size, alone_kib: 0.0 })
}

fn memory(run: &Run, crowd: &mut Crowd) -> anyhow::Result<()> {
    let (subject, kib) = (crowd.keeper.kind.name(), usage::memory_kib(&crowd.keeper.pids()?)?);
    run.record(Id::IdleEach, subject, (kib - crowd.alone_kib) / (crowd.size - 1) as f64);
    if crowd.size == run.sizes.sessions {
        run.record(Id::IdleAll, subject, kib / 1024.0);
    }
    Ok(())
}

/// What sled's threads do whatever the number of sessions.
fn wakeups_alone(run: &Run, crowd: &mut Crowd) -> anyhow::Result<()> {
    if run.wants(Row::Wakeups) && crowd.keeper.kind == Kind::Ptykeep {
        let pids = crowd.keeper.daemons()?;
        usage::settle(&pids);
        let before = usage::wakeups(&pids, |_| true);
        wait::pause(WATCH);
        let count = usage::wakeups(&pids, |_| true).saturating_sub(before);
        run.record(Id::WakeupsAlone, PTYKEEP, count as f64 / WATCH.as_secs_f64());
    }
    Ok(())
}

fn wakeups(run: &Run, crowd: &mut Crowd) -> anyhow::Result<()> {
    if !run.wants(Row::Wakeups) || crowd.size < run.sizes.sessions {
        return Ok(());
    }
    let keeper = &crowd.keeper;
    let (pids, daemons) = (keeper.pids()?, (keeper.kind == Kind::Ptykeep).then(|| keeper.daemons()).transpose()?);
    let count = || {
        let mut counts = vec![(Id::Wakeups, usage::wakeups(&pids, |_| true))];
        if let Some([control, host]) = daemons {
            let not_sled = |thread: &str| !thread.starts_with("sled") && thread != "log flusher";
            counts.push((Id::HostWakeups, usage::wakeups(&[host], |_| true)));
            counts.push((Id::ControlWakeups, usage::wakeups(&[control], not_sled)));
        }
        counts
    };
    // Asking for the pids has woken them, and control wakes once more at the deadline of its question to the host.
    wait::pause(WATCH + ms(100));
    usage::settle(&pids);
    // Only ptykeep has to show that there are none, which takes longer than to get a rate.
    let (before, watch) = (count(), if daemons.is_some() { WATCH } else { WATCH / 4 });
    wait::pause(watch);
    for ((figure, after), (_, before)) in count().into_iter().zip(before) {
        run.record(figure, keeper.kind.name(), after.saturating_sub(before) as f64 / watch.as_secs_f64());
    }
    Ok(())
}

fn list(run: &Run, crowd: &mut Crowd) -> anyhow::Result<()> {
    if crowd.size == run.sizes.sessions {
        let times: anyhow::Result<Option<Vec<f64>>> = (0..5).map(|_| crowd.keeper.list(crowd.size)).collect();
        if let Some(times) = times? {
            run.record(Id::List, crowd.keeper.kind.name(), quantile(&times, 0.5));
        }
    }
    Ok(())
}

fn operate(run: &Run, crowd: &mut Crowd) -> anyhow::Result<()> {
    if crowd.keeper.kind != Kind::Ptykeep {
        return Ok(());
    }
    if run.wants(Row::Restart) {
        run.record(Id::Restart, PTYKEEP, restart(&crowd.keeper, &crowd.first)?);
    }
    if run.wants(Row::Upgrade) {
        run.record(Id::UpgradePause, PTYKEEP, upgrade_pause(crowd)?);
    }
    let sessions = crowd.keeper.json(&["ls"])?.1;
    let live = sessions.as_array().into_iter().flatten().filter(|session| session["liveness"] == "live").count();
    ensure!(live == crowd.size, "{live} of {} sessions are live", crowd.size);
    Ok(())
}

/// Milliseconds from asking for control's restart until the new one has answered about a session.
pub fn restart(keeper: &Keeper, session: &Session) -> anyhow::Result<f64> {
    let old = keeper.daemons()?;
    usage::settle(&old);
    let restarted = keeper.run(&["control", "restart"])?.0;
    let (answered, shown) = keeper.json(&["show", &session.name])?;
    ensure!(shown["liveness"] == "live", "after a restart, a session is {}", shown["liveness"]);
    let new = keeper.daemons()?;
    ensure!(new[0] != old[0], "control was not restarted");
    usage::settle(&new);
    Ok(restarted + answered)
}

/// The longest echo, in milliseconds, while the host is replaced.
fn upgrade_pause(crowd: &mut Crowd) -> anyhow::Result<f64> {
    let mut terminal = crowd.first.attach_raw(&mut crowd.keeper, "cat")?;
    let keeper = &crowd.keeper;
    std::thread::scope(|scope| {
        let upgrade = scope.spawn(|| {
            let report = keeper.json(&["upgrade", "--host"]);
            // Clients may still be reconnecting.
            wait::pause(ms(100));
            report
        });
        let (mut longest, mut keys, began) = (Duration::ZERO, 0, Instant::now());
        while !upgrade.is_finished() && began.elapsed() < WAIT_TIMEOUT {
            longest = longest.max(terminal.round_trip(keys)?);
            terminal.drain(ms(1));
            keys += 1;
        }
        let report = upgrade.join().ok().context("the upgrade's thread panicked")??.1;
        ensure!(report["host"]["replaced"] == true, "the host was not replaced: {report}");
        Ok(longest.as_secs_f64() * 1e3)
    })
}
