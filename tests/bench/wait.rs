//! Waiting, in ways that an interrupt ends.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::ensure;
use ptykeep_drill::rig::wait::holds_every;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sys;

/// How long the benchmark waits for a fact or for output, before it takes the keeper to have failed.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(45);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn ms_since(began: Instant) -> f64 {
    began.elapsed().as_secs_f64() * 1e3
}

pub fn go_on() -> anyhow::Result<()> {
    ensure!(!sys::interrupted(), "interrupted");
    Ok(())
}

pub fn pause(time: Duration) {
    let end = Instant::now() + time;
    while Instant::now() < end && !sys::interrupted() {
        std::thread::sleep(end.saturating_duration_since(Instant::now()).min(ms(100)));
    }
}

pub fn until(what: &str, step: Duration, mut check: impl FnMut() -> bool) -> anyhow::Result<()> {
    let came: bool = holds_every(step, WAIT_TIMEOUT, || check() || sys::interrupted());
    go_on()?;
    ensure!(came, "waited {WAIT_TIMEOUT:?} for {what}");
    Ok(())
}

pub fn ready(file: impl AsFd, flags: PollFlags, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).ok();
    !sys::interrupted() && poll(&mut [PollFd::new(&file, flags)], timeout.as_ref()).is_ok_and(|count| count > 0)
}
