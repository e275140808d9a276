//! Control's decisions, without I/O. The time is an argument.
//!
//! The shell calls a method, stores what [`Core::poll_changes`] gives, and only then acts or answers. So a check and
//! the action that it allows are one step, and a restart at any point finds either all of a step or none of it.

mod activity;
mod decision;
mod events;
mod foreign;
mod index;
mod input;
mod launch;
mod owners;
mod policy;
mod receipts;
mod recovery;
mod room;
mod sessions;
mod table;
#[cfg(test)]
mod tests;
mod transfer;

use std::collections::{BTreeSet, HashMap};
use std::sync::Weak;
use std::time::Duration;

pub use activity::Stored;
pub use decision::{Decision, Intent};
pub use events::{EVENT_TYPES, is_about_daemons};
pub use foreign::{Answer, PaneState, attach_command};
use index::Index;
pub use input::{Encoding, writer_of};
pub use launch::Program;
pub use owners::Contact;
pub use policy::{
    Arrival, Comeback, Due, Part, Pin, Planned, Reap, Whereabouts, is_interactive_shell, is_shell, is_shell_name,
    shell_line,
};
use ptykeep_api::Event;
use ptykeep_migration::record::{
    AppRecord, Boot, Deadline, HostRecord, PendingRecord, Receipt, SendRecord, Server, SessionRecord, WorkspaceRecord,
};
use ptykeep_migration::store::{Contents, Unusable};
use ptykeep_shared::ids::{ClientId, HostId, Incarnation, SessionId};
use receipts::Recency;
pub use sessions::check_tag;
use table::Table;
pub use transfer::Transfer;

use crate::activity::{Hold, Tracker};
use crate::config::Config;
use crate::time::Now;

/// The app of the command line.
pub const CLI: &str = "cli";
const DEFAULT_WORKSPACE: &str = "default";

/// What has to be stored.
#[derive(Default)]
pub struct Changes {
    /// JSON by key; `None` removes.
    pub records: Vec<(String, Option<Vec<u8>>)>,
    pub events: Vec<Event>,
}

/// What the shell has to do, once the changes before it are stored.
#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// Its end is recorded, so its host may forget it.
    Release(Incarnation),
    /// No record names it any more.
    DeleteHistory(Incarnation),
    /// Save the history of an incarnation that has been followed by another, and let go of all else of it.
    Retire(Incarnation),
    /// It never ran, and was given a lost session's screen to begin with.
    DiscardScreen(Incarnation),
    /// Its record has gone, and so must its files.
    Deleted(SessionId),
    Reap(Reap),
    /// The session has input queued.
    Deliver(SessionId),
}

pub struct Core {
    boot: Boot,
    config: Config,
    /// Changed only through `put`, `take` and `change`, which keep `index` true.
    sessions: Table<SessionRecord>,
    index: Index,
    hosts: Table<HostRecord>,
    receipts: Table<Receipt>,
    sends: Table<SendRecord>,
    pending: Table<PendingRecord>,
    workspaces: Table<WorkspaceRecord>,
    apps: Table<AppRecord>,
    /// What this control has heard from each host. Never stored.
    contacts: HashMap<HostId, Contact>,
    /// Likewise from each tmux server: that it answered the last question, or why not.
    servers: HashMap<Server, Result<(), String>>,
    /// The incarnations whose descriptors this control has.
    held: BTreeSet<Incarnation>,
    /// How many clients each of those has, once its ring has been looked at.
    clients: HashMap<Incarnation, usize>,
    /// The keys of input that is not all taken, by its writer.
    unfinished: HashMap<ClientId, String>,
    recency: Recency,
    /// When each session last asked for attention, in milliseconds awake: by a bell, and by a notification.
    attention: HashMap<SessionId, [Option<u64>; 2]>,
    /// Of the sessions that have given a sign since this control began. Each may be ahead of its record.
    trackers: HashMap<SessionId, Box<Tracker>>,
    /// Why a session's next input is held, with that input's rank.
    holds: HashMap<SessionId, (u64, Hold)>,
    /// Control is on its way out, and reaps nothing.
    pub stopping: bool,
    /// What the store holds of the records that callers can add to, as of the last commit.
    pub stored_bytes: usize,
    /// The sessions that requests are about. Their records stay until those are answered.
    pins: HashMap<SessionId, Weak<()>>,
    /// Gives new ids. A simulation replaces it, so that two runs can be compared.
    random: fn() -> u64,
    /// Above every rank in any record.
    next_order: u64,
    /// Of the last event.
    seq: u64,
    events: Vec<Event>,
    effects: Vec<Effect>,
}

