//! Finds a tool's file in its folder, and reads it within the limit.

use std::fs::{self, File, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use ptykeep_api::ImportFormat as Format;
use ptykeep_migration::import::MOST_BYTES;

const NAMES: [(Format, &str); 9] = [
    (Format::Termcanvas, "app-session.json"),
    (Format::AgentCode, "workspace.json"),
    (Format::Cmux, "session-com.cmuxterm.app.json"),
    (Format::Orca, "orca-data.json"),
    (Format::TmuxRouter, ".agent-doc/sessions.json"),
    (Format::TmuxRouter, ".tmux-router/registry.json"),
    (Format::TmuxRouter, "sessions.json"),
    (Format::TmuxRouter, "registry.json"),
    (Format::Resurrect, "last"),
];

pub fn orca_databases(folder: &Path) -> Vec<PathBuf> {
    let profiles = fs::read_dir(folder.join("profiles")).into_iter().flatten().flatten().map(|entry| entry.path());
    let all = profiles.chain([folder.to_owned()]).map(|profile| profile.join("profile-state.db"));
    let mut found: Vec<PathBuf> = all.filter(|path| path.is_file()).collect();
    found.sort();
    found
}

pub fn in_folder(folder: &Path, from: Option<Format>) -> Result<PathBuf, String> {
    let is_meant = |format: Format| from.is_none_or(|from| from == format);
    let names = || NAMES.iter().filter(|(format, _)| is_meant(*format));
    let databases = if is_meant(Format::Orca) { orca_databases(folder) } else { Vec::new() };
    // Orca's JSON file is stale once it has a database. A link that leads nowhere is meant, and gets its own error.
    let current = names().filter(|(format, _)| *format != Format::Orca || databases.is_empty());
    let mut found: Vec<PathBuf> =
        current.map(|(_, name)| folder.join(name)).filter(|path| path.symlink_metadata().is_ok()).collect();
    found.extend(databases);
    let below = |path: &PathBuf| path.strip_prefix(folder).unwrap_or(path).display().to_string();
    match &found[..] {
        [only] => Ok(only.clone()),
        [] => Err(format!("it is a folder without {}", Vec::from_iter(names().map(|(_, name)| *name)).join(", "))),
        all => {
            Err(format!("it is ambiguous: give one of its files {}", Vec::from_iter(all.iter().map(below)).join(", ")))
        }
    }
}

/// Opens a regular file that is within the limit. Anything else could keep its reader waiting for ever.
pub fn open(path: &Path) -> Result<std::io::Take<File>, String> {
    let found = fs::metadata(path).map_err(|error| error.to_string())?;
    if !found.is_file() {
        return Err("it is not a regular file".to_owned());
    }
    if found.len() > MOST_BYTES {
        return Err(format!("it is too large {}", ptykeep_api::limits::IMPORT_SIZE));
    }
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    Ok(file.map_err(|error| error.to_string())?.take(MOST_BYTES))
}

pub fn content(path: &Path) -> Result<Vec<u8>, String> {
    let mut file = open(path)?;
    let mut bytes: Vec<u8> =
        Vec::with_capacity(file.get_ref().metadata().map_or(0, |it| it.len().min(MOST_BYTES) as usize));
    file.read_to_end(&mut bytes).map(|_| bytes).map_err(|error| error.to_string())
}
