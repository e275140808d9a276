//! `backup`.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanBytes;
use ptykeep_client::Need;
use ptykeep_client::api::{Backup, Code, LoadBackup, SaveBackup};

use super::context::{Context, warn};
use crate::quoting::printable;

#[derive(Args)]
pub struct BackupArgs {
    /// A tar.gz archive
    file: PathBuf,
    /// Load FILE into this installation, which must have no sessions
    #[arg(long)]
    load: bool,
    /// Replace FILE if it exists
    #[arg(long, conflicts_with = "load")]
    force: bool,
}

fn in_words(backup: &Backup, is_loaded: bool) -> String {
    let sessions = format!("{} session{}", backup.sessions, if backup.sessions == 1 { "" } else { "s" });
    if is_loaded {
        let next = "Once they have stopped where they were, run `ptykeep restore --all-apps --assume-stopped`.\n\
                    That brings back shells and agents. Another command runs again only if you name its session.";
        format!("Loaded {sessions}, as of {}. Nothing was started.\n{next}", printable(&backup.created_at))
    } else {
        format!("Saved {sessions} to {} ({}).", printable(&backup.path.lossy()), HumanBytes(backup.bytes))
    }
}

pub fn backup(context: &mut Context, BackupArgs { file, load, force }: BackupArgs) -> anyhow::Result<()> {
    if file.as_os_str() == "-"
        || ["/dev/fd", "/dev/stdin", "/dev/stdout", "/proc/self"].iter().any(|it| file.starts_with(it))
    {
        return Err(Code::BadInput.error("control opens the backup itself, so give the name of a file").into());
    }
    let path =
        std::path::absolute(&file).map_err(|error| Code::BadInput.error(format!("bad file {file:?}: {error}")))?;
    let backup: Backup = if load {
        context.client.call_until(&LoadBackup { path: path.into() }, Need::Command, None)?
    } else {
        context.client.call_until(&SaveBackup { path: path.into(), force }, Need::Command, None)?
    };
    if !context.json {
        for warning in &backup.warnings {
            warn(printable(warning));
        }
    }
    context.print(&backup, |backup| in_words(backup, load))
}
