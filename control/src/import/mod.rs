//! Gets other tools' state from the disk and from tmux. The readers are in `ptykeep-migration`, and the core decides.

mod database;
mod files;
mod panes;
mod tidy;

use std::path::Path;

pub use panes::Survey;
use ptykeep_api::ImportFormat;
use ptykeep_migration::import::{self, Inventory, Source};
pub use tidy::tidy;

/// Reads a tool's file, or the one in its folder. `scratch` is a private place for copies. The error goes on from the
/// path and a colon.
pub fn read(path: &Path, from: Option<ImportFormat>, scratch: &Path) -> Result<Inventory, String> {
    let file = if path.is_dir() { files::in_folder(path, from)? } else { path.to_owned() };
    let inventory = read_file(&file, from, scratch);
    inventory.map_err(|why| match file.strip_prefix(path).ok().filter(|below| !below.as_os_str().is_empty()) {
        Some(below) => format!("{}: {why}", below.display()),
        None => why,
    })
}

fn read_file(file: &Path, from: Option<ImportFormat>, scratch: &Path) -> Result<Inventory, String> {
    let (mut bytes, real) = (files::content(file)?, file.canonicalize().unwrap_or_else(|_| file.to_owned()));
    let is_database = bytes.starts_with(database::MAGIC);
    if is_database {
        bytes = database::Copy::of(&real, scratch)?.orca_session()?;
    }
    let agentmux = || {
        let beside = [file, &real].map(|file| file.with_file_name("agentmux/agentmux.db"));
        let found = beside.iter().find_map(|path| path.canonicalize().ok())?;
        Some(database::Copy::of(&found, scratch).and_then(|copy| copy.agentmux_sessions()))
    };
    let source = Source { path: &real, bytes: &bytes, agentmux: &agentmux };
    let mut inventory = import::read(&source, from).map_err(|refusal| refusal.to_string())?;
    if inventory.format == ImportFormat::Orca && !is_database {
        let newer = files::orca_databases(file.parent().unwrap_or(file));
        let warn = |path: &Path| {
            format!("newer builds of Orca keep their state in {}, and this file may be stale", path.display())
        };
        inventory.warnings.extend(newer.iter().map(|path| warn(path)));
    }
    Ok(inventory)
}
