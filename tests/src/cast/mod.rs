//! A few more sessions, on which the rules of policy are tried across the faults.

mod actor;
mod dialogue;
mod rules;

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actor::{AGENT_KIND, Actor, PROGRAM, Part};
pub use actor::{PREFIX, processes};
use dialogue::Dialogue;
use rules::Verdict;
pub use rules::WINDOW;
use serde_json::{Value, json};

use crate::arena::Root;
use crate::builds::Build;
use crate::checks::{Check, Depth};
use crate::faults::{Action, Fault, Player};
use crate::keeper::{self, Keeper};
use crate::log::Log;
use crate::stage::Stage;
use crate::wait;

const CHECKS: [Check; 6] =
    [Check::Retention, Check::Resumes, Check::Queue, Check::Activity, Check::Views, Check::Restore];
/// The app whose views never change, and the one whose sessions come and go.
const STEADY: &str = "drill-steady";
const PASSING: &str = "drill-passing";
const RACERS: u64 = 3;

/// Adds to config.toml the [`WINDOW`] after which a closed session goes.
pub fn shorten_window(stage: &Stage) -> std::io::Result<()> {
    let path = stage.root().state().join("config.toml");
    let window: String = format!("undo_window = \"{}s\"\nreap_grace = \"1s\"\n", WINDOW.as_secs() - 1);
    fs::write(&path, fs::read_to_string(&path)? + &window)
}

