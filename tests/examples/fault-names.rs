//! Prints the name of each crash point and planted bug, for `tests/no-faults.sh`.
//!
//! It is an example because those are built with the tests' dependencies, and so with the feature `faults`.

use ptykeep_shared::fault::{CRASH_POINTS, PLANTED_BUGS};

fn main() {
    for name in CRASH_POINTS.iter().chain(PLANTED_BUGS) {
        println!("{name}");
    }
}
