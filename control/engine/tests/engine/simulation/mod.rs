//! Random histories of requests and faults, in random orders of steps, with the invariants checked after each step.
//!
//! `PTYKEEP_SEEDS=FIRST..END` chooses the histories. A range of one also prints all that happens in it.

mod calls;
mod history;
mod invariants;

use std::ops::Range;
use std::panic::catch_unwind;

use history::{History, Pace};
use invariants::Tally;

#[expect(clippy::disallowed_methods, reason = "the engine never sees it")]
fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("PTYKEEP_SEEDS") else { return default };
    let (first, end) = text.split_once("..").expect("PTYKEEP_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

fn run(seed: u64, pace: Pace, is_traced: bool) -> History {
    catch_unwind(|| History::run(seed, pace, is_traced))
        .unwrap_or_else(|_| panic!("replay it with PTYKEEP_SEEDS={seed}..{}", seed + 1))
}

#[test]
fn no_history_breaks_an_invariant() {
    let (seeds, mut tally) = (seeds(0..5000), Tally::default());
    let count = seeds.end - seeds.start;
    let is_broken = |&seed: &u64| {
        let history = catch_unwind(|| History::run(seed, Pace::Racing, count == 1));
        history.map(|history| tally.add(&history.tally())).is_err()
    };
    let broken = Vec::from_iter(seeds.filter(is_broken).take(20).map(|seed| format!("{seed}..{}", seed + 1)));
    assert!(broken.is_empty(), "replay each with PTYKEEP_SEEDS set to it: {}", broken.join(" "));
    println!("{count} histories: {tally:#?}");
    if count >= 1000 {
        tally.assert_all_were_reached();
    }
}

#[test]
fn a_kill_that_is_recovered_from_a_ring_is_carried_out() {
    for seed in [95_819, 201_168, 814_081] {
        run(seed, Pace::Racing, false);
    }
}

#[test]
fn a_restart_of_control_between_requests_changes_nothing_that_a_user_sees() {
    let seeds = seeds(0..1000);
    let is_traced = seeds.end - seeds.start == 1;
    for seed in seeds {
        let [plain, restarted] = [Pace::Calm, Pace::CalmWithRestarts].map(|pace| run(seed, pace, is_traced).seen());
        assert_eq!(plain, restarted, "replay it with PTYKEEP_SEEDS={seed}..{}", seed + 1);
    }
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    for seed in 0..200 {
        let [first, second] = [(); 2].map(|()| run(seed, Pace::Racing, false));
        assert_eq!((first.tally(), first.seen()), (second.tally(), second.seen()), "seed {seed}");
    }
}
