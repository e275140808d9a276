//! The store: all records in memory, and each commit in sled before it is acknowledged.

pub mod backup;
mod database;
mod event_copy;
mod open;
mod recent;
mod scrub;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::ops::Bound;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use backup::{Backup, BackupWrite};
use database::Database;
pub use database::{Verdict, check};
use ptykeep_api::Event;
use ptykeep_api::limits;
use ptykeep_migration::record::{AppRecord, PendingRecord, Record, SessionRecord, WorkspaceRecord};
use ptykeep_migration::store::{Contents, EVENTS, Manifest, event_key};
use scrub::{Residue, Scrub};

use crate::file;
use crate::history::Usage;
pub use open::{SET_ASIDE, copy, format_of};
use ptykeep_engine::effect::Changes;

/// The tables that callers can fill. The others drop their oldest rows.
const GROWING: [&str; 4] = [SessionRecord::TABLE, PendingRecord::TABLE, WorkspaceRecord::TABLE, AppRecord::TABLE];

/// Bytes of keys and JSON.
#[derive(Clone, Copy, Default)]
struct Sizes {
    growing: usize,
    events: usize,
}

impl Sizes {
    fn replace(&mut self, key: &str, old: Option<&Vec<u8>>, new: Option<&Vec<u8>>) {
        let sum: &mut usize = match key.split_once('/') {
            _ if key.starts_with(EVENTS) => &mut self.events,
            Some((table, _)) if GROWING.contains(&table) => &mut self.growing,
            _ => return,
        };
        let size = |json: Option<&Vec<u8>>| json.map_or(0, |json| key.len() + json.len());
        *sum = *sum + size(new) - size(old);
    }

    fn of(contents: &Contents) -> Sizes {
        let mut sizes = Sizes::default();
        for (key, json) in contents.records().iter() {
            sizes.replace(key, None, Some(json));
        }
        sizes
    }
}

pub struct Store {
    /// The installation's directory.
    root: PathBuf,
    /// That directory as it was when control took its lock. One that has been made anew may be another control's.
    locked_root: Option<File>,
    backup: Backup,
    residue: Residue,
    /// Holds the database and the stamp.
    folder: PathBuf,
    contents: Contents,
    sizes: Sizes,
    /// Since [`Store::release_memory`].
    keys_written: usize,
    /// Since the size of the database was last looked at.
    bytes_written: usize,
    /// `None` after a failure. The next commit then writes all of `contents` to a new one.
    database: Option<(Database, File)>,
    /// Why the last commit failed.
    pub failure: Option<String>,
    /// There are commits that a power cut could undo, and that the backup lacks.
    pub unsynced: bool,
}

/// The slow part of making commits safe, for another thread to do.
pub struct Sync {
    database: PathBuf,
    backup: BackupWrite,
    /// Has commits that the backup is about to have.
    recent: PathBuf,
}

impl Sync {
    pub fn run(self) -> io::Result<()> {
        database::sync(&self.database)?;
        self.backup.run()?;
        let _ = fs::remove_file(self.recent);
        Ok(())
    }
}

/// It is always of one length, so that one write replaces it.
fn write_stamp(stamp: &File, manifest: Manifest) -> io::Result<()> {
    let mut text: Vec<u8> = manifest.to_json();
    text.resize(127, b' ');
    text.push(b'\n');
    stamp.write_all_at(&text, 0)
}

impl Store {
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// What counts against the limit `records_size`.
    pub fn record_bytes(&self) -> usize {
        self.sizes.growing
    }

    fn set(&mut self, key: &str, json: Option<Vec<u8>>) -> bool {
        self.bytes_written += key.len() + json.as_ref().map_or(0, Vec::len);
        let old: Option<&Vec<u8>> = self.contents.records().get(key);
        if old == json.as_ref() {
            return false;
        }
        self.sizes.replace(key, old, json.as_ref());
        self.residue.note_change(key, old.map(Vec::as_slice), json.as_deref());
        self.backup.note_change(key);
        self.contents.set(key, json)
    }

