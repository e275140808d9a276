//! `--update-with`.

use serde_json::Value;

use super::support::Sandbox;
use super::{assert_nothing_is_left, assert_violated, checks, other_build, report};

#[track_caller]
fn update(status: i32, to_another_build: bool, updater: &str) -> Value {
    let sandbox = Sandbox::new();
    let mut args = vec!["run", "--faults", "1", "--floods", "1", "--rate", "2000", "--update-with", updater];
    if to_another_build {
        other_build(&sandbox, "new");
        args.extend(["--to", "new"]);
    }
    let report = report(&sandbox, status, &args);
    assert_nothing_is_left(&sandbox);
    report
}

#[test]
fn an_apps_own_updater_takes_the_place_of_upgrade() {
    let updater = r#"cd "$PTYKEEP_DRILL_INSTALLED" && mv "$PTYKEEP_DRILL_NEW"/* . && ./ptykeep upgrade"#;
    // It relaunches its app, which is no leak, and does not outlive the drill.
    let updater = &format!("{updater} && {{ sleep 600 & }}");
    assert!(checks(&update(0, true, updater), "passed").contains(&"update"));
}

#[test]
fn an_updater_that_does_nothing_fails() {
    assert_violated(&update(1, true, "true"), "update", "does not run");
    assert_violated(&update(1, false, "true"), "update", "nothing was updated");
}

#[test]
fn an_updater_that_only_copies_files_and_restarts_fails_although_the_versions_are_equal() {
    let updater = r#"cd "$PTYKEEP_DRILL_INSTALLED" && mv "$PTYKEEP_DRILL_NEW"/* . && ./ptykeep control restart"#;
    assert_violated(&update(1, true, updater), "update", "does not run");
}

#[test]
fn an_updater_that_fails_is_quoted() {
    assert_violated(&update(1, false, "echo no network >&2; exit 3"), "update", "3: no network");
}

#[test]
fn an_updater_that_ends_the_sessions_fails() {
    assert_violated(&update(1, false, "ptykeep shutdown --kill && ptykeep upgrade"), "processes", "has ended");
}
