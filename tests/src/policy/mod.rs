//! The policy workload: a few more sessions, on which the rules of policy are tried across the faults.

mod dialogue;
mod rules;
mod session;

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dialogue::Dialogue;
use rules::Verdict;
use serde_json::{Value, json};
use session::{AGENT_KIND, Kind, PASSING, PROGRAM, PolicySession, STEADY, ask};

use crate::builds::Build;
use crate::checks::Depth;
use crate::cli::Cli;
use crate::config::{self, WINDOW};
use crate::faults::{self, Injector};
use crate::launches;
use crate::log::Log;
use crate::promise::Check;
use crate::rig::Installation;
use crate::rig::command::capture;
use crate::rig::wait;
use crate::schedule::{Action, Fault};
use crate::testbed::Testbed;

const CHECKS: [Check; 6] =
    [Check::Retention, Check::Resumes, Check::Queue, Check::Activity, Check::Views, Check::Restore];
/// How many requests for one conversation race a fault.
const RACERS: u64 = 3;

/// Whether both builds have a command. If not, the checks that need it are skipped.
fn have(testbed: &Testbed, builds: [&Build; 2], command: &str, checks: &[Check]) -> std::io::Result<bool> {
    for build in builds {
        let cli: Cli = testbed.checker.cli.through(build.control.path.clone());
        if !capture(cli.command().args([command, "--help"]), cli.timeout)?.status.success() {
            for &check in checks.iter() {
                testbed.checker.log.skip(check, format!("a build lacks `{command}`"));
            }
            return Ok(false);
        }
    }
    Ok(true)
}

/// Whether both builds know what a program is doing.
pub fn have_activity(testbed: &Testbed, builds: [&Build; 2]) -> std::io::Result<bool> {
    have(testbed, builds, "seen", &[Check::Activity])
}

/// Adds the workload's agent kind to config.toml, if both builds have the commands. Gives whether they do.
pub fn configure(testbed: &Testbed, builds: [&Build; 2]) -> std::io::Result<bool> {
    for command in ["undo", "agent", "pending", "workspace", "restore"] {
        if !have(testbed, builds, command, &CHECKS)? {
            return Ok(false);
        }
    }
    let command: Value = json!(["sh", "-c", PROGRAM, "sh", "{conversation}"]);
    config::append(testbed.installation(), &format!("[agents.{AGENT_KIND}]\nstart = {command}\nresume = {command}\n"))?;
    Ok(true)
}

/// A session in its undo window.
struct Closed {
    session: PolicySession,
    since: Instant,
    left_ms: u64,
}

impl Closed {
    fn new(cli: &Cli, session: PolicySession) -> Result<Closed, String> {
        let since: Instant = Instant::now();
        let left_ms: Option<u64> = ask(cli, &["close", &session.name])?["reap_in_ms"].as_u64();
        Ok(Closed { session, since, left_ms: left_ms.unwrap_or(0) })
    }

    fn is_kept(&self) -> Verdict {
        rules::kept_for_window(self.session.running() > 0, self.since.elapsed())
    }

    fn look(&mut self, cli: &Cli) -> Verdict {
        self.is_kept()?;
        if self.session.running() == 0 {
            return Ok(());
        }
        match ask(cli, &["show", &self.session.name]).map(|session| session["reap_in_ms"].as_u64()) {
            Ok(Some(now)) => rules::time_left_falls(std::mem::replace(&mut self.left_ms, now), now),
            _ if self.since.elapsed() >= WINDOW => Ok(()),
            said => said.and(Err("it is closed, and has no deadline".to_owned())),
        }
    }
}

pub struct PolicyWorkload {
    installation: Installation,
    log: Arc<Log>,
    shell: PolicySession,
    /// The agent, which also gets the queued input.
    agent: PolicySession,
    /// Closed before each fault, and undone after it.
    undone: PolicySession,
    /// Closed for good.
    doomed: Closed,
    /// `None` if a build knows nothing of activity.
    dialogue: Option<Dialogue>,
    inventory: Value,
    queued: usize,
    faults: usize,
    /// Whether a host has been killed. Until then no input may be in doubt.
    host_killed: bool,
}

