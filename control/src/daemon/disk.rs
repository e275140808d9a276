//! Keeps the installation within `disk_size`, at the cost of the largest histories' oldest parts.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::time::Instant;

use ptykeep_api::limits::DISK_SIZE;
use ptykeep_api::{Code, Error};
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{Incarnation, Offset};

use super::start::spawn;
use super::timers::Timer;
use super::{Daemon, Phase};
use crate::history::{ANSWER, Shed, Usage};
use crate::time::Now;

/// Between two turns of making room, for everybody else.
const PAUSE_MS: u64 = 50;

/// What one history has lost.
#[derive(Default)]
struct Loss {
    output: Option<(Offset, Offset)>,
    scrollback: bool,
}

impl Daemon {
    /// A start does not wait for this.
    pub(super) fn measure_disk_soon(&self) {
        let (handle, root) = (self.handle(), self.archive.root.clone());
        spawn(async move {
            let Ok(usage) = tokio::task::spawn_blocking(move || Usage::measure(&root)).await else { return };
            let mut daemon = handle.get();
            daemon.archive.quota.add(usage.total);
            daemon.bound_disk();
            daemon.commit_quietly();
        });
    }

    /// Makes room if what has been written may have used it up. Costs nothing otherwise.
    pub(super) fn bound_disk(&mut self) {
        if self.archive.quota.is_due() && self.phase == Phase::Serving {
            self.make_room();
        }
    }

    /// An error while that which cannot be dropped leaves no room.
    pub(super) fn check_disk(&mut self) -> Result<(), Error> {
        if self.archive.quota.is_full() {
            self.make_room();
        }
        if !self.archive.quota.is_full() {
            return Ok(());
        }
        Err(Code::Failed.error(format!(
            "the installation is full even without history {}, so no history is kept and no session is made: \
             raise the limit in config.toml, or delete any store.damaged-* in {}",
            DISK_SIZE.at(self.core.config().disk_size),
            self.dir.path().display()
        )))
    }

    /// Takes one turn.
    pub(super) fn make_room(&mut self) {
        let mut usage: Usage = Usage::measure(&self.archive.root);
        let fixed = |usage: &Usage| usage.total - usage.histories.iter().map(|(size, _)| size).sum::<u64>();
        let mut goal: u64 = self.archive.quota.goal(usage.total, fixed(&usage));
        if usage.total > goal && self.store.compact() {
            self.timers.no_later_than(Timer::Store, Now::read().awake);
            usage = Usage::measure(&self.archive.root);
            goal = goal.min(self.archive.quota.goal(u64::MAX, fixed(&usage)));
        }
        let Usage { mut total, histories } = usage;
        let known: HashSet<Incarnation> = self.core.sessions().flat_map(SessionRecord::incarnations).collect();
        let named = histories.into_iter().filter(|(_, incarnation)| known.contains(incarnation));
        let (mut largest, mut deadline): (BinaryHeap<(u64, Incarnation)>, Instant) = (named.collect(), Instant::now());
        let mut losses: HashMap<Incarnation, Loss> = HashMap::new();
        let mut is_under_way: bool = false;
        while total > goal
            && let Some((size, incarnation)) = largest.pop()
        {
            // Histories with nothing left to give must not use up every turn.
            if losses.is_empty() {
                deadline = Instant::now() + ANSWER;
            }
            let is_urgent: bool = self.archive.quota.is_urgent(total);
            let (history, ring) = self.terminal(incarnation).parts();
            let is_late: bool = Instant::now() >= deadline && !is_urgent;
            let Some(shed) = (if is_late { Some(Shed::Later) } else { history.shed(ring, deadline, is_urgent) }) else {
                continue;
            };
            match shed {
                Shed::Output(from, to) => {
                    losses.entry(incarnation).or_default().output.get_or_insert((from, to)).1 = to
                }
                Shed::Scrollback => losses.entry(incarnation).or_default().scrollback = true,
                Shed::Later => {
                    is_under_way = true;
                    self.timers.set(Timer::Disk, Now::read().awake + PAUSE_MS);
                    break;
                }
            }
            let left: u64 = Usage::of_folder(&self.archive.folder(incarnation));
            total = (total + left).saturating_sub(size);
            // A file that cannot be removed must not be tried for ever.
            largest.extend((left < size || matches!(shed, Shed::Output(..))).then_some((left, incarnation)));
        }
        self.archive.quota.set(total, is_under_way);
        for (incarnation, Loss { output, scrollback }) in losses {
            let end: Offset = self.terminal(incarnation).history.end();
            self.core.handle_shed(incarnation, output.unwrap_or((end, end)), scrollback, Now::read());
            self.touch(incarnation);
        }
    }
}
