//! Gives hosts and sessions their systemd scopes, on other threads.

use std::time::Duration;

use ptykeep_shared::dir::Dir;
use ptykeep_shared::ids::{HostId, Incarnation};
use ptykeep_shared::lock::{self, Holder};
use ptykeep_shared::sys::ProcessId;

use crate::daemon::mailbox;
use crate::daemon::parts::{Daemon, Handle};
use crate::installation::poll_until;
use crate::installation::systemd::{Manager, Scope};

/// For a new host to take its lock.
const START_TIMEOUT: Duration = Duration::from_millis(500);

/// A new host must be moved before it is asked for anything, since its children stay in the cgroup that they are born in.
pub async fn move_host(dir: Dir, host: HostId) {
    let Some(manager) = Manager::to_move_to() else { return };
    let enter = move || {
        let holder = |lock: std::path::PathBuf| if let Holder::Alive(pid) = lock::holder(&lock) { pid } else { None };
        let pid: u32 = poll_until(START_TIMEOUT, || holder(dir.host_lock(host)))?;
        let pids: Vec<u32> = holder(dir.standby_lock(host)).into_iter().chain([pid]).collect();
        Scope::for_host(manager, &dir, host, pids).enter().err()
    };
    if let Ok(Some(why)) = tokio::task::spawn_blocking(enter).await {
        tracing::warn!("{why}");
    }
}

/// Has a session moved out of its host's scope, if it is still there. Nobody waits for that.
pub fn move_session_soon(daemon: &mut Daemon, incarnation: Incarnation, leader: ProcessId) {
    daemon.unscoped.push((incarnation, leader));
    if daemon.unscoped.len() == 1 {
        mailbox::spawn(move_sessions(daemon.handle.clone(), daemon.dir.clone()));
    }
}

/// One thread moves them all, in order. Each stays listed until it has been dealt with, so that no second one starts.
async fn move_sessions(handle: Handle, dir: Dir) {
    let mut done: usize = 0;
    loop {
        let next = move |daemon: &mut Daemon| {
            daemon.unscoped.drain(..done);
            daemon.unscoped.clone()
        };
        let sessions: Vec<(Incarnation, ProcessId)> = handle.call(next).await;
        if sessions.is_empty() {
            return;
        }
        done = sessions.len();
        if Manager::may_be_there() {
            let dir: Dir = dir.clone();
            let enter =
                move |(incarnation, leader): (Incarnation, ProcessId)| Scope::move_session(&dir, incarnation, leader);
            // A manager that has not answered once is not asked for the rest.
            if let Ok(Err(why)) = tokio::task::spawn_blocking(|| sessions.into_iter().try_for_each(enter)).await {
                tracing::warn!("{why}");
            }
        }
    }
}
