//! A store whose disk can be full.

use ptykeep_api::Event;
use ptykeep_engine::effect::Changes;
use ptykeep_migration::record::Record;
use ptykeep_migration::store::Contents;

#[derive(Default)]
pub struct Store {
    /// What the next control would find.
    pub contents: Contents,
    pub events: Vec<Event>,
    /// How many records have really changed.
    pub writes: usize,
    /// How many commits have succeeded.
    pub commits: usize,
    pub is_full: bool,
    /// What has failed goes with the next commit, as in the real store.
    unstored: Vec<Changes>,
}

impl Store {
    pub fn commit(&mut self, changes: Changes) -> Result<(), String> {
        if !changes.records.is_empty() || !changes.events.is_empty() {
            self.unstored.push(changes);
        }
        if self.is_full && self.is_behind() {
            return Err("the disk is full".to_owned());
        }
        for changes in std::mem::take(&mut self.unstored) {
            for (key, json) in changes.records {
                self.writes += usize::from(self.contents.set(&key, json));
            }
            self.events.extend(changes.events);
        }
        self.contents.manifest.seq = self.events.last().map_or(0, |event| event.seq);
        self.commits += 1;
        Ok(())
    }

    pub fn is_behind(&self) -> bool {
        !self.unstored.is_empty()
    }

    /// Control has died. Gives whether that has cost any changes.
    pub fn forget_unstored(&mut self) -> bool {
        !std::mem::take(&mut self.unstored).is_empty()
    }

    pub fn get<R: Record>(&self, key: impl std::fmt::Display) -> Option<R> {
        let json = self.contents.records().get(&format!("{}/{key}", R::TABLE))?;
        Some(serde_json::from_slice(json).unwrap())
    }
}