impl PolicyWorkload {
    pub fn new(testbed: &Testbed, has_activity: bool) -> Result<PolicyWorkload, String> {
        let (cli, installation): (Cli, Installation) = (testbed.checker.cli.clone(), testbed.installation().clone());
        let start =
            |role: &str, kind: Kind, app: &'static str| PolicySession::new(&installation, role, kind, app)?.start(&cli);
        let (shell, agent): (PolicySession, PolicySession) =
            (start("shell", Kind::Shell, STEADY)?, start("agent", Kind::Agent, STEADY)?);
        let undone: PolicySession = start("undone", Kind::Command, PASSING)?;
        let doomed: Closed = Closed::new(&cli, start("doomed", Kind::Command, PASSING)?)?;
        let dialogue: Option<Dialogue> = has_activity.then(|| Dialogue::start(&installation, &cli)).transpose()?;
        let mut inventory: Value = ask(&cli, &["workspace", "export", "--app", STEADY])?;
        let views = inventory.pointer_mut("/workspaces/0/views").and_then(Value::as_array_mut);
        let views: &mut Vec<Value> =
            views.filter(|views| views.len() == 2).ok_or("two sessions lack their two views")?;
        for view in views.iter_mut() {
            view["data"] = json!({"title": view["key"]});
        }
        let file = installation.root().join("inventory.json");
        fs::write(&file, inventory.to_string()).map_err(|error| error.to_string())?;
        ask(&cli, &["workspace", "apply", &file.to_string_lossy()])?;
        let log: Arc<Log> = Arc::clone(&testbed.checker.log);
        Ok(PolicyWorkload {
            installation,
            log,
            shell,
            agent,
            undone,
            doomed,
            dialogue,
            inventory,
            queued: 0,
            faults: 0,
            host_killed: testbed.checker.host_killed,
        })
    }

    fn record(&self, check: Check, session: &PolicySession, verdict: Verdict) -> bool {
        self.log.record(check, Some(&session.name), verdict)
    }

    fn queue(&self, cli: &Cli, number: usize) -> Verdict {
        let (name, line): (&str, String) = (&self.agent.name, number.to_string());
        ask(cli, &["send", name, &line, "--enter", "--when-idle", "100ms", "--id", &line]).map(drop)
    }

    /// The lines that were being written when a host was killed, as `pending` says.
    fn doubtful_lines(&self, cli: &Cli) -> Result<Vec<usize>, String> {
        let pending: Value = ask(cli, &["pending", &self.agent.name])?;
        let is_doubtful = |input: &&Value| input["held"].as_str().is_some_and(|why| why.contains("at most once"));
        let doubtful = pending.as_array().into_iter().flatten().filter(is_doubtful);
        Ok(doubtful.filter_map(|input| input["id"].as_str()?.parse().ok()).collect())
    }

    fn queued_lines_came(&self, cli: &Cli, is_due: bool) -> Verdict {
        // The input first: a doubt is recorded before the next line is sent.
        let got: String = self.agent.input();
        let doubtful: Vec<usize> = if self.host_killed { self.doubtful_lines(cli)? } else { Vec::new() };
        rules::once_in_order(&got, self.queued, &doubtful, is_due)
    }

    fn await_queue(&self, cli: &Cli) -> bool {
        self.record(Check::Queue, &self.agent, wait::until(cli.timeout, || self.queued_lines_came(cli, true)))
    }

    fn viewed_sessions_run(&self) -> bool {
        [&self.shell, &self.agent]
            .iter()
            .all(|session| self.record(Check::Retention, session, session.is_first_process()))
    }

    fn undo(&mut self, cli: &Cli, mut closed: Closed) -> Verdict {
        closed.look(cli)?;
        match ask(cli, &["undo", &self.undone.name]) {
            Ok(_) => self.undone.is_first_process(),
            // The step has outlasted the window.
            Err(_) if closed.since.elapsed() >= WINDOW => {
                wait::holds(cli.timeout, || self.undone.running() == 0);
                self.undone.kill_as(cli, &self.undone.name);
                self.undone = PolicySession::new(&self.installation, "undone", Kind::Command, PASSING)?.start(cli)?;
                Ok(())
            }
            Err(why) => Err(why),
        }
    }

