//! What stands on either side of a session in these tests: terminals, programs and readers.

mod puppet;
mod tmux;
mod window;

use std::fs;
use std::time::Instant;

use ptykeep_client::{Event, Terminal, api};
use ptykeep_drill::rig::process::number_after;
use ptykeep_shared::ids::ClientId;
pub use puppet::{Puppet, report};
use serde_json::Value;
pub use tmux::{Pane, Tmux};
pub use window::Window;

use crate::support::WAIT_TIMEOUT;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        (0..count).map(|_| self.below(256) as u8).collect()
    }
}

pub fn count(bytes: &[u8], part: impl AsRef<[u8]>) -> usize {
    bytes.windows(part.as_ref().len()).filter(|window| *window == part.as_ref()).count()
}

/// Like `assert_eq!`, but shows only the place where two long streams part.
#[track_caller]
pub fn assert_same(got: &[u8], wanted: &[u8], what: &str) {
    let at = got.iter().zip(wanted).take_while(|(one, other)| one == other).count();
    let near = |bytes: &[u8]| bytes[at.saturating_sub(20)..bytes.len().min(at + 40)].escape_ascii().to_string();
    assert!(
        got == wanted,
        "{what}: {} bytes for {}; at {at}, {} for {}",
        got.len(),
        wanted.len(),
        near(got),
        near(wanted)
    );
}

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
    let (open, size, tty, inside, ssh_auth_sock) = Default::default();
    api::Attach {
        which: (&session).into(),
        client: ClientId::random(),
        read_only,
        open,
        size,
        tty,
        inside,
        ssh_auth_sock,
    }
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
