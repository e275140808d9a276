//! The result of a drill. The JSON report is these types.

use serde::Serialize;

use crate::growth::Stretch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    Skipped,
    /// In a matrix: the builds cannot talk, said so, and ended nothing.
    Refused,
}

impl Outcome {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub outcome: Outcome,
    /// The promise, or why it was not tried.
    pub detail: String,
    /// How often it was looked at.
    pub looks: u64,
}

#[derive(Serialize)]
pub struct Step {
    pub name: String,
    pub at_ms: u64,
    /// Until the daemons served again.
    pub took_ms: u64,
    pub note: Option<String>,
    pub skipped: bool,
}

#[derive(Serialize)]
pub struct Pause {
    /// `output`: no attached client got any. `control`: a request had no answer.
    pub what: &'static str,
    pub at_ms: u64,
    pub took_ms: u64,
}

#[derive(Serialize)]
pub struct Violation {
    pub at_ms: u64,
    /// The number of the last step that had begun, from 1.
    pub step: usize,
    pub check: String,
    pub session: Option<String>,
    pub message: String,
}

#[derive(Default, Serialize)]
pub struct Figures {
    pub sessions: u64,
    /// Programs that ended during a fault.
    pub exits: u64,
    /// Compared with what was printed. A byte that came both ways counts twice.
    pub output_bytes: u64,
    /// Reported as gaps, after control had been away for five seconds.
    pub gap_bytes: u64,
    pub input_bytes: u64,
    /// Input whose sender was told that a host's crash had left it in doubt.
    pub doubtful_bytes: u64,
    /// How often ptykeep went back to the previous build by itself, after five crashes.
    pub fallbacks: u64,
}

impl Figures {
    pub fn add(&mut self, other: &Figures) {
        self.sessions += other.sessions;
        self.exits += other.exits;
        self.output_bytes += other.output_bytes;
        self.gap_bytes += other.gap_bytes;
        self.input_bytes += other.input_bytes;
        self.doubtful_bytes += other.doubtful_bytes;
        self.fallbacks += other.fallbacks;
    }
}

#[derive(Serialize)]
pub struct Report {
    pub title: String,
    pub passed: bool,
    pub seed: Option<u64>,
    pub replay: String,
    pub took_ms: u64,
    pub figures: Figures,
    pub checks: Vec<Verdict>,
    pub violations: Vec<Violation>,
    pub steps: Vec<Step>,
    pub pauses: Vec<Pause>,
    pub churns: Vec<Stretch>,
    /// After a violation: the end of the daemons' logs.
    pub logs: Option<String>,
}

impl Report {
    /// A violation, with the step and the session that it belongs to.
    pub fn describe(&self, violation: &Violation) -> String {
        let step: Option<&Step> = violation.step.checked_sub(1).and_then(|index| self.steps.get(index));
        let when: String = match step {
            Some(step) if step.name == violation.check => format!("mix {}", violation.step),
            Some(step) => format!("after step {} ({})", violation.step, step.name),
            None => "before any fault".to_owned(),
        };
        let session: String = violation.session.as_ref().map_or(String::new(), |name| format!(", session {name}"));
        format!("{when}{session}: {}", violation.message)
    }
}