    /// Asks once more for a conversation that several have asked for during a fault, and then ends it.
    fn settle_resumes(cli: &Cli, agent: &PolicySession, fault: Fault) -> Verdict {
        let open: [&str; 8] =
            ["open", &agent.name, "--app", PASSING, "--agent", AGENT_KIND, "--conversation", &agent.name];
        let session: Value = wait::until(cli.timeout, || ask(cli, &open))?;
        wait::holds(cli.timeout, || agent.running() > 0);
        // A host that dies in the middle of a launch may take that process with it.
        let most: usize = if fault.kills_host() { 2 } else { 1 };
        rules::one_process(agent.launches(), agent.running(), 1..=most)?;
        agent.kill_as(cli, session["id"].as_str().unwrap_or_default());
        Ok(())
    }

    /// A damaged store may forget views, deadlines and queues, but that ends nothing that had a view.
    fn run_damage_step(&mut self, injector: &mut Injector, action: Action, depth: Depth) -> bool {
        if !(self.await_queue(&injector.testbed.checker.cli)
            && faults::run_step(injector, action, depth)
            && self.viewed_sessions_run())
        {
            return false;
        }
        let dialogue: Option<&PolicySession> = self.dialogue.as_ref().map(|dialogue| &dialogue.session);
        for session in [&self.shell, &self.agent, &self.undone, &self.doomed.session].into_iter().chain(dialogue) {
            session.kill_as(&injector.testbed.checker.cli, &session.name);
        }
        self.log.clone().record(
            Check::Recovery,
            None,
            PolicyWorkload::new(&injector.testbed, self.dialogue.is_some()).map(|policy| *self = policy),
        )
    }

    /// Runs a step with the workload's requests before, during and after it. Gives whether all promises have been kept.
    pub fn run_step(&mut self, injector: &mut Injector, action: Action, depth: Depth) -> bool {
        let fault: Fault = match action {
            _ if injector.testbed.checker.frozen.is_some() => return faults::run_step(injector, action, depth),
            Action::Inject(Fault::DamageStore, _) => return self.run_damage_step(injector, action, depth),
            Action::Inject(fault, time) if fault != Fault::FreezeHost || time.is_some() => fault,
            _ => return faults::run_step(injector, action, depth),
        };
        let cli: Cli = injector.testbed.checker.cli.clone();
        let closed: Closed = match Closed::new(&cli, self.undone.clone()) {
            Ok(closed) => closed,
            Err(why) => return self.record(Check::Retention, &self.undone, Err(why)),
        };
        if let Some(dialogue) = &mut self.dialogue
            && let Err(why) = dialogue.before_fault(&cli)
        {
            return self.log.record(Check::Activity, Some(&dialogue.session.name), Err(why));
        }
        // The first line's echo holds back the second, which is then due at about the time of the fault.
        (self.queued, self.faults) = (self.queued + 2, self.faults + 1);
        if let Err(why) = self.queue(&cli, self.queued - 1).and_then(|()| self.queue(&cli, self.queued)) {
            return self.record(Check::Queue, &self.agent, Err(why));
        }
        // A command starts control, which must also be seen to come back by itself.
        let is_raced: bool = matches!(
            fault,
            Fault::KillHost | Fault::KillPair | Fault::RestartControl | Fault::Upgrade | Fault::Rollback
        ) || (fault == Fault::KillControl && self.faults % 2 == 1);
        let raced: Option<PolicySession> =
            match is_raced.then(|| PolicySession::new(&self.installation, "raced", Kind::Agent, PASSING)) {
                Some(Err(why)) => return self.log.record(Check::Resumes, None, Err(why)),
                made => made.and_then(Result::ok),
            };
        let kept: bool = std::thread::scope(|scope| {
            for (number, agent) in (0..RACERS).zip(raced.iter().cycle()) {
                let cli: &Cli = &cli;
                scope.spawn(move || {
                    std::thread::sleep(Duration::from_millis(number * 10));
                    let _ = agent.open_as(cli, &format!("{}-{number}", agent.name));
                });
            }
            faults::run_step(injector, action, depth)
        });
        self.host_killed = injector.testbed.checker.host_killed;
        kept && self.look(&injector.testbed.checker.cli, closed, raced.map(|agent| (agent, fault)))
    }

