//! The sessions' records.

use ptykeep_api::name::{Name, Target};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};

use crate::effect::Changes;
use crate::state::index::Index;
use crate::state::table::Table;

/// The index always agrees with the records, since these change only through `put`, `take` and `change`.
pub struct Sessions {
    table: Table<SessionRecord>,
    index: Index,
}

impl Sessions {
    pub fn new(table: Table<SessionRecord>) -> Sessions {
        let mut index: Index = Index::default();
        table.rows().for_each(|record| index.set(record, true));
        Sessions { table, index }
    }

    pub(crate) fn take(&mut self, id: SessionId) -> Option<SessionRecord> {
        self.table.remove(&id).inspect(|record| self.index.set(record, false))
    }

    pub(crate) fn put(&mut self, record: SessionRecord) {
        self.take(record.id);
        self.index.set(&record, true);
        self.table.put(record);
    }

    pub(crate) fn change<T>(&mut self, id: SessionId, change: impl FnOnce(&mut SessionRecord) -> T) -> Option<T> {
        let record: &mut SessionRecord = self.table.edit(&id)?;
        self.index.set(record, false);
        let result: T = change(record);
        self.index.set(record, true);
        Some(result)
    }

    pub(crate) fn take_changes(&mut self, changes: &mut Changes) {
        self.table.take_changes(changes);
    }

    /// Whether a record may have changed since the last commit.
    pub fn is_uncommitted(&self, id: SessionId) -> bool {
        self.table.is_touched(&id)
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn count(&self) -> usize {
        self.table.count()
    }

    pub fn ids(&self) -> Vec<SessionId> {
        self.table.keys()
    }

    pub fn get(&self, id: SessionId) -> Option<&SessionRecord> {
        self.table.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &SessionRecord> {
        self.table.rows()
    }

    pub fn with_ids(&self, ids: impl Iterator<Item = SessionId>) -> impl Iterator<Item = &SessionRecord> {
        ids.filter_map(|id| self.get(id))
    }

    pub fn starting(&self) -> impl Iterator<Item = &SessionRecord> {
        self.with_ids(self.index.starting.iter().copied())
    }

    pub fn in_workspace(&self, workspace: &str) -> impl Iterator<Item = &SessionRecord> {
        self.with_ids(self.index.workspaces.get(workspace.to_owned()))
    }

    /// The session whose current incarnation this is. A late word about an older one finds nothing.
    pub fn of_incarnation(&self, incarnation: Incarnation) -> Option<&SessionRecord> {
        self.table.get(self.index.runs.get(&incarnation)?)
    }

    /// The sessions that a host is recorded to hold.
    pub fn owned_by(&self, host: HostId) -> impl Iterator<Item = &SessionRecord> {
        self.all().filter(move |record| record.run.owner == host && record.run.ended.is_none())
    }

    pub fn named(&self, name: &Name) -> impl Iterator<Item = &SessionRecord> {
        self.with_ids(self.index.names.get(name.clone()))
    }

    pub fn open_named(&self, name: &Name) -> Option<&SessionRecord> {
        self.named(name).find(|record| record.closed.is_none())
    }

    /// `wanted`, or that with the first number that makes it the name of no open session.
    pub fn free_name(&self, wanted: &str) -> Name {
        let base: String = wanted[..wanted.floor_char_boundary(230)].chars().filter(|c| !c.is_control()).collect();
        let candidates = std::iter::once(wanted.to_owned()).chain((2u64..).map(|number| format!("{base}-{number}")));
        let mut free = candidates.filter_map(|text| text.parse().ok()).filter(|name| self.open_named(name).is_none());
        free.next().expect("there is no end to the numbers")
    }

    /// The name of an open session that differs from this one by a slip of the fingers, or begins with it.
    pub fn most_similar(&self, wanted: &str) -> Option<&Name> {
        /// Nobody types longer names, and comparing them would be slow.
        const LONGEST: usize = 48;
        const MOST_COMPARED: usize = 2000;
        if wanted.len() > LONGEST || wanted.parse::<SessionId>().is_ok() {
            return None;
        }
        let (wanted, allowed): (String, usize) = (wanted.to_lowercase(), wanted.len().div_ceil(4).min(3));
        let distance = |name: &Name| {
            let name: String = name.as_str().to_lowercase();
            let slips: Option<usize> =
                (name.len().abs_diff(wanted.len()) <= allowed).then(|| strsim::osa_distance(&name, &wanted));
            let is_close = |&slips: &usize| slips <= allowed && slips < wanted.chars().count();
            slips.filter(is_close).or((wanted.len() > 1 && name.starts_with(&wanted)).then_some(allowed + 1))
        };
        let names = self.all().filter(|record| record.closed.is_none()).take(MOST_COMPARED).map(|record| &record.name);
        names.filter_map(|name| Some((distance(name)?, name))).min().map(|(_, name)| name)
    }

    /// By id; or by name the open session, or else the one closed last.
    pub fn lookup(&self, target: &Target) -> Option<&SessionRecord> {
        match target {
            Target::Id(id) => self.get(*id),
            Target::Name(name) => {
                self.named(name).max_by_key(|record| record.closed.as_ref().map_or(u64::MAX, |closed| closed.seq))
            }
        }
    }
}
