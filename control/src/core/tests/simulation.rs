//! Random histories, each run twice: as it is, and with control restarted at random steps.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ptykeep_api::{Caller, Launch, Restore};
use ptykeep_shared::ids::{Incarnation, SessionId};
use ptykeep_shared::size::Size;
use ptykeep_shared::status::Status;
use serde_json::{Value, json};

use super::world::*;
use crate::core::{Core, Intent};

const HISTORIES: u64 = 10_000;
const STEPS: usize = 24;
const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const APPS: [&str; 2] = ["cli", "ide"];

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }
}

fn launch(dice: &mut Dice, by: &str) -> Launch {
    let conversation = dice.pick(&[None, None, Some("x"), Some("y")]).map(str::to_owned);
    let (workspace, project) = (dice.pick(&[None, Some("w")]).map(str::to_owned), Some("p".to_owned()));
    let agent = conversation.as_ref().map(|_| "claude".to_owned());
    Launch { agent, conversation, workspace, project, focus: dice.below(4) == 0, caller: app(by), ..Launch::default() }
}

fn inventory(dice: &mut Dice, world: &World) -> Value {
    let view = |dice: &mut Dice| json!({"key": dice.pick(&NAMES), "session": dice.pick(&NAMES), "agent_name": dice.pick(&[None, Some("n")])});
    let views: Vec<Value> = (0..dice.below(4)).map(|_| view(dice)).collect();
    let as_of = world.seq().saturating_sub(dice.pick(&[0, 0, 3, 100]));
    json!({"app": "ide", "complete": dice.below(4) > 0, "as_of": as_of, "workspaces": [{"name": "w", "project": "p", "views": views}]})
}

/// What the simulation knows by itself, to judge the core's reaps by.
#[derive(Default)]
struct Judge {
    referenced_at: BTreeMap<Incarnation, u64>,
    withheld: bool,
    reaps: usize,
}

fn step(world: &mut World, dice: &mut Dice, judge: &mut Judge) {
    let (name, by, now) = (dice.pick(&NAMES), dice.pick(&APPS), world.now);
    let record = world.core.lookup(&target(name)).filter(|record| record.starting.is_none());
    let id: Option<SessionId> = record.map(|record| record.id);
    let running = record
        .filter(|record| !world.silent && world.running.contains_key(&record.run.incarnation))
        .map(|record| record.id);
    match (dice.below(26), id, running) {
        (0..=4, ..) => _ = world.begin(&Intent::Open(target(name).into()), &launch(dice, by)),
        (5, ..) => _ = world.begin(&Intent::New(name.parse().ok()), &launch(dice, by)),
        (6 | 7, Some(id), _) => world.close(id, &Caller::default()),
        (8, Some(id), _) => world.close(id, &app(by)),
        (9, ..) => _ = world.undo(dice.pick(&[None, Some(&target(name))]), &app(by)),
        (10 | 11, ..) => {
            let inventory = inventory(dice, world);
            if world.apply(inventory.clone()).is_ok() {
                judge.withheld = inventory["complete"] == false;
            }
        }
        (12 | 13, _, Some(id)) => world.set_clients(id, dice.below(2)),
        (14, _, Some(id)) => world.exit(id, dice.pick(&[Status::Code(0), Status::Code(1), Status::Signal(15)])),
        (15, Some(id), _) => _ = world.core.begin_kill(id, "", now),
        (16, ..) => world.set_silent(!world.silent),
        (17, ..) if !world.silent => world.crash_host(),
        (18, ..) if dice.below(3) == 0 => world.reboot(),
        (18, ..) => world.lose_both_daemons(),
        (19, ..) => {
            for planned in world.core.plan_restore(&Restore { all_apps: true, ..Restore::default() }).unwrap() {
                if planned.starts() {
                    _ = world.begin(&Intent::Restore(planned.line.id), &Launch::default());
                }
            }
        }
        (20, ..) if dice.below(2) == 0 => {
            world.core.begin_barrier(&by.to_owned(), Duration::from_secs(60), now).unwrap()
        }
        (20, ..) => _ = world.core.end_barrier(&by.to_owned(), "", now),
        (21, ..) => world.core.resize_workspace(&"w".to_owned(), Size::clamped(dice.pick(&[40, 80]), 10), now).unwrap(),
        _ => world.pass(dice.pick(&[1000, MINUTE, WINDOW - 1, WINDOW, 30 * WINDOW])),
    }
    world.commit();
}