    fn look(&mut self, cli: &Cli, closed: Closed, raced: Option<(PolicySession, Fault)>) -> bool {
        let (undone, doomed): (Verdict, Verdict) = (self.undo(cli, closed), self.doomed.look(cli));
        self.record(Check::Retention, &self.undone, undone);
        self.record(Check::Retention, &self.doomed.session, doomed);
        self.viewed_sessions_run();
        if let Some((agent, fault)) = raced {
            self.record(Check::Resumes, &agent, PolicyWorkload::settle_resumes(cli, &agent, fault));
        }
        let repeated: Verdict = self.queue(cli, self.queued);
        let arrived: Verdict = self.queued_lines_came(cli, false);
        self.record(Check::Queue, &self.agent, repeated.and(arrived));
        let exported: Result<Value, String> = ask(cli, &["workspace", "export", "--app", STEADY]);
        self.log.record(Check::Views, None, exported.and_then(|now| rules::same_views(&self.inventory, &now)));
        self.look_at_dialogue(cli);
        !self.log.has_violations()
    }

    fn look_at_dialogue(&mut self, cli: &Cli) {
        let Some(dialogue) = self.dialogue.take() else { return };
        let verdict: Verdict = dialogue.after_fault(cli);
        if verdict.is_err() && self.host_killed && dialogue.is_in_doubt(cli) {
            dialogue.session.kill_as(cli, &dialogue.session.name);
            let started: Verdict = Dialogue::start(&self.installation, cli).map(|new| self.dialogue = Some(new));
            self.log.record(Check::Activity, None, started);
        } else {
            self.record(Check::Activity, &dialogue.session, verdict);
            self.dialogue = Some(dialogue);
        }
    }

    fn restore(&self, testbed: &mut Testbed, cli: &Cli) -> Verdict {
        // The readers would take the loss of their terminals for a broken promise.
        testbed.checker.readers = None;
        let status = &testbed.checker.status;
        let daemons: Vec<u32> = status.daemons().filter_map(|daemon| daemon.pid).collect();
        for &pid in daemons.iter() {
            _ = self.installation.signal(pid, libc::SIGSTOP);
        }
        let killed: Vec<_> = daemons.iter().filter_map(|&pid| self.installation.signal(pid, libc::SIGKILL)).collect();
        let is_over = || {
            !killed.iter().any(|daemon| daemon.is_running())
                && launches::policy_processes(&self.installation).is_empty()
        };
        if !wait::holds(cli.timeout, is_over) {
            return Err("the policy sessions' programs have outlived both daemons".to_owned());
        }
        // The second must start nothing.
        (0..2).try_for_each(|_| ask(cli, &["restore", "--app", STEADY]).map(drop))?;
        for session in [&self.shell, &self.agent] {
            wait::holds(cli.timeout, || session.running() > 0);
            self.record(Check::Restore, session, rules::one_process(session.launches(), session.running(), 2..=2));
        }
        Ok(())
    }

    /// Waits for what is still due, and then kills both daemons: no other check can follow.
    pub fn finish(self, testbed: &mut Testbed) -> bool {
        if testbed.checker.frozen.is_some() {
            return true;
        }
        let (cli, doomed): (Cli, &Closed) = (testbed.checker.cli.clone(), &self.doomed);
        let is_gone: bool = wait::holds(WINDOW + cli.timeout, || doomed.session.running() == 0);
        let reaped: Verdict = if is_gone { doomed.is_kept() } else { Err("it is never reaped".to_owned()) };
        self.record(Check::Retention, &doomed.session, reaped)
            && self.viewed_sessions_run()
            && (self.queued == 0 || self.await_queue(&cli))
            && self.log.record(Check::Restore, None, self.restore(testbed, &cli))
            && !self.log.has_violations()
    }
}
