//! The host brings back a control that has crashed, and no other.

use std::fs;
use std::process::Stdio;

use crate::build::{Build, CONTROL, built_versions, write_script};
use crate::daemons::{assert_says, assert_tidy, only_holders_are_left};
use crate::support::{Sandbox, is_running, until};
use crate::witness::Counter;

#[test]
fn the_host_restarts_a_crashed_control_each_time() {
    let sandbox = Sandbox::new();
    let (counter, host) = (Counter::start(&sandbox, "busy"), sandbox.host_pid());
    for _ in 0..8 {
        sandbox.kill(sandbox.control_pid());
    }
    assert_tidy(&sandbox);
    assert_eq!(sandbox.host_pid(), host);
    assert_eq!(counter.finish()["exit"]["code"], 7);
}

#[test]
fn a_stopped_control_stays_down_until_a_command_needs_it() {
    for by_signal in [false, true] {
        let sandbox = Sandbox::new();
        let (counter, [control, host]) = (Counter::start(&sandbox, "busy"), sandbox.pids());
        let mut follower = sandbox.command(&["output", "busy", "--follow"]);
        let followed = sandbox.home.join("followed");
        let mut follower = follower.stdout(fs::File::create(&followed).unwrap()).spawn().unwrap();
        until("the follower reads", || followed.metadata().unwrap().len() > 0);
        if by_signal {
            sandbox.signal(control, libc::SIGTERM);
        } else {
            sandbox.text(&["control", "stop"]);
        }
        until("control ends", || !is_running(control));
        // The host has seen control go once it has answered this, and whatever it started has then to end.
        assert_eq!(sandbox.json(&["status"])["hosts"][0]["answering"], true);
        sandbox.text(&["control", "start", "--unless-stopped"]);
        until("only the holders are left", || only_holders_are_left(&sandbox) && is_running(host));
        assert!(sandbox.json(&["status"])["control"].is_null());
        let (_, printed) = counter.end();
        assert!(follower.wait().unwrap().success() && fs::read_to_string(followed).unwrap() == printed);
    }
}

#[test]
fn control_runs_in_the_foreground_and_only_once() {
    let sandbox = Sandbox::new();
    let mut foreground = sandbox.command(&["control", "run"]).stdout(Stdio::null()).spawn().unwrap();
    assert_eq!(sandbox.control_pid(), foreground.id());
    assert_says(&sandbox.fails(4, &["control", "run"]), &["running already"]);
    let counter = Counter::start(&sandbox, "busy");
    sandbox.text(&["control", "stop"]);
    assert!(foreground.wait().unwrap().success());
    counter.finish();
}

#[test]
fn five_failed_starts_end_the_attempts_and_status_says_so() {
    let sandbox = Sandbox::new();
    let (counter, [control, host]) = (Counter::start(&sandbox, "busy"), sandbox.pids());
    sandbox.fault("control-locked", "crash always");
    sandbox.kill(control);
    until("status gives the reason", || sandbox.warnings().contains("could not be started"));
    until("only the holders are left", || only_holders_are_left(&sandbox) && is_running(host));
    assert_eq!(sandbox.text(&["logs"]).matches("failed: control ended before it was ready").count(), 5);
    assert_says(&sandbox.fails(1, &["ls"]), &["cannot start control", "SIGKILL"]);
    fs::remove_file(sandbox.dir.join("faults/control-locked")).unwrap();
    counter.finish();
    assert_eq!(sandbox.warnings(), "[]");
}

#[test]
fn five_failed_starts_bring_back_the_previous_release() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    Build::newer(&sandbox).json(&["upgrade"]);
    sandbox.text(&["label", "busy", "set=by-the-newer"]);
    let starts = sandbox.home.join("starts");
    write_script(&sandbox.current().join(CONTROL), &format!("echo >> '{}'; exit 1", starts.display()));
    sandbox.kill(sandbox.control_pid());
    assert_eq!(sandbox.versions()[0], built_versions()[0]);
    assert_eq!(fs::read(starts).unwrap().len(), 5);
    assert_says(&sandbox.warnings(), &["rolled back"]);
    assert_eq!(counter.finish()["labels"]["set"], "by-the-newer");
    assert_tidy(&sandbox);
}

#[test]
fn an_upgrade_away_from_a_broken_control_does_not_depend_on_it() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    write_script(&sandbox.current().join(CONTROL), "exit 1");
    sandbox.json(&["upgrade"]);
    sandbox.kill(sandbox.control_pid());
    assert_tidy(&sandbox);
    counter.finish();
}

#[test]
fn racing_clients_after_a_crash_yield_one_control() {
    let sandbox = Sandbox::new();
    let counter = Counter::start(&sandbox, "busy");
    sandbox.kill(sandbox.control_pid());
    let race = |_| sandbox.command(&["ls", "--json"]).stdout(Stdio::piped()).spawn().unwrap();
    for racer in (0..10).map(race).collect::<Vec<_>>() {
        let listed: serde_json::Value = serde_json::from_slice(&racer.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(listed[0]["liveness"], "live", "{listed}");
    }
    assert_tidy(&sandbox);
    counter.finish();
}
