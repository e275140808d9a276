//! The shell around the core: one thread, on which tasks borrow the [`Daemon`] between their waits.

mod budget;
mod capacity;
mod clock;
mod disk;
mod environment;
mod files;
mod foreground;
mod holders;
mod hosts;
mod inquiry;
mod leftovers;
mod link;
mod methods;
mod pump;
mod recovery;
mod reports;
mod requester;
mod server;
mod show;
mod signs;
mod spelling;
mod start;
mod subjects;
mod suspend;
mod sweep;
mod terminal;
mod timers;
mod tmux;
mod upkeep;
mod waiters;
mod watch;
mod whereabouts;

use std::cell::{RefCell, RefMut};
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::{Rc, Weak};
use std::time::Duration;

use link::Link;
use ptykeep_api::{Code, Error};
use ptykeep_migration::record::{Record, Server, SessionRecord};
use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation, SessionId};
use ptykeep_shared::sys::ProcessId;
use ptykeep_shared::wire::control::Request;
pub use start::serve;
use sweep::Sweep;
use terminal::Terminal;
use timers::{Timer, Timers};
use tokio::sync::Notify;
use tokio::time::Instant;
use waiters::{Topic, Waiters};

use crate::core::{Changes, Core, Effect};
use crate::history::Archive;
use crate::installation::Generation;
use crate::ssh_agent as ssh;
use crate::store::Store;
use crate::time::Now;

/// Commits are made safe against a power cut this long after the first of a batch.
const SYNC_AFTER_MS: u64 = 1000;
/// What has been deleted is taken out of the store's files after this time, so that one rewrite serves many deletions.
const SCRUB_AFTER_MS: u64 = 30_000;
/// Generous guesses at what a commit takes on disk, which only decide when that is measured: sled writes a page
/// again for each few records that it gains.
const STORE_SPREAD: usize = 16;
const EVENT_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    /// Asking the hosts. Nothing is acknowledged, journaled or released, so the control before this one can come back.
    Starting,
    Serving,
    /// Killing sessions and retiring hosts. Nothing new is started.
    ShuttingDown,
    /// About to exit. Without a goodbye, the host starts another control.
    Stopping {
        goodbye: bool,
    },
}

struct Daemon {
    /// For the tasks that it starts.
    me: Weak<RefCell<Daemon>>,
    dir: Dir,
    generation: Generation,
    phase: Phase,
    core: Core,
    store: Store,
    archive: Rc<Archive>,
    /// One for each host that is not proven dead.
    links: HashMap<HostId, Link>,
    questions: HashMap<Server, tmux::Questions>,
    terminals: HashMap<Incarnation, Terminal>,
    /// Terminals whose host has died, each with the host that has been asked to adopt it.
    orphans: HashMap<Incarnation, Option<HostId>>,
    recovering: bool,
    dead_locks: Vec<std::path::PathBuf>,
    /// When the last few hosts died, in milliseconds awake.
    host_deaths: VecDeque<u64>,
    sweeps: HashMap<Incarnation, Sweep>,
    /// The sessions whose queues a task is delivering.
    delivering: HashSet<SessionId>,
    /// The bound agents whose ends a task waits for.
    watched: HashSet<ProcessId>,
    /// The sessions about whose conversations a task is asking the agent's store.
    asking_stores: HashSet<SessionId>,
    timers: Timers,
    /// How many this process may have open.
    descriptors: usize,
    connections: usize,
    budget: budget::Budget,
    /// For `status`.
    warnings: Vec<String>,
    /// For output on its way from a ring.
    buffer: Vec<u8>,
    /// Wakes, at each commit, the tasks that wait a short time for some fact.
    changed: Rc<Notify>,
    /// The tasks that may wait for hours, and in thousands.
    waiters: Waiters,
    /// The sessions that `open` has reopened since the last commit that succeeded.
    unstored_undos: HashSet<SessionId>,
}

/// A task's hold on the daemon.
#[derive(Clone)]
struct Handle(Rc<RefCell<Daemon>>);

fn after(patience: Duration) -> Option<Instant> {
    Instant::now().checked_add(patience)
}

impl Handle {
    /// Never kept across a wait.
    fn get(&self) -> RefMut<'_, Daemon> {
        self.0.borrow_mut()
    }

    /// Waits until `look` finds something, and gives `None` at the deadline.
    async fn until<T>(&self, deadline: Option<Instant>, look: impl FnMut(&mut Daemon) -> Option<T>) -> Option<T> {
        let changed = Rc::clone(&self.get().changed);
        self.look_at_each(&changed, deadline, look).await
    }

    /// Like [`Handle::until`], for a fact that only a change in `topic` can bring about. Other changes cost it nothing.
    async fn watch<T>(
        &self,
        topic: Topic,
        deadline: Option<Instant>,
        look: impl FnMut(&mut Daemon) -> Option<T>,
    ) -> Option<T> {
        let waiter = self.get().waiters.add(topic);
        self.look_at_each(&waiter.woken, deadline, look).await
    }

    async fn look_at_each<T>(
        &self,
        changed: &Notify,
        deadline: Option<Instant>,
        mut look: impl FnMut(&mut Daemon) -> Option<T>,
    ) -> Option<T> {
        loop {
            let found = look(&mut self.get());
            if found.is_some() {
                return found;
            }
            let Some(deadline) = deadline else {
                changed.notified().await;
                continue;
            };
            if tokio::time::timeout_at(deadline, changed.notified()).await.is_err() {
                // If this process was the one that stood still, the answer is there and only has to be read.
                tokio::time::sleep(Duration::from_millis(1)).await;
                return look(&mut self.get());
            }
        }
    }
}

