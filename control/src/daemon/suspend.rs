//! Lets a session's leader go on after Ctrl-Z. No shell is above it that could bring it back.

use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::ring::SUSPEND;
use ptykeep_shared::sys::is_stopped;
use rustix::process::{Pid, Signal, kill_process_group};

use super::Daemon;
use super::timers::Timer;
use crate::time::Now;

/// A program that stops itself does so within this time of the key.
const STOPS_WITHIN_MS: u64 = 5000;
const POLL_MS: u64 = 200;

/// Times are milliseconds awake.
#[derive(Default)]
pub struct Suspension {
    /// When it last got a Ctrl-Z.
    pub key_at: Option<u64>,
    next_look: u64,
}

impl Daemon {
    pub(super) fn continue_leader(&mut self, incarnation: Incarnation, now: Now) {
        let Some(terminal) = self.terminals.get_mut(&incarnation) else { return };
        let Some(ring) = terminal.ring().filter(|ring| ring.status().is_none()) else { return };
        let (leader, typed_at) =
            (ring.leader(), ring.typing().filter(|it| it.control_key == Some(SUSPEND)).map(|it| it.at));
        let watch: &mut Suspension = &mut terminal.suspension;
        // The ring forgets it at the next key.
        watch.key_at = typed_at.max(watch.key_at);
        if watch.key_at.is_none_or(|at| now.awake > at + STOPS_WITHIN_MS) {
            return;
        }
        if now.awake >= watch.next_look {
            watch.next_look = now.awake + POLL_MS;
            if is_stopped(leader.pid)
                && leader.is_running()
                && let Some(group) = Pid::from_raw(leader.pid as i32)
            {
                let _ = kill_process_group(group, Signal::CONT);
            }
        }
        self.timers.no_later_than(Timer::Terminal(incarnation), watch.next_look);
    }
}
