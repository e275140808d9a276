//! What `doctor` prints. A report may come from another release, so ids are text and severities may grow.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The gravest first.
    pub findings: Vec<Finding>,
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
    /// What is worth knowing, and needs no remedy.
    #[serde(default)]
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub severity: Severity,
    pub message: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// Terminals can be lost, or none can be started.
    Danger,
    #[serde(other)]
    Warning,
}

/// A check that has no result, and so has not passed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unchecked {
    pub check: String,
    pub reason: String,
}

impl Report {
    /// The exit status of `doctor`.
    pub fn exit_status(&self) -> u8 {
        self.findings.iter().any(|finding| finding.severity == Severity::Danger).into()
    }
}