/// Most starts succeed and most kills work, but some only later, and some not at all.
fn let_the_host_act(world: &mut World, dice: &mut Dice) {
    let unsettled = world
        .core
        .sessions()
        .filter(|record| !world.silent && (record.starting.is_some() || Core::is_being_killed(record)));
    for (id, incarnation, starting) in
        unsettled.map(|it| (it.id, it.run.incarnation, it.starting.is_some())).collect::<Vec<_>>()
    {
        match (dice.below(8), starting) {
            (0, _) => {}
            (1, true) => {
                world.running.remove(&incarnation);
                world.core.handle_not_launched(incarnation);
                world.core.handle_dropped(incarnation);
            }
            (_, true) => world.core.handle_launched(incarnation, LEADER, world.now),
            (_, false) => world.finish_kill(id),
        }
        world.commit();
    }
}

fn check(world: &World, judge: &mut Judge, seed: u64) {
    for incarnation in &world.reaps[std::mem::replace(&mut judge.reaps, world.reaps.len())..] {
        let record = world.core.session_of(*incarnation).unwrap();
        assert!(
            !world.silent && record.views.is_empty() && world.running[incarnation].clients == 0,
            "seed {seed}: reaped in use"
        );
        assert!(world.now.awake >= judge.referenced_at[incarnation] + WINDOW, "seed {seed}: reaped early");
        assert!(!(judge.withheld && record.app == "ide"), "seed {seed}: reaped after a partial inventory");
    }
    let (mut conversations, mut names) = (BTreeSet::new(), BTreeSet::new());
    for (incarnation, process) in &world.running {
        let record =
            world.core.session_of(*incarnation).unwrap_or_else(|| panic!("seed {seed}: a process has no record"));
        assert!(record.run.ended.is_none(), "seed {seed}: exited without evidence");
        assert!(
            process.conversation.as_ref().is_none_or(|it| conversations.insert(it)),
            "seed {seed}: a conversation runs twice"
        );
        if !record.views.is_empty() || process.clients > 0 || !judge.referenced_at.contains_key(incarnation) {
            judge.referenced_at.insert(*incarnation, world.now.awake);
        }
    }
    for record in world.core.sessions() {
        assert!(record.closed.is_some() || names.insert(&record.name), "seed {seed}: two open sessions of one name");
        let is_displaced = record.closed.as_ref().is_some_and(|closed| closed.seq == 0);
        assert!(
            record.closed.is_none() || record.views.is_empty() || is_displaced,
            "seed {seed}: a closed session has a view"
        );
    }
}

/// Gives all that a user could see of the history, and how many reaps it had.
fn run(seed: u64, restarts: bool) -> (String, usize) {
    let (mut world, mut dice, mut other_dice, mut judge) = (World::new(), Dice(seed), Dice(!seed), Judge::default());
    for _ in 0..STEPS {
        step(&mut world, &mut dice, &mut judge);
        check(&world, &mut judge, seed);
        if restarts && other_dice.below(6) == 0 {
            world.restart();
        }
        let_the_host_act(&mut world, &mut dice);
        check(&world, &mut judge, seed);
    }
    let core = &world.core;
    let sessions = core
        .sessions()
        .map(|it| (it.id, &it.name, core.liveness(it).0, core.retention(it, world.now), Core::agent(it)));
    let workspaces = core.workspace_names().into_iter().map(|name| core.workspace(&name).unwrap());
    let seen = json!([sessions.collect::<Vec<_>>(), workspaces.collect::<Vec<_>>(), world.events]);
    (seen.to_string(), world.reaps.len())
}

#[test]
fn no_history_reaps_what_is_wanted_or_doubles_a_conversation_and_no_restart_changes_one() {
    let mut reaps = 0;
    for seed in 0..HISTORIES {
        let plain = run(seed, false);
        assert_eq!(run(seed, true), plain, "seed {seed}");
        reaps += plain.1;
    }
    assert!(reaps > 1000, "only {reaps} reaps were judged");
}
