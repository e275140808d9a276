//! The result of a drill, and its four forms.

mod format;
mod html;
mod junit;
mod model;
mod text;

use std::fs;
use std::io::{self, Write};

use anyhow::Context;
pub use format::printable;
pub use model::{Figures, Outcome, Pause, Report, Step, Verdict, Violation};

use crate::args::ReportArgs;
use crate::bad_usage::BadUsage;

/// Finds out before a long drill that its report could not be written.
pub fn prepare(to: &ReportArgs) -> Result<(), BadUsage> {
    let Some(folder) = &to.folder else { return Ok(()) };
    let writable = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    writable.map(drop).map_err(|error| BadUsage(format!("cannot write the report to {}: {error}", folder.display())))
}

/// Prints the report, and writes its files if a folder was given.
pub fn publish(report: &Report, to: &ReportArgs) -> anyhow::Result<()> {
    let json: String = serde_json::to_string(report)? + "\n";
    // Whoever reads may have had enough, and the files and the exit status are still wanted.
    let _ =
        io::stdout().write_all(if to.json { json.clone() } else { printable(&text::render(report, to)) }.as_bytes());
    let Some(folder) = &to.folder else { return Ok(()) };
    let files = [("report.json", json), ("junit.xml", junit::render(report)), ("timeline.html", html::render(report))];
    files.into_iter().try_for_each(|(name, content)| {
        fs::write(folder.join(name), content).with_context(|| format!("cannot write {}", folder.join(name).display()))
    })
}
