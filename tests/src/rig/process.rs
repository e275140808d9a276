//! Looking at processes, and ending them.

use std::time::Duration;

use ptykeep_shared::sys::ProcessInfo;
pub use ptykeep_shared::sys::is_stopped;

use super::wait;

/// How long [`kill_all`] goes on finding processes before it gives up.
const KILL_TIMEOUT: Duration = Duration::from_secs(60);
/// A process in the middle of an exec shows no environment, so one look that finds nothing is not enough.
const EMPTY_LOOKS: u32 = 4;

/// Whether a process exists and has not ended. A zombie has ended.
pub fn is_running(pid: u32) -> bool {
    ProcessInfo::of(pid).is_some_and(|info| !info.ended)
}

/// The number after a label, such as `VmHWM:`, in a text that is laid out like Linux's `/proc/PID/status`.
pub fn number_after(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next()?.parse().ok())
}

/// Kills the processes that `find` gives, until it gives none. `signal` must refuse a pid that has been reused.
pub fn kill_all(find: impl Fn() -> Vec<u32>, signal: impl Fn(u32, i32)) {
    let mut empty_looks: u32 = 0;
    wait::holds_every(Duration::from_millis(1), KILL_TIMEOUT, || {
        let pids: Vec<u32> = find();
        // All are stopped first, or each of ptykeep's daemons would bring the other back.
        for number in [libc::SIGSTOP, libc::SIGKILL] {
            for &pid in &pids {
                signal(pid, number);
            }
        }
        empty_looks = if pids.is_empty() { empty_looks + 1 } else { 0 };
        empty_looks == EMPTY_LOOKS
    });
}
