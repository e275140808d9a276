//! The timeline: one file, with no script and nothing to fetch.

use super::format::{escape, span};
use super::model::Report;
use super::text;

/// When it began, how long it took, and what to say about it.
type Bar = (u64, u64, String);

fn lane(report: &Report, name: &str, class: &str, bars: impl Iterator<Item = Bar>) -> String {
    let percent = |ms: u64| ms as f64 * 100.0 / report.took_ms.max(1) as f64;
    let bar = |(at, took, title): Bar| {
        format!("<i style=\"left:{:.3}%;width:{:.3}%\" title=\"{}\"></i>", percent(at), percent(took), escape(&title))
    };
    format!("<b>{}</b><div class=\"lane {class}\">{}</div>\n", escape(name), bars.map(bar).collect::<String>())
}

fn axis(took_ms: u64) -> String {
    let mut intervals = (2..).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    let interval: u64 = intervals.find(|interval| took_ms / interval < 10).unwrap_or(1);
    let tick = |at: u64| {
        format!("<span style=\"left:{:.3}%\">{} s</span>", at as f64 * 100.0 / took_ms as f64, at as f64 / 1000.0)
    };
    format!(
        "<b></b><div class=\"axis\">{}</div>\n",
        (0..took_ms).step_by(interval as usize).map(tick).collect::<String>()
    )
}

fn timeline(report: &Report) -> String {
    let mut names: Vec<&str> = report.steps.iter().map(|step| step.name.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let mut lanes: String = String::new();
    for name in names {
        let steps = (1..).zip(&report.steps).filter(|(_, step)| step.name == name);
        let bars = steps.map(|(number, step)| {
            let note: String = step.note.as_ref().map_or(String::new(), |note| format!(": {note}"));
            (step.at_ms, step.took_ms, format!("step {number}, {}{note}", span(step.took_ms)))
        });
        lanes += &lane(report, name, "step", bars);
    }
    for what in ["output", "control"] {
        let pauses = report.pauses.iter().filter(|pause| pause.what == what);
        let bars = pauses.map(|pause| (pause.at_ms, pause.took_ms, span(pause.took_ms)));
        lanes += &lane(report, &format!("{what} paused"), "pause", bars);
    }
    let violations = report.violations.iter().map(|violation| (violation.at_ms, 0, report.describe(violation)));
    lanes += &lane(report, "violations", "violation", violations);
    format!("<div class=\"timeline\">\n{lanes}{}</div>\n", axis(report.took_ms))
}

/// Each row has a class for its first cell, and its cells.
fn table<const N: usize>(heads: [&str; N], rows: impl Iterator<Item = (String, [String; N])>) -> String {
    let row = |(class, cells): (String, [String; N])| {
        format!("<tr><td class=\"{class}\">{}</td></tr>\n", cells.map(|cell| escape(&cell)).join("</td><td>"))
    };
    format!("<table>\n<tr><th>{}</th></tr>\n{}</table>\n", heads.join("</th><th>"), rows.map(row).collect::<String>())
}

pub fn render(report: &Report) -> String {
    let (title, verdict): (String, String) = (escape(&report.title), text::verdict(report));
    let class: &str = if report.passed { "passed" } else { "failed" };
    let mut page: String = format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>ptykeep-drill: {title}</title>\n\
         <style>\n{}</style>\n<h1 class=\"{class}\">{verdict}</h1>\n<p>{title}</p>\n<p>{}</p>\n<pre>{}</pre>\n",
        include_str!("timeline.css"),
        escape(&text::figures(report).join(" ")),
        escape(&report.replay)
    );
    page += &format!("<h2>Timeline</h2>\n{}", timeline(report));
    if !report.passed {
        let rows = report
            .violations
            .iter()
            .map(|it| ("failed".to_owned(), [it.check.clone(), span(it.at_ms), report.describe(it)]));
        page += &format!("<h2>Violations</h2>\n{}", table(["check", "at", "what"], rows));
    }
    let checks = report.checks.iter().map(|check| {
        (
            check.outcome.name(),
            [check.outcome.name(), check.name.clone(), check.looks.to_string(), check.detail.clone()],
        )
    });
    page += &format!("<h2>Checks</h2>\n{}", table(["outcome", "check", "looks", "detail"], checks));
    for rows in text::trends(report) {
        page += &format!("<h2>Growth</h2>\n{}", table(text::TREND, rows.into_iter().map(|row| (String::new(), row))));
    }
    let steps = (1..).zip(&report.steps).map(|(number, step)| {
        let note: String =
            format!("{}{}", if step.skipped { "skipped: " } else { "" }, step.note.as_deref().unwrap_or_default());
        (String::new(), [format!("{number}"), step.name.clone(), span(step.at_ms), span(step.took_ms), note])
    });
    let steps: String = table(["step", "what", "at", "took", "note"], steps);
    page += &format!("<details><summary>All steps</summary>\n{steps}</details>\n");
    if let Some(logs) = &report.logs {
        page += &format!("<details><summary>The daemons' logs</summary><pre>{}</pre></details>\n", escape(logs));
    }
    page + "</html>\n"
}
