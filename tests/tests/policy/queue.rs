use std::fs;

use serde_json::json;

use crate::stand_in::*;
use crate::support::{Sandbox, until};

/// Prints until the file `calm` exists, and keeps its input in `got`.
const BUSY: &str = "(until [ -e calm ]; do echo busy; sleep 0.02; done) & exec cat >> got";

fn queue(sandbox: &Sandbox, id: &str, idle: &str) {
    sandbox.text(&["send", "a", id, "--enter", "--when-idle", idle, "--id", id]);
}

fn got(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.home.join("got")).unwrap_or_default()
}

#[test]
fn queued_input_waits_for_quiet_and_arrives_once_in_order_through_crashes() {
    for step in ["send-recorded", "send-written"] {
        let sandbox = Sandbox::new();
        sandbox.script("a", BUSY);
        for (id, idle) in [("one", "2s"), ("two", "0s"), ("one", "0s"), ("never", "1h"), ("three", "10ms")] {
            queue(&sandbox, id, idle);
        }
        sandbox.kill(sandbox.control_pid());
        sandbox.control_pid();
        sandbox.kill(sandbox.host_pid());
        assert_eq!(
            (column(&sandbox.json(&["pending", "a"]), "id").join(" "), got(&sandbox)),
            ("one two never three".into(), "".into())
        );
        sandbox.fault(step, "crash");
        touch(&sandbox, "calm");
        until("two arrive", || got(&sandbox).contains("two"));
        sandbox.text(&["pending", "a", "--cancel", "never"]);
        until("the queue is empty", || sandbox.json(&["pending", "a"]) == json!([]));
        queue(&sandbox, "two", "0s");
        queue(&sandbox, "last", "0s");
        until("the last arrives", || got(&sandbox).contains("last"));
        assert_eq!(got(&sandbox), "one\ntwo\nthree\nlast\n", "{step}");
        sandbox.fails(3, &["pending", "a", "--cancel", "never"]);
    }
}

#[test]
fn queued_input_goes_to_another_incarnation_only_when_asked() {
    let sandbox = Sandbox::new();
    sandbox.script("a", BUSY);
    queue(&sandbox, "old", "2s");
    sandbox.kill_all_daemons();
    touch(&sandbox, "calm");
    sandbox.text(&["restore", "a"]);
    queue(&sandbox, "new", "0s");
    until("the new input arrives", || got(&sandbox) == "new\n");
    assert!(sandbox.json(&["pending", "a"])[0]["held"].is_string());
    sandbox.text(&["pending", "a", "--requeue", "old"]);
    until("the old input arrives", || got(&sandbox) == "new\nold\n");
}

#[test]
fn queued_input_and_deadlines_are_unchanged_by_an_upgrade() {
    let sandbox = Sandbox::new();
    sandbox.script("a", BUSY);
    queue(&sandbox, "one", "1h");
    let (left, pending) =
        (sandbox.json(&["close", "a"])["reap_in_ms"].as_u64().unwrap(), sandbox.json(&["pending", "a"]));
    sandbox.text(&["upgrade", "--host"]);
    sandbox.kill(sandbox.control_pid());
    assert!((left - 120_000..left).contains(&sandbox.json(&["show", "a"])["reap_in_ms"].as_u64().unwrap()));
    assert_eq!(sandbox.json(&["pending", "a"]), pending);
}
