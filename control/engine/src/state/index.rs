//! Finds sessions by anything but their id, so that no request has to look at them all.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ptykeep_api::name::Name;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{Incarnation, SessionId};

use crate::record::{Due, deadlines_of};

/// Where a view is. The order of the fields is that of a workspace's views.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub workspace: String,
    pub window: u32,
    pub order: u64,
    pub session: SessionId,
    pub app: String,
}

/// Sessions under a key.
pub struct By<K>(BTreeSet<(K, SessionId)>);

impl<K> Default for By<K> {
    fn default() -> By<K> {
        By(BTreeSet::new())
    }
}

impl<K: Ord + Clone> By<K> {
    pub fn get(&self, key: K) -> impl Iterator<Item = SessionId> {
        self.0.range((key.clone(), SessionId(0))..=(key, SessionId(u64::MAX))).map(|(_, id)| *id)
    }
}

/// A function of the session records, and nothing else.
#[derive(Default)]
pub struct Index {
    /// At most one session of a name is open.
    pub names: By<Name>,
    pub runs: HashMap<Incarnation, SessionId>,
    pub starting: BTreeSet<SessionId>,
    /// The sessions that an app has made, views, has viewed or has closed.
    pub apps: By<String>,
    /// The sessions that have a view in a workspace, or name it as theirs.
    pub workspaces: By<String>,
    /// By app and view key.
    pub keys: By<(String, String)>,
    /// By kind and conversation.
    pub conversations: By<(String, String)>,
    pub places: BTreeSet<Place>,
    /// How many of those each window of each workspace has.
    window_sizes: BTreeMap<(String, u32), usize>,
    pub due: BTreeSet<(u64, SessionId, Due)>,
}

fn set<T: Ord>(set: &mut BTreeSet<T>, item: T, present: bool) {
    if present {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}

impl Index {
    /// Enters a record, or takes it out as it was entered.
    pub(crate) fn set(&mut self, record: &SessionRecord, present: bool) {
        let id = record.id;
        set(&mut self.names.0, (record.name.clone(), id), present);
        set(&mut self.starting, id, present && record.starting.is_some());
        if present {
            self.runs.insert(record.run.incarnation, id);
        } else {
            self.runs.remove(&record.run.incarnation);
        }
        let closer = record.closed.as_ref().and_then(|closed| closed.by.as_ref());
        for app in record.views.keys().chain(record.dropped.keys()).chain([&record.app]).chain(closer) {
            set(&mut self.apps.0, (app.clone(), id), present);
        }
        for workspace in record.views.values().map(|view| &view.workspace).chain([&record.workspace]) {
            set(&mut self.workspaces.0, (workspace.clone(), id), present);
        }
        for (app, view) in &record.views {
            set(&mut self.keys.0, ((app.clone(), view.key.clone()), id), present);
            let (workspace, app) = (view.workspace.clone(), app.clone());
            let window: (String, u32) = (workspace.clone(), view.window);
            let others: usize = self.window_sizes.remove(&window).unwrap_or(0) - usize::from(!present);
            self.window_sizes.extend(Some((window, others + usize::from(present))).filter(|&(_, size)| size > 0));
            set(
                &mut self.places,
                Place { workspace, window: view.window, order: view.order, session: id, app },
                present,
            );
        }
        if let Some(agent) = &record.agent
            && let Some(conversation) = &agent.conversation
        {
            set(&mut self.conversations.0, ((agent.kind.clone(), conversation.clone()), id), present);
        }
        for (due, at) in deadlines_of(record) {
            set(&mut self.due, (at, id, due), present);
        }
    }

    /// Each of a workspace's windows that has views, with their number.
    pub fn window_sizes(&self, workspace: &str) -> impl Iterator<Item = (u32, usize)> {
        let windows = self.window_sizes.range((workspace.to_owned(), 0)..=(workspace.to_owned(), u32::MAX));
        windows.map(|(&(_, window), &size)| (window, size))
    }

    /// A workspace's views, window by window.
    pub fn places_in<'a>(&'a self, workspace: &'a str) -> impl Iterator<Item = &'a Place> {
        let first =
            Place { workspace: workspace.to_owned(), window: 0, order: 0, session: SessionId(0), app: String::new() };
        self.places.range(first..).take_while(move |place| place.workspace == workspace)
    }
}
