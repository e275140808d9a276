//! The report for CI: one test case a check.

use super::format::escape;
use super::model::{Outcome, Report, Verdict};
use super::text;

fn case(name: &str, body: &str) -> String {
    format!("    <testcase classname=\"ptykeep-drill\" name=\"{}\">{body}</testcase>\n", escape(name))
}

fn skipped(why: &str) -> String {
    format!("<skipped message=\"{}\"/>", escape(why))
}

fn body(report: &Report, check: &Verdict) -> String {
    match check.outcome {
        Outcome::Passed => String::new(),
        Outcome::Skipped => skipped(&check.detail),
        Outcome::Refused => format!("<system-out>refused: {}</system-out>", escape(&check.detail)),
        Outcome::Failed => {
            let violations = report.violations.iter().filter(|violation| violation.check == check.name);
            let lines: Vec<String> = violations.map(|violation| escape(&report.describe(violation))).collect();
            let first: &str = lines.first().map_or("", String::as_str);
            format!("<failure message=\"{first}\">{}\nReplay: {}</failure>", lines.join("\n"), escape(&report.replay))
        }
    }
}

pub fn render(report: &Report) -> String {
    let count = |outcome: Outcome| report.checks.iter().filter(|check| check.outcome == outcome).count();
    let steps = text::skipped_steps(report);
    let mut cases: Vec<String> = report.checks.iter().map(|check| case(&check.name, &body(report, check))).collect();
    cases.extend(steps.iter().map(|(name, why)| case(name, &skipped(why))));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\"{}\" tests=\"{}\" \
         failures=\"{}\" errors=\"0\" skipped=\"{}\" time=\"{:.3}\">\n{}  </testsuite>\n</testsuites>\n",
        escape(&report.title),
        cases.len(),
        count(Outcome::Failed),
        count(Outcome::Skipped) + steps.len(),
        report.took_ms as f64 / 1000.0,
        cases.concat()
    )
}
