//! Files that really are damaged.

use std::fs;

use crate::support::Sandbox;

#[test]
pub fn a_broken_configuration_and_a_control_that_has_not_read_the_repair() {
    let sandbox = Sandbox::with_config("\nring_size = \"lots\"\n");
    sandbox.doctor().finds("config-broken", "warning", &["line 2"]);
    sandbox.script("a", "exec sleep 600");
    assert_eq!(sandbox.doctor().own_ids(), ["config-broken"]);
    fs::write(sandbox.dir.join("config.toml"), "").unwrap();
    sandbox.follow(&sandbox.doctor().finds("control-warning", "warning", &["last good"]), "ptykeep control restart");
    sandbox.doctor().is_clean();
}

#[test]
pub fn a_damaged_store_before_and_after_control_has_seen_it() {
    let sandbox = Sandbox::with_a_session();
    let file = sandbox.dir.join("store/1/db/db");
    sandbox.text(&["control", "stop"]);
    let older = fs::read(&file).unwrap();
    sandbox.text(&["label", "a", "k=v"]);
    sandbox.text(&["control", "stop"]);
    let whole = fs::read(&file).unwrap();
    let report = sandbox.doctor();
    assert!(report.finding("store-damaged").is_none() && report.unchecked("store").is_none(), "{report:?}");

    let mut remedy = String::new();
    for damaged in [older, whole.iter().map(|byte| byte ^ 0x55).collect(), whole[..100].to_vec()] {
        fs::write(&file, &damaged).unwrap();
        remedy = sandbox.doctor().finds("store-damaged", "warning", &["store/1"]);
        assert_eq!(fs::read(&file).unwrap(), damaged);
    }
    sandbox.follow(&remedy, "ptykeep control start");
    let report = sandbox.doctor();
    assert_eq!(report.own_ids(), ["store-set-aside"]);
    sandbox.follow(&report.finds("store-set-aside", "warning", &["store.damaged-"]), "rm -r");
    sandbox.doctor().is_clean();
}

#[test]
pub fn a_damaged_backup_of_the_store() {
    let sandbox = Sandbox::with_a_session();
    sandbox.text(&["control", "stop"]);
    let backup = fs::File::options().write(true).open(sandbox.dir.join("store.backup")).unwrap();
    backup.set_len(backup.metadata().unwrap().len() - 5).unwrap();
    let report = sandbox.doctor();
    assert!(report.unchecked("duplicates").is_some());
    sandbox.follow(&report.finds("store-backup-damaged", "warning", &["records are missing"]), "ptykeep new");
    sandbox.doctor().is_clean();

    sandbox.text(&["control", "stop"]);
    fs::remove_file(sandbox.dir.join("store.backup")).unwrap();
    fs::remove_dir_all(sandbox.dir.join("store/1/db")).unwrap();
    sandbox.doctor().finds("store-damaged", "danger", &["missing", "the others are lost"]);
}
