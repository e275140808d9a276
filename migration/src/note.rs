//! Control's note in a ring: the session's record with its format, as JSON.

use ptykeep_shared::ring::NOTE_LIMIT;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::migrations::{Format, Records};
use crate::record::{Record, SessionRecord};
use crate::version::Newer;

#[derive(Serialize, Deserialize)]
struct Note<R> {
    #[serde(flatten)]
    format: Format,
    session: R,
}

/// A record as a note. One that is too long does without what is only needed to run it again.
pub fn encode(record: &SessionRecord) -> Vec<u8> {
    let mut note = Note { format: Format::current(), session: SessionRecord { starting: None, ..record.clone() } };
    let whole = serde_json::to_vec(&note).unwrap_or_default();
    if whole.len() <= NOTE_LIMIT {
        return whole;
    }
    let record = &mut note.session;
    (record.run.command, record.run.env, record.labels, record.dropped) = Default::default();
    if let Some(activity) = &mut record.activity {
        activity.program.retain(|id, _| id.is_empty());
    }
    record.views.values_mut().for_each(|view| view.data = Default::default());
    serde_json::to_vec(&note).unwrap_or_default()
}

/// The refusal of a note that this build must neither use nor replace.
pub fn newer(note: &[u8]) -> Option<Newer> {
    Format::of(note)?.check("note").err()
}

/// The record in a note, migrated, unless that is damaged or too new.
pub fn decode(note: &[u8]) -> Option<SessionRecord> {
    let Note { format, session } = serde_json::from_slice::<Note<Value>>(note).ok()?;
    format.check("note").ok()?;
    let key = format!("{}/{}", SessionRecord::TABLE, session.get("id")?.as_str()?);
    serde_json::from_value(format.migrate(Records::from([(key.clone(), session)])).ok()?.remove(&key)?).ok()
}
