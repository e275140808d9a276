//! The unit files, and `service` where no manager runs.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::daemons::{assert_says, files_under};
use crate::support::Sandbox;

/// Puts the files of a dry run in place.
fn write_units(sandbox: &Sandbox) -> Vec<PathBuf> {
    let plan = sandbox.json(&["service", "install", "--restore-at-boot", "--dry-run"]);
    let write = |file: &Value| {
        let path = PathBuf::from(file["path"].as_str().unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, file["content"].as_str().unwrap()).unwrap();
        path
    };
    plan["written"].as_array().unwrap().iter().map(write).collect()
}

#[test]
#[ignore = "needs systemd"]
fn systemd_analyze_has_nothing_to_say_about_the_units() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = sandbox.root().join(r#"a b %z $HOME 'c' "d" \q\"#);
    let units = write_units(&sandbox);
    assert_eq!(units.len(), 3);
    let verify = || {
        let mut verify = sandbox.program("systemd-analyze");
        let output = verify.env("XDG_RUNTIME_DIR", sandbox.root()).args(["--user", "verify"]).args(&units).output();
        let output = output.expect("systemd-analyze must be installed");
        let said = String::from_utf8_lossy(&output.stderr).into_owned();
        (output.status.success(), said.lines().filter(|line| line.contains("ptykeep")).collect::<String>())
    };
    assert_eq!(verify(), (true, String::new()));
    // It ends with 0 after some complaints, so this shows that they would be seen.
    fs::write(&units[0], fs::read_to_string(&units[0]).unwrap().replace("%%", "%")).unwrap();
    assert_ne!(verify().1, "");
}

#[test]
fn a_dry_run_or_a_refusal_changes_nothing() {
    let mut sandbox = Sandbox::new();
    sandbox.dir = sandbox.root().join("new");
    assert_says(&sandbox.text(&["service", "install", "--dry-run"]), &["Would write", "Type=notify"]);
    assert_says(&sandbox.fails(1, &["service", "install"]), &["no systemd user manager", "enable-linger"]);
    assert_eq!(sandbox.json(&["service", "uninstall"])["unit"], Value::Null);
    assert!(files_under(sandbox.root()).is_empty() && !sandbox.dir.exists());
    sandbox.dir = sandbox.root().join("x\nExecStart=");
    assert_says(&sandbox.fails(2, &["service", "install", "--dry-run"]), &["control character"]);
}

#[test]
fn only_an_installations_own_files_are_replaced_or_removed() {
    let sandbox = Sandbox::new();
    let units = write_units(&sandbox);
    fs::write(&units[1], "[Unit]\n").unwrap();
    assert_says(&sandbox.fails(4, &["service", "install", "--dry-run"]), &["not this installation's"]);
    assert_eq!(sandbox.json(&["service", "uninstall", "--dry-run"])["removed"].as_array().unwrap().len(), 2);
    assert_eq!(files_under(&sandbox.home).len(), 3);
    sandbox.text(&["service", "uninstall"]);
    assert_eq!(files_under(&sandbox.home), [units[1].clone()]);
}
