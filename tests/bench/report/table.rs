//! The report for people.

use super::model::{Judged, Machine, Measured, Report, Verdict, number};
use crate::figures::{Bound, row_names};
use crate::keeper::Install;

pub fn table(report: &Report) -> String {
    let Machine { processor, cores, kernel } = &report.machine;
    let name = |install: &Install| match &install.version {
        Some(version) => format!("{} {version}", install.kind.name()),
        None => install.kind.name().to_owned(),
    };
    let mut lines = vec![
        format!("{processor}, {cores} cores, {kernel}; {}, {} s", report.time, report.seconds),
        report.keepers.iter().map(name).collect::<Vec<_>>().join(", "),
        String::new(),
        columns(["", "median", "least", "most", "rounds", "ptykeep/this"]),
    ];
    lines.extend(report.figures.iter().flat_map(figure));
    lines.push(String::new());
    for failure in &report.failures {
        lines.push(format!("{} failed in {}: {}", failure.keeper.name(), row_names(&failure.rows), failure.message));
    }
    for skipped in &report.skipped {
        lines.push(format!("Skipped {}: {}", row_names(&skipped.rows), skipped.reason));
    }
    if report.quick {
        lines.push("This was a quick run: its sizes are far below those in the titles.".to_owned());
    }
    let targets = || report.figures.iter().flat_map(|figure| &figure.targets);
    let [held, missed, unjudged] = [Verdict::Holds, Verdict::Missed, Verdict::Unjudged]
        .map(|verdict| targets().filter(|target| target.verdict == verdict).count());
    lines.push(format!("Targets: {held} held, {missed} missed, {unjudged} not judged.\n"));
    lines.join("\n")
}

fn columns([name, median, least, most, rounds, ratio]: [&str; 6]) -> String {
    format!("  {name:<9}{median:>9}{least:>9}{most:>9}{rounds:>8}{ratio:>14}").trim_end().to_owned()
}

fn figure(figure: &Measured) -> Vec<String> {
    let mut lines = vec![format!("{} ({})", figure.title, figure.unit)];
    for subject in &figure.subjects {
        let [median, least, most] = [subject.median, subject.least, subject.most].map(number);
        let (rounds, ratio) = (subject.samples.len().to_string(), subject.ratio.map(number).unwrap_or_default());
        lines.push(columns([subject.name, &median, &least, &most, &rounds, &ratio]));
    }
    lines.extend(figure.targets.iter().map(|judged| target(judged, figure.unit)));
    lines
}

fn target(target: &Judged, unit: &str) -> String {
    let bound = match target.bound {
        Bound::AtMost(most) => format!("at most {most}"),
        Bound::AtLeast(least) => format!("at least {least}"),
    };
    let base = target.times.as_ref().map_or(unit.to_owned(), |base| format!("times {base}"));
    let verdict = match target.verdict {
        Verdict::Holds => "holds",
        Verdict::Missed => "MISSED",
        Verdict::Unjudged => "not judged",
    };
    format!("  => {verdict}: {}, for {bound} {base}", target.reached.map_or("no figure".to_owned(), number))
}
