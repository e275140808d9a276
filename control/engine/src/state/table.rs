//! Records of one kind, which remember that they have been touched.

use std::collections::{BTreeMap, BTreeSet};

use ptykeep_migration::record::Record;
use ptykeep_migration::store::{Contents, Unusable};

use crate::effect::Changes;

pub struct Table<R: Record> {
    /// Boxed, as a node of the map has room for eleven.
    rows: BTreeMap<R::Key, Box<R>>,
    touched: BTreeSet<R::Key>,
}

impl<R: Record> Table<R> {
    pub fn load(contents: &Contents) -> Result<Table<R>, Unusable> {
        let rows = contents.table::<R>()?.into_iter().map(|row| (row.key(), Box::new(row))).collect();
        Ok(Table { rows, touched: BTreeSet::new() })
    }

    pub fn get(&self, key: &R::Key) -> Option<&R> {
        self.rows.get(key).map(Box::as_ref)
    }

    /// The store writes the row again only if it has really changed.
    pub(crate) fn edit(&mut self, key: &R::Key) -> Option<&mut R> {
        let row = self.rows.get_mut(key)?;
        self.touched.insert(key.clone());
        Some(row)
    }

    pub(crate) fn put(&mut self, row: R) {
        self.touched.insert(row.key());
        self.rows.insert(row.key(), Box::new(row));
    }

    pub(crate) fn remove(&mut self, key: &R::Key) -> Option<R> {
        let row = self.rows.remove(key)?;
        self.touched.insert(key.clone());
        Some(*row)
    }

    pub fn rows(&self) -> impl Iterator<Item = &R> + Clone {
        self.rows.values().map(Box::as_ref)
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn keys(&self) -> Vec<R::Key> {
        self.rows.keys().cloned().collect()
    }

    pub fn is_touched(&self, key: &R::Key) -> bool {
        self.touched.contains(key)
    }

    pub fn untaken(&self) -> usize {
        self.touched.len()
    }

    pub(crate) fn take_changes(&mut self, changes: &mut Changes) {
        for key in std::mem::take(&mut self.touched) {
            let json = self.rows.get(&key).map(|row| serde_json::to_vec(row).expect("a record is plain data"));
            changes.records.push((format!("{}/{key}", R::TABLE), json));
        }
    }
}

impl<R: Record<Key = String>> Table<R> {
    /// The rows whose keys begin so.
    pub fn under(&self, prefix: String) -> impl Iterator<Item = &R> {
        self.rows
            .range(prefix.clone()..)
            .take_while(move |(key, _)| key.starts_with(&prefix))
            .map(|(_, row)| row.as_ref())
    }
}
