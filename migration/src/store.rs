//! The store's contents as a whole, and what makes damage to them show.
//!
//! The database loses records silently. So each value has a checksum, a manifest sums up all of them, and a stamp
//! outside the database says how many commits there have been.

use std::collections::BTreeMap;

use ptykeep_shared::ids::stable_hash;
use serde::{Deserialize, Serialize};

use crate::migrations::{Format, Records, Unmigrated};
use crate::record::Record;
use crate::version::Newer;

/// The key of the [`Manifest`].
pub const MANIFEST_KEY: &str = "manifest";
/// Events are under this prefix, by their `seq` in 20 digits.
pub const EVENTS: &str = "event/";

/// The key of an event.
pub fn event_key(seq: u64) -> String {
    format!("{EVENTS}{seq:020}")
}

/// Why stored contents cannot be used.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unusable {
    /// They must be left as they are.
    #[error(transparent)]
    Newer(#[from] Newer),
    /// They are older and sound, and a migration has failed. They must be left as they are too.
    #[error(transparent)]
    Unmigrated(#[from] Unmigrated),
    /// Something is missing or wrong.
    #[error("{0}")]
    Damaged(String),
}

fn damaged<T>(why: impl ToString) -> Result<T, Unusable> {
    Err(Unusable::Damaged(why.to_string()))
}

/// Sums up the contents after a commit. The stamp is a copy of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    /// Of the records.
    #[serde(flatten)]
    pub format: Format,
    /// How many commits there have been.
    pub commits: u64,
    /// The `seq` of the last event.
    pub seq: u64,
    /// The sum of a hash of each key and value.
    pub digest: u64,
}

impl Manifest {
    /// Reads a manifest or a stamp. The format is looked at first, since a later one may differ in all else.
    pub fn parse(json: &[u8]) -> Result<Manifest, Unusable> {
        let format = Format::of(json);
        format.map_or(Ok(()), |format| format.check("store"))?;
        serde_json::from_slice(json).or_else(|_| match format.and_then(|format| format.newer("store")) {
            Some(newer) => Err(newer.into()),
            None => damaged("its manifest is unreadable"),
        })
    }

    /// As JSON.
    pub fn to_json(self) -> Vec<u8> {
        serde_json::to_vec(&self).expect("a manifest is plain data")
    }
}

/// A value as it is stored: its JSON, then a checksum of that and of its key.
pub fn seal(key: &str, json: &[u8]) -> Vec<u8> {
    [json, &checksum(key, json).to_le_bytes()].concat()
}

fn checksum(key: &str, json: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(key.as_bytes());
    hasher.update(json);
    hasher.finalize()
}

fn weight(key: &str, json: &[u8]) -> u64 {
    stable_hash(&[key.as_bytes(), &checksum(key, json).to_le_bytes()].concat())
}

#[derive(Serialize, Deserialize)]
struct BackupChange {
    after: u64,
    commits: u64,
    seq: u64,
    /// The text of each one's JSON. `None` removes.
    records: BTreeMap<String, Option<String>>,
}

impl BackupChange {
    fn parse(line: &[u8]) -> Option<BackupChange> {
        serde_json::from_slice(checked(line)?).ok()
    }
}

/// What a line of a log begins with.
fn line_checksum(json: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(json))
}

/// The JSON of a log's line, unless that is torn or changed.
fn checked(line: &[u8]) -> Option<&[u8]> {
    line.split_first_chunk::<8>().filter(|(sum, json)| line_checksum(json).as_bytes() == *sum).map(|(_, json)| json)
}

#[derive(Deserialize)]
struct Numbered {
    seq: u64,
}

/// All records, as JSON by key, with their manifest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// Always sums up `records`.
    pub manifest: Manifest,
    records: BTreeMap<String, Vec<u8>>,
}

impl Default for Contents {
    fn default() -> Contents {
        let manifest = Manifest { format: Format::current(), commits: 0, seq: 0, digest: 0 };
        Contents { manifest, records: BTreeMap::new() }
    }
}

impl Contents {
    /// Checks all that a database holds.
    pub fn from_sealed(entries: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>) -> Result<Contents, Unusable> {
        let (mut contents, mut manifest, mut broken) = (Contents::default(), None, None);
        for (key, sealed) in entries {
            let key = String::from_utf8_lossy(&key);
            match sealed.split_last_chunk() {
                Some((json, sum)) if u32::from_le_bytes(*sum) == checksum(&key, json) && key == MANIFEST_KEY => {
                    manifest = Some(Manifest::parse(json)?);
                }
                Some((json, sum)) if u32::from_le_bytes(*sum) == checksum(&key, json) => {
                    contents.set(&key, Some(json.to_vec()));
                }
                // The manifest may yet say that a later release has sealed it.
                _ => broken = Some(key.into_owned()),
            }
        }
        match broken {
            Some(key) => damaged(format!("the record {key:?} fails its checksum")),
            None => contents.vouched_by(manifest),
        }
    }

