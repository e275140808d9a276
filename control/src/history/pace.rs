//! How fast a session's recent output could be emulated.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Less than this says too little about the rest.
const ENOUGH: Duration = Duration::from_millis(20);

/// It counts the thread's CPU time, so that a busy machine does not make ordinary output look costly.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    bytes: usize,
    time: Duration,
}

pub fn cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

impl Pace {
    /// Runs `feed`, which gives how many bytes it has taken. Older measurements fade.
    pub fn measure(&mut self, feed: impl FnOnce() -> usize) -> usize {
        if self.time > 2 * ENOUGH {
            (self.bytes, self.time) = (self.bytes / 2, self.time / 2);
        }
        let (began, taken): (Duration, usize) = (cpu_time(), feed());
        self.bytes += taken;
        self.time += cpu_time().saturating_sub(began);
        taken
    }

    /// Zero until enough has been measured.
    pub fn time_for(self, bytes: usize) -> Duration {
        if self.time < ENOUGH { Duration::ZERO } else { self.time.mul_f64(bytes as f64 / self.bytes.max(1) as f64) }
    }

    /// How many bytes take this time.
    pub fn bytes_in(self, time: Duration) -> usize {
        (self.bytes as f64 * time.div_duration_f64(self.time.max(ENOUGH))) as usize
    }
}
