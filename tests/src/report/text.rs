//! The report for a terminal.

use std::collections::BTreeMap;

use super::format::span;
use super::model::{Figures, Outcome, Report, Step};
use crate::args::ReportArgs;
use crate::growth::Trend;

const VIOLATIONS_SHOWN: usize = 10;

fn size(bytes: u64) -> String {
    match bytes {
        ..10_000 => format!("{bytes} bytes"),
        10_000..10_000_000 => format!("{} kB", bytes / 1000),
        _ => format!("{} MB", bytes / 1_000_000),
    }
}

/// The figures in a few sentences.
pub fn figures(report: &Report) -> Vec<String> {
    let Figures { sessions, exits, output_bytes, gap_bytes, input_bytes, doubtful_bytes, fallbacks } = report.figures;
    let mut lines: Vec<String> = vec![format!(
        "Checked {} of output and {} of input in {}. Sessions: {sessions}, of which {exits} ended during a fault.",
        size(output_bytes),
        size(input_bytes),
        span(report.took_ms)
    )];
    let gaps = format!("{} were reported as gaps, after control had been away for 5 s.", size(gap_bytes));
    let doubts = format!("Senders were told that {} were in doubt at a host's crash.", size(doubtful_bytes));
    let falls = format!("Rollbacks that ptykeep made by itself, after five crashes: {fallbacks}.");
    let optional: [(u64, String); 3] = [(gap_bytes, gaps), (doubtful_bytes, doubts), (fallbacks, falls)];
    lines.extend(optional.into_iter().filter(|(count, _)| *count > 0).map(|(_, line)| line));
    lines
}

/// For each kind of step that was run: how often, and the median and the longest time until the daemons served.
pub fn tally(report: &Report) -> Vec<(&str, usize, u64, u64)> {
    let mut times: BTreeMap<&str, Vec<u64>> = BTreeMap::new();
    let is_mix = |step: &Step| report.checks.iter().any(|check| check.name == step.name);
    for step in report.steps.iter().filter(|step| !step.skipped && !is_mix(step)) {
        times.entry(&step.name).or_default().push(step.took_ms);
    }
    times.values_mut().for_each(|times| times.sort_unstable());
    times.into_iter().map(|(name, times)| (name, times.len(), times[times.len() / 2], times[times.len() - 1])).collect()
}

/// The heads of [`trends`].
pub const TREND: [&str; 5] = ["under churn", "early", "late", "allowed", "peak"];

/// A table for each step of `churn`.
pub fn trends(report: &Report) -> impl Iterator<Item = Vec<[String; 5]>> {
    let row = |trend: &Trend| {
        let [early, late, allowed, peak] =
            [trend.early, trend.late, trend.allowed, trend.peak].map(|value| trend.measure.show(value));
        [trend.measure.name().to_owned(), early, late, allowed, peak]
    };
    report.churns.iter().map(move |stretch| stretch.trends.iter().map(row).collect())
}

/// The kinds of step that the build could not run, with the reason.
pub fn skipped_steps(report: &Report) -> BTreeMap<&str, &str> {
    let skipped = report.steps.iter().filter(|step| step.skipped);
    skipped.map(|step| (step.name.as_str(), step.note.as_deref().unwrap_or_default())).collect()
}

pub fn verdict(report: &Report) -> String {
    let count = |outcome: Outcome| report.checks.iter().filter(|check| check.outcome == outcome).count();
    let outcomes = [Outcome::Failed, Outcome::Passed, Outcome::Refused, Outcome::Skipped].into_iter();
    let counts: Vec<String> =
        outcomes.filter(|&it| count(it) > 0).map(|it| format!("{} {}", count(it), it.name())).collect();
    format!("{}: {}.", if report.passed { "No promise was broken" } else { "FAILED" }, counts.join(", "))
}

pub fn render(report: &Report, to: &ReportArgs) -> String {
    let mut lines: Vec<String> = vec![report.title.clone(), String::new()];
    let tally = tally(report);
    if let Some(width) = tally.iter().map(|(name, ..)| name.chars().count()).max() {
        lines.push(format!("  {:width$}  {:>5}  {:>8}  {:>8}", "step", "times", "median", "longest"));
        for (name, times, median, longest) in tally {
            lines.push(format!("  {name:width$}  {times:>5}  {:>8}  {:>8}", span(median), span(longest)));
        }
        lines.push(String::new());
    }
    for table in trends(report) {
        for [name, early, late, allowed, peak] in std::iter::once(TREND.map(str::to_owned)).chain(table) {
            lines.push(format!("  {name:22}  {early:>10}  {late:>10}  {allowed:>10}  {peak:>10}"));
        }
        lines.push(String::new());
    }
    let width: usize = report.checks.iter().map(|check| check.name.chars().count()).max().unwrap_or(0);
    for check in &report.checks {
        let outcome: String = if check.outcome == Outcome::Failed { "FAILED".to_owned() } else { check.outcome.name() };
        lines.push(format!("  {outcome:7}  {:width$}  {}", check.name, check.detail));
    }
    lines.extend(skipped_steps(report).into_iter().map(|(name, why)| format!("  skipped  the step {name}: {why}")));
    lines.push(String::new());
    for violation in report.violations.iter().take(VIOLATIONS_SHOWN) {
        lines.push(format!("{}: {}", violation.check, report.describe(violation)));
    }
    if let more @ 1.. = report.violations.len().saturating_sub(VIOLATIONS_SHOWN) {
        lines.push(format!("... and {more} more, which --json and --report show"));
    }
    lines.extend((!report.passed).then(String::new));
    lines.extend(figures(report));
    lines.extend(to.folder.iter().map(|folder| format!("Timeline: {}", folder.join("timeline.html").display())));
    lines.push(verdict(report));
    lines.extend((!report.passed).then(|| format!("Replay: {}", report.replay)));
    lines.join("\n") + "\n"
}