    /// Stores changes in one step. If that fails they are kept, and go with the next commit.
    pub fn commit(&mut self, changes: Changes) -> Result<(), String> {
        if let Some(format) = changes.requires {
            self.contents.manifest.format.needs = self.contents.manifest.format.needs.max(format.needs);
        }
        let mut records = changes.records;
        self.contents.manifest.seq = changes.events.last().map_or(self.contents.manifest.seq, |event| event.seq);
        let last_expired = self.contents.manifest.seq.saturating_sub(limits::EVENTS.most as u64);
        let expired = self.contents.records().range(event_key(0)..=event_key(last_expired));
        records.extend(expired.map(|(key, _)| (key.clone(), None)));
        let kept = changes.events.iter().filter(|event| event.seq > last_expired);
        records.extend(kept.map(|event| (event_key(event.seq), serde_json::to_vec(event).ok())));
        let mut changed: Vec<String> =
            records.into_iter().filter_map(|(key, json)| self.set(&key, json).then_some(key)).collect();
        while self.sizes.events > limits::EVENTS_SIZE.most
            && let Some((oldest, _)) = self.contents.records().range(event_key(0)..event_key(u64::MAX)).next()
        {
            let oldest = oldest.clone();
            self.set(&oldest, None);
            changed.push(oldest);
        }
        if changed.is_empty() && self.database.is_some() {
            return Ok(());
        }
        self.contents.manifest.commits += 1;
        (self.unsynced, self.keys_written) = (true, self.keys_written + changed.len());
        // sled garbles the text of the errors that it passes on.
        let plain = |error: io::Error| if database::is_no_room(&error) { error.kind().into() } else { error };
        self.failure = self.write(&changed).err().map(|error| format!("cannot write the store: {}", plain(error)));
        if self.failure.is_some() && !changes.events.is_empty() {
            let _ = self.stamp_seq();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Subscribers get events that could not be stored, so no later control may give out their numbers again. The stamp is
    /// written in place, which takes no room.
    fn stamp_seq(&self) -> io::Result<()> {
        let stamped: Manifest = Manifest::parse(&fs::read(self.folder.join("stamp"))?).map_err(io::Error::other)?;
        if !self.has_root() {
            return Ok(());
        }
        write_stamp(&self.open_stamp()?, Manifest { seq: self.contents.manifest.seq, ..stamped })
    }

    fn write(&mut self, changed: &[String]) -> io::Result<()> {
        let has_root: bool = self.has_root();
        // sled fails for good after one error, so it is put back only on success.
        let (database, stamp) = match self.database.take() {
            Some((mut database, stamp)) => {
                if has_root {
                    let _ = event_copy::append(&self.folder, &self.contents, changed, self.sizes.events);
                }
                database.write(&self.contents, changed.iter())?;
                (database, stamp)
            }
            None if !has_root => return Err(io::Error::other("its directory has been removed")),
            None => {
                file::make_folder(&self.root, &self.folder)?;
                let database: Database = database::rebuild(&self.folder.join("db"), &self.contents)?;
                event_copy::rewrite(&self.folder, &self.contents);
                self.backup.start_afresh();
                self.residue.handle_rebuilt();
                (database, self.open_stamp()?)
            }
        };
        if has_root {
            recent::append(&self.folder, &self.contents, changed);
        }
        ptykeep_shared::step!("store-before-stamp");
        write_stamp(&stamp, self.contents.manifest)?;
        self.database = Some((database, stamp));
        Ok(())
    }

    fn has_root(&self) -> bool {
        let identity = |found: io::Result<fs::Metadata>| found.ok().map(|it| (it.dev(), it.ino()));
        self.locked_root.as_ref().is_some_and(|locked| identity(self.root.metadata()) == identity(locked.metadata()))
    }

    /// Control has the lock of the directory that is now at the root's path.
    pub fn handle_root_locked(&mut self) {
        if let Ok(root) = File::open(&self.root) {
            self.locked_root = Some(root);
        }
    }

    /// Another control has it, so no file there may be replaced.
    pub fn handle_root_lost(&mut self) {
        self.locked_root = None;
    }

    fn open_stamp(&self) -> io::Result<File> {
        let stamp = OpenOptions::new().write(true).create(true).truncate(false).open(self.folder.join("stamp"))?;
        if stamp.metadata()?.len() > 128 {
            stamp.set_len(0)?;
        }
        Ok(stamp)
    }

    pub fn release_memory(&mut self) {
        let keys: usize = std::mem::take(&mut self.keys_written);
        if let Some((database, _)) = &self.database {
            database.release_old_pages(keys);
        }
    }

    /// For when the disk is short. Gives whether it has done anything.
    pub fn compact(&mut self) -> bool {
        self.compact_beyond(4, 8 << 20)
    }

    /// Writes the database anew if it takes more than so many times its contents, and some bytes. sled settles at up to ten
    /// times, but never shrinks, and leaves files behind when records are large.
    fn compact_beyond(&mut self, times: u64, slack: u64) -> bool {
        let contents: usize = self.contents.records().iter().map(|(key, json)| key.len() + json.len()).sum();
        let path: PathBuf = self.folder.join("db");
        let is_due =
            self.database.is_some() && self.has_root() && Usage::of_folder(&path) > times * contents as u64 + slack;
        // Without room for a second copy, the one that works stays open.
        if !is_due || database::write_temporary(&path, &self.contents).is_err() {
            return false;
        }
        self.use_draft();
        true
    }

    /// Puts the draft in the place of the database. Gives whether that has worked; if not, the next commit writes another.
    fn use_draft(&mut self) -> bool {
        self.database = None;
        self.database = database::swap(&self.folder.join("db")).ok().zip(self.open_stamp().ok());
        self.backup.start_afresh();
        self.unsynced = true;
        self.database.is_some()
    }

    /// Whether the files may still have what has been deleted, with no scrub under way.
    pub fn has_residue(&self) -> bool {
        self.residue.is_there() && !self.is_scrubbing()
    }

    /// Whether `store.backup` alone lacks commits that other files have.
    pub fn has_backup_log(&self) -> bool {
        backup::log_path(&self.root).exists() || recent::exists(&self.folder)
    }

    pub fn is_scrubbing(&self) -> bool {
        self.residue.is_scrubbing()
    }

    pub fn begin_scrub(&mut self) -> Option<Scrub> {
        let is_due: bool = self.has_residue() && self.database.is_some() && self.has_root();
        is_due.then(|| self.residue.begin_scrub(&self.contents))
    }

    /// After [`Scrub::run`]. The backup follows at the next sync.
    pub fn finish_scrub(&mut self) {
        if !self.has_root() || self.database.is_none() {
            self.residue.abandon_scrub();
        } else if self.residue.finish_scrub(&self.contents) && self.use_draft() {
            self.residue.handle_replaced();
        }
    }

    /// Before control ends, with no job under way. It leaves a backup without a log, which the last release can use too.
    pub fn close(&mut self, should_scrub: bool) {
        self.finish_scrub();
        if should_scrub && let Some(scrub) = self.begin_scrub() {
            scrub.run();
            self.finish_scrub();
        }
        self.backup.start_afresh();
        if (self.unsynced || self.has_backup_log())
            && self.failure.is_none()
            && let Some(sync) = self.begin_sync()
        {
            let _ = sync.run();
        }
    }

    /// Makes the database safe, and leaves the backup to the control that may yet come back.
    pub fn sync_database(&self) -> io::Result<()> {
        database::sync(&self.folder.join("db"))
    }

    /// Takes what is needed to make the commits so far safe. If the database has been deleted or is bloated, it is
    /// written anew.
    pub fn begin_sync(&mut self) -> Option<Sync> {
        if !self.has_root() || !fs::exists(self.folder.join("db")).unwrap_or(true) {
            self.database = None;
            let _ = self.commit(Changes::default());
        } else if self.bytes_written > 4 << 20 {
            self.bytes_written = 0;
            self.compact_beyond(16, 32 << 20);
        }
        if self.failure.is_some() {
            return None;
        }
        self.unsynced = false;
        let backup: BackupWrite = self.backup.begin_write(&self.root, &self.contents);
        Some(Sync { database: self.folder.join("db"), backup, recent: recent::set_aside(&self.folder) })
    }

    /// The events whose JSON has any of these texts, oldest first. That is much quicker than to read them all.
    pub fn events_with(&self, texts: &[String]) -> impl Iterator<Item = Event> {
        let finders: Vec<memchr::memmem::Finder<'_>> = texts.iter().map(memchr::memmem::Finder::new).collect();
        let all = self.contents.records().range(event_key(0)..=event_key(u64::MAX));
        let found = all.filter(move |(_, json)| finders.iter().any(|finder| finder.find(json).is_some()));
        found.filter_map(|(_, json)| serde_json::from_slice(json).ok())
    }

    /// The events after `seq`, oldest first.
    pub fn events_after(&self, seq: u64) -> impl Iterator<Item = Event> {
        let range = (Bound::Excluded(event_key(seq.min(u64::MAX - 1))), Bound::Included(event_key(u64::MAX)));
        self.contents.records().range(range).filter_map(|(_, json)| serde_json::from_slice(json).ok())
    }
}
