//! The store's slow work, which another thread does, one job at a time: fsyncing with the backup, and scrubbing.

use ptykeep_engine::engine::Input;
use ptykeep_engine::state::Phase;
use ptykeep_shared::sys::awake_ms;
use tokio::task::spawn_blocking;

use crate::daemon::parts::{Daemon, Timer};

/// How long a sync waits for another job to end. Memory is given back half as long after one has begun.
const SYNC_RETRY_MS: u64 = 1000;
/// How often a scrub is looked at, to see whether it has ended or may begin.
const SCRUB_POLL_MS: u64 = 50;

fn is_busy(daemon: &Daemon) -> bool {
    daemon.upkeep.as_ref().is_some_and(|job| !job.is_finished())
}

pub fn sync_store(daemon: &mut Daemon) {
    if is_busy(daemon) || daemon.store.is_scrubbing() {
        return daemon.timers.set(Timer::Store, awake_ms() + SYNC_RETRY_MS);
    }
    if daemon.state().storage.failure().is_none()
        && daemon.store.unsynced
        && let Some(sync) = daemon.store.begin_sync()
    {
        let run = || sync.run().unwrap_or_else(|error| tracing::warn!("cannot sync or back up the store: {error}"));
        daemon.upkeep = Some(spawn_blocking(run));
        daemon.timers.set(Timer::Memory, awake_ms() + SYNC_RETRY_MS / 2);
    }
    // This also tells the engine if the store has just been found unusable.
    daemon.tell(Input::RetryCommit);
}

pub fn scrub_store(daemon: &mut Daemon) {
    if is_busy(daemon) || daemon.state().phase == Phase::Starting {
        daemon.timers.set(Timer::Scrub, awake_ms() + SCRUB_POLL_MS);
    } else if daemon.store.is_scrubbing() {
        daemon.store.finish_scrub();
        daemon.tell(Input::RetryCommit);
    } else if let Some(scrub) = daemon.store.begin_scrub() {
        daemon.upkeep = Some(spawn_blocking(|| scrub.run()));
        daemon.timers.set(Timer::Scrub, awake_ms() + SCRUB_POLL_MS);
    }
}
