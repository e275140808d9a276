//! The step `churn`: a steady load on daemons that stay, under which nothing of theirs may grow.

use std::time::{Duration, Instant};

use ptykeep_api::limits::{EVENTS, KEYS_KEPT};
use ptykeep_client::api::{self, Method};
use ptykeep_client::{Client, Dir, Need, Terminal};
use serde_json::{Value, json};

use super::injector::{Injector, StepError, StepResult};
use crate::checker::Checker;
use crate::cli::Status;
use crate::config;
use crate::growth::{self, Memory, Sample, Stretch};
use crate::promise::Check;
use crate::rig::wait;
use crate::testbed::Testbed;

const ROUND: Duration = Duration::from_millis(150);
/// A session is made in one round of so many.
const SESSION_EVERY: usize = 4;
/// With those of the sessions that pass, the event log turns over every four minutes.
const LABELS_A_ROUND: usize = 4;
const SAMPLES: u32 = 240;
/// The app and the names' beginning of the sessions that pass.
const APP: &str = "churn";
/// Rings the bell, and prints as much as its first argument says, of text that does not compress. It ends at the second line of input.
const PASSING: &str =
    r#"printf "\a"; base64 -w 0 /dev/urandom | head -c "$1"; echo; read -r line; echo "<$line>"; read -r line"#;

struct Load {
    client: Client,
    timeout: Duration,
    /// The ids of the idle shells.
    shells: Vec<String>,
    history_size: u64,
    seq: u64,
}

impl Load {
    fn ask<M: Method + serde::de::DeserializeOwned>(&mut self, params: Value) -> Result<M::Reply, String> {
        let params: M = serde_json::from_value(params).map_err(|error| error.to_string())?;
        let reply = self.client.call_until(&params, Need::Reconnect, Some(Instant::now() + self.timeout));
        reply.map_err(|error| format!("`{}`: {error}", M::NAME))
    }

    fn await_text(&mut self, session: &str, text: String, since: u64) -> Result<(), String> {
        self.ask::<api::Wait>(json!({"session": session, "until": {"text": text}, "since": since})).map(drop)
    }

    /// Has a shell print so many bytes.
    fn print(&mut self, shell: &str, bytes: u64) -> Result<(), String> {
        let text: String = format!(r"base64 -w 0 /dev/urandom | head -c {bytes}; printf '\n<%s>\n' done");
        let sent: api::Sent = self.ask::<api::Send>(json!({"session": shell, "text": text, "keys": ["Enter"]}))?;
        self.await_text(shell, "<done>".to_owned(), sent.offset.0)
    }

    /// Makes an event.
    fn label(&mut self, shell: &str) -> Result<(), String> {
        let labels: Value = json!({"mark": ptykeep_client::ClientId::random()});
        self.ask::<api::Label>(json!({"session": shell, "labels": labels})).map(drop)
    }

    fn follow_events(&mut self) -> Result<(), String> {
        loop {
            let events: api::Events = self.ask::<api::ListEvents>(json!({"since": self.seq}))?;
            self.seq = events.next;
            if !events.more {
                return Ok(());
            }
        }
    }

    /// Brings to its bound all that grows up to one: the shells' journals, the event log and the receipts.
    fn fill(&mut self) -> Result<(), String> {
        let shells: Vec<String> = self.shells.clone();
        for shell in &shells {
            let printed: u64 = self.ask::<api::Get>(json!({"session": shell}))?.offset.0;
            self.print(shell, (self.history_size * 5 / 4).saturating_sub(printed).max(1))?;
        }
        self.follow_events()?;
        if self.seq < EVENTS.most as u64 {
            // The store's file settles only once events have begun to leave it.
            shells.iter().cycle().take(EVENTS.most * 3 / 2).try_for_each(|shell| self.label(shell))?;
            for shell in shells.iter().cycle().take(KEYS_KEPT.most) {
                self.ask::<api::Send>(json!({"session": shell}))?;
            }
        }
        Ok(())
    }

    fn attach_and_leave(&mut self, shell: &str, read_only: bool) -> Result<(), String> {
        let which: api::Which = serde_json::from_value(json!({"session": shell})).map_err(|error| error.to_string())?;
        let request: api::Attach = api::Attach { read_only, ..api::Attach::to(which) };
        let attached = Terminal::attach(self.client.clone(), &request, false);
        let turned = attached
            .and_then(|mut terminal| (0..2).try_for_each(|_| terminal.turn(Some(Instant::now() + ROUND / 10), |_| {})));
        turned.map_err(|error| format!("attaching: {error}"))
    }

