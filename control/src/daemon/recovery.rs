//! After a host's death: control's duplicates keep its terminals open until another host has adopted them.

use std::time::Duration;

use ptykeep_api::Cause;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::step;
use ptykeep_shared::wire::control::Request;
use serde_json::json;

use super::start::spawn;
use super::{Daemon, Handle, Phase};
use crate::installation::MAX_FAILURES;
use crate::time::Now;

/// Deaths count against a new host executable if they all fall within this time.
const CRASH_WINDOW_MS: u64 = 120_000;
/// Between attempts, once they fail one after the other.
const PAUSE: Duration = Duration::from_millis(500);

impl Daemon {
    fn bury(&mut self, host: HostId, now: Now) {
        let ending = self.links.remove(&host).and_then(|link| link.child?.try_wait().ok()?);
        let _ = std::fs::remove_file(self.dir.host_socket(host));
        for (incarnation, terminal) in &self.terminals {
            if terminal.held.as_ref().is_some_and(|held| held.host == host) {
                self.orphans.entry(*incarnation).or_default();
            }
        }
        self.orphans.values_mut().filter(|heir| **heir == Some(host)).for_each(|heir| *heir = None);
        self.dead_locks.push(self.dir.host_lock(host));
        self.remove_dead_locks();
        let crashed = self.phase == Phase::Serving && self.core.serving_host() == Some(host);
        self.core.handle_host_dead(host, Cause::HostLost, now);
        if crashed {
            tracing::warn!(%host, ending = ending.map(|status| status.to_string()), "the host has died");
            self.count_crash(now);
        }
        self.commit_quietly();
    }

    /// Until its terminals have an heir, a dead host's lock tells others that control must not be killed.
    fn remove_dead_locks(&mut self) {
        if self.orphans.is_empty() {
            self.dead_locks.drain(..).for_each(|lock| drop(std::fs::remove_file(lock)));
        }
    }

    fn count_crash(&mut self, now: Now) {
        self.host_deaths.push_back(now.awake);
        self.host_deaths.drain(..self.host_deaths.len().saturating_sub(4 * MAX_FAILURES));
        if self.deaths_within(CRASH_WINDOW_MS) >= MAX_FAILURES
            && let Some(notice) = self.generation.fall_back_to_previous_host()
        {
            tracing::warn!("{notice}");
            self.core.emit("rolled-back", None, json!({"reason": notice}), now);
        }
    }

    fn deaths_within(&self, window: u64) -> usize {
        let now = Now::read().awake;
        self.host_deaths.iter().filter(|&&at| now < at + window).count()
    }

    fn unassigned(&self) -> Vec<Incarnation> {
        self.orphans.iter().filter(|(_, heir)| heir.is_none()).map(|(incarnation, _)| *incarnation).collect()
    }

    /// A terminal is offered to one host at a time, and to another only once that one has refused or died: a host that
    /// is merely silent may yet take it.
    fn offer_orphans(&mut self, heir: HostId) {
        let orphans = self.unassigned();
        if !orphans.is_empty() {
            self.core.make_heir(heir);
            self.commit_quietly();
        }
        for incarnation in orphans {
            self.orphans.insert(incarnation, Some(heir));
            self.ask(heir, Request::Adopt(incarnation));
        }
        step!("adopt-offered");
    }
}

impl Handle {
    pub(super) fn host_died(&self, host: HostId) {
        self.get().bury(host, Now::read());
        self.recover();
    }

    /// Sees to it that a host serves and every terminal has one.
    pub(super) fn recover(&self) {
        let mut daemon = self.get();
        if matches!(daemon.phase, Phase::Serving | Phase::ShuttingDown)
            && !std::mem::replace(&mut daemon.recovering, true)
        {
            spawn(self.clone().recover_until_done());
        }
    }

    async fn recover_until_done(self) {
        let mut failures: usize = 0;
        loop {
            let is_needed = |daemon: &mut Daemon| {
                let wants_host = daemon.core.serving_host().is_none() && failures < MAX_FAILURES;
                let needed = (daemon.phase == Phase::Serving && wants_host) || !daemon.unassigned().is_empty();
                (needed || daemon.orphans.is_empty()).then_some(needed)
            };
            if self.until(None, is_needed).await != Some(true) {
                self.get().remove_dead_locks();
                return self.get().recovering = false;
            }
            if failures >= MAX_FAILURES || self.get().deaths_within(1000) >= 3 * MAX_FAILURES {
                tokio::time::sleep(PAUSE).await;
            }
            failures += 1;
            match self.serving_host().await {
                Ok(heir) => self.get().offer_orphans(heir),
                Err(error) => tracing::warn!("{error}"),
            }
        }
    }
}
