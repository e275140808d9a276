//! `doctor`.

use super::display::printable;
use crate::doctor::{Report, Severity};

/// A report for people. Its last line sums it up.
pub fn words(report: &Report) -> String {
    let mut lines: Vec<String> = Vec::new();
    for finding in &report.findings {
        let severity = if finding.severity == Severity::Danger { "danger" } else { "warning" };
        lines.push(format!("{severity} {}: {}", finding.id, finding.message));
        lines.push(format!("  remedy: {}", finding.remedy));
    }
    lines.extend(report.unchecked.iter().map(|it| format!("unchecked {}: {}", it.check, it.reason)));
    lines.extend(report.notes.iter().map(|note| format!("note: {note}")));
    lines.push(summary(report));
    lines.iter().map(|line| printable(line)).collect::<Vec<String>>().join("\n")
}

/// A report in one line.
pub fn summary(report: &Report) -> String {
    let dangers = report.findings.iter().filter(|finding| finding.severity == Severity::Danger).count();
    let found = match (report.findings.len(), dangers) {
        (0, _) => "No findings".to_owned(),
        (1, 0) => "1 finding, which threatens no terminal".to_owned(),
        (1, _) => "1 finding, which threatens terminals".to_owned(),
        (all, 0) => format!("{all} findings, of which none threatens terminals"),
        (all, 1) => format!("{all} findings, of which 1 threatens terminals"),
        (all, _) => format!("{all} findings, of which {dangers} threaten terminals"),
    };
    match report.unchecked.len() {
        0 => format!("{found}."),
        1 => format!("{found}; 1 check could not be made."),
        count => format!("{found}; {count} checks could not be made."),
    }
}
