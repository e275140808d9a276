//! Moments, which the engine is told and never reads.

use std::time::{Duration, SystemTime};

/// A moment. Deadlines go by time awake alone; the wall clock is only shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    /// Milliseconds since 1970.
    pub wall: u64,
    /// Milliseconds awake since boot.
    pub awake: u64,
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

/// Milliseconds since 1970 in RFC 3339, in whole seconds.
pub fn rfc3339_seconds(wall: u64) -> String {
    humantime::format_rfc3339_seconds(moment(wall)).to_string()
}
