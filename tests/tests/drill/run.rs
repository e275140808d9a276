use std::process::Stdio;

use serde_json::Value;

use super::support::{Sandbox, built, is_stopped, until};
use super::{assert_nothing_is_left, checks, drill, other_build, report, scenario, wrapped_build};

fn steps(report: &Value) -> Vec<&str> {
    report["steps"].as_array().unwrap().iter().map(|step| step["name"].as_str().unwrap()).collect()
}

#[test]
fn a_short_seeded_drill_tries_every_check_of_faults_and_breaks_no_promise() {
    let sandbox = Sandbox::new();
    let report = report(&sandbox, 0, &["run", "--seed", "1", "--faults", "50", "--floods", "3"]);
    assert_eq!(checks(&report, "skipped"), ["growth"], "{:#}", report["checks"]);
    assert!(steps(&report).iter().filter(|name| **name == "kill-host").count() >= 15);
    assert!(report["figures"]["output_bytes"].as_u64().unwrap() > 4 << 20);
    assert_nothing_is_left(&sandbox);
}

#[test]
fn any_two_processes_may_die_under_a_flood() {
    let sandbox = Sandbox::new();
    other_build(&sandbox, "new");
    let pairs =
        "kill-pair,kill-client,kill-pair-after-stop,kill-pair-in-restart,kill-pair-in-upgrade,kill-pair-in-rollback";
    let report =
        report(&sandbox, 0, &["run", "--seed", "1", "--faults", "30", "--floods", "1", "--only", pairs, "--to", "new"]);
    assert!(report["steps"].as_array().unwrap().iter().all(|step| step["skipped"] == false));
    assert_nothing_is_left(&sandbox);
}

#[test]
fn every_fault_is_survived_on_the_way_to_another_build() {
    let sandbox = Sandbox::new();
    other_build(&sandbox, "new");
    let report = report(&sandbox, 0, &["run", "--scenario", "every-fault", "--seed", "1", "--to", "new"]);
    assert!(report["steps"].as_array().unwrap().iter().all(|step| step["skipped"] == false));
    assert!(report["figures"]["gap_bytes"].as_u64().unwrap() > 0, "control was stopped for longer than a flood waits");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn the_191_terminals_of_a_silent_host_all_come_back() {
    let sandbox = Sandbox::new();
    let report = report(&sandbox, 0, &["run", "--scenario", "incident", "--seed", "1"]);
    assert_eq!(report["figures"]["sessions"], 191 + 4);
    assert_eq!(steps(&report).iter().filter(|name| **name == "restart-control").count(), 5);
    assert!(["processes", "liveness", "records", "input"].iter().all(|name| checks(&report, "passed").contains(name)));
}

#[test]
fn a_drill_that_is_killed_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let file = scenario(&sandbox, "step = [{do = 'freeze-host'}, {do = 'wait', for = '10m'}]");
    let mut child = drill(&sandbox, &["run", "--scenario", file]).stderr(Stdio::null()).spawn().unwrap();
    until("the host is frozen", || sandbox.processes().iter().any(|&pid| is_stopped(pid)));
    child.kill().and_then(|()| child.wait()).unwrap();
    until("all is gone", || sandbox.processes().is_empty());
    assert_nothing_is_left(&sandbox);
}

#[test]
fn the_users_own_installation_is_not_touched() {
    let sandbox = Sandbox::new();
    sandbox.script("mine", "exec sleep 600");
    let before = (sandbox.control_pid(), sandbox.host_pid(), sandbox.json(&["ls"])[0]["pid"].take());
    report(
        &sandbox,
        0,
        &["run", "--faults", "3", "--floods", "0", "--only", "kill-host", "--update-with", "ptykeep upgrade"],
    );
    assert_eq!((sandbox.control_pid(), sandbox.host_pid(), sandbox.json(&["ls"])[0]["pid"].take()), before);
}

#[test]
fn what_a_build_does_not_support_is_skipped_and_not_passed() {
    let sandbox = Sandbox::new();
    let lacks = r#"case " $* " in *" -- "*) ;; *" read "*|*" --rollback "*) echo "error: unrecognized subcommand" >&2; exit 2;; esac"#;
    wrapped_build(&sandbox, "small", lacks);
    let file = scenario(&sandbox, "step = [{do = 'rollback'}, {do = 'kill-host'}]");
    let report =
        report(&sandbox, 0, &["run", "--from", "small", "--to", "small", "--scenario", file, "--rate", "1000"]);
    assert_eq!(checks(&report, "skipped"), ["screens", "growth"]);
    assert_eq!((&report["steps"][0]["skipped"], &report["steps"][1]["skipped"]), (&true.into(), &false.into()));
}

#[test]
fn each_mix_of_two_builds_is_tried() {
    let sandbox = Sandbox::new();
    other_build(&sandbox, "b");
    let report = report(&sandbox, 0, &["matrix", "--strict", built().to_str().unwrap(), "b"]);
    assert_eq!(checks(&report, "passed").len(), 8);
    assert!(checks(&report, "passed").contains(&"client b, control b, host b"));
    assert_nothing_is_left(&sandbox);
}
