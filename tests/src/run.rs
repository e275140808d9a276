//! `ptykeep-drill run`.

use std::fs;
use std::sync::Arc;

use anyhow::Context;
use ptykeep_shared::ids::ClientId;

use crate::args::{RunArgs, replay};
use crate::builds::Build;
use crate::cast::{self, Cast};
use crate::checks::{self, Depth};
use crate::faults::{self, Action, Fault, Player, Releases, Trouble};
use crate::log::Log;
use crate::report::Report;
use crate::scenario::Scenario;
use crate::stage::Stage;

/// The bugs that a debug build of ptykeep can be started with.
pub const PLANTED: [&str; 6] =
    ["drop-a-byte", "repeat-input", "forget-send-id", "timeout-is-exit", "wrong-status", "leak-on-delete"];
/// A long drill waits for all its readers only after every so many steps.
const THOROUGH_EVERY: usize = 20;

fn scenario(args: &RunArgs, seed: u64) -> anyhow::Result<Scenario> {
    let Some(path) = &args.scenario else {
        let actions: Vec<Action> = faults::draw(seed, args.faults as usize, &args.only);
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

fn play(player: &mut Player, mut cast: Option<Cast>, actions: &[Action], log: &Log) -> bool {
    if let Err(Trouble::Broken(check, why)) = player.recover() {
        return log.judge(check, None, Err(why));
    }
    player.accept_builds();
    let total: usize = actions.len();
    let play_step = |(number, action): (usize, &Action)| {
        let is_thorough: bool = total <= THOROUGH_EVERY || number % THOROUGH_EVERY == 0;
        log.progress(&format!("step {number} of {total}: {}", action.name()), is_thorough || total <= 100);
        let depth: Depth = if is_thorough { Depth::Thorough } else { Depth::Quick };
        match &mut cast {
            Some(cast) => cast.play(player, *action, depth),
            None => player.play(*action, depth),
        }
    };
    if !(1..).zip(actions).all(play_step) {
        return false;
    }
    log.progress("checking that everything has arrived", true);
    checks::inspect(&mut player.stage.judge, Depth::Final) && cast.is_none_or(|cast| cast.finish(&mut player.stage))
}

pub fn run(args: &RunArgs) -> anyhow::Result<Report> {
    let seed: u64 = args.seed.unwrap_or_else(|| ClientId::random().0 % 1_000_000);
    let (scenario, patience) = (scenario(args, seed)?, args.report.patience);
    let (old, new): (Build, Build) =
        (Build::at(args.from.as_deref(), patience)?, Build::at(args.to.as_deref(), patience)?);
    let builds: String = if old.folder == new.folder {
        format!("on {}", old.describe())
    } else {
        format!("from {} to {}", old.describe(), new.describe())
    };
    let log: Arc<Log> = Arc::new(Log::new(args.report.quiet));
    let sessions: usize = scenario.sessions.iter().map(|(_, count)| count).sum();
    log.progress(&format!("seed {seed}: starting {sessions} sessions"), true);

    let mut stage: Stage = Stage::new(&old, Arc::clone(&log), patience, true)?;
    (stage.workspaces, stage.flood_rate) = (scenario.workspaces, args.rate.or(scenario.flood_rate));
    stage.history_size = scenario.history_size;
    stage.root().configure(scenario.history_size, scenario.scrollback_lines)?;
    cast::shorten_window(&stage)?;
    if let Some(bug) = &args.plant {
        let folder = stage.root().state().join("faults");
        fs::create_dir(&folder).and_then(|()| fs::write(folder.join(bug), ""))?;
    }
    // A planted bug is there for one check to catch, and the cast might end the drill before that one does.
    let has_cast: bool = args.plant.is_none() && cast::configure(&stage, [&old, &new])?;
    let has_activity: bool = has_cast && cast::have_activity(&stage, [&old, &new])?;
    let mut start = || -> anyhow::Result<Option<Cast>> {
        stage.installed().tell(&["control", "start"]).with_context(|| format!("cannot start {}", old.describe()))?;
        let cast: Option<Cast> =
            has_cast.then(|| Cast::new(&stage, has_activity)).transpose().map_err(anyhow::Error::msg)?;
        // The floods last, or they would slow the others' starts.
        let mut programs =
            scenario.sessions.iter().rev().flat_map(|&(program, count)| std::iter::repeat_n(program, count));
        programs.try_for_each(|program| stage.start_session(program)).map(|()| cast)
    };
    let cast: Option<Cast> = start().inspect_err(|_| log.end_progress())?;
    let mut player: Player = Player::new(stage, Releases::new(old, new, args.update_with.clone()), seed);
    let kept: bool =
        checks::inspect(&mut player.stage.judge, Depth::Quick) && play(&mut player, cast, &scenario.actions, &log);
    let logs: Option<String> = if kept { None } else { player.stage.logs() };
    drop(player);

    let more: Vec<String> = if args.seed.is_none() { vec!["--seed".to_owned(), seed.to_string()] } else { Vec::new() };
    let report: Report = log.report(format!("{}, {builds}", scenario.name), replay(&more));
    Ok(Report { seed: Some(seed), logs, ..report })
}
