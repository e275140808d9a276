//! What stands on either side of a session in these tests: terminals, programs and readers.

mod bytes;
mod puppet;
mod tmux;
mod window;

use std::fs;
use std::time::Instant;

pub use bytes::{assert_same, count};
use ptykeep_client::{Event, Terminal, api};
pub use ptykeep_drill::rig::Random;
use ptykeep_drill::rig::process::number_after;
pub use puppet::{Puppet, report};
use serde_json::Value;
pub use tmux::{Pane, Tmux};
pub use window::Window;

use crate::support::WAIT_TIMEOUT;

/// A figure in KiB from /proc, such as `VmHWM`.
pub fn memory(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    number_after(&status, &format!("{field}:")).unwrap()
}

pub fn descriptors(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count()
}

/// A shell command that waits until [`Sandbox::release`] is called with this name.
pub fn gate(name: &str) -> String {
    format!("until [ -e \"$HOME/{name}\" ]; do sleep 0.02; done")
}

pub fn attach_request(session: &Value, read_only: bool) -> api::Attach {
    let session: api::Session = serde_json::from_value(session.clone()).unwrap();
    api::Attach::to(&session).read_only(read_only)
}

/// Turns a terminal until `each` has had enough.
#[track_caller]
pub fn follow(terminal: &mut Terminal, mut each: impl FnMut(Event<'_>) -> bool) {
    let (deadline, mut is_done) = (Instant::now() + WAIT_TIMEOUT, false);
    while !is_done {
        assert!(Instant::now() < deadline, "the stream stands at {}", terminal.offset());
        terminal.turn(Some(deadline), |event| is_done |= each(event)).unwrap();
    }
}
