//! Lets a session's leader go on after Ctrl-Z. No shell is above it that could bring it back.

use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::ring::SUSPEND;
use ptykeep_shared::sys::is_stopped;
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{LocalModes, tcgetattr, tcgetpgrp};

use super::Daemon;
use super::terminal::{Held, Terminal};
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
    /// The Ctrl-Z after which it was continued although it had not stopped.
    answered: Option<u64>,
}

/// The kernel drops a SIGTSTP that a leader sends itself. Node then waits for SIGCONT all the same, with its terminal in
/// canonical mode. Any other program in that state ignores the signal.
fn may_await_continue(held: &Held) -> bool {
    tcgetpgrp(&held.master).is_ok_and(|group| group.as_raw_pid() as u32 == held.ring.leader().pid)
        && tcgetattr(&held.master).is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON))
}

impl Daemon {
    pub(super) fn continue_leader(&mut self, incarnation: Incarnation, now: Now) {
        let Some(Terminal { held: Some(held), suspension, .. }) = self.terminals.get_mut(&incarnation) else { return };
        let typed_at = held.ring.typing().filter(|it| it.control_key == Some(SUSPEND)).map(|it| it.at);
        // The ring forgets it at the next key.
        suspension.key_at = typed_at.max(suspension.key_at);
        let Some(key_at) = suspension.key_at.filter(|at| now.awake <= at + STOPS_WITHIN_MS) else { return };
        if held.ring.status().is_some() {
            return;
        }
        if now.awake >= suspension.next_look {
            suspension.next_look = now.awake + POLL_MS;
            let leader = held.ring.leader();
            let is_waiting: bool =
                now.awake >= key_at + POLL_MS && suspension.answered != Some(key_at) && may_await_continue(held);
            if is_waiting {
                suspension.answered = Some(key_at);
            }
            if (is_waiting || is_stopped(leader.pid))
                && leader.is_running()
                && let Some(group) = Pid::from_raw(leader.pid as i32)
            {
                let _ = kill_process_group(group, Signal::CONT);
            }
        }
        self.timers.no_later_than(Timer::Terminal(incarnation), suspension.next_look);
    }
}
