//! Control's decisions, without I/O. The time is an argument.
//!
//! The shell calls a method, stores what [`Core::poll_changes`] gives, and only then acts or answers. So a check and
//! the action that it allows are one step, and a restart at any point finds either all of a step or none of it.

mod events;
mod input;
mod launch;
mod owners;
mod receipts;
mod sessions;
mod table;

use std::collections::{BTreeSet, HashMap};

pub use input::{Encoding, writer_of};
pub use launch::{Decision, Intent, Program};
pub use owners::Contact;
use ptykeep_migration::record::{Boot, HostRecord, Receipt, SendRecord, SessionRecord};
use ptykeep_migration::store::{Contents, Unusable};
use ptykeep_shared::api::Event;
use ptykeep_shared::ids::{ClientId, HostId, Incarnation, SessionId};
use ptykeep_shared::name::Name;
use receipts::Recency;
use table::Table;

/// What has to be stored.
#[derive(Default)]
pub struct Changes {
    /// JSON by key; `None` removes.
    pub records: Vec<(String, Option<Vec<u8>>)>,
    pub events: Vec<Event>,
}

/// What the shell has to do, once the changes before it are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Its end is recorded, so its host may forget it.
    Release(Incarnation),
    /// No record names it any more.
    DeleteHistory(Incarnation),
}

pub struct Core {
    boot: Boot,
    sessions: Table<SessionRecord>,
    hosts: Table<HostRecord>,
    receipts: Table<Receipt>,
    sends: Table<SendRecord>,
    /// Every session under its name. At most one of a name is open.
    names: HashMap<Name, BTreeSet<SessionId>>,
    /// Every session under its current incarnation.
    runs: HashMap<Incarnation, SessionId>,
    /// The sessions whose records have `starting`.
    starting: BTreeSet<SessionId>,
    /// What this control has heard from each host. Never stored.
    contacts: HashMap<HostId, Contact>,
    /// The incarnations whose descriptors this control has.
    held: BTreeSet<Incarnation>,
    /// The keys of input that is not all taken, by its writer.
    unfinished: HashMap<ClientId, String>,
    recency: Recency,
    /// When each session last asked for attention, in milliseconds awake: by a bell, and by a notification.
    attention: HashMap<SessionId, [Option<u64>; 2]>,
    /// Above every `order` in any record.
    next_order: u64,
    /// Of the last event.
    seq: u64,
    events: Vec<Event>,
    effects: Vec<Effect>,
}

impl Core {
    /// Whether every record is one that this build can read.
    pub fn can_load(contents: &Contents) -> Result<(), Unusable> {
        Core::new(Boot { machine: String::new(), id: None }, contents).map(drop)
    }

    pub fn new(boot: Boot, contents: &Contents) -> Result<Core, Unusable> {
        let mut core = Core {
            boot,
            sessions: Table::load(contents)?,
            hosts: Table::load(contents)?,
            receipts: Table::load(contents)?,
            sends: Table::load(contents)?,
            names: HashMap::new(),
            runs: HashMap::new(),
            starting: BTreeSet::new(),
            contacts: HashMap::new(),
            held: BTreeSet::new(),
            unfinished: HashMap::new(),
            recency: Recency::default(),
            attention: HashMap::new(),
            next_order: 1,
            seq: contents.manifest.seq,
            events: Vec::new(),
            effects: Vec::new(),
        };
        let orders = (core.sessions.rows().map(|row| row.order))
            .chain(core.hosts.rows().map(|row| row.order))
            .chain(core.receipts.rows().map(|row| row.order))
            .chain(core.sends.rows().map(|row| row.order));
        core.next_order = orders.max().unwrap_or(0) + 1;
        for id in core.sessions.keys() {
            core.index(id);
        }
        core.index_receipts();
        Ok(core)
    }

    pub fn boot(&self) -> &Boot {
        &self.boot
    }

    fn take_order(&mut self) -> u64 {
        self.next_order += 1;
        self.next_order - 1
    }

    pub fn poll_changes(&mut self) -> Changes {
        let mut records: Vec<(String, Option<Vec<u8>>)> = Vec::new();
        self.sessions.take_changes(&mut records);
        self.hosts.take_changes(&mut records);
        self.receipts.take_changes(&mut records);
        self.sends.take_changes(&mut records);
        Changes { records, events: std::mem::take(&mut self.events) }
    }

    pub fn poll_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}
