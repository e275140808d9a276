//! The two clocks.

use std::time::{Duration, SystemTime};

/// A moment. Deadlines go by time awake alone; the wall clock is only shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// Milliseconds since 1970.
    pub wall: u64,
    /// Milliseconds awake since boot.
    pub awake: u64,
}

impl Now {
    pub fn read() -> Now {
        let wall = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Now { wall: wall.as_millis() as u64, awake: ptykeep_shared::sys::awake_ms() }
    }
}

fn moment(wall: u64) -> SystemTime {
    /// RFC 3339 ends with the year 9999.
    const LAST: u64 = 253_402_300_799_000;
    SystemTime::UNIX_EPOCH + Duration::from_millis(wall.min(LAST))
}

/// Milliseconds since 1970 in RFC 3339.
pub fn rfc3339(wall: u64) -> String {
    humantime::format_rfc3339_millis(moment(wall)).to_string()
}

/// Likewise, in whole seconds.
pub fn rfc3339_seconds(wall: u64) -> String {
    humantime::format_rfc3339_seconds(moment(wall)).to_string()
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
