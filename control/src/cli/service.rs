//! `service install` and `service uninstall`.

use clap::Subcommand;
use ptykeep_client::api::Code;

use super::context::{Context, warn};
use crate::config::Config;
use crate::installation::Launcher;
use crate::installation::service::{self, Change};
use crate::installation::systemd::Manager;
use crate::quoting::printable;

#[derive(Subcommand)]
pub enum ServiceCommand {
    /// Write and enable the units, and restart control in its own; sessions go on
    #[command(
        after_help = "Examples:\n  ptykeep service install --dry-run\n  ptykeep service install --restore-at-boot"
    )]
    Install {
        /// Restore every app's lost sessions whenever your systemd starts
        #[arg(long)]
        restore_at_boot: bool,
        /// Print the units, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove the units; sessions go on
    #[command(after_help = "Example:\n  ptykeep service uninstall")]
    Uninstall {
        /// Name the files, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

fn in_words(change: &Change) -> String {
    let Some(unit) = &change.unit else { return "No service is installed.".to_owned() };
    let (wrote, removed) = if change.dry_run { ("Would write", "Would remove") } else { ("Wrote", "Removed") };
    let mut lines: Vec<String> = Vec::new();
    for file in &change.written {
        let content = if change.dry_run { format!(":\n\n{}", file.content) } else { String::new() };
        lines.push(format!("{wrote} {}{content}", printable(&file.path)));
    }
    lines.extend(change.removed.iter().map(|path| format!("{removed} {}", printable(path))));
    if !change.dry_run && !change.written.is_empty() {
        lines.push(format!("Control runs as {unit}."));
    }
    lines.join("\n").trim_end().to_owned()
}

pub fn run(context: &mut Context, command: ServiceCommand) -> anyhow::Result<()> {
    let dir = &context.dir;
    let change: Change = match command {
        ServiceCommand::Install { restore_at_boot, dry_run } => {
            Config::read(dir)
                .map_err(|error| Code::BadInput.error(format!("nothing was changed, because of {error}")))?;
            let mut planned = service::install(dir, restore_at_boot, None)?;
            if dry_run {
                planned.warnings.extend(Manager::require().err().map(|error| error.to_string()));
                planned
            } else {
                Manager::require()?;
                service::install(dir, restore_at_boot, Some(&Launcher::new(dir)?))?
            }
        }
        ServiceCommand::Uninstall { dry_run } => {
            let launcher = (!dry_run && dir.path().exists()).then(|| Launcher::new(dir)).transpose()?;
            service::uninstall(dir, dry_run, launcher.as_ref())?
        }
    };
    context.print(&change, in_words)?;
    if !context.json {
        for warning in &change.warnings {
            warn(printable(warning));
        }
    }
    Ok(())
}
