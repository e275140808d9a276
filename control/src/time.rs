//! The two clocks, and durations as people write them.

use std::time::{Duration, SystemTime};

pub use ptykeep_engine::time::{Now, rfc3339, rfc3339_seconds};

pub fn now() -> Now {
    let wall = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    Now { wall: wall.as_millis() as u64, awake: ptykeep_shared::sys::awake_ms() }
}

/// Reads a duration with its unit.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    /// Keeps every deadline far from overflow.
    const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        _ => Err(format!("bad duration {text:?}: give a number and a unit, such as 500ms, 30s or 5m")),
    }
}
