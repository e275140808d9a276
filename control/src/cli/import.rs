//! `import`.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ptykeep_client::Need;
use ptykeep_client::api::{Code, Error, Import, ImportEntry, ImportFormat, ImportOutcome, Imported};
use ptykeep_shared::bytes::Bytes;

use super::context::Context;
use super::{display, table};
use crate::caller;
use crate::quoting::printable;

#[derive(Args)]
pub struct ImportArgs {
    /// The other tool's file or folder, or a tmux server's socket
    pub path: PathBuf,
    /// By default the content tells
    #[arg(long, value_name = "FORMAT", value_parser = formats())]
    pub from: Option<ImportFormat>,
    /// The tmux server that holds the file's terminals, which then says whether they are live
    #[arg(long, value_name = "SOCKET")]
    pub tmux_socket: Option<PathBuf>,
    /// The app that gets the sessions; by default `cli`
    #[arg(long)]
    pub app: Option<String>,
    /// Print what would come over, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

fn formats() -> impl TypedValueParser<Value = ImportFormat> {
    let named = |name: String| ImportFormat::ALL.iter().copied().find(|it| it.name() == name).ok_or("no such format");
    PossibleValuesParser::new(ImportFormat::ALL.iter().map(|format| format.name())).try_map(named)
}

/// A path as control needs it. `/dev/stdin` and its like would mean control's own.
fn for_control(path: &Path) -> Result<Bytes, Error> {
    let is_own = ["/dev/stdin", "/dev/fd", "/proc/self"].iter().any(|own| path.starts_with(own));
    let whole = if is_own {
        path.canonicalize().map_err(|_| std::io::Error::other("it is not a regular file"))
    } else {
        std::path::absolute(path)
    };
    whole.map(Bytes::from).map_err(|error| Code::BadInput.error(format!("cannot import {}: {error}", path.display())))
}

fn words(result: &Imported, dry_run: bool) -> String {
    let of =
        |wanted: &'static [ImportOutcome]| result.entries.iter().filter(move |entry| wanted.contains(&entry.outcome));
    let name = |entry: &ImportEntry| entry.name.as_ref().map(ToString::to_string).unwrap_or_default();
    let row = |entry: &ImportEntry| {
        let (workspace, cwd) = (entry.workspace.clone().unwrap_or_default(), entry.cwd.clone().unwrap_or_default());
        vec![name(entry), workspace, cwd, entry.agent.as_ref().map(display::agent).unwrap_or_default()]
    };
    let head = [if dry_run { "WOULD IMPORT" } else { "IMPORTED" }, "WORKSPACE", "DIRECTORY", "AGENT"];
    let sessions = table::uncut(&head, of(&[ImportOutcome::Imported]).map(row), "");
    let remark = |entry: &ImportEntry| {
        let what = match entry.outcome {
            ImportOutcome::Duplicate => format!("duplicate of {}", name(entry)),
            ImportOutcome::Known => format!("known as {}", name(entry)),
            _ => "left out".to_owned(),
        };
        format!("{}: {what}: {}", entry.place, entry.reason.as_deref().unwrap_or_default())
    };
    let remarked = of(&[ImportOutcome::Known, ImportOutcome::Duplicate, ImportOutcome::LeftOut]);
    let is_news = |entry: &&ImportEntry| dry_run || entry.updated || entry.outcome != ImportOutcome::Known;
    let mut lines: Vec<String> = remarked.filter(is_news).map(remark).collect();
    lines.extend(result.warnings.iter().map(|warning| format!("warning: {warning}")));
    let Imported { format, read, imported, known, duplicates, left_out, complete, .. } = result;
    let whole = if *complete { "complete" } else { "NOT complete" };
    lines.push(format!(
        "{format}: read {read}, imported {imported}, known {known}, duplicates {duplicates}, left out {left_out}; {whole}"
    ));
    lines.extend(dry_run.then(|| "Nothing was changed.".to_owned()));
    let lines = lines.iter().map(|line| printable(line));
    Vec::from_iter(Some(sessions).filter(|table| !table.is_empty()).into_iter().chain(lines)).join("\n")
}

pub fn import(context: &mut Context, args: ImportArgs) -> anyhow::Result<()> {
    let ImportArgs { path, from, tmux_socket, app, dry_run } = args;
    let mut env = caller::process().env;
    env.retain(|name, _| ["HOME", "PATH", "SHELL"].contains(&name.as_str()));
    let (path, tmux_socket) = (for_control(&path)?, tmux_socket.as_deref().map(for_control).transpose()?);
    // A large file on a slow disk takes its time.
    let result =
        context.client.call_until(&Import { path, from, tmux_socket, app, dry_run, env }, Need::Command, None)?;
    context.print(&result, |result| words(result, dry_run))
}