impl Core {
    /// Whether every record is one that this build can read.
    pub fn can_load(contents: &Contents) -> Result<(), Unusable> {
        Core::new(Boot { machine: String::new(), id: None }, Config::default(), contents).map(drop)
    }

    pub fn new(boot: Boot, config: Config, contents: &Contents) -> Result<Core, Unusable> {
        let mut core = Core {
            boot,
            config,
            sessions: Table::load(contents)?,
            index: Index::default(),
            hosts: Table::load(contents)?,
            receipts: Table::load(contents)?,
            sends: Table::load(contents)?,
            pending: Table::load(contents)?,
            workspaces: Table::load(contents)?,
            apps: Table::load(contents)?,
            contacts: HashMap::new(),
            servers: HashMap::new(),
            held: BTreeSet::new(),
            clients: HashMap::new(),
            unfinished: HashMap::new(),
            recency: Recency::default(),
            attention: HashMap::new(),
            trackers: HashMap::new(),
            holds: HashMap::new(),
            stopping: false,
            stored_bytes: 0,
            pins: HashMap::new(),
            random: || SessionId::random().0,
            next_order: 1,
            seq: contents.manifest.seq,
            events: Vec::new(),
            effects: Vec::new(),
        };
        let orders = (core.sessions.rows().map(highest_order))
            .chain(core.hosts.rows().map(|row| row.order))
            .chain(core.receipts.rows().map(|row| row.order))
            .chain(core.sends.rows().map(|row| row.order))
            .chain(core.pending.rows().map(|row| row.order))
            .chain(core.workspaces.rows().flat_map(|row| row.apps.values()).map(|row| row.order));
        core.next_order = orders.max().unwrap_or(0) + 1;
        core.sessions.rows().for_each(|record| core.index.set(record, true));
        core.index_receipts();
        let queues: BTreeSet<SessionId> = core.pending.rows().map(|input| input.session).collect();
        core.effects.extend(queues.into_iter().map(Effect::Deliver));
        Ok(core)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    fn take_order(&mut self) -> u64 {
        self.next_order += 1;
        self.next_order - 1
    }

    fn after(&self, now: Now, time: Duration) -> Deadline {
        Deadline { at: now.awake.saturating_add(time.as_millis() as u64), boot: self.boot.id.clone() }
    }

    pub fn poll_changes(&mut self) -> Changes {
        let mut records: Vec<(String, Option<Vec<u8>>)> = Vec::new();
        self.sessions.take_changes(&mut records);
        self.hosts.take_changes(&mut records);
        self.sends.take_changes(&mut records);
        self.pending.take_changes(&mut records);
        self.workspaces.take_changes(&mut records);
        self.apps.take_changes(&mut records);
        if self.are_receipts_due() || !records.is_empty() || !self.events.is_empty() {
            self.receipts.take_changes(&mut records);
        }
        Changes { records, events: std::mem::take(&mut self.events) }
    }

    pub fn poll_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}

fn highest_order(record: &SessionRecord) -> u64 {
    let views = record.views.values().map(Box::as_ref).chain(record.dropped.values().map(|dropped| &dropped.view));
    views.map(|view| view.order.max(view.focused)).fold(record.order, u64::max)
}
