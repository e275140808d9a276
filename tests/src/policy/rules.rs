//! What the evidence about the policy workload must look like.

use std::time::Duration;

use serde_json::Value;

use crate::config::WINDOW;

pub type Verdict = Result<(), String>;

/// `closed_for` is counted from before the close was asked for, and read after `runs`.
pub fn kept_for_window(runs: bool, closed_for: Duration) -> Verdict {
    if runs || closed_for >= WINDOW {
        return Ok(());
    }
    Err(format!("it has ended within {closed_for:.1?} of its close, and its window is {WINDOW:?}"))
}

pub fn time_left_falls(before_ms: u64, now_ms: u64) -> Verdict {
    if now_ms > before_ms { Err(format!("its time left has risen from {before_ms} to {now_ms} ms")) } else { Ok(()) }
}

/// One process runs, and the program has been started an allowed number of times.
pub fn one_process(launches: usize, running: usize, allowed: std::ops::RangeInclusive<usize>) -> Verdict {
    if running == 1 && allowed.contains(&launches) {
        return Ok(());
    }
    Err(format!("its program has been started {launches} times, and {running} of those run"))
}

/// The lines are the numbers from 1 to `queued`. The `doubtful` may be missing, and unless `is_due` so may the last.
pub fn once_in_order(got: &str, queued: usize, doubtful: &[usize], is_due: bool) -> Verdict {
    let mut due = 1..=queued;
    for line in got.lines() {
        match due.find(|number| line == number.to_string() || !doubtful.contains(number)) {
            Some(number) if line == number.to_string() => {}
            Some(number) => return Err(format!("line {number} of the {queued} that were queued came as {line:?}")),
            None => return Err(format!("{line:?} came after the {queued} lines that were queued")),
        }
    }
    match due.find(|number| is_due && !doubtful.contains(number)) {
        Some(number) => Err(format!("line {number} of the {queued} that were queued never came")),
        None => Ok(()),
    }
}

pub fn same_views(declared: &Value, exported: &Value) -> Verdict {
    let (before, now): (&Value, &Value) = (&declared["workspaces"], &exported["workspaces"]);
    if before == now { Ok(()) } else { Err(format!("the app declared {before}, and is given {now}")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_early_reap_and_a_renewed_deadline_are_violations() {
        assert!(kept_for_window(false, WINDOW / 2).is_err() && time_left_falls(4000, 4001).is_err());
        assert!(kept_for_window(false, WINDOW).is_ok() && time_left_falls(4000, 4000).is_ok());
    }

    #[test]
    fn a_second_launch_and_a_missing_one_are_violations() {
        for (launches, running, allowed) in [(2, 2, 1..=4), (2, 1, 1..=1), (1, 0, 1..=1), (1, 1, 2..=2), (3, 1, 2..=2)]
        {
            assert!(one_process(launches, running, allowed).is_err());
        }
        assert!(one_process(2, 1, 2..=2).is_ok());
    }

    #[test]
    fn queued_lines_may_be_late_but_not_doubled_swapped_or_lost() {
        for got in ["1\n1\n2\n", "2\n1\n", "2\n", "1\n2\n3\n"] {
            assert!(once_in_order(got, 2, &[], false).is_err(), "{got}");
        }
        assert!(once_in_order("1\n", 2, &[], false).is_ok() && once_in_order("1\n", 2, &[], true).is_err());
    }

    #[test]
    fn a_queued_line_in_doubt_may_be_missing_but_not_doubled_or_late() {
        for got in ["1\n2\n3\n", "1\n3\n"] {
            assert_eq!(once_in_order(got, 3, &[2], true), Ok(()));
        }
        for got in ["1\n2\n2\n3\n", "1\n3\n2\n", "3\n", "1\n"] {
            assert!(once_in_order(got, 3, &[2], true).is_err(), "{got}");
        }
        assert_eq!(once_in_order("1\n", 2, &[2], true), Ok(()));
    }

    #[test]
    fn only_as_of_may_change_in_an_inventory() {
        let inventory = |as_of: u64, data: u64| json!({"as_of": as_of, "workspaces": [{"views": [{"data": data}]}]});
        assert!(same_views(&inventory(1, 1), &inventory(2, 1)).is_ok());
        assert!(same_views(&inventory(1, 1), &inventory(1, 2)).is_err());
    }
}
