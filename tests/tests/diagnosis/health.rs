//! What holds for `doctor` whatever it finds.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ptykeep_shared::lock::Lock;
use serde_json::json;

use crate::machine::Mounts;
use crate::support::Sandbox;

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

#[test]
fn each_finding_is_caused_by_a_test_and_documented() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let read = |path: PathBuf| fs::read_to_string(project.join(path)).unwrap();
    let faults = read("control/src/doctor/fault.rs".into());
    let table = faults.split_once("faults! {").unwrap().1.split_once('}').unwrap().0;
    let ids: BTreeSet<&str> = table.split('"').skip(1).step_by(2).collect();
    assert!(ids.len() > 20);

    let files = fs::read_dir(project.join("tests/tests/diagnosis")).unwrap().map(|entry| entry.unwrap().path());
    let tests: String = files.map(read).collect::<String>().split_whitespace().collect();
    let uses = tests.split(concat!(".finds", "(\"")).skip(1);
    assert_eq!(uses.map(|rest| rest.split_once('"').unwrap().0).collect::<BTreeSet<&str>>(), ids);

    let page = read("docs/diagnosis.md".into());
    let rows = page.split_once("### Findings").unwrap().1.split("\n#").next().unwrap().lines();
    assert_eq!(
        rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0)).collect::<BTreeSet<&str>>(),
        ids
    );
}
