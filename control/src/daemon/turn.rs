//! The loop, and its one commit.

use std::future::poll_fn;
use std::task::Poll;
use std::time::{Duration, Instant};

use ptykeep_engine::effect::Changes;
use ptykeep_engine::state::Phase;
use ptykeep_migration::record::{Record, SessionRecord};
use ptykeep_shared::sys::awake_ms;

use crate::daemon::mailbox::{Inbox, Letter};
use crate::daemon::parts::{Daemon, Timer};
use crate::daemon::rings::{disk, lifetime, pump};
use crate::daemon::{agents, effects, hosts, upkeep};
use crate::{sys, time};

/// Commits are fsynced this long after the first of a batch.
pub const SYNC_AFTER_MS: u64 = 1000;
/// What has been deleted is taken out of the store's files after this time, so that one rewrite serves many deletions.
const SCRUB_AFTER_MS: u64 = 30_000;
/// Generous guesses at what a commit takes on disk, which only decide when that is measured: sled writes a page
/// again for each few records that it gains.
const STORE_SPREAD: usize = 16;
const EVENT_BYTES: usize = 1024;
/// So many letters, and so many of the engine's rounds, make one turn at most.
const LETTERS_A_TURN: usize = 64;
const ROUNDS_A_TURN: usize = 64;
/// The rings are read for so long before requests have their turn.
const RING_SLICE: Duration = Duration::from_millis(2);
/// A request takes several turns. The rings wait so long for a pause between them.
const RINGS_WAIT_MS: u64 = 4;

fn next_timeout(daemon: &Daemon) -> Option<u64> {
    let at_once: Option<u64> = daemon.engine.has_work().then_some(0);
    [at_once, daemon.engine.next_timeout(), daemon.timers.next(), daemon.terminals.timers.next()]
        .into_iter()
        .flatten()
        .min()
}

/// Runs until the engine says to stop, and gives whether that is with a goodbye.
pub async fn run(daemon: &mut Daemon, inbox: &mut Inbox<Daemon>) -> bool {
    let (mut letters, mut rings_read_at): (Vec<Letter<Daemon>>, u64) = (Vec::new(), 0);
    let mut sleep = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
    let mut sleeps_until: Option<u64> = None;
    loop {
        let (due, now): (Option<u64>, u64) = (next_timeout(daemon), awake_ms());
        if due.is_some_and(|due| due <= now) {
            tokio::task::yield_now().await;
        } else if let Some(due) = due
            && (sleeps_until != Some(due) || sleep.is_elapsed())
        {
            sleep.as_mut().reset(tokio::time::Instant::now() + Duration::from_millis(due - now));
            sleeps_until = Some(due);
        }
        let has_input: bool = poll_fn(|context| {
            let has_input: bool = daemon.links.poll_ready(context)
                | inbox.poll_recv_many(context, &mut letters, LETTERS_A_TURN).is_ready();
            let is_due: bool = due.is_some_and(|due| due <= now || sleep.as_mut().poll(context).is_ready());
            if has_input || is_due { Poll::Ready(has_input) } else { Poll::Pending }
        })
        .await;

        daemon.engine.set_time(time::now());
        hosts::read_links(daemon);
        for letter in letters.drain(..) {
            letter(daemon);
        }
        fire_timers(daemon);
        if !has_input || awake_ms() >= rings_read_at + RINGS_WAIT_MS {
            read_rings(daemon);
            rings_read_at = awake_ms();
        }
        settle(daemon);
        if let Phase::Stopping { goodbye } = daemon.state().phase {
            return goodbye;
        }
    }
}

fn fire_timers(daemon: &mut Daemon) {
    let now: u64 = awake_ms();
    while let Some(timer) = daemon.timers.take_due(now) {
        match timer {
            Timer::Connect(host) => hosts::connect(daemon, host),
            Timer::Agent(id) => drop(agents::watch(daemon, id)),
            Timer::Store => upkeep::sync_store(daemon),
            Timer::Scrub => upkeep::scrub_store(daemon),
            Timer::Disk => disk::make_room(daemon),
            Timer::Memory => {
                daemon.buffer = Vec::new();
                daemon.store.release_memory();
                sys::release_memory();
            }
        }
    }
}

fn read_rings(daemon: &mut Daemon) {
    let began: Instant = Instant::now();
    while began.elapsed() < RING_SLICE
        && let Some(incarnation) = daemon.terminals.timers.take_due(awake_ms())
    {
        pump::poll_terminal(daemon, incarnation);
    }
    pump::take_from_overdue(daemon);
}

/// Lets the engine take its steps. Each round's changes are committed before its effects are carried out.
fn settle(daemon: &mut Daemon) {
    for _ in 0..ROUNDS_A_TURN {
        // If this process was the one that stood still, a host's answer is there and only has to be read.
        if daemon.engine.next_timeout().is_some_and(|due| due <= awake_ms()) {
            daemon.links.assume_readable();
            hosts::read_links(daemon);
        }
        daemon.engine.run(time::now(), &mut daemon.terminals);
        disk::bound(daemon);
        if let Some(changes) = daemon.engine.poll_changes() {
            commit(daemon, changes);
        }
        for effect in daemon.engine.poll_effects() {
            effects::carry_out(daemon, effect);
        }
        for host in daemon.links.hosts() {
            hosts::flush(daemon, host);
        }
        if !daemon.engine.has_work() {
            break;
        }
    }
    if daemon.state().terminals.orphan_count() == 0 {
        daemon.links.remove_dead_locks();
    }
    for topic in daemon.engine.poll_topics() {
        daemon.waiters.remove(&topic);
    }
}

/// The one place where records are stored.
fn commit(daemon: &mut Daemon, changes: Changes) {
    for (key, _) in &changes.records {
        if let Some((SessionRecord::TABLE, id)) = key.split_once('/')
            && let Ok(id) = id.parse()
        {
            lifetime::write_note(daemon, id);
        }
    }
    let sizes = changes.records.iter().map(|(key, json)| key.len() + json.as_ref().map_or(0, Vec::len));
    daemon
        .terminals
        .archive
        .quota
        .add((STORE_SPREAD * (sizes.sum::<usize>() + EVENT_BYTES * changes.events.len())) as u64);
    let stored: Result<(), String> = daemon.store.commit(changes);
    if let Err(why) = &stored
        && daemon.state().storage.failure().is_none()
    {
        tracing::error!("{why}");
    }
    if daemon.store.unsynced {
        daemon.timers.no_later_than(Timer::Store, awake_ms() + SYNC_AFTER_MS);
    }
    if stored.is_ok() && daemon.store.has_residue() {
        daemon.timers.no_later_than(Timer::Scrub, awake_ms() + SCRUB_AFTER_MS);
    }
    daemon.engine.handle_commit(stored, daemon.store.record_bytes());
}
