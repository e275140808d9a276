//! Lets a session's leader go on after Ctrl-Z. No shell is above it that could bring it back.

use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::sys::is_stopped;
use rustix::process::{Pid, Signal, kill_process_group};

use super::Daemon;
use super::timers::Timer;
use crate::time::Now;

pub const SUSPEND: u8 = 0x1a;
/// A program that stops itself does so within this time of the key.
const STOPS_WITHIN_MS: u64 = 5000;
const POLL_MS: u64 = 50;

impl Daemon {
    pub(super) fn continue_leader(&mut self, incarnation: Incarnation, now: Now) {
        let Some(terminal) = self.terminals.get_mut(&incarnation) else { return };
        let Some(ring) = terminal.ring().filter(|ring| ring.status().is_none()) else { return };
        let typed_at = ring.typing().filter(|typing| typing.control_key == Some(SUSPEND)).map(|typing| typing.at);
        let leader = ring.leader();
        // The ring forgets it at the next key.
        terminal.suspend_sent_at = typed_at.max(terminal.suspend_sent_at);
        if terminal.suspend_sent_at.is_none_or(|at| now.awake > at + STOPS_WITHIN_MS) {
            return;
        }
        if is_stopped(leader.pid)
            && leader.is_running()
            && let Some(group) = Pid::from_raw(leader.pid as i32)
        {
            let _ = kill_process_group(group, Signal::CONT);
        }
        self.timers.no_later_than(Timer::Terminal(incarnation), now.awake + POLL_MS);
    }
}
