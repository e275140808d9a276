//! Wakes the core at its deadlines, with fresh word from the hosts.

use std::time::Duration;

use ptykeep_shared::ids::SessionId;

use super::{Daemon, Handle, Phase, after};
use crate::core::Due;
use crate::time::Now;

impl Daemon {
    /// Nothing is decided that could not be stored.
    fn next_due(&self) -> Option<u64> {
        let now = Now::read();
        let due = self.core.next_due(now).filter(|_| self.store.failure.is_none() && self.phase == Phase::Serving)?;
        Some(if due <= now.awake { 0 } else { due })
    }
}

impl Handle {
    pub(super) async fn keep_time(self) {
        loop {
            let due = self.get().next_due();
            if due != Some(0) {
                let wake = due.and_then(|due| after(Duration::from_millis(due.saturating_sub(Now::read().awake))));
                self.until(wake, |daemon| (daemon.next_due() != due).then_some(())).await;
                continue;
            }
            let now = Now::read();
            let overdue = self.get().core.overdue(now);
            self.verify_sessions(&overdue.iter().map(|(id, _)| *id).collect::<Vec<SessionId>>()).await;
            {
                let mut daemon = self.get();
                overdue.iter().filter(|(_, due)| *due == Due::Binding).for_each(|(id, _)| daemon.watch_agent(*id));
                daemon.core.stopping = daemon.phase != Phase::Serving;
                daemon.core.handle_time(now);
                daemon.core.stopping = false;
                daemon.commit_quietly();
            }
            tokio::task::yield_now().await;
        }
    }
}
