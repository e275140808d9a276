//! `ptykeep-drill run`.

use std::sync::Arc;

use anyhow::Context;
use ptykeep_shared::ids::ClientId;

use crate::args::{RunArgs, replay};
use crate::builds::Build;
use crate::checks::{self, Depth};
use crate::config;
use crate::faults::{self, Injector, Releases, StepError};
use crate::log::Log;
use crate::policy::{self, PolicyWorkload};
use crate::report::Report;
use crate::scenario::Scenario;
use crate::schedule::{self, Action, Fault};
use crate::testbed::Testbed;

/// A long drill waits for all its readers only after every so many steps.
const THOROUGH_EVERY: usize = 20;

fn scenario(args: &RunArgs, seed: u64) -> anyhow::Result<Scenario> {
    let Some(path) = &args.scenario else {
        let actions: Vec<Action> = schedule::draw(seed, args.faults as usize, &args.only);
        return Ok(Scenario::usual(format!("{} faults from seed {seed}", args.faults), args.floods as usize, actions));
    };
    let mut scenario: Scenario = Scenario::read(path)?;
    // Whoever names a new build or an updater wants to know that the drill ends on it.
    let wants_new: bool = args.to.is_some() || args.update_with.is_some();
    if wants_new && !matches!(scenario.actions.last(), Some(Action::Inject(Fault::Upgrade, _))) {
        scenario.actions.push(Action::UPGRADE);
    }
    Ok(scenario)
}

fn run_steps(injector: &mut Injector, mut policy: Option<PolicyWorkload>, actions: &[Action], log: &Log) -> bool {
    if let Err(StepError::Broken(check, why)) = injector.recover() {
        return log.record(check, None, Err(why));
    }
    faults::accept_builds(injector);
    let total: usize = actions.len();
    let run_step = |(number, action): (usize, &Action)| {
        let is_thorough: bool = total <= THOROUGH_EVERY || number % THOROUGH_EVERY == 0;
        log.progress(&format!("step {number} of {total}: {}", action.name()), is_thorough || total <= 100);
        let depth: Depth = if is_thorough { Depth::Thorough } else { Depth::Quick };
        match &mut policy {
            Some(policy) => policy.run_step(injector, *action, depth),
            None => faults::run_step(injector, *action, depth),
        }
    };
    if !(1..).zip(actions).all(run_step) {
        return false;
    }
    log.progress("checking that everything has arrived", true);
    checks::inspect(&mut injector.testbed.checker, Depth::Final)
        && policy.is_none_or(|policy| policy.finish(&mut injector.testbed))
}

pub fn run(args: &RunArgs) -> anyhow::Result<Report> {
    let seed: u64 = args.seed.unwrap_or_else(|| ClientId::random().0 % 1_000_000);
    let (scenario, timeout) = (scenario(args, seed)?, args.report.patience);
    let (old, new): (Build, Build) =
        (Build::at(args.from.as_deref(), timeout)?, Build::at(args.to.as_deref(), timeout)?);
    let builds: String = if old.folder == new.folder {
        format!("on {}", old.describe())
    } else {
        format!("from {} to {}", old.describe(), new.describe())
    };
    let log: Arc<Log> = Arc::new(Log::new(args.report.quiet));
    let sessions: usize = scenario.sessions.iter().map(|(_, count)| count).sum();
    log.progress(&format!("seed {seed}: starting {sessions} sessions"), true);

    let mut testbed: Testbed = Testbed::new(&old, Arc::clone(&log), timeout, true)?;
    (testbed.workspaces, testbed.flood_rate) = (scenario.workspaces, args.rate.or(scenario.flood_rate));
    testbed.history_size = scenario.history_size;
    config::write(testbed.installation(), scenario.history_size, scenario.scrollback_lines)?;
    config::shorten_window(testbed.installation())?;
    if let Some(bug) = &args.plant {
        testbed.installation().set_fault(bug, "")?;
    }
    // A planted bug is there for one check to catch, and the policy workload might end the drill before that one does.
    let has_policy: bool = args.plant.is_none() && policy::configure(&testbed, [&old, &new])?;
    let has_activity: bool = has_policy && policy::have_activity(&testbed, [&old, &new])?;
    let mut start = || -> anyhow::Result<Option<PolicyWorkload>> {
        testbed.installed().tell(&["control", "start"]).with_context(|| format!("cannot start {}", old.describe()))?;
        let policy: Option<PolicyWorkload> =
            has_policy.then(|| PolicyWorkload::new(&testbed, has_activity)).transpose().map_err(anyhow::Error::msg)?;
        // The floods last, or they would slow the others' starts.
        let mut programs =
            scenario.sessions.iter().rev().flat_map(|&(program, count)| std::iter::repeat_n(program, count));
        programs.try_for_each(|program| testbed.start_session(program)).map(|()| policy)
    };
    let policy: Option<PolicyWorkload> = start().inspect_err(|_| log.end_progress())?;
    let mut injector: Injector = Injector::new(testbed, Releases::new(old, new, args.update_with.clone()), seed);
    let kept: bool = checks::inspect(&mut injector.testbed.checker, Depth::Quick)
        && run_steps(&mut injector, policy, &scenario.actions, &log);
    let logs: Option<String> = if kept { None } else { injector.testbed.logs() };
    drop(injector);

    let more: Vec<String> = if args.seed.is_none() { vec!["--seed".to_owned(), seed.to_string()] } else { Vec::new() };
    let report: Report = log.report(format!("{}, {builds}", scenario.name), replay(&more));
    Ok(Report { seed: Some(seed), logs, ..report })
}
