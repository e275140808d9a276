//! The store's slow work, which another thread does, one job at a time: syncing with the backup, and scrubbing.

use ptykeep_shared::sys::awake_ms;
use tokio::task::{JoinHandle, spawn_blocking};

use super::timers::Timer;
use super::{Daemon, Phase, SYNC_AFTER_MS};
use crate::core::Changes;

/// How often a scrub is looked at, to see whether it has ended or may begin.
const SCRUB_POLL_MS: u64 = 50;

fn is_running(job: &Option<JoinHandle<()>>) -> bool {
    job.as_ref().is_some_and(|job| !job.is_finished())
}

impl Daemon {
    pub(super) fn sync_store(&mut self, job: &mut Option<JoinHandle<()>>) {
        if is_running(job) || self.store.is_scrubbing() {
            return self.timers.set(Timer::Store, awake_ms() + SYNC_AFTER_MS);
        }
        if self.store_changes(Changes::default()).is_ok()
            && self.store.unsynced
            && let Some(sync) = self.store.begin_sync()
        {
            let run = || sync.run().unwrap_or_else(|error| tracing::warn!("cannot sync or back up the store: {error}"));
            *job = Some(spawn_blocking(run));
            self.timers.set(Timer::Memory, awake_ms() + SYNC_AFTER_MS / 2);
        }
    }

    pub(super) fn scrub_store(&mut self, job: &mut Option<JoinHandle<()>>) {
        if is_running(job) || self.phase == Phase::Starting {
            self.timers.set(Timer::Scrub, awake_ms() + SCRUB_POLL_MS);
        } else if self.store.is_scrubbing() {
            self.store.finish_scrub();
        } else if let Some(scrub) = self.store.begin_scrub() {
            *job = Some(spawn_blocking(|| scrub.run()));
            self.timers.set(Timer::Scrub, awake_ms() + SCRUB_POLL_MS);
        }
    }
}
