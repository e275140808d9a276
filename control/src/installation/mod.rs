//! An installation as seen from outside control: its private copies of the executables, starting and stopping control,
//! upgrades, and systemd.

mod generation;
mod launcher;
mod own_host;
mod plain_journals;
mod probe;
mod process;
mod readiness;
pub mod service;
mod status;
pub mod systemd;
mod upgrade;

pub use generation::{Generation, host_beside_us, is_usable};
pub use launcher::{Launcher, start_control, take_turn};
pub use own_host::{ensure_host, lacks_host, spawn_host};
pub use plain_journals::prepare_for_successor;
pub use probe::{Probe, compare_hosts, compare_versions};
pub use process::{first_line, lift_file_size_limit, poll_until, stop_child};
pub use readiness::{READY, READY_TIMEOUT};
pub use status::{full_status, has_dead_host, is_running, log_lines, start_up_warnings};
pub use upgrade::upgrade;
