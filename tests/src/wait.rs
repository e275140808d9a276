//! Waiting for a fact.

use std::time::{Duration, Instant};

/// Looks until `look` succeeds, or gives its last failure once `patience` has run out.
pub fn until<T, E>(patience: Duration, mut look: impl FnMut() -> Result<T, E>) -> Result<T, E> {
    let began: Instant = Instant::now();
    loop {
        match look() {
            Err(_) if began.elapsed() < patience => {}
            result => return result,
        }
        std::thread::sleep((began.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}

/// Whether `fact` came to hold in time.
pub fn holds(patience: Duration, mut fact: impl FnMut() -> bool) -> bool {
    until(patience, || fact().then_some(()).ok_or(())).is_ok()
}
