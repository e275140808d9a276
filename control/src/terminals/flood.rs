//! Whether a program prints faster than anybody can read.

use ptykeep_shared::ids::Offset;

const BYTES_PER_MS: u64 = 512;
/// The rate is taken over this long, so that it does not depend on when the ring is polled.
const WINDOW_MS: u64 = 200;

/// Times are in milliseconds awake.
#[derive(Default)]
pub struct FloodMeter {
    /// When the current window began, and where the output ended then.
    window: Option<(u64, Offset)>,
    last_was_flooded: bool,
}

impl FloodMeter {
    /// Notes where the output ends now.
    pub fn note(&mut self, now: u64, end: Offset) {
        let (began, from): (u64, Offset) = *self.window.get_or_insert((now, end));
        if now >= began + WINDOW_MS {
            self.last_was_flooded = end.since(from) as u64 >= BYTES_PER_MS * (now - began);
            self.window = Some((now, end));
        }
    }

    pub fn is_flooding(&self, now: u64) -> bool {
        self.last_was_flooded && self.window.is_some_and(|(began, _)| now < began + 2 * WINDOW_MS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_a_second(bytes_per_ms: u64, polls: &[u64]) -> FloodMeter {
        let (mut meter, mut now) = (FloodMeter::default(), 0);
        for pause in polls.iter().cycle() {
            meter.note(now, Offset(now * bytes_per_ms));
            now += pause;
            if now > 1000 {
                break;
            }
        }
        meter
    }

    #[test]
    fn a_flood_is_told_by_its_rate_however_it_is_polled() {
        for polls in [&[4][..], &[40], &[0, 0, 4], &[1, 90]] {
            assert!(after_a_second(600, polls).is_flooding(1000), "{polls:?}");
            assert!(!after_a_second(100, polls).is_flooding(1000), "{polls:?}");
        }
    }

    #[test]
    fn a_flood_that_is_no_longer_polled_is_over() {
        assert!(!after_a_second(600, &[4]).is_flooding(1400));
    }
}