impl Daemon {
    fn handle(&self) -> Handle {
        Handle(self.me.upgrade().expect("the daemon is only reached through a handle"))
    }

    /// Stores what the core has decided, and what earlier commits have failed to store. Then does what had to wait for that.
    fn commit(&mut self) -> Result<(), Error> {
        let changes: Changes = self.take_changes();
        self.store_changes(changes)
    }

    /// For changes that nobody waits for. A failure shows in `status`, and the commit is tried again.
    fn commit_quietly(&mut self) {
        let changes: Changes = self.take_changes();
        if self.store.failure.is_none() || !changes.records.is_empty() || !changes.events.is_empty() {
            let _ = self.store_changes(changes);
        }
    }

    /// Takes what is to be stored. Copies each session's record to its ring, and wakes the tasks that the changes concern.
    fn take_changes(&mut self) -> Changes {
        self.changed.notify_waiters();
        self.bound_disk();
        let changes: Changes = self.core.poll_changes();
        for (table, key) in changes.records.iter().filter_map(|(key, _)| key.split_once('/')) {
            // The keys of a session's queue and of its input begin with its id.
            let Ok(id) = key.split('/').next().unwrap_or(key).parse::<SessionId>() else { continue };
            self.waiters.wake(Topic::Session(id));
            if let Some(record) = self.core.session(id).filter(|_| table == SessionRecord::TABLE) {
                self.write_note(record);
            }
        }
        for event in &changes.events {
            self.waiters.wake(Topic::Events);
            if let Some(id) = event.session {
                self.waiters.wake(Topic::Session(id));
            }
        }
        changes
    }

    fn store_changes(&mut self, changes: Changes) -> Result<(), Error> {
        let failed_before = self.store.failure.is_some();
        let sizes = changes.records.iter().map(|(key, json)| key.len() + json.as_ref().map_or(0, Vec::len));
        self.archive.quota.add((STORE_SPREAD * (sizes.sum::<usize>() + EVENT_BYTES * changes.events.len())) as u64);
        let stored = self.store.commit(changes);
        self.core.stored_bytes = self.store.record_bytes();
        if self.store.unsynced {
            self.timers.no_later_than(Timer::Store, Now::read().awake + SYNC_AFTER_MS);
        }
        if let Err(why) = stored {
            if !failed_before {
                tracing::error!("{why}");
            }
            return Err(Code::OutcomeUnknown
                .error(format!("{why}. The change holds only while control runs, until there is room")));
        }
        self.unstored_undos.clear();
        if self.store.has_residue() {
            self.timers.no_later_than(Timer::Scrub, Now::read().awake + SCRUB_AFTER_MS);
        }
        if self.phase != Phase::Starting {
            self.core.poll_effects().into_iter().for_each(|effect| self.carry_out(effect));
        }
        Ok(())
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Release(incarnation) => self.release_when_saved(incarnation),
            Effect::Retire(incarnation) => {
                let (history, ring) = self.terminal(incarnation).parts();
                history.settle(ring);
                self.archive.mark_earlier(incarnation);
                self.release(incarnation);
                self.terminals.remove(&incarnation);
            }
            Effect::DiscardScreen(incarnation) => self.archive.delete(incarnation),
            Effect::Deleted(id) => ssh::remove(&self.dir, id),
            Effect::Reap(reap) => {
                ptykeep_shared::step!("reap-recorded");
                self.core
                    .session_of(reap.incarnation())
                    .map(|record| record.id)
                    .into_iter()
                    .for_each(|id| self.begin_sweep(id));
            }
            Effect::Deliver(id) => self.begin_delivery(id),
            Effect::DeleteHistory(incarnation) if ptykeep_shared::planted!("leak-on-delete") => {
                self.release(incarnation);
                std::mem::forget((
                    std::hint::black_box(vec![1u8; 512 << 10]),
                    [(); 4].map(|()| std::fs::File::open("/")),
                ));
            }
            Effect::DeleteHistory(incarnation) => {
                self.release(incarnation);
                self.terminals.remove(&incarnation);
                ptykeep_shared::step!("history-before-delete");
                self.archive.delete(incarnation);
            }
        }
    }

    /// With the ring go its marks, and on a full disk the only copy of its output. Its timer brings this round again.
    fn release_when_saved(&mut self, incarnation: Incarnation) {
        let Some(terminal) = self.terminals.get_mut(&incarnation).filter(|terminal| terminal.held.is_some()) else {
            return;
        };
        let (history, ring) = terminal.parts();
        match (history.settle(ring), &history.failure) {
            (true, None) => {
                self.report_hole(incarnation, Now::read());
                self.release(incarnation);
            }
            (false, _) => self.wake(incarnation),
            (true, Some(_)) => self.touch(incarnation),
        }
    }

    /// Lets go of a terminal that has ended, and has its host do the same.
    fn release(&mut self, incarnation: Incarnation) {
        let has_ended = |held: &mut terminal::Held| held.ring.state().exit.is_some();
        if let Some(held) = self.terminals.get_mut(&incarnation).and_then(|terminal| terminal.held.take_if(has_ended)) {
            self.core.handle_dropped(incarnation);
            self.orphans.remove(&incarnation);
            self.ask(held.host, Request::Release(incarnation));
        }
    }
}
