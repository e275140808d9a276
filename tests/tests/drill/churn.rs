//! The step `churn`, and its verdict on growth.

use super::support::Sandbox;
use super::{assert_nothing_is_left, assert_violated, checks, report, scenario};

const CHURN: &str = "history_size = '256KiB'\nscrollback_lines = 100\nsessions = {shell = 4}
step = [{do = 'churn', for = '32s'}]";

#[test]
fn daemons_under_churn_stay_flat() {
    let sandbox = Sandbox::new();
    let report = report(&sandbox, 0, &["run", "--scenario", scenario(&sandbox, CHURN)]);
    assert!(checks(&report, "passed").contains(&"growth"));
    let churn = &report["churns"][0];
    assert!(churn["samples"].as_array().unwrap().len() >= 40);
    assert!(churn["trends"].as_array().unwrap().iter().all(|trend| trend["early"].as_u64().unwrap() > 0), "{churn}");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn leaked_memory_descriptors_and_history_are_caught() {
    let sandbox = Sandbox::new();
    let report = report(&sandbox, 1, &["run", "--scenario", scenario(&sandbox, CHURN), "--plant", "leak-on-delete"]);
    for what in ["control's memory grew", "control's descriptors grew", "history on disk grew"] {
        assert_violated(&report, "growth", what);
    }
}
