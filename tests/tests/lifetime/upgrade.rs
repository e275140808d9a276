//! Upgrades and rollbacks that succeed.

use std::fs;

use serde_json::json;

use crate::build::{Build, CONTROL, HOST, built_versions, write_script};
use crate::daemons::{assert_says, assert_tidy, files_under};
use crate::support::Sandbox;
use crate::witness::Counter;

#[test]
fn ten_upgrades_leave_the_same_host_one_control_and_true_statuses() {
    let sandbox = Sandbox::new();
    let (counters, host) = (["a", "b", "c"].map(|name| Counter::start(&sandbox, name)), sandbox.host_pid());
    let descriptors = || fs::read_dir(format!("/proc/{host}/fd")).unwrap().count();
    let before = descriptors();
    for round in 0..10 {
        let (brief, control) = (Counter::start(&sandbox, &format!("brief-{round}")), sandbox.control_pid());
        let report = sandbox.json(&["upgrade", "--host"]);
        for daemon in ["control", "host"] {
            assert!(report[daemon]["replaced"] == true && report[daemon]["paused_ms"].is_number(), "{report}");
        }
        assert_ne!(sandbox.control_pid(), control);
        assert_eq!(brief.finish()["exit"]["code"], 7);
    }
    assert_tidy(&sandbox);
    assert_eq!(sandbox.host_pid(), host);
    crate::support::until("the host has no more descriptors than before", || descriptors() <= before);
    assert!(counters.map(Counter::finish).iter().all(|session| session["exit"]["code"] == 7));
}

#[test]
fn the_host_is_replaced_only_if_it_is_newer_or_asked_for() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    let upgrades = || sandbox.events().iter().filter(|event| event["type"] == "host-upgraded").count();
    assert_says(&sandbox.text(&["upgrade"]), &["service paused for", "stays", "--host"]);
    assert_eq!(upgrades(), 0);
    sandbox.json(&["upgrade", "--host"]);
    assert_eq!(upgrades(), 1);
    let newer = Build::newer(&sandbox);
    let report = newer.json(&["upgrade"]);
    for (index, daemon) in ["control", "host"].into_iter().enumerate() {
        assert_eq!(report[daemon]["from"], built_versions()[index]);
        assert_eq!(report[daemon]["to"], newer.versions()[index]);
    }
    assert_eq!((upgrades(), sandbox.versions()), (2, newer.versions()));
    // A host that is started after a crash is the new one too.
    sandbox.kill(sandbox.host_pid());
    assert_eq!(sandbox.versions(), newer.versions());
    counter.finish();
}

#[test]
fn a_dry_run_says_what_would_change_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox));
    let state = || (sandbox.pids(), sandbox.versions(), files_under(&sandbox.dir.join("bin")));
    let before = state();
    let report = newer.json(&["upgrade", "--dry-run"]);
    assert!(report["dry_run"] == true && report["control"]["replaced"] == true && report["host"]["replaced"] == true);
    assert_eq!(state(), before);
    newer.json(&["upgrade"]);
    let before = state();
    assert_says(&sandbox.text(&["upgrade", "--rollback", "--dry-run"]), &["would become"]);
    assert_eq!(state(), before);
    write_script(&newer.folder.join(HOST), "exit 1");
    assert_says(&newer.fails(1, &["upgrade", "--dry-run"]), &["ptykeep-host does not work"]);
    counter.finish();
}

#[test]
fn a_rollback_brings_back_both_executables_and_keeps_what_was_stored_since() {
    let sandbox = Sandbox::new();
    let (before, host) = (Counter::start(&sandbox, "before"), sandbox.host_pid());
    assert_says(&sandbox.fails(3, &["upgrade", "--rollback"]), &["no previous release"]);
    let newer = Build::newer(&sandbox);
    newer.json(&["upgrade"]);
    let since = Counter::start(&sandbox, "since");
    newer.json(&["upgrade", "--rollback"]);
    assert_eq!((sandbox.versions(), sandbox.host_pid()), (built_versions(), host));
    newer.json(&["upgrade", "--rollback"]);
    assert_eq!(sandbox.versions(), newer.versions());
    assert_tidy(&sandbox);
    assert!([before, since].map(Counter::finish).iter().all(|session| session["exit"]["code"] == 7));
}

