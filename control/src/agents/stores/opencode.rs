//! opencode's store: one SQLite database, with a write-ahead log.

use std::path::Path;
use std::time::Duration;

use ptykeep_api::{Conversation, Conversations};
use rusqlite::{Connection, OpenFlags, Row};

use super::{Presence, Reading, title_of};
use crate::time::rfc3339_seconds;

const MOST: usize = 100_000;

/// Columns that an older or newer release lacks are left empty.
fn conversation(row: &Row<'_>) -> Option<Conversation> {
    let text = |column: &str| row.get::<_, Option<String>>(column).ok().flatten().filter(|text| !text.is_empty());
    let named =
        |json: &str| Some(serde_json::from_str::<serde_json::Value>(json).ok()?.get("id")?.as_str()?.to_owned());
    Some(Conversation {
        conversation: text("id")?,
        cwd: text("directory"),
        title: text("title").and_then(|title| title_of(&title)),
        time: row.get::<_, i64>("time_updated").ok().and_then(|time| time.try_into().ok()).map(rfc3339_seconds),
        model: text("model").map(|model| named(&model).unwrap_or(model)),
        parent: text("parent_id"),
        ..Conversation::default()
    })
}

/// The tables of conversations. Version 2 has the first, and leaves the second behind as it was.
const TABLES: [&str; 2] = ["session_v2", "session"];

/// `immutable` takes no lock and makes no file, but does not see the log. With an id, only that row is read.
fn query(path: &Path, immutable: bool, id: Option<&str>, found: &mut Vec<Conversation>) -> rusqlite::Result<()> {
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let uri = format!("file:{escaped}?{}", if immutable { "immutable=1" } else { "mode=ro" });
    let database = Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    database.busy_timeout(Duration::from_millis(300))?;
    let table = if database.table_exists(None, TABLES[0])? { TABLES[0] } else { TABLES[1] };
    let rest = if id.is_some() { "WHERE id = ?".to_owned() } else { format!("ORDER BY rowid DESC LIMIT {MOST}") };
    let mut statement = database.prepare(&format!("SELECT * FROM {table} {rest}"))?;
    let mut rows = statement.query(rusqlite::params_from_iter(id))?;
    while let Some(row) = rows.next()? {
        found.extend(conversation(row));
    }
    Ok(())
}

fn has_log(path: &Path) -> bool {
    path.with_extension("db-wal").exists()
}

/// opencode makes a conversation's row with its first message.
pub fn presence(path: &Path, id: &str) -> Presence {
    let mut rows: Vec<Conversation> = Vec::new();
    match query(path, !has_log(path), Some(id), &mut rows) {
        Ok(()) if rows.is_empty() => Presence::Absent,
        Ok(()) => Presence::Present,
        Err(_) => Presence::Unknown,
    }
}

pub fn read(path: &Path) -> Reading {
    let mut warnings: Vec<String> = Vec::new();
    let has_log = has_log(path);
    let mut rows: Vec<Conversation> = Vec::new();
    if let Err(error) = query(path, !has_log, None, &mut rows) {
        warnings.push(format!("cannot read all of {}: {error}", path.display()));
        if has_log && rows.is_empty() {
            let _ = query(path, true, None, &mut rows);
        }
    } else if rows.len() == MOST {
        warnings.push(format!("cannot read more than the newest {MOST} conversations of {}", path.display()));
    }
    Reading { is_partial: !warnings.is_empty(), found: Conversations { conversations: rows, warnings } }
}
