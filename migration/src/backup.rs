//! The backup file: a tar archive with a header, the records as lines of JSON, and each history's own files.

use std::collections::btree_map::Entry;

use ptykeep_shared::ids::{Incarnation, Offset};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::migrations::{Format, Records};
use crate::record::{HostRecord, Receipt, Record};
use crate::store::{Contents, MANIFEST_KEY, Unusable};
use crate::version::Newer;
use crate::{blocks, checkpoint, journal};

/// The version of the archive's layout. Records, journals and checkpoints have their own.
pub const VERSION: u32 = 1;
/// The most that one member holds.
pub const MEMBER_LIMIT: u64 = 256 << 20;
/// No counter, offset or time gets this far. As a time it is in the year 9000.
const LARGEST: u64 = 222_000_000_000_000;
/// No workspace has this many.
const MOST_WINDOWS: u64 = 1 << 20;

/// A file in the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    /// The [`Header`]. It is written first.
    Header,
    /// See [`encode_records`].
    Records,
    /// A segment of a journal, with the ending of its name.
    Segment(Incarnation, Offset, &'static str),
    /// A screen.
    Checkpoint(Incarnation),
}

impl Member {
    /// Its name in the archive.
    pub fn name(self) -> String {
        match self {
            Member::Header => "ptykeep-backup.json".to_owned(),
            Member::Records => "records.jsonl".to_owned(),
            Member::Segment(incarnation, start, ending) => {
                format!("history/{incarnation}/{}", journal::segment_name(start, ending))
            }
            Member::Checkpoint(incarnation) => format!("history/{incarnation}/{}", checkpoint::NAME),
        }
    }

    /// The inverse of [`Member::name`].
    pub fn named(name: &str) -> Option<Member> {
        match name.split('/').collect::<Vec<&str>>()[..] {
            ["history", incarnation, file] => Member::of_history(incarnation.parse().ok()?, file),
            _ => [Member::Header, Member::Records].into_iter().find(|member| member.name() == name),
        }
    }

    /// A file in a history's folder.
    pub fn of_history(incarnation: Incarnation, file: &str) -> Option<Member> {
        let segment = |ending: &'static str| {
            let start: Offset = journal::segment_offset(file, ending).filter(|start| start.0 <= LARGEST)?;
            Some(Member::Segment(incarnation, start, ending))
        };
        let checkpoint = (file == checkpoint::NAME).then_some(Member::Checkpoint(incarnation));
        segment(blocks::ENDING).or(segment(journal::ENDING)).or(checkpoint)
    }
}

/// Whether a file of a history that begins so is from a later release.
pub fn newer_history(start: &[u8]) -> Option<Newer> {
    [blocks::TAG, journal::TAG, checkpoint::TAG].into_iter().find_map(|tag| tag.newer(start))
}

/// Checks the start of a journal's segment or of a checkpoint. One that is torn is loaded as it is, like any other.
pub fn check_history(start: &[u8]) -> Result<(), Unusable> {
    newer_history(start).map_or(Ok(()), Err)?;
    let summary = checkpoint::summary(start).unwrap_or_default();
    if summary.offset.0.max(summary.next_mark).max(summary.last_output_at.unwrap_or(0)) > LARGEST {
        return Err(Unusable::Damaged("a checkpoint has an impossible number".to_owned()));
    }
    Ok(())
}

/// What a backup says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    /// See [`VERSION`].
    pub backup: u32,
    /// Of the records.
    #[serde(flatten)]
    pub format: Format,
    /// The release that wrote it.
    pub release: String,
    /// When, in RFC 3339.
    pub created_at: String,
    /// The installation that it is of.
    pub directory: String,
    /// How many sessions it has.
    pub sessions: usize,
    /// The `seq` of the last event.
    pub seq: u64,
    /// The idempotency key of the request that wrote it, by which a repeat knows its own work.
    #[serde(default)]
    pub request: Option<String>,
}

fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

impl Header {
    /// The versions are looked at first, since a later header may differ in all else.
    pub fn parse(json: &[u8]) -> Result<Header, Unusable> {
        let unreadable = || Unusable::Damaged(format!("{} is unreadable", Member::Header.name()));
        let json = without_mark(json);
        let value: Value = serde_json::from_slice(json).map_err(|_| unreadable())?;
        if let Some(found) = value["backup"].as_u64().filter(|&found| found > VERSION.into()) {
            return Err(Newer { what: "backup", found: found.try_into().unwrap_or(u32::MAX), known: VERSION }.into());
        }
        let format = Format::of(json).ok_or_else(unreadable)?;
        format.check("store")?;
        let header = serde_json::from_value(value).ok().filter(|header: &Header| header.seq <= LARGEST);
        header.map(|header| Header { format, ..header }).ok_or_else(unreadable)
    }
}

