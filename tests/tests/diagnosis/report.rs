//! Reads what `doctor` has found.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::support::{Sandbox, eventually};

/// The ids in the docs' table of findings.
pub fn documented_ids() -> BTreeSet<&'static str> {
    let page = include_str!("../../../docs/diagnosis.md");
    let rows = page.split_once("### Findings").unwrap().1.split("\n#").next().unwrap().lines();
    rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0)).collect()
}

#[derive(Debug)]
pub struct Report(pub Value);

impl Report {
    /// Runs a `ptykeep` with `doctor`, and checks what holds for every report.
    #[track_caller]
    pub fn of(mut ptykeep: Command) -> Report {
        let output = ptykeep.args(["doctor", "--json"]).output().unwrap();
        let report = Report(serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}")));
        let findings = report.0["findings"].as_array().unwrap();
        assert!(findings.iter().all(|it| it["message"] != "" && it["remedy"] != ""), "{report:?}");
        let documented = documented_ids();
        assert!(findings.iter().all(|it| documented.contains(it["id"].as_str().unwrap())), "undocumented: {report:?}");
        let threatens = findings.iter().any(|finding| finding["severity"] == "danger");
        assert_eq!(output.status.code(), Some(threatens.into()), "{report:?}");
        report
    }

    pub fn finding(&self, id: &str) -> Option<&Value> {
        self.0["findings"].as_array().unwrap().iter().find(|finding| finding["id"] == id)
    }

    /// Gives the message and the remedy.
    #[track_caller]
    pub fn finds(&self, id: &str, severity: &str, phrases: &[&str]) -> String {
        let finding = self.finding(id).unwrap_or_else(|| panic!("no {id} in {:#}", self.0));
        let text = format!("{}\n{}", finding["message"].as_str().unwrap(), finding["remedy"].as_str().unwrap());
        assert!(finding["severity"] == severity && phrases.iter().all(|it| text.contains(it)), "{finding:#}");
        text
    }

    #[track_caller]
    pub fn lacks(&self, id: &str) {
        assert!(self.finding(id).is_none(), "{id} in {:#}", self.0);
    }

    /// Those that do not depend on the machine that runs the tests.
    pub fn own_ids(&self) -> Vec<&str> {
        let machine = ["in-other-unit", "killed-at-logout", "not-lingering", "directory-volatile", "disk-space"];
        let ids = self.0["findings"].as_array().unwrap().iter().map(|finding| finding["id"].as_str().unwrap());
        ids.filter(|id| !machine.contains(id)).collect()
    }

    #[track_caller]
    pub fn is_clean(&self) {
        assert!(self.own_ids().is_empty(), "{:#}", self.0);
    }

    /// Why a check was not made.
    pub fn unchecked(&self, check: &str) -> Option<&str> {
        self.0["unchecked"].as_array().unwrap().iter().find(|it| it["check"] == check)?["reason"].as_str()
    }
}

impl Sandbox {
    #[track_caller]
    pub fn doctor(&self) -> Report {
        Report::of(self.command(&[]))
    }

    /// For what a daemon takes a moment to notice.
    #[track_caller]
    pub fn doctor_until(&self, holds: impl Fn(&Report) -> bool) -> Report {
        eventually("doctor reports it", || Some(self.doctor()).filter(&holds))
    }

    pub fn with_a_session() -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.script("a", "exec sleep 600");
        sandbox
    }

    /// Runs the command that a remedy quotes and that begins so.
    #[track_caller]
    pub fn follow(&self, remedy: &str, beginning: &str) {
        let quoted = remedy.split('`').skip(1).step_by(2).find(|command| command.starts_with(beginning));
        let script = format!("PATH=\"$0:$PATH\"; {}", quoted.unwrap_or_else(|| panic!("no {beginning} in {remedy}")));
        let output = self.program("sh").args(["-c", &script]).arg(self.executable.parent().unwrap()).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
    }
}
