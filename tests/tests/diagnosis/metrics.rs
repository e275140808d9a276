//! `status --metrics`, judged by Prometheus's own promtool.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::{Sandbox, until};

/// Each sample, without the prefix of its name.
#[track_caller]
fn metrics(sandbox: &Sandbox) -> BTreeMap<String, u64> {
    let (text, page) = (sandbox.text(&["status", "--metrics"]), sandbox.home.join("page"));
    fs::write(&page, &text).unwrap();
    let judged = sandbox.program("promtool").args(["check", "metrics"]).stdin(fs::File::open(page).unwrap()).output();
    let judged = judged.expect("these tests need promtool");
    assert!(judged.status.success() && judged.stderr.is_empty(), "{judged:?}\n{text}");
    let samples = text.lines().filter_map(|line| line.strip_prefix("ptykeep_")?.rsplit_once(' '));
    samples.map(|(name, value)| (name.replace('"', ""), value.parse().unwrap())).collect()
}

#[test]
#[ignore = "needs promtool"]
fn they_count_what_is_there_and_are_all_documented() {
    let (sandbox, began) = (Sandbox::new(), SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() - 1);
    for name in ["a", "b", "closed"] {
        drop(sandbox.script(name, "exec sleep 600"));
    }
    sandbox.text(&["close", "closed"]);
    sandbox.script("ended", "true");
    sandbox.wait_for_exit("ended");
    let mut attach = sandbox.command(&["attach", "a", "--read-only"]);
    let mut client = attach.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::null()).spawn().unwrap();
    until("it is attached", || sandbox.json(&["show", "a"])["clients"] == 1);
    let found = metrics(&sandbox);
    let died = "last_incident_timestamp_seconds{type=host-died}";
    for (name, value) in [
        ("control_up", 1),
        ("protected", 1),
        ("warnings", 0),
        ("hosts{state=answering}", 1),
        ("terminals", 3),
        ("sessions{liveness=live}", 2),
        ("sessions{liveness=exited}", 1),
        ("sessions{liveness=unverifiable}", 0),
        ("closed_sessions", 1),
        ("lost_sessions", 0),
        ("attached_clients", 1),
        (died, 0),
    ] {
        assert_eq!(found[name], value, "{name}");
    }
    assert!(found["control_start_time_seconds"] >= began && found["directory_size_bytes"] > 1 << 20);
    client.kill().and_then(|()| client.wait()).unwrap();

    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/diagnosis.md")).unwrap();
    let bare = |name: &str| name.split(['{', '`']).next().unwrap().to_owned();
    let documented: BTreeSet<String> =
        page.lines().filter_map(|row| row.strip_prefix("| `ptykeep_")).map(bare).collect();
    assert_eq!(documented, found.keys().map(|name| bare(name)).collect());

    sandbox.kill_all_daemons();
    sandbox.text(&["control", "start"]);
    let found = metrics(&sandbox);
    assert!(found["lost_sessions"] == 2 && found[died] >= began, "{found:?}");
}

#[test]
#[ignore = "needs promtool"]
fn what_cannot_be_known_is_left_out() {
    let sandbox = Sandbox::new();
    assert_eq!(["control_up", "terminals"].map(|name| metrics(&sandbox)[name]), [0, 0]);
    sandbox.script("a", "exec sleep 600");
    sandbox.text(&["control", "stop"]);
    let found = metrics(&sandbox);
    assert_eq!(["control_up", "protected", "terminals"].map(|name| found[name]), [0, 0, 1]);
    assert!(!found.keys().any(|name| name.contains("sessions")), "{found:?}");
    sandbox.stop(sandbox.host_pid());
    let found = metrics(&sandbox);
    assert_eq!((found["hosts{state=silent}"], found.get("terminals")), (1, None));
    assert_eq!(sandbox.run(&["status", "--metrics", "--json"]).status.code(), Some(2));
}

#[test]
#[ignore = "needs promtool"]
fn the_warnings_are_those_of_status_also_when_control_cannot_start() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.dir.join("control.sock/in-the-way")).unwrap();
    sandbox.fails(1, &["control", "start"]);
    assert_eq!(
        (metrics(&sandbox)["warnings"], sandbox.json(&["status"])["warnings"].as_array().unwrap().len()),
        (1, 1)
    );
}
