//! Waiting, in ways that an interrupt ends.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use anyhow::ensure;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sys;

/// How long anything may take that should not hang.
pub const PATIENCE: Duration = Duration::from_secs(45);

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
    let began = Instant::now();
    while !check() {
        go_on()?;
        ensure!(began.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        std::thread::sleep(step);
    }
    Ok(())
}

pub fn ready(file: impl AsFd, flags: PollFlags, timeout: Duration) -> bool {
    let timeout = Timespec::try_from(timeout).ok();
    !sys::interrupted() && poll(&mut [PollFd::new(&file, flags)], timeout.as_ref()).is_ok_and(|count| count > 0)
}
