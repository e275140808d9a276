//! Other tools' SQLite databases. They are read from a copy, since even a reader writes beside one that has a log.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ptykeep_migration::import::{MOST_BYTES, MOST_TERMINALS};
use rusqlite::Connection;
use rusqlite::types::ValueRef;
use serde_json::{Map, Value};

use super::files;

pub const MAGIC: &[u8] = b"SQLite format 3\0";
const PARTS: [&str; 3] = ["", "-wal", "-journal"];
/// For a copy during which the tool has not written.
const ATTEMPTS: usize = 20;

struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub struct Copy {
    connection: Connection,
    _folder: Scratch,
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    fs::metadata(path).ok().and_then(|found| Some((found.len(), found.modified().ok()?)))
}

/// Gives false if the copy may mix two states. A log that has only grown is whole up to its last commit.
fn copy_once(source: &Path, copy: &Path) -> Result<bool, String> {
    let stamps = || ["", "-journal"].map(|part| stamp(&with_ending(source, part)));
    let before = stamps();
    for part in PARTS {
        let (from, to) = (with_ending(source, part), with_ending(copy, part));
        let _ = fs::remove_file(&to);
        match files::open(&from) {
            Ok(mut file) => File::create(to).and_then(|mut to| io::copy(&mut file, &mut to)).map(drop),
            Err(_) if !part.is_empty() && !from.exists() => Ok(()),
            Err(why) => return Err(why),
        }
        .map_err(|error| format!("it cannot be copied: {error}"))?;
    }
    Ok(stamps() == before)
}

fn unreadable(error: rusqlite::Error) -> String {
    format!("it cannot be read: {error}")
}

impl Copy {
    pub fn of(source: &Path, scratch: &Path) -> Result<Copy, String> {
        let _ = fs::remove_dir_all(scratch);
        fs::create_dir(scratch).map_err(|error| format!("it cannot be copied: {error}"))?;
        let (folder, copy) = (Scratch(scratch.to_owned()), scratch.join("copy"));
        for _ in 0..ATTEMPTS {
            if copy_once(source, &copy)? {
                return Ok(Copy { connection: Connection::open(copy).map_err(unreadable)?, _folder: folder });
            }
        }
        Err("its tool keeps writing to it".to_owned())
    }

    /// A view of that name does not count: it could run for ever.
    fn has_table(&self, name: &str) -> Result<bool, String> {
        let query = "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = ?1";
        self.connection.query_row(query, [name], |row| row.get(0)).map_err(unreadable)
    }

    /// The document that older builds of Orca kept in their JSON file.
    pub fn orca_session(&self) -> Result<Vec<u8>, String> {
        if !self.has_table("profile_state_documents")? {
            return Err(
                "it is a database, but not Orca's. For TermCanvas, give the folder with app-session.json".to_owned()
            );
        }
        let query = "SELECT CAST(payload AS BLOB) FROM profile_state_documents WHERE domain = 'workspaceSession'";
        match self.connection.query_row(query, [], |row| row.get::<_, Vec<u8>>(0)) {
            Ok(payload) => Ok([&b"{\"workspaceSession\":"[..], &payload, b"}"].concat()),
            Err(rusqlite::Error::QueryReturnedNoRows) => Err("it has no row `workspaceSession`".to_owned()),
            Err(error) => Err(unreadable(error)),
        }
    }

    /// The table `sessions` as a JSON array, with whichever columns it has.
    pub fn agentmux_sessions(&self) -> Result<Vec<u8>, String> {
        if !self.has_table("sessions")? {
            return Err("it has no table `sessions`".to_owned());
        }
        let mut statement = self.connection.prepare("SELECT * FROM sessions").map_err(unreadable)?;
        let columns: Vec<String> = statement.column_names().into_iter().map(str::to_owned).collect();
        let (mut rows, mut objects) = (statement.query([]).map_err(unreadable)?, Vec::<String>::new());
        let mut length: usize = 0;
        while let Some(row) = rows.next().map_err(unreadable)? {
            let field = |(index, column): (usize, &String)| match row.get_ref(index).ok()? {
                ValueRef::Text(text) | ValueRef::Blob(text) => {
                    Some((column.clone(), String::from_utf8_lossy(text).into()))
                }
                ValueRef::Integer(number) => Some((column.clone(), number.into())),
                _ => None,
            };
            let object = Value::Object(Map::from_iter(columns.iter().enumerate().filter_map(field))).to_string();
            length += object.len();
            if objects.len() == MOST_TERMINALS || length as u64 > MOST_BYTES {
                return Err("its table `sessions` is too large".to_owned());
            }
            objects.push(object);
        }
        Ok(format!("[{}]", objects.join(",")).into_bytes())
    }
}
