//! What has happened so far. Every thread writes here, and the report is made from it.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::growth::Stretch;
use crate::promise::Check;
use crate::report::{Figures, Outcome, Pause, Report, Step, Verdict, Violation, printable};

/// A silence is a pause if it is this long, which is several of a workload's ticks.
const PAUSE_MS: u64 = 100;
const MOST_VIOLATIONS: usize = 200;

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
struct Entries {
    steps: Vec<Step>,
    pauses: Vec<Pause>,
    violations: Vec<Violation>,
    churns: Vec<Stretch>,
    looks: BTreeMap<Check, u64>,
    skipped: BTreeMap<Check, String>,
    figures: Figures,
}

pub struct Log {
    began: Instant,
    entries: Mutex<Entries>,
    /// When any attached reader last got output.
    last_output: AtomicU64,
    quiet: bool,
}

impl Log {
    pub fn new(quiet: bool) -> Log {
        Log { began: Instant::now(), entries: Mutex::default(), last_output: AtomicU64::new(u64::MAX), quiet }
    }

    /// Milliseconds since the drill began.
    pub fn now(&self) -> u64 {
        self.began.elapsed().as_millis() as u64
    }

    /// On a terminal each line of progress replaces the last. Elsewhere only milestones are shown.
    pub fn progress(&self, text: &str, is_milestone: bool) {
        let line: String = format!("{:6.1}s  {}", self.now() as f64 / 1000.0, printable(text));
        let _ = match io::stderr().is_terminal() {
            _ if self.quiet => Ok(()),
            true => write!(io::stderr(), "\r\x1b[K\x1b[?7l{line}\x1b[?7h"),
            false if is_milestone => writeln!(io::stderr(), "{line}"),
            false => Ok(()),
        };
    }

    /// Leaves the terminal's line free for somebody else.
    pub fn end_progress(&self) {
        if !self.quiet && io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }

    /// Records one look at a promise, and what was wrong if it was broken. Gives whether it was kept.
    pub fn record(&self, check: Check, session: Option<&str>, verdict: Result<(), String>) -> bool {
        let mut entries: MutexGuard<'_, Entries> = locked(&self.entries);
        *entries.looks.entry(check).or_default() += 1;
        let Err(message) = verdict else { return true };
        let (check, session): (String, Option<String>) = (check.name(), session.map(str::to_owned));
        let is_first: bool =
            entries.violations.iter().all(|known| (&known.check, &known.session) != (&check, &session));
        let is_new_check: bool = entries.violations.iter().all(|known| known.check != check);
        if is_new_check || (is_first && entries.violations.len() < MOST_VIOLATIONS) {
            let step: usize = entries.steps.len();
            entries.violations.push(Violation { at_ms: self.now(), step, check, session, message });
        }
        false
    }

    pub fn skip(&self, check: Check, why: String) {
        locked(&self.entries).skipped.entry(check).or_insert(why);
    }

    pub fn has_violations(&self) -> bool {
        !locked(&self.entries).violations.is_empty()
    }

    pub fn count(&self, add: impl FnOnce(&mut Figures)) {
        add(&mut locked(&self.entries).figures);
    }

    pub fn add_stretch(&self, stretch: Stretch) {
        locked(&self.entries).churns.push(stretch);
    }

    pub fn begin_step(&self, name: String) {
        let step: Step = Step { name, at_ms: self.now(), took_ms: 0, note: None, skipped: false };
        locked(&self.entries).steps.push(step);
    }

    pub fn end_step(&self, note: Option<String>, skipped: bool) {
        if let Some(step) = locked(&self.entries).steps.last_mut() {
            (step.took_ms, step.note, step.skipped) = (self.now() - step.at_ms, note, skipped);
        }
    }

    /// Notes that `what` has not served from `at_ms` until now.
    pub fn pause(&self, what: &'static str, at_ms: u64) {
        let took_ms: u64 = self.now().saturating_sub(at_ms);
        if took_ms >= PAUSE_MS {
            locked(&self.entries).pauses.push(Pause { what, at_ms, took_ms });
        }
    }

    pub fn output_came(&self) {
        self.pause("output", self.last_output.swap(self.now(), Relaxed));
    }

    pub fn report(&self, title: String, replay: String) -> Report {
        self.end_progress();
        let Entries { steps, pauses, violations, churns, looks, skipped, figures } =
            std::mem::take(&mut *locked(&self.entries));
        let verdict = |check: &Check| {
            let looks: u64 = looks.get(check).copied().unwrap_or(0);
            let (outcome, detail): (Outcome, &str) = match skipped.get(check) {
                _ if violations.iter().any(|violation| violation.check == check.name()) => {
                    (Outcome::Failed, check.promise())
                }
                Some(why) => (Outcome::Skipped, why),
                None if looks == 0 && violations.is_empty() => (Outcome::Skipped, "nothing in this drill tries it"),
                None if looks == 0 => (Outcome::Skipped, "the drill ended before it was tried"),
                None => (Outcome::Passed, check.promise()),
            };
            Verdict { name: check.name(), outcome, detail: detail.to_owned(), looks }
        };
        let checks: Vec<Verdict> = Check::ALL.iter().map(verdict).collect();
        let (passed, took_ms): (bool, u64) = (violations.is_empty(), self.now());
        Report {
            title,
            passed,
            seed: None,
            replay,
            took_ms,
            figures,
            checks,
            violations,
            steps,
            pauses,
            churns,
            logs: None,
        }
    }
}