    /// Makes a session in a workspace of its own. In turn, it is killed, is closed and so reaped, or ends by itself.
    fn pass_session(&mut self, number: usize) -> Result<(), String> {
        let name: String = format!("{APP}-{}", ptykeep_client::ClientId::random());
        let command: Value = json!(["/bin/sh", "-c", PASSING, "sh", (self.history_size / 4).to_string()]);
        self.ask::<api::New>(json!({"name": name, "app": APP, "workspace": name, "command": command, "cwd": "/"}))?;
        self.ask::<api::Queue>(json!({"session": name, "text": "queued\n", "id": "first", "idle_ms": 1}))?;
        self.await_text(&name, "<queued>".to_owned(), 0)?;
        if number.is_multiple_of(3) {
            return self.ask::<api::Kill>(json!({"session": name})).map(drop);
        }
        if number % 3 == 1 {
            self.ask::<api::Send>(json!({"session": name, "text": "\n", "id": "last"}))?;
            self.ask::<api::Wait>(json!({"session": name, "until": "exit"}))?;
        }
        self.ask::<api::Close>(json!({"session": name, "app": APP})).map(drop)
    }

    fn round(&mut self, number: usize) -> Result<(), String> {
        let shell: String = self.shells[number % self.shells.len()].clone();
        self.print(&shell, 4000)?;
        (0..LABELS_A_ROUND).try_for_each(|_| self.label(&shell))?;
        self.attach_and_leave(&shell, number.is_multiple_of(2))?;
        self.ask::<api::Read>(json!({"session": shell, "scrollback": true}))?;
        self.follow_events()?;
        if number.is_multiple_of(10 * SESSION_EVERY) {
            self.ask::<api::List>(json!({"all": true}))?;
        }
        if number.is_multiple_of(SESSION_EVERY) { self.pass_session(number / SESSION_EVERY) } else { Ok(()) }
    }

    fn await_deletions(&mut self) -> Result<(), String> {
        wait::until(config::WINDOW + self.timeout, || {
            match self.ask::<api::List>(json!({"all": true, "app": APP}))?.first() {
                Some(session) => Err(format!("{} is closed, and is never deleted", session.name)),
                None => Ok(()),
            }
        })
    }
}

/// Keeps up the load for so long, and gives the samples and the number of rounds.
fn sustain(load: &mut Load, testbed: &Testbed, time: Duration) -> Result<(Vec<Sample>, usize), String> {
    let (checker, began): (&Checker, Instant) = (&testbed.checker, Instant::now());
    let (mut samples, mut rounds): (Vec<Sample>, usize) = (Vec::new(), 0);
    let mut memory: Memory = Memory::of(&checker.status)?;
    while (began.elapsed() < time || samples.len() < growth::FEWEST_SAMPLES) && !checker.log.has_violations() {
        let next: Instant = Instant::now() + ROUND;
        load.round(rounds)?;
        rounds += 1;
        let now: Memory = Memory::of(&checker.status)?;
        memory = memory.least(now);
        if began.elapsed() >= time / SAMPLES * samples.len() as u32 {
            let sample: Sample = Sample::take(checker.log.now(), testbed.installation(), &checker.status, memory)?;
            memory = now;
            checker.log.progress(&format!("churn: {sample}"), samples.len().is_multiple_of(SAMPLES as usize / 20));
            samples.push(sample);
        }
        std::thread::sleep(next.saturating_duration_since(Instant::now()));
    }
    Ok((samples, rounds))
}

pub fn churn(injector: &mut Injector, time: Duration) -> StepResult {
    let (testbed, checker): (&Testbed, &Checker) = (&injector.testbed, &injector.testbed.checker);
    let broken = |why: String| StepError::Broken(Check::Recovery, why);
    let dir: Dir = Dir::at(&testbed.installation().dir).map_err(|error| broken(error.to_string()))?;
    let shells = checker.subjects.iter().filter(|subject| subject.workload.is_none());
    let mut load: Load = Load {
        client: Client::with_starter(dir, |_, _| Ok(())),
        timeout: checker.timeout(),
        shells: shells.map(|subject| subject.session.id.clone()).collect(),
        history_size: testbed.history_size,
        seq: 0,
    };
    load.fill().map_err(broken)?;
    let (samples, rounds): (Vec<Sample>, usize) = sustain(&mut load, testbed, time).map_err(broken)?;
    let pids = |status: &Status| status.control.iter().chain(&status.hosts).map(|it| it.pid).collect::<Vec<_>>();
    if pids(&checker.cli.ask(&["status"])?) != pids(&checker.status) {
        return Err(broken("a daemon has ended, which churn should not cause".to_owned()));
    }
    if !checker.log.has_violations() {
        let stretch: Stretch = Stretch::of(samples);
        checker.log.record(Check::Growth, None, stretch.verdict());
        checker.log.add_stretch(stretch);
    }
    load.await_deletions().map_err(|why| StepError::Broken(Check::Retention, why))?;
    Ok(Some(format!("{rounds} rounds, in which {} sessions came and went", rounds.div_ceil(SESSION_EVERY))))
}
