//! What holds for `doctor` whatever it finds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ptykeep_shared::lock::Lock;
use serde_json::json;

use crate::machine::Mounts;
use crate::report::documented_ids;
use crate::support::Sandbox;
use crate::{daemons, damage, directory, resources, sessions, supervision};

/// Each path, with a checksum of what it holds.
fn contents(folder: &Path) -> Vec<(PathBuf, u32)> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let within = |path: PathBuf| {
        let own = (path.clone(), crc32fast::hash(&fs::read(&path).unwrap_or_default()));
        [vec![own], if path.is_dir() && !path.is_symlink() { contents(&path) } else { Vec::new() }].concat()
    };
    paths.into_iter().flat_map(within).collect()
}

#[test]
#[ignore = "needs root"]
fn a_healthy_installation_has_no_findings_and_nothing_unchecked() {
    let sandbox = Sandbox::new();
    let mounts = Mounts::new(&sandbox);
    for step in ["status", "new a -- sleep 600", "new b -- false", "control restart", "upgrade --host", "close a"] {
        mounts.sh(&format!("\"$0\" {step}"));
        let report = mounts.doctor();
        let on_disk = report.finding("directory-volatile").is_none();
        assert_eq!(report.0["findings"].as_array().unwrap().len(), usize::from(!on_disk), "after {step}: {report:?}");
        assert_eq!(report.0["unchecked"], json!([]), "after {step}");
    }
    sandbox.kill(sandbox.host_pid());
    sandbox.doctor_until(|report| report.own_ids().is_empty());
    sandbox.text(&["shutdown", "--kill"]);
    sandbox.doctor().is_clean();
}

#[test]
fn it_starts_and_changes_nothing() {
    let sandbox = Sandbox::new();
    let look = || {
        let (before, processes) = (contents(sandbox.root()), sandbox.processes());
        let (report, _) = (sandbox.doctor(), sandbox.text(&["status", "--metrics"]));
        assert_eq!((contents(sandbox.root()), sandbox.processes()), (before, processes));
        report
    };
    fs::remove_dir(&sandbox.dir).unwrap();
    assert!(look().0["notes"].to_string().contains("no installation"));
    sandbox.script("a", "exec sleep 600");
    // A control that stops has written all that it meant to.
    sandbox.text(&["control", "restart"]);
    look().is_clean();
    sandbox.text(&["control", "stop"]);
    assert_eq!(look().unchecked("owners"), Some("control is not running"));
}

#[test]
fn people_get_each_finding_with_its_remedy() {
    let sandbox = Sandbox::with_a_session();
    sandbox.text(&["control", "stop"]);
    let output = sandbox.run(&["doctor"]);
    let text = String::from_utf8(output.stdout).unwrap();
    for part in
        ["danger unprotected: control is not", "\n  remedy: run `ptykeep control start`\n", "unchecked owners: "]
    {
        assert!(text.contains(part), "{text}");
    }
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn an_upgrade_that_is_under_way_is_no_finding() {
    let sandbox = Sandbox::with_a_session();
    sandbox.text(&["control", "stop"]);
    let _upgrading = Lock::try_take(&sandbox.dir.join("start.lock")).unwrap().unwrap();
    let report = sandbox.doctor();
    report.is_clean();
    assert!(report.unchecked("daemons").unwrap().contains("upgrading"));
}

/// Each finding, with a test that causes it.
const TESTS: &[(&str, fn())] = &[
    ("in-other-unit", supervision::daemons_in_an_apps_unit),
    ("killed-at-logout", supervision::daemons_in_a_login_that_logind_ends),
    ("not-lingering", supervision::daemons_under_the_manager_of_a_user_who_does_not_linger),
    ("descriptor-limit", resources::a_low_limit_of_open_files_before_the_first_start),
    ("pty-limit", resources::pseudo_terminals_that_run_out),
    ("kernel-feature", resources::a_kernel_that_lacks_a_system_call),
    ("directory-not-private", directory::a_directory_that_others_can_enter),
    ("directory-unusable", directory::a_file_in_place_of_the_directory),
    ("directory-volatile", directory::a_directory_that_does_not_last),
    ("directory-remote", directory::a_filesystem_that_a_process_serves_and_stops_serving),
    ("directory-hangs", directory::a_filesystem_that_a_process_serves_and_stops_serving),
    ("disk-space", directory::an_installation_that_has_outgrown_its_limit),
    ("writes-fail", daemons::a_control_that_cannot_write),
    ("unprotected", daemons::a_control_that_was_stopped),
    ("control-silent", daemons::both_daemons_frozen),
    ("control-cannot-start", daemons::a_control_that_cannot_start),
    ("control-warning", damage::a_broken_configuration_and_a_control_that_has_not_read_the_repair),
    ("host-silent", daemons::both_daemons_frozen),
    ("host-cannot-start", daemons::a_host_that_dies_at_each_start),
    ("no-standby", daemons::a_standby_that_is_stopped),
    ("copy-missing", daemons::private_copies_that_were_deleted),
    ("mixed-versions", daemons::releases_that_differ),
    ("incompatible-versions", daemons::a_host_that_speaks_another_protocol),
    ("upgrade-unfinished", daemons::an_upgrade_that_was_cut_short),
    ("rolled-back", daemons::a_release_that_was_rolled_back),
    ("config-broken", damage::a_broken_configuration_and_a_control_that_has_not_read_the_repair),
    ("store-damaged", damage::a_damaged_store_before_and_after_control_has_seen_it),
    ("store-set-aside", damage::a_damaged_store_before_and_after_control_has_seen_it),
    ("store-backup-damaged", damage::a_damaged_backup_of_the_store),
    ("owner-unverifiable", sessions::sessions_that_were_loaded_from_another_installation),
    ("orphaned-process", sessions::a_process_that_has_outlived_its_terminal),
    ("duplicate-conversation", sessions::a_conversation_that_runs_twice),
    ("duplicate-agent-name", sessions::an_agent_that_an_app_has_twice),
    ("duplicate-installation", sessions::a_second_installation_from_when_the_machine_had_another_id),
];

#[test]
fn each_documented_finding_is_caused_by_a_test() {
    assert_eq!(TESTS.iter().map(|(id, _)| *id).collect::<BTreeSet<&str>>(), documented_ids());
}
