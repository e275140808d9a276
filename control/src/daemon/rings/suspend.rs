//! Lets a session's leader go on after Ctrl-Z. No shell is above it that could bring it back.

use ptykeep_engine::time::Now;
use ptykeep_shared::ids::Incarnation;
use ptykeep_shared::ring::SUSPEND;
use ptykeep_shared::sys::is_stopped;
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{LocalModes, tcgetattr};

use crate::terminals::table::Terminals;
use crate::terminals::terminal::{Duplicates, Terminal};

/// A program that stops itself does so within this time of the key.
const STOPS_WITHIN_MS: u64 = 5000;
const POLL_MS: u64 = 200;

/// The kernel drops a SIGTSTP that a leader sends itself. Node then waits for SIGCONT all the same, with its terminal in
/// canonical mode. Any other program in that state ignores the signal.
fn may_await_continue(held: &Duplicates) -> bool {
    held.foreground_group() == Some(held.leader.pid)
        && tcgetattr(&held.master).is_ok_and(|settings| settings.local_modes.contains(LocalModes::ICANON))
}

pub fn continue_leader(terminals: &mut Terminals, incarnation: Incarnation, now: Now) {
    let Some(Terminal { held: Some(held), suspension, .. }) = terminals.get_mut(incarnation) else { return };
    let typed_at = held.ring.typing().filter(|it| it.control_key == Some(SUSPEND)).map(|it| it.at);
    // The ring forgets it at the next key.
    suspension.key_at = typed_at.max(suspension.key_at);
    let Some(key_at) = suspension.key_at.filter(|at| now.awake <= at + STOPS_WITHIN_MS) else { return };
    if held.ring.status().is_some() {
        return;
    }
    if now.awake >= suspension.next_look {
        suspension.next_look = now.awake + POLL_MS;
        let leader = held.leader;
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
    let next_look: u64 = suspension.next_look;
    terminals.timers.no_later_than(incarnation, next_look);
}
