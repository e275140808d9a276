//! opencode's store: one SQLite database, with a write-ahead log.

use std::path::Path;
use std::time::Duration;

use ptykeep_shared::api::{Conversation, Conversations};
use rusqlite::{Connection, OpenFlags, Row};

use super::{UNREADABLE, title_of};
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

/// `immutable` takes no lock and makes no file, but does not see the log.
fn query(path: &Path, immutable: bool, found: &mut Vec<Conversation>) -> rusqlite::Result<()> {
    let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    let uri = format!("file:{escaped}?{}", if immutable { "immutable=1" } else { "mode=ro" });
    let database = Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
    database.busy_timeout(Duration::from_millis(300))?;
    let mut statement = database.prepare(&format!("SELECT * FROM session ORDER BY rowid DESC LIMIT {MOST}"))?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        found.extend(conversation(row));
    }
    Ok(())
}

pub fn read(path: &Path, found: &mut Conversations) {
    let has_log = path.with_extension("db-wal").exists();
    let mut rows: Vec<Conversation> = Vec::new();
    if let Err(error) = query(path, !has_log, &mut rows) {
        found.warnings.push(format!("{UNREADABLE} all of {}: {error}", path.display()));
        if has_log && rows.is_empty() {
            let _ = query(path, true, &mut rows);
        }
    } else if rows.len() == MOST {
        found.warnings.push(format!("{UNREADABLE} more than the newest {MOST} conversations of {}", path.display()));
    }
    found.conversations.extend(rows);
}
