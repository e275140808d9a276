//! Waiting for a fact.

use std::time::{Duration, Instant};

fn poll<T, E>(
    timeout: Duration,
    pause: impl Fn(Duration) -> Duration,
    mut look: impl FnMut() -> Result<T, E>,
) -> Result<T, E> {
    let began: Instant = Instant::now();
    loop {
        match look() {
            Err(_) if began.elapsed() < timeout => {}
            result => return result,
        }
        std::thread::sleep(pause(began.elapsed()));
    }
}

/// Calls `look` until it succeeds, less often as time passes. After the timeout it gives the last failure.
pub fn until<T, E>(timeout: Duration, look: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    poll(timeout, |waited| (waited / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)), look)
}

/// Waits as [`until`] does, and says whether `fact` came to hold in time.
pub fn holds(timeout: Duration, mut fact: impl FnMut() -> bool) -> bool {
    until(timeout, || fact().then_some(()).ok_or(())).is_ok()
}

/// Like [`holds`], but looks at a fixed interval, for a wait that is being timed.
pub fn holds_every(interval: Duration, timeout: Duration, mut fact: impl FnMut() -> bool) -> bool {
    poll(timeout, |_| interval, || fact().then_some(()).ok_or(())).is_ok()
}