#[test]
fn repeating_an_upgrade_keeps_the_release_to_go_back_to() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox));
    for command in [&["upgrade"][..], &["upgrade"], &["upgrade", "--host"]] {
        newer.json(command);
    }
    newer.json(&["upgrade", "--rollback"]);
    assert_eq!(sandbox.versions(), built_versions());
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn a_rollback_needs_no_control_that_can_start() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    Build::newer(&sandbox).json(&["upgrade"]);
    sandbox.text(&["control", "stop"]);
    write_script(&sandbox.current().join(CONTROL), "kill -KILL $$");
    sandbox.json(&["upgrade", "--rollback"]);
    assert_eq!(sandbox.versions(), built_versions());
    counter.finish();
}

#[test]
fn an_upgrade_with_nothing_running_starts_the_new_daemons() {
    let sandbox = Sandbox::new();
    Counter::start(&sandbox, "over").finish();
    sandbox.text(&["shutdown"]);
    let newer = Build::newer(&sandbox);
    assert!(newer.json(&["upgrade"])["control"]["paused_ms"].is_null());
    assert_eq!(sandbox.versions(), newer.versions());
    assert_eq!(sandbox.json(&["show", "over"])["exit"]["code"], 7);
    assert_tidy(&sandbox);
}

#[test]
fn upgrades_that_race_take_turns() {
    let sandbox = Sandbox::new();
    let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
    let builds = [3, 6, 4].map(|major| Build::with_major(&sandbox, major));
    std::thread::scope(|scope| {
        for build in &builds {
            scope.spawn(|| build.json(&["upgrade"]));
        }
    });
    assert_eq!((sandbox.versions(), sandbox.host_pid()), (builds[1].versions(), host));
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn a_session_can_upgrade_the_daemons_that_keep_it() {
    let sandbox = Sandbox::new();
    let newer = Build::newer(&sandbox);
    let cli = newer.folder.join(CONTROL);
    sandbox.script("updater", &format!(r#"'{}' upgrade && "$PTYKEEP_BIN" --version"#, cli.display()));
    assert_eq!(sandbox.wait_for_exit("updater")["exit"]["code"], 0);
    assert_says(&sandbox.text(&["output", "updater"]), &["became", &format!("ptykeep {}", newer.versions()[0])]);
    assert_eq!(sandbox.versions(), newer.versions());
}

#[test]
fn both_daemons_come_back_unchanged_after_the_installed_files_are_deleted_or_replaced() {
    let sandbox = Sandbox::new();
    let installed = Build::newer(&sandbox);
    let versions = installed.versions();
    let script = r"printf '\033]2;a title\a\033[1mbold\033[m\r\nready'; exec sleep 600";
    installed.json(&["new", "kept", "--size", "91x17", "--label", "a=b", "--", "sh", "-c", script]);
    sandbox.wait_for("kept", "ready");
    let state = || {
        let mut session = sandbox.json(&["show", "kept"]);
        (session["owner"], session["last_output_at"], session["foreground"]) = Default::default();
        (session, sandbox.text(&["read", "kept", "--ansi"]), sandbox.text(&["output", "kept"]))
    };
    let before = state();
    assert_eq!((&before.0["title"], &before.0["cols"]), (&json!("a title"), &json!(91)));
    fs::remove_file(installed.folder.join(CONTROL)).unwrap();
    write_script(&installed.folder.join(HOST), "exit 1");
    for daemon in [0, 1] {
        sandbox.kill(sandbox.pids()[daemon]);
        assert_eq!(sandbox.versions(), versions);
        assert_eq!(state(), before);
    }
}

#[test]
fn a_broken_configuration_stops_an_upgrade_and_not_a_rollback() {
    let sandbox = Sandbox::new();
    let (counter, newer) = (Counter::start(&sandbox, "busy"), Build::newer(&sandbox));
    newer.json(&["upgrade"]);
    let pids = sandbox.pids();
    fs::write(sandbox.dir.join("config.toml"), "ring_size = 3").unwrap();
    for command in [&["upgrade"][..], &["control", "restart"]] {
        assert_says(&newer.fails(2, command), &["config.toml, line 1"]);
    }
    assert_eq!(sandbox.pids(), pids);
    newer.json(&["upgrade", "--rollback"]);
    assert_says(&sandbox.warnings(), &["last good configuration"]);
    counter.finish();
}
