//! Keeps the installation within `disk_size`, at the cost of the largest histories' oldest parts.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::time::Instant;

use ptykeep_api::limits::DISK_SIZE;
use ptykeep_api::{Code, Error};
use ptykeep_engine::engine::Input;
use ptykeep_engine::hosts::rings::RingNews;
use ptykeep_engine::state::Phase;
use ptykeep_migration::record::SessionRecord;
use ptykeep_shared::ids::{Incarnation, Offset};
use ptykeep_shared::sys::awake_ms;

use crate::daemon::mailbox;
use crate::daemon::parts::{Daemon, Timer};
use crate::history::{ANSWER, Shed, Usage};

/// Between two turns of making room, for everybody else.
const PAUSE_MS: u64 = 50;

/// What one history has lost.
#[derive(Default)]
struct Loss {
    output: Option<(Offset, Offset)>,
    scrollback: bool,
}

/// A start does not wait for this.
pub fn measure_soon(daemon: &Daemon) {
    let (handle, root) = (daemon.handle.clone(), daemon.terminals.archive.root.clone());
    mailbox::spawn(async move {
        if let Ok(usage) = tokio::task::spawn_blocking(move || Usage::measure(&root)).await {
            handle.post(move |daemon| daemon.terminals.archive.quota.add(usage.total));
        }
    });
}

/// Makes room if what has been written may have used it up. Costs nothing otherwise.
pub fn bound(daemon: &mut Daemon) {
    if daemon.terminals.archive.quota.is_due() && daemon.state().phase == Phase::Serving {
        make_room(daemon);
    }
}

/// An error while that which cannot be dropped leaves no room.
pub fn check(daemon: &mut Daemon) -> Result<(), Error> {
    if daemon.terminals.archive.quota.is_full() {
        make_room(daemon);
    }
    if !daemon.terminals.archive.quota.is_full() {
        return Ok(());
    }
    Err(Code::Failed.error(format!(
        "the installation is full even without history {}, so no history is kept and no session is made: \
         raise the limit in config.toml, or delete any store.damaged-* in {}",
        DISK_SIZE.at(daemon.config.disk_size),
        daemon.dir.path().display()
    )))
}

/// Takes one turn.
pub fn make_room(daemon: &mut Daemon) {
    let mut usage: Usage = Usage::measure(&daemon.terminals.archive.root);
    let fixed = |usage: &Usage| usage.total - usage.histories.iter().map(|(size, _)| size).sum::<u64>();
    let mut goal: u64 = daemon.terminals.archive.quota.goal(usage.total, fixed(&usage));
    if usage.total > goal && daemon.store.compact() {
        daemon.timers.no_later_than(Timer::Store, awake_ms());
        usage = Usage::measure(&daemon.terminals.archive.root);
        goal = goal.min(daemon.terminals.archive.quota.goal(u64::MAX, fixed(&usage)));
    }
    let Usage { mut total, histories } = usage;
    let known: HashSet<Incarnation> = daemon.state().sessions.all().flat_map(SessionRecord::incarnations).collect();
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
        let is_urgent: bool = daemon.terminals.archive.quota.is_urgent(total);
        let (history, ring) = daemon.terminal(incarnation).parts();
        let is_late: bool = Instant::now() >= deadline && !is_urgent;
        let Some(shed) = (if is_late { Some(Shed::Later) } else { history.shed(ring, deadline, is_urgent) }) else {
            continue;
        };
        match shed {
            Shed::Output(from, to) => losses.entry(incarnation).or_default().output.get_or_insert((from, to)).1 = to,
            Shed::Scrollback => losses.entry(incarnation).or_default().scrollback = true,
            Shed::Copy => {}
            Shed::Later => {
                is_under_way = true;
                daemon.timers.set(Timer::Disk, awake_ms() + PAUSE_MS);
                break;
            }
        }
        let left: u64 = Usage::of_folder(&daemon.terminals.archive.folder(incarnation));
        total = (total + left).saturating_sub(size);
        // A file that cannot be removed must not be tried for ever.
        largest.extend((left < size || matches!(shed, Shed::Output(..))).then_some((left, incarnation)));
    }
    daemon.terminals.archive.quota.set(total, is_under_way);
    for (incarnation, Loss { output, scrollback }) in losses {
        let end: Offset = daemon.terminal(incarnation).history.end();
        let (from, to) = output.unwrap_or((end, end));
        daemon.tell(Input::Ring(incarnation, RingNews::Shed { from, to, scrollback }));
        daemon.terminals.touch(incarnation);
    }
}