/// Whether both builds have a command. If not, the checks that need it are skipped.
fn have(stage: &Stage, builds: [&Build; 2], command: &str, checks: &[Check]) -> std::io::Result<bool> {
    for build in builds {
        let keeper: Keeper = stage.judge.keeper.through(build.control.path.clone());
        if !keeper::capture(keeper.command().args([command, "--help"]), keeper.patience)?.status.success() {
            checks.iter().for_each(|&check| stage.judge.log.skip(check, format!("a build lacks `{command}`")));
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether both builds know what a program is doing.
pub fn have_activity(stage: &Stage, builds: [&Build; 2]) -> std::io::Result<bool> {
    have(stage, builds, "seen", &[Check::Activity])
}

/// Adds the cast's agent kind to config.toml, if both builds have the commands. Gives whether they do.
pub fn configure(stage: &Stage, builds: [&Build; 2]) -> std::io::Result<bool> {
    for command in ["undo", "agent", "pending", "workspace", "restore"] {
        if !have(stage, builds, command, &CHECKS)? {
            return Ok(false);
        }
    }
    let (path, command) =
        (stage.root().state().join("config.toml"), json!(["sh", "-c", PROGRAM, "sh", "{conversation}"]));
    let kind: String = format!("[agents.{AGENT_KIND}]\nstart = {command}\nresume = {command}\n");
    fs::write(&path, fs::read_to_string(&path)? + &kind).map(|()| true)
}

fn ask(keeper: &Keeper, args: &[&str]) -> Result<Value, String> {
    keeper.ask(args).map_err(|failure| format!("`{}`: {failure}", args.join(" ")))
}

/// A session in its undo window.
struct Closed {
    actor: Actor,
    since: Instant,
    left_ms: u64,
}

impl Closed {
    fn new(keeper: &Keeper, actor: Actor) -> Result<Closed, String> {
        let since: Instant = Instant::now();
        let left_ms: Option<u64> = ask(keeper, &["close", &actor.name])?["reap_in_ms"].as_u64();
        Ok(Closed { actor, since, left_ms: left_ms.unwrap_or(0) })
    }

    fn is_kept(&self) -> Verdict {
        rules::kept_for_window(self.actor.running() > 0, self.since.elapsed())
    }

    fn look(&mut self, keeper: &Keeper) -> Verdict {
        self.is_kept()?;
        if self.actor.running() == 0 {
            return Ok(());
        }
        match ask(keeper, &["show", &self.actor.name]).map(|session| session["reap_in_ms"].as_u64()) {
            Ok(Some(now)) => rules::time_left_falls(std::mem::replace(&mut self.left_ms, now), now),
            _ if self.since.elapsed() >= WINDOW => Ok(()),
            said => said.and(Err("it is closed, and has no deadline".to_owned())),
        }
    }
}

pub struct Cast {
    root: Root,
    log: Arc<Log>,
    shell: Actor,
    /// Also gets the queued input.
    agent: Actor,
    /// Closed before each fault, and undone after it.
    undone: Actor,
    /// Closed for good.
    doomed: Closed,
    /// Unless a build knows nothing of activity.
    dialogue: Option<Dialogue>,
    inventory: Value,
    queued: usize,
    faults: usize,
    /// Without that, no input may be in doubt.
    host_killed: bool,
}

/// The CLI that can talk to control now, for a user whose shell is `sh`.
fn keeper_of(stage: &Stage) -> Keeper {
    let mut keeper: Keeper = stage.judge.keeper.clone();
    keeper.environment.iter_mut().for_each(|environment| environment.push(("SHELL", "/bin/sh".into())));
    keeper
}

impl Cast {
    pub fn new(stage: &Stage, has_activity: bool) -> Result<Cast, String> {
        let (keeper, root): (Keeper, Root) = (keeper_of(stage), stage.root().clone());
        let start = |role: &str, part: Part, app: &'static str| Actor::new(&root, role, part, app)?.start(&keeper);
        let (shell, agent): (Actor, Actor) =
            (start("shell", Part::Shell, STEADY)?, start("agent", Part::Agent, STEADY)?);
        let undone: Actor = start("undone", Part::Command, PASSING)?;
        let doomed: Closed = Closed::new(&keeper, start("doomed", Part::Command, PASSING)?)?;
        let dialogue: Option<Dialogue> = has_activity.then(|| Dialogue::start(&root, &keeper)).transpose()?;
        let mut inventory: Value = ask(&keeper, &["workspace", "export", "--app", STEADY])?;
        let views = inventory.pointer_mut("/workspaces/0/views").and_then(Value::as_array_mut);
        let views: &mut Vec<Value> =
            views.filter(|views| views.len() == 2).ok_or("two sessions lack their two views")?;
        views.iter_mut().for_each(|view| view["data"] = json!({"title": view["key"]}));
        let file = root.join("inventory.json");
        fs::write(&file, inventory.to_string()).map_err(|error| error.to_string())?;
        ask(&keeper, &["workspace", "apply", &file.to_string_lossy()])?;
        let log: Arc<Log> = Arc::clone(&stage.judge.log);
        Ok(Cast {
            root,
            log,
            shell,
            agent,
            undone,
            doomed,
            dialogue,
            inventory,
            queued: 0,
            faults: 0,
            host_killed: stage.judge.host_killed,
        })
    }

    fn judge(&self, check: Check, actor: &Actor, verdict: Verdict) -> bool {
        self.log.judge(check, Some(&actor.name), verdict)
    }

    fn queue(&self, keeper: &Keeper, number: usize) -> Verdict {
        let (name, line): (&str, String) = (&self.agent.name, number.to_string());
        ask(keeper, &["send", name, &line, "--enter", "--when-idle", "100ms", "--id", &line]).map(drop)
    }

    /// The lines that were being written when a host was killed, as `pending` says.
    fn doubtful_lines(&self, keeper: &Keeper) -> Result<Vec<usize>, String> {
        let pending: Value = ask(keeper, &["pending", &self.agent.name])?;
        let is_doubtful = |input: &&Value| input["held"].as_str().is_some_and(|why| why.contains("at most once"));
        let doubtful = pending.as_array().into_iter().flatten().filter(is_doubtful);
        Ok(doubtful.filter_map(|input| input["id"].as_str()?.parse().ok()).collect())
    }

    fn queued_lines_came(&self, keeper: &Keeper, is_due: bool) -> Verdict {
        // The input first: a doubt is recorded before the next line is sent.
        let got: String = self.agent.input();
        let doubtful: Vec<usize> = if self.host_killed { self.doubtful_lines(keeper)? } else { Vec::new() };
        rules::once_in_order(&got, self.queued, &doubtful, is_due)
    }

    fn await_queue(&self, keeper: &Keeper) -> bool {
        self.judge(Check::Queue, &self.agent, wait::until(keeper.patience, || self.queued_lines_came(keeper, true)))
    }

    fn viewed_ones_run(&self) -> bool {
        [&self.shell, &self.agent].iter().all(|actor| self.judge(Check::Retention, actor, actor.is_first_process()))
    }

    fn undo(&mut self, keeper: &Keeper, mut closed: Closed) -> Verdict {
        closed.look(keeper)?;
        match ask(keeper, &["undo", &self.undone.name]) {
            Ok(_) => self.undone.is_first_process(),
            // The step has outlasted the window.
            Err(_) if closed.since.elapsed() >= WINDOW => {
                wait::holds(keeper.patience, || self.undone.running() == 0);
                self.undone.dismiss_as(keeper, &self.undone.name);
                self.undone = Actor::new(&self.root, "undone", Part::Command, PASSING)?.start(keeper)?;
                Ok(())
            }
            Err(why) => Err(why),
        }
    }

    /// Asks once more for a conversation that several have asked for during a fault, and then ends it.
    fn settle_resumes(keeper: &Keeper, agent: &Actor, fault: Fault) -> Verdict {
        let open: [&str; 8] =
            ["open", &agent.name, "--app", PASSING, "--agent", AGENT_KIND, "--conversation", &agent.name];
        let session: Value = wait::until(keeper.patience, || ask(keeper, &open))?;
        wait::holds(keeper.patience, || agent.running() > 0);
        // A host that dies in the middle of a launch may take that process with it.
        let most: usize = if fault == Fault::KillHost { 2 } else { 1 };
        rules::one_process(agent.launches(), agent.running(), 1..=most)?;
        agent.dismiss_as(keeper, session["id"].as_str().unwrap_or_default());
        Ok(())
    }

    /// A damaged store may forget views, deadlines and queues, but that ends nothing that had a view.
    fn play_damage(&mut self, player: &mut Player, action: Action, depth: Depth) -> bool {
        if !(self.await_queue(&keeper_of(&player.stage)) && player.play(action, depth) && self.viewed_ones_run()) {
            return false;
        }
        let dialogue: Option<&Actor> = self.dialogue.as_ref().map(|dialogue| &dialogue.actor);
        for actor in [&self.shell, &self.agent, &self.undone, &self.doomed.actor].into_iter().chain(dialogue) {
            actor.dismiss_as(&keeper_of(&player.stage), &actor.name);
        }
        self.log.clone().judge(
            Check::Recovery,
            None,
            Cast::new(&player.stage, self.dialogue.is_some()).map(|cast| *self = cast),
        )
    }

    /// Plays a step with the cast's requests before, during and after it. Gives whether all promises have been kept.
    pub fn play(&mut self, player: &mut Player, action: Action, depth: Depth) -> bool {
        let fault: Fault = match action {
            _ if player.stage.judge.frozen.is_some() => return player.play(action, depth),
            Action::Inject(Fault::DamageStore, _) => return self.play_damage(player, action, depth),
            Action::Inject(fault, time) if fault != Fault::FreezeHost || time.is_some() => fault,
            _ => return player.play(action, depth),
        };
        let keeper: Keeper = keeper_of(&player.stage);
        let closed: Closed = match Closed::new(&keeper, self.undone.clone()) {
            Ok(closed) => closed,
            Err(why) => return self.judge(Check::Retention, &self.undone, Err(why)),
        };
        if let Some(dialogue) = &mut self.dialogue
            && let Err(why) = dialogue.before_fault(&keeper)
        {
            return self.log.judge(Check::Activity, Some(&dialogue.actor.name), Err(why));
        }
        // The first line's echo holds back the second, which is then due at about the time of the fault.
        (self.queued, self.faults) = (self.queued + 2, self.faults + 1);
        if let Err(why) = self.queue(&keeper, self.queued - 1).and_then(|()| self.queue(&keeper, self.queued)) {
            return self.judge(Check::Queue, &self.agent, Err(why));
        }
        // A command starts control, which must also be seen to come back by itself.
        let is_raced: bool =
            matches!(fault, Fault::KillHost | Fault::RestartControl | Fault::Upgrade | Fault::Rollback)
                || (fault == Fault::KillControl && self.faults % 2 == 1);
        let raced: Option<Actor> = match is_raced.then(|| Actor::new(&self.root, "raced", Part::Agent, PASSING)) {
            Some(Err(why)) => return self.log.judge(Check::Resumes, None, Err(why)),
            made => made.and_then(Result::ok),
        };
        let kept: bool = std::thread::scope(|scope| {
            for (number, agent) in (0..RACERS).zip(raced.iter().cycle()) {
                let keeper: &Keeper = &keeper;
                scope.spawn(move || {
                    std::thread::sleep(Duration::from_millis(number * 10));
                    let _ = agent.open_as(keeper, &format!("{}-{number}", agent.name));
                });
            }
            player.play(action, depth)
        });
        self.host_killed = player.stage.judge.host_killed;
        kept && self.look(&keeper_of(&player.stage), closed, raced.map(|agent| (agent, fault)))
    }

    fn look(&mut self, keeper: &Keeper, closed: Closed, raced: Option<(Actor, Fault)>) -> bool {
        let (undone, doomed): (Verdict, Verdict) = (self.undo(keeper, closed), self.doomed.look(keeper));
        self.judge(Check::Retention, &self.undone, undone);
        self.judge(Check::Retention, &self.doomed.actor, doomed);
        self.viewed_ones_run();
        if let Some((agent, fault)) = raced {
            self.judge(Check::Resumes, &agent, Cast::settle_resumes(keeper, &agent, fault));
        }
        let repeated: Verdict = self.queue(keeper, self.queued);
        let arrived: Verdict = self.queued_lines_came(keeper, false);
        self.judge(Check::Queue, &self.agent, repeated.and(arrived));
        let exported: Result<Value, String> = ask(keeper, &["workspace", "export", "--app", STEADY]);
        self.log.judge(Check::Views, None, exported.and_then(|now| rules::same_views(&self.inventory, &now)));
        self.look_at_dialogue(keeper);
        !self.log.has_violations()
    }

    fn look_at_dialogue(&mut self, keeper: &Keeper) {
        let Some(dialogue) = self.dialogue.take() else { return };
        let verdict: Verdict = dialogue.after_fault(keeper);
        if verdict.is_err() && self.host_killed && dialogue.is_in_doubt(keeper) {
            dialogue.actor.dismiss_as(keeper, &dialogue.actor.name);
            let started: Verdict = Dialogue::start(&self.root, keeper).map(|new| self.dialogue = Some(new));
            self.log.judge(Check::Activity, None, started);
        } else {
            self.judge(Check::Activity, &dialogue.actor, verdict);
            self.dialogue = Some(dialogue);
        }
    }

    fn restore(&self, stage: &mut Stage, keeper: &Keeper) -> Verdict {
        // The readers would take the loss of their terminals for a broken promise.
        stage.judge.readers = None;
        let status = &stage.judge.status;
        let daemons: Vec<u32> = status.control.iter().chain(&status.hosts).filter_map(|daemon| daemon.pid).collect();
        daemons.iter().for_each(|&pid| _ = self.root.signal(pid, libc::SIGSTOP));
        let killed: Vec<_> = daemons.iter().filter_map(|&pid| self.root.signal(pid, libc::SIGKILL)).collect();
        let is_over = || !killed.iter().any(|daemon| daemon.is_running()) && processes(&self.root).is_empty();
        if !wait::holds(keeper.patience, is_over) {
            return Err("the cast's programs have outlived both daemons".to_owned());
        }
        // The second must start nothing.
        (0..2).try_for_each(|_| ask(keeper, &["restore", "--app", STEADY]).map(drop))?;
        for actor in [&self.shell, &self.agent] {
            wait::holds(keeper.patience, || actor.running() > 0);
            self.judge(Check::Restore, actor, rules::one_process(actor.launches(), actor.running(), 2..=2));
        }
        Ok(())
    }

    /// Waits for what is still due, and then kills both daemons: no other check can follow.
    pub fn finish(self, stage: &mut Stage) -> bool {
        if stage.judge.frozen.is_some() {
            return true;
        }
        let (keeper, doomed): (Keeper, &Closed) = (keeper_of(stage), &self.doomed);
        let is_gone: bool = wait::holds(WINDOW + keeper.patience, || doomed.actor.running() == 0);
        let reaped: Verdict = if is_gone { doomed.is_kept() } else { Err("it is never reaped".to_owned()) };
        self.judge(Check::Retention, &doomed.actor, reaped)
            && self.viewed_ones_run()
            && (self.queued == 0 || self.await_queue(&keeper))
            && self.log.judge(Check::Restore, None, self.restore(stage, &keeper))
            && !self.log.has_violations()
    }
}
