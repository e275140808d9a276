//! `ptykeep tmux`, against real tmux and as its callers use it.
//!
//! The ignored tests need what `tests/tools.sh` installs: tmux 3.6a and libtmux.

mod attach;
#[path = "../sessions/rig/bytes.rs"]
#[allow(dead_code, reason = "only the window uses it")]
mod bytes;
mod differential;
mod libtmux;
mod model;
mod random;
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod survival;
#[path = "../sessions/rig/window.rs"]
#[allow(dead_code, reason = "it offers more than these tests use")]
mod window;
