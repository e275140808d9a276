//! Upgrades that change the format of records, with the migrations that only a build with the feature `faults` has.
//!
//! The first copies each session's label `old` to `new`, and the build before it can use the result. The second drops
//! `old`, and needs the first.

use std::fs;

use serde_json::{Value, json};

use crate::build::{Build, CONTROL, built_versions, write_executable};
use crate::daemons::{assert_reached, assert_says, assert_tidy, files_under, names_in};
use crate::support::Sandbox;
use crate::witness::Counter;

pub const REWRITING: &[&str] =
    &["migration-applied", "rebuild-written", "rebuild-old-aside", "rebuild-swapped", "store-before-stamp"];

/// A running session, and one that only the store knows.
fn populate(sandbox: &Sandbox) -> Counter<'_> {
    let counter = Counter::start(sandbox, "busy");
    sandbox.script("over", "exit 3");
    sandbox.wait_for_exit("over");
    label(sandbox, "1");
    counter
}

fn label(sandbox: &Sandbox, value: &str) {
    for name in ["busy", "over"] {
        sandbox.text(&["label", name, &format!("old={value}")]);
    }
}

#[track_caller]
fn assert_labels(sandbox: &Sandbox, labels: Value) {
    let found: Vec<Value> = sandbox.sessions().iter().map(|session| session["labels"].clone()).collect();
    assert_eq!((found, sandbox.warnings()), (vec![labels; 2], "[]".to_owned()));
}

/// How many migrations the store has had, as its stamp says.
fn migrations_had(sandbox: &Sandbox) -> u64 {
    let stamp: Value = serde_json::from_slice(&fs::read(sandbox.store().join("stamp")).unwrap()).unwrap();
    stamp["format"].as_u64().unwrap() - sandbox.json(&["control", "probe"])["format"].as_u64().unwrap()
}

#[test]
fn a_migration_is_rolled_back_and_runs_again_on_what_has_changed_since() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (populate(&sandbox), Build::with_migrations(&sandbox, 1));
    newer.json(&["upgrade"]);
    assert_labels(&sandbox, json!({"old": "1", "new": "1"}));
    assert_eq!(migrations_had(&sandbox), 1);
    sandbox.json(&["upgrade", "--rollback"]);
    assert_eq!((sandbox.versions(), migrations_had(&sandbox)), (built_versions(), 0));
    label(&sandbox, "2");
    assert_labels(&sandbox, json!({"old": "2", "new": "1"}));
    newer.json(&["upgrade"]);
    assert_labels(&sandbox, json!({"old": "2", "new": "2"}));
    // Only once.
    label(&sandbox, "3");
    newer.json(&["upgrade"]);
    assert_labels(&sandbox, json!({"old": "3", "new": "2"}));
    counter.finish();
}

#[test]
fn migrations_run_in_order_and_only_the_release_before_can_come_back() {
    let sandbox = Sandbox::new();
    let (counter, [first, second]) = (populate(&sandbox), [1, 2].map(|count| Build::with_migrations(&sandbox, count)));
    second.json(&["upgrade"]);
    assert_labels(&sandbox, json!({"new": "1"}));
    for next in [&second, &first] {
        next.json(&["upgrade", "--downgrade"]);
        let pids = sandbox.pids();
        assert_says(&sandbox.fails(4, &["upgrade", "--downgrade"]), &["format", "needs", "Nothing was changed"]);
        assert_eq!((sandbox.pids(), sandbox.versions()), (pids, next.versions()));
        assert_labels(&sandbox, json!({"new": "1"}));
    }
    counter.finish();
}

#[test]
fn an_upgrade_killed_at_any_step_of_a_migration_leaves_the_old_release_all_it_had() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (populate(&sandbox), Build::with_migrations(&sandbox, 2));
    for step in [&["store-copied"], REWRITING, &["control-listed", "store-before-switch"]].concat() {
        // Stopped, or the old control could be the one to reach the step.
        sandbox.text(&["control", "stop"]);
        sandbox.fault(step, "crash");
        assert_says(&newer.fails(1, &["upgrade"]), &["the new control failed"]);
        assert_reached(&sandbox, step);
        assert_eq!((sandbox.versions(), migrations_had(&sandbox)), (built_versions(), 0), "{step}");
        assert_labels(&sandbox, json!({"old": "1"}));
        assert_tidy(&sandbox);
    }
    sandbox.fault("store-switched", "crash");
    newer.json(&["upgrade"]);
    assert_reached(&sandbox, "store-switched");
    assert_labels(&sandbox, json!({"new": "1"}));
    assert_says(&sandbox.fails(4, &["upgrade", "--rollback"]), &["Nothing was changed"]);
    counter.finish();
}

#[test]
fn a_start_killed_at_any_step_of_a_migration_finishes_it_the_next_time() {
    for step in REWRITING {
        let sandbox = Sandbox::new();
        let (counter, newer) = (populate(&sandbox), Build::with_migrations(&sandbox, 2));
        sandbox.text(&["control", "stop"]);
        // As when the private copy has been deleted, and a newer command has put its own there.
        write_executable(&sandbox.current().join(CONTROL), &fs::read(newer.folder.join(CONTROL)).unwrap());
        sandbox.fault(step, "crash");
        assert_labels(&sandbox, json!({"new": "1"}));
        assert_reached(&sandbox, step);
        assert_eq!(migrations_had(&sandbox), 2, "{step}");
        crate::support::until("nothing is left over", || {
            names_in(&sandbox.store()) == ["db", "events", "scrubbed", "stamp"]
        });
        counter.finish();
    }
}

#[test]
fn a_migration_that_fails_is_named_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (populate(&sandbox), Build::with_migrations(&sandbox, 1));
    label(&sandbox, "unmigratable");
    assert_says(&newer.fails(1, &["upgrade"]), &["cannot be migrated", "session/s_", "The old one serves"]);
    assert_labels(&sandbox, json!({"old": "unmigratable"}));
    assert!(!names_in(&sandbox.dir).iter().any(|name| name.contains("damaged")));
    counter.finish();
}

#[test]
fn what_stands_in_for_a_damaged_store_is_migrated_too() {
    for has_backup in [true, false] {
        let sandbox = Sandbox::new();
        let (counter, newer) = (populate(&sandbox), Build::with_migrations(&sandbox, 2));
        sandbox.text(&["control", "stop"]);
        let mut damaged = files_under(&sandbox.store().join("db"));
        damaged.extend((!has_backup).then(|| sandbox.dir.join("store.backup")));
        for file in damaged.iter() {
            fs::write(file, "").unwrap();
        }
        newer.json(&["upgrade"]);
        let labels: Vec<Value> = sandbox.sessions().iter().map(|session| session["labels"].clone()).collect();
        assert_eq!(labels, vec![json!({"new": "1"}); 1 + usize::from(has_backup)]);
        counter.finish();
    }
}