#[derive(Serialize, Deserialize)]
struct Line<'a> {
    key: String,
    #[serde(borrow)]
    value: &'a RawValue,
}

/// Hosts and receipts mean nothing in another installation.
fn is_portable(key: &str) -> bool {
    key.split('/').next().is_some_and(|table| ![HostRecord::TABLE, Receipt::TABLE, MANIFEST_KEY].contains(&table))
}

/// A line of JSON for each record and event, with its `key` and its `value`.
pub fn encode_records(contents: &Contents) -> Vec<u8> {
    let mut lines: Vec<u8> = Vec::new();
    for (key, json) in contents.records().iter().filter(|(key, _)| is_portable(key)) {
        lines.extend(format!(r#"{{"key":{},"value":"#, Value::from(key.as_str())).as_bytes());
        lines.extend(json);
        lines.extend(b"}\n");
    }
    lines
}

/// A field whose number would overflow what is reckoned from it. A view's `data` is its app's own.
fn impossible_field(value: &Value) -> Option<&str> {
    value.as_object()?.iter().find_map(|(name, value)| {
        let limit = match (name.as_str(), value.as_u64()) {
            ("data", _) => return None,
            (_, None) => return impossible_field(value),
            ("order" | "focused" | "made" | "seq" | "offset" | "created_at" | "queued_at", _) => LARGEST,
            ("window", _) => MOST_WINDOWS,
            _ => return None,
        };
        (value.as_u64() > Some(limit)).then_some(name.as_str())
    })
}

/// The inverse of [`encode_records`], in this build's format. The lines may have been through an editor.
pub fn decode_records(header: &Header, lines: &[u8]) -> Result<Contents, Unusable> {
    let mut records = Records::new();
    for (number, line) in (1..).zip(without_mark(lines).split(|&byte| byte == b'\n')) {
        let bad = |why: &str| Unusable::Damaged(format!("line {number} of {} {why}", Member::Records.name()));
        if line.trim_ascii().is_empty() {
            continue;
        }
        // The parser's own message could quote a stored secret.
        let Line { key, value } = serde_json::from_slice(line).map_err(|_| bad("is not a record"))?;
        let value: Value = serde_json::from_str(value.get()).map_err(|_| bad("is nested too deep"))?;
        if let Some(field) = impossible_field(&value) {
            return Err(bad(&format!("has an impossible `{field}`")));
        }
        match records.entry(key) {
            Entry::Vacant(entry) => drop(entry.insert(value)),
            Entry::Occupied(entry) if *entry.get() == value => {}
            Entry::Occupied(_) => return Err(bad("has the key of an earlier line, and another value")),
        }
    }
    let mut contents = Contents::default();
    (contents.manifest.format, contents.manifest.seq) = (header.format.taken_over(), header.seq);
    for (key, value) in header.format.migrate(records)?.into_iter().filter(|(key, _)| is_portable(key)) {
        contents.set(&key, Some(value.to_string().into_bytes()));
    }
    Ok(contents)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn header() -> Header {
        let json = br#"{"backup": 1, "format": 1, "needs": 1, "release": "", "created_at": "", "directory": "",
            "sessions": 0, "seq": 0}"#;
        Header::parse(json).unwrap()
    }

    #[test]
    fn records_come_back_but_for_hosts_and_receipts() {
        let mut contents = Contents::default();
        for key in ["app/a\"\n", "later/1", "host/1", "receipt/1"] {
            contents.set(key, Some(br#"{"views":{"a":{"data":{"order":18446744073709551615}}}}"#.to_vec()));
        }
        let decoded = decode_records(&header(), &encode_records(&contents)).unwrap();
        for key in &["host/1", "receipt/1"] {
            assert!(contents.set(key, None));
        }
        assert_eq!(decoded, contents);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_name_leads_out_of_the_archive(name in r"(history|\.\.|i_0{15}1|screen|\+?[0-9a-f]{1,17}\.journal|/){0,7}") {
            for member in [Member::named(&name), Member::named(&format!("history/i_0000000000000001/{name}"))] {
                let name = member.map_or(String::new(), Member::name);
                prop_assert!(!name.contains("..") && !name.starts_with('/') && Member::named(&name) == member);
            }
        }

        #[test]
        fn no_text_makes_a_reader_panic(text in r#"(\{|\}|\[|"key":|"value":|"backup":|"format":|"a"|9{1,22}|,|\n){0,24}"#) {
            prop_assert!(Header::parse(text.as_bytes()).is_err());
            let _ = decode_records(&header(), text.as_bytes());
        }
    }
}