    fn vouched_by(self, manifest: Option<Manifest>) -> Result<Contents, Unusable> {
        match manifest {
            Some(manifest) if manifest.digest == self.manifest.digest => Ok(Contents { manifest, ..self }),
            Some(_) => damaged("records are missing"),
            None => damaged("it is empty"),
        }
    }

    /// These contents in this build's format.
    pub fn migrated(self) -> Result<Contents, Unusable> {
        let (found, format) = (self.manifest.format, self.manifest.format.taken_over());
        if !found.is_older() {
            return Ok(Contents { manifest: Manifest { format, ..self.manifest }, ..self });
        }
        let parse = |(key, json): (String, Vec<u8>)| match serde_json::from_slice(&json) {
            Ok(value) => Ok((key, value)),
            Err(_) => damaged(format!("{key:?} is unreadable")),
        };
        let mut migrated =
            Contents { manifest: Manifest { format, digest: 0, ..self.manifest }, ..Contents::default() };
        for (key, value) in found.migrate(self.records.into_iter().map(parse).collect::<Result<Records, _>>()?)? {
            migrated.set(&key, Some(value.to_string().into_bytes()));
        }
        Ok(migrated)
    }

    /// The backup: a manifest, then a line of JSON with the key and one with the value of each record but the events.
    pub fn to_backup(&self) -> Vec<u8> {
        let (mut body, mut manifest) = (Vec::new(), Manifest { digest: 0, ..self.manifest });
        for (key, json) in self.records.iter().filter(|(key, _)| !key.starts_with(EVENTS)) {
            manifest.digest = manifest.digest.wrapping_add(weight(key, json));
            body.push(b'\n');
            serde_json::to_writer(&mut body, key).expect("a string is plain data");
            body.push(b'\n');
            body.extend(json);
        }
        [manifest.to_json(), body].concat()
    }

    /// The inverse of [`Contents::to_backup`].
    pub fn from_backup(backup: &[u8]) -> Result<Contents, Unusable> {
        let mut lines = backup.split(|&byte| byte == b'\n');
        let (manifest, mut contents) = (lines.next().map(Manifest::parse).transpose()?, Contents::default());
        while let (Some(key), Some(json)) = (lines.next(), lines.next()) {
            contents.set(&serde_json::from_slice::<String>(key).or_else(damaged)?, Some(json.to_vec()));
        }
        contents.vouched_by(manifest)
    }

