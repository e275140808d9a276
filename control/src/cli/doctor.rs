//! `doctor`, and `status --metrics`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use clap::Args;
use ptykeep_client::api::Code;

use super::context::Context;
use crate::doctor::{self, Installation, Report, Severity};
use crate::quoting::printable;

#[derive(Args)]
pub struct DoctorArgs {
    /// Also write what a maintainer needs to this file; it holds no terminal content, commands or environment
    #[arg(long, value_name = "FILE")]
    pub bundle: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "bundle")]
    pub force: bool,
}

pub fn doctor(context: &mut Context, args: DoctorArgs) -> anyhow::Result<u8> {
    let installation = Arc::new(Installation::new(context.dir.clone()));
    let mut report = doctor::examine(&installation);
    if let Some(path) = &args.bundle {
        doctor::bundle::save(path, &doctor::bundle::gather(&installation, &report), args.force)?;
        report.notes.push(format!("the bundle is in {}", path.display()));
    }
    context.print(&report, words)?;
    Ok(report.exit_status())
}

pub fn metrics(context: &mut Context) -> anyhow::Result<()> {
    if context.json {
        bail!(Code::BadInput.error("`--metrics` prints Prometheus's text format, so it does not go with `--json`"));
    }
    let installation = Installation::new(context.dir.clone());
    installation.check_access()?;
    Ok(io::stdout().write_all(doctor::metrics::text(&installation).as_bytes())?)
}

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