    /// A line for the backup's log: these records as they are now, for a backup that has had `after` commits.
    pub fn to_backup_change<'a>(&self, after: u64, keys: impl Iterator<Item = &'a String>) -> Vec<u8> {
        let text = |json: &Vec<u8>| String::from_utf8_lossy(json).into_owned();
        let records = keys.map(|key| (key.clone(), self.records.get(key).map(text))).collect();
        let change = BackupChange { after, commits: self.manifest.commits, seq: self.manifest.seq, records };
        let json: Vec<u8> = serde_json::to_vec(&change).expect("a change is plain data");
        [line_checksum(&json).as_bytes(), &json, b"\n"].concat()
    }

    /// Applies a backup's log, up to the first line that is torn or that follows some other backup.
    pub fn apply_backup_changes(&mut self, log: &[u8]) {
        for change in log.split(|&byte| byte == b'\n').map_while(BackupChange::parse) {
            if change.after != self.manifest.commits {
                return;
            }
            self.apply(change);
        }
    }

    /// Applies each whole line that is later than these contents.
    pub fn apply_later_changes(&mut self, log: &[u8]) {
        for change in log.split(|&byte| byte == b'\n').filter_map(BackupChange::parse) {
            if change.commits > self.manifest.commits {
                self.apply(change);
            }
        }
    }

    /// A line for each event among these keys. Each begins with its newline, so that a torn line spoils no other.
    pub fn to_event_lines<'a>(&self, keys: impl Iterator<Item = &'a String>) -> Vec<u8> {
        let events = keys.filter(|key| key.starts_with(EVENTS)).filter_map(|key| self.records.get(key));
        events.map(|json| [b"\n", line_checksum(json).as_bytes(), json].concat()).collect::<Vec<Vec<u8>>>().concat()
    }

    /// Adds the events that lead up to the manifest's `seq` with none missing, so that a reader can tell what is lost. Of
    /// two with one `seq`, the earlier was never committed.
    pub fn apply_event_lines(&mut self, log: &[u8]) {
        let number = |json: &[u8]| serde_json::from_slice::<Numbered>(json).ok().map(|event| event.seq);
        let mut events: BTreeMap<u64, &[u8]> = BTreeMap::new();
        events.extend(
            log.split(|&byte| byte == b'\n').filter_map(checked).filter_map(|json| Some((number(json)?, json))),
        );
        for (seq, json) in (0..=self.manifest.seq).rev().map_while(|seq| Some((seq, events.get(&seq)?))) {
            self.set(&event_key(seq), Some(json.to_vec()));
        }
    }

    fn apply(&mut self, change: BackupChange) {
        for (key, json) in change.records {
            self.set(&key, json.map(String::into_bytes));
        }
        (self.manifest.commits, self.manifest.seq) = (change.commits, change.seq);
    }

    /// Replaces or removes a record, and says whether that changed anything.
    pub fn set(&mut self, key: &str, json: Option<Vec<u8>>) -> bool {
        if self.records.get(key) == json.as_ref() {
            return false;
        }
        let added = json.as_ref().map_or(0, |json| weight(key, json));
        let old = match json {
            Some(json) => self.records.insert(key.to_owned(), json),
            None => self.records.remove(key),
        };
        let removed = old.map_or(0, |json| weight(key, &json));
        self.manifest.digest = self.manifest.digest.wrapping_add(added).wrapping_sub(removed);
        true
    }

    /// All records.
    pub fn records(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.records
    }

    /// The rows of one table.
    pub fn table<R: Record>(&self) -> Result<Vec<R>, Unusable> {
        let prefix = format!("{}/", R::TABLE);
        let rows = self.records.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
        // The parser's own message could quote a stored secret.
        rows.map(|(key, json)| serde_json::from_slice(json).or_else(|_| damaged(format!("{key:?} is unreadable"))))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents() -> Contents {
        let mut contents = Contents::default();
        for key in ["a/1", "a/line\nbreak", "b/1", "gone"] {
            contents.set(key, Some(b"{}".to_vec()));
        }
        contents.set("b/1", Some(b"[1]".to_vec()));
        contents.set("gone", None);
        contents
    }

    fn sealed(contents: &Contents) -> Vec<(Vec<u8>, Vec<u8>)> {
        let mut all = contents.records.clone();
        all.insert(MANIFEST_KEY.to_owned(), contents.manifest.to_json());
        all.iter().map(|(key, json)| (key.clone().into_bytes(), seal(key, json))).collect()
    }

    #[test]
    fn any_missing_or_changed_record_is_noticed() {
        let whole = sealed(&contents());
        assert_eq!(Contents::from_sealed(whole.clone()), Ok(contents()));
        for index in 0..whole.len() {
            let (mut fewer, mut changed) = (whole.clone(), whole.clone());
            fewer.remove(index);
            changed[index].1[0] ^= 1;
            assert!(matches!(Contents::from_sealed(fewer), Err(Unusable::Damaged(_))));
            assert!(matches!(Contents::from_sealed(changed), Err(Unusable::Damaged(_))));
        }
    }

    #[test]
    fn a_backup_cut_anywhere_is_refused() {
        let backup = contents().to_backup();
        assert_eq!(Contents::from_backup(&backup), Ok(contents()));
        assert!((0..backup.len()).all(|length| Contents::from_backup(&backup[..length]).is_err()));
    }

    #[test]
    fn a_backups_log_counts_as_far_as_it_is_whole_and_only_for_that_backup() {
        let (mut now, mut log, mut states) = (contents(), Vec::new(), vec![contents()]);
        for (key, json) in [("a/1", None), ("c/line\nbreak", Some(b"{\"x\": 1.0}".to_vec()))] {
            now.set(key, json);
            now.manifest.commits += 1;
            log.extend(now.to_backup_change(now.manifest.commits - 1, [key.to_owned()].iter()));
            states.push(now.clone());
        }
        for length in 0..log.len() {
            let mut read = contents();
            read.apply_backup_changes(&log[..length]);
            assert_eq!(read, states[log[..=length].iter().filter(|&&byte| byte == b'\n').count()]);
        }
        now.apply_backup_changes(&log);
        assert_eq!(now, states[2]);
    }

    #[test]
    fn copied_events_count_only_if_they_were_committed_and_none_after_them_is_missing() {
        let line = |seq: u64, text: &str| {
            let mut one = Contents::default();
            one.set(&event_key(seq), Some(format!(r#"{{"seq":{seq},"is":"{text}"}}"#).into_bytes()));
            one.to_event_lines(one.records.keys())
        };
        let torn = line(2, "torn")[..15].to_vec();
        let log = [line(1, "a"), torn, line(3, "undone"), line(3, "c"), line(4, "d"), line(5, "undone")].concat();
        let read = |seq: u64| {
            let mut contents = Contents::default();
            contents.manifest.seq = seq;
            contents.apply_event_lines(&log);
            contents.to_event_lines(contents.records.keys())
        };
        assert_eq!(read(4), [line(3, "c"), line(4, "d")].concat());
        assert_eq!(read(6), b"");
    }

    #[test]
    fn a_newer_format_is_not_taken_for_damage() {
        let manifest = br#"{"format": 900, "commits": "else"}"#;
        let entries =
            [(b"a/1".into(), b"sealed otherwise".into()), (MANIFEST_KEY.into(), seal(MANIFEST_KEY, manifest))];
        assert!(matches!(Contents::from_sealed(entries), Err(Unusable::Newer(Newer { found: 900, .. }))));
    }
}
